"""The run's side: an `Executor` that sends each job to a worker."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from pydantic import ValidationError
from temporalio.api.enums.v1 import PendingActivityState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from coding_agent.checkpoint import sessions_folder
from coding_agent.job import Executor, Job, Outcome
from gate.gate import Gate
from harness.agent_factory import AgentFactory
from overnight.remote.git_transfer import GitTransport
from overnight.remote.protocol import WORKER_QUEUE, JobRequest, JobWorkflow, connect
from overnight.remote.remote_session import STATE_FILE, BudgetAllocator, RemoteSession, run_queue
from overnight.remote.validation import empty_outcome, settings_to_send
from overnight.settings import Settings
from repository.disk import save
from repository.errors import InfrastructureError
from repository.git import Git
from repository.threads import finish, in_thread

CANCEL_SECONDS = 15
POLL_SECONDS = 1
DESCRIBE_SECONDS = 3
GRACE_SECONDS = 30
"""How long jobs may wait before a silent server, or a listed worker that takes none, is reported."""
GIVE_UP_MINUTES = 30
MAX_IDLE_PAUSES = 3
"""How often in a row a session may come back paused without having spent anything."""


@asynccontextmanager
async def open_remote_executor(
    gate: Gate, agents: AgentFactory, settings: Settings, notice: Callable[[str], None]
) -> AsyncIterator[Executor]:
    client = await connect(str(settings.temporal))
    dispatcher = Dispatcher(client, gate, agents, settings, notice)
    async with Worker(
        client,
        task_queue=run_queue(dispatcher.repository),
        workflows=[JobWorkflow],
        workflow_runner=UnsandboxedWorkflowRunner(),
        # After a kill, the next run need not wait for the dead one's own queue.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
    ):
        dispatcher.adopt_sessions()
        monitor = asyncio.create_task(dispatcher.monitor())
        try:
            yield dispatcher.execute
        finally:
            monitor.cancel()
            await finish(dispatcher.close())


@dataclass
class ActiveRequest:
    """A request that has been sent, and the task that follows it."""

    session: RemoteSession
    task: asyncio.Task[Outcome]
    adopted: bool = False
    """Whether an earlier run sent it."""
    over_budget: bool = False
    """Whether it was adopted with a share that this run's budget does not cover."""

    @property
    def unwanted(self) -> bool:
        return self.over_budget or not self.session.path.exists()

    async def cancel(self) -> None:
        """Cancel the workflow, and wait a little for its checkpoint and the rest of its trace."""
        with suppress(TimeoutError):
            async with asyncio.timeout(CANCEL_SECONDS):
                # The workflow may not have been started yet, so ask until it ends.
                while not self.task.done():
                    with suppress(RPCError):
                        await self.session.channel.handle.cancel()
                    await asyncio.wait([self.task], timeout=1)
        self.task.cancel()
        await asyncio.wait([self.task])


class Dispatcher:
    def __init__(
        self,
        client: Client,
        gate: Gate,
        agents: AgentFactory,
        settings: Settings,
        notice: Callable[[str], None],
    ) -> None:
        self.client = client
        self.settings = settings
        self.notice = notice
        self.repository = _repository_id(gate.git)
        remotes = [settings.temporal_remote] if settings.temporal_remote else []
        self.transport = GitTransport(gate.git, self.repository, remotes)
        self.allocator = BudgetAllocator(agents.run_budget, settings.jobs)
        self._load_session = partial(
            RemoteSession,
            client=client,
            transport=self.transport,
            agents=agents,
            allocator=self.allocator,
            secrets=gate.secrets,
            heartbeat_seconds=settings.temporal_heartbeat_seconds,
            notice=notice,
        )
        self._active: dict[str, ActiveRequest] = {}
        """The request of each session that is under way."""
        self._gave_up = ""
        """Why the run has stopped waiting for workers, if it has."""
        self._latest_base: str | None = None

    def adopt_sessions(self) -> None:
        """Follow the requests that an earlier run left under way. They spend money in any case."""
        for path in sorted(sessions_folder(self.transport.git).glob(f"*/{STATE_FILE}")):
            try:
                session = self._load_session(path.parent.name)
            except ValidationError:
                path.unlink()
                continue
            if request := session.state.request:
                over_budget = request.share_usd > self.allocator.free_usd + 1e-6
                self.allocator.reserve(request.job.session, request.share_usd)
                task = asyncio.create_task(session.follow(request))
                self._active[request.job.session] = ActiveRequest(
                    session, task, adopted=True, over_budget=over_budget
                )

    async def execute(self, job: Job) -> Outcome:
        """Send the job, and send it again with a new share each time that it has used one up."""
        is_first_job = self._latest_base is None
        self._latest_base = job.base
        if is_first_job and not self.transport.remotes:
            # This refuses a repository that is too large ever to be sent to a new worker.
            await in_thread(self.transport.pack, job.base, None)
        idle_pauses = 0
        while True:
            if job.session not in self._active:
                session = self._load_session(job.session)
                if outcome := session.state.outcome or await self._send(session, job):
                    return session.trace.with_counted_cost(job, outcome)
            active = await self._wait_for(job.session)
            if self._gave_up or active.adopted:
                # If the session is over, its state has the outcome. Otherwise this run decides anew, since
                # what stopped it in an earlier run may have been mended.
                continue
            outcome = active.task.result()
            if outcome.kind != "paused":
                return outcome
            idle_pauses = 0 if active.session.spent_usd else idle_pauses + 1
            if idle_pauses == MAX_IDLE_PAUSES:
                return outcome.model_copy(update={"kind": "fault"})

    async def monitor(self) -> None:
        """Cancel the requests that are no longer wanted, and tell the user when none is being served."""
        last_served = time.monotonic()
        problem: str | None = None
        reported = ""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            running = [active for active in self._active.values() if not active.task.done()]
            if unwanted := [active for active in running if active.unwanted]:
                await _cancel_all(unwanted)
                continue
            waited = time.monotonic() - last_served
            previous, problem = problem, await self._why_not_served(running, waited)
            if problem is None:
                last_served = time.monotonic()
            elif waited > GIVE_UP_MINUTES * 60:
                self._gave_up = f"No session was served for {GIVE_UP_MINUTES} minutes. {problem}"
                await _cancel_all(self._active.values())
            elif problem and problem == previous and problem != reported:
                self.notice(problem)
                reported = problem

    async def close(self) -> None:
        await _cancel_all(self._active.values())
        if self._latest_base and self.transport.remotes:
            with suppress(InfrastructureError, OSError):
                await in_thread(self.transport.clean_remote, self._latest_base)

    async def _send(self, session: RemoteSession, job: Job) -> Outcome | None:
        """Send a request for this job. If it can't be sent, return an outcome that says why."""
        if self._gave_up:
            return empty_outcome(job, "fatal", self._gave_up)
        share = await self.allocator.allocate(job.session, job.limits.session_usd)
        if not share:
            return empty_outcome(job, "paused", self.allocator.run_budget.exhausted() or "")
        settings = settings_to_send(self.settings)
        request = JobRequest(repository=self.repository, job=job, share_usd=share, settings=settings)
        session.save_request(request)
        self._active[job.session] = ActiveRequest(session, asyncio.create_task(session.follow(request)))
        return None

    async def _wait_for(self, session: str) -> ActiveRequest:
        active = self._active[session]
        try:
            await asyncio.wait([active.task])
        except asyncio.CancelledError:
            await finish(active.cancel())
            raise
        finally:
            del self._active[session]
        return active

    async def _why_not_served(self, running: list[ActiveRequest], waited: float) -> str | None:
        """Return None if a worker serves any of these or there are none, and "" if it is too early to say."""
        if not running:
            return None
        address = self.client.service_client.config.target_host
        queued = PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
        describe_queue = DescribeTaskQueueRequest(
            namespace=self.client.namespace,
            task_queue=TaskQueue(name=WORKER_QUEUE),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        try:
            async with asyncio.timeout(DESCRIBE_SECONDS):
                for active in running:
                    workflow = (await active.session.channel.handle.describe()).raw_description
                    if any(activity.state != queued for activity in workflow.pending_activities):
                        return None
                pollers = (await self.client.workflow_service.describe_task_queue(describe_queue)).pollers
        except (RPCError, TimeoutError):
            return "" if waited < GRACE_SECONDS else f"Temporal at {address} does not answer. The run waits."
        # Temporal lists a worker for some minutes after it has gone.
        if pollers and waited < GRACE_SECONDS:
            return ""
        advice = f"Start one with `overnight worker --temporal {address}`."
        return f"No worker is polling for jobs: there is none, or all are busy. {advice}"


def _repository_id(git: Git) -> str:
    """Return the random name by which workers know this clone. It is made at the first use."""
    path = git.state / "repository"
    if not path.exists():
        save(path, secrets.token_hex(8))
    return path.read_text()


async def _cancel_all(requests: Iterable[ActiveRequest]) -> None:
    await asyncio.gather(*(active.cancel() for active in requests))
