"""The workflow of one order. The run hosts it, and workers serve its one activity."""

from collections.abc import Sequence
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy

WORKERS = "overnight"
"""The task queue that workers poll."""
ACTIVITY = "overnight-session"
TRIES = 3
LONGEST = timedelta(days=2)


@workflow.defn(name="overnight-job", sandboxed=False)
class JobWorkflow:
    @workflow.run
    async def run(self, order: str, heartbeat_seconds: float) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            order,
            task_queue=WORKERS,
            start_to_close_timeout=LONGEST,
            heartbeat_timeout=timedelta(seconds=heartbeat_seconds),
            retry_policy=RetryPolicy(maximum_attempts=TRIES),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )

    @workflow.signal(dynamic=True)
    def letter(self, name: str, arguments: Sequence[RawValue]) -> None:
        """Letters are read from the history, so there is nothing to keep here."""
