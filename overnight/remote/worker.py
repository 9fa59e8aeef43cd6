"""A worker: it polls Temporal, and serves sessions in its own sandboxes with its own keys."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from pydantic import ValidationError
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from overnight.format import counted
from overnight.remote.connection import connect
from overnight.remote.messages import Mailbox, Order
from overnight.remote.serving import Serving
from overnight.remote.validate import Refused, check_job
from overnight.remote.worker_cache import Premises
from overnight.remote.workflow import ACTIVITY, WORKERS
from overnight.settings import load
from overnight.wiring import known_secrets, models_for
from repository.errors import BadInput, InfrastructureError
from repository.git import Git
from repository.text import line
from repository.threads import finish
from sandbox.launcher import choose

BEAT_SECONDS = 1


async def work(flags: Mapping[str, Any], remotes: Sequence[str], say: Callable[[str], None]) -> None:
    """Serve until cancelled. A missing key or sandbox shows at once, and not at the first job."""
    settings = load(None, flags)
    if not settings.temporal:
        raise BadInput("Name the server: `overnight worker --temporal HOST:PORT`.")
    models = models_for(settings)
    models.warm()
    secrets = known_secrets(None, settings)
    secrets.redact("Loads the rules, which the first job would wait for.")
    named = remotes or ([settings.temporal_remote] if settings.temporal_remote else [])
    premises = Premises(flags, [os.path.abspath(r) if os.path.exists(r) else r for r in named], secrets)

    @activity.defn(name=ACTIVITY)
    async def serve(text: str) -> None:
        order = _read(text)
        name = f"{order.job.feature.id} of {order.repository[:8]}, session {order.job.session}"
        beating = asyncio.create_task(_beat())
        try:
            say(f"Began {name}")
            mailbox = Mailbox(activity.client(), str(activity.info().workflow_id))
            # This worker may still be giving back an earlier try.
            async with premises.alone(order.repository + order.job.session):
                outcome = await Serving(premises, mailbox, order).run()
            say(f"Ended {name}: {line(f'{outcome.kind} {outcome.reason}')}")
        except asyncio.CancelledError:
            say(f"Gave back {name}")
            raise
        except Exception as error:
            say(f"Failed {name}: {(why := line(secrets.redact(repr(error)), 500))}")
            # The SDK would write the error as it is, with its causes, into the history.
            raise ApplicationError(why) from None
        finally:
            beating.cancel()

    try:
        sandbox, _ = choose(Git(premises.folder, premises.folder), premises.folder, settings)
        worker = Worker(
            await connect(settings.temporal),
            task_queue=WORKERS,
            activities=[serve],
            max_concurrent_activities=settings.jobs,
            # With one poll each, jobs spread evenly over the workers.
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            # A cancellation arrives as the answer to a heartbeat.
            max_heartbeat_throttle_interval=timedelta(seconds=BEAT_SECONDS),
        )
        jobs = counted(settings.jobs, "job")
        say(f"Serving {settings.temporal}: model {models.default}, sandbox {sandbox}, {jobs}")
        await worker.run()
    except RuntimeError as error:
        raise InfrastructureError(f"Temporal turned this worker away: {line(str(error), 500)}") from None
    finally:
        await finish(premises.close())
        await models.close()


def _read(text: str) -> Order:
    try:
        order = Order.model_validate_json(text)
        check_job(order.job)
    except (ValidationError, Refused):
        why = "The job is malformed, or from another version of Overnight."
        raise ApplicationError(why, non_retryable=True) from None
    return order


async def _beat() -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(BEAT_SECONDS / 2)
