"""Asking Temporal why no job is being served."""

import asyncio
from collections.abc import Sequence

from temporalio.api.enums.v1 import PendingActivityState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError

from overnight.remote.workflow import WORKERS

ASK_SECONDS = 3
QUIET_SECONDS = 30
QUEUED = PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED


async def trouble(client: Client, workflows: Sequence[str], waited: float) -> str | None:
    """None if a worker serves any of these, or there is none. Empty if it is too early to say."""
    if not workflows:
        return None
    address = client.service_client.config.target_host
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=WORKERS),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    try:
        async with asyncio.timeout(ASK_SECONDS):
            for workflow in workflows:
                described = await client.get_workflow_handle(workflow).describe()
                if any(each.state != QUEUED for each in described.raw_description.pending_activities):
                    return None
            pollers = (await client.workflow_service.describe_task_queue(request)).pollers
    except (RPCError, TimeoutError):
        return "" if waited < QUIET_SECONDS else f"Temporal at {address} does not answer. The run waits."
    # Temporal lists a worker for some minutes after it has gone.
    if pollers and waited < QUIET_SECONDS:
        return ""
    advice = f"Start one with `overnight worker --temporal {address}`."
    return f"No worker is polling for jobs: there is none, or all are busy. {advice}"
