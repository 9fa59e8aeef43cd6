"""The run's side of one remote session: what it keeps on disk, and how it follows a request to its end."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from pydantic import BaseModel, ConfigDict, Field
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import CancelledError, WorkflowAlreadyStartedError
from temporalio.service import RPCError

from coding_agent.checkpoint import sessions_folder
from coding_agent.job import Job, Outcome
from harness.agent_factory import AgentFactory
from harness.budget import RunBudget
from harness.trace import Event, Trace, read_trace
from overnight.remote.git_transfer import Bundle, GitTransport, bundle_commit
from overnight.remote.protocol import (
    JOB_TIMEOUT,
    MAX_TRIES,
    Channel,
    CheckpointUpload,
    EventBatch,
    Hello,
    ImageUpload,
    JobRequest,
    JobResult,
    JobWorkflow,
    Lease,
    retry_during_outage,
)
from overnight.remote.validation import (
    MAX_ITEMS,
    MAX_REPLY_USD,
    InvalidMessage,
    check_outcome,
    empty_outcome,
    is_image_name,
    sanitize_event,
    sanitize_outcome,
)
from repository.disk import save
from repository.errors import BadInput, InfrastructureError
from repository.progress import SessionStats
from repository.secrets import Secrets
from repository.text import line
from repository.threads import in_thread

STATE_FILE = "remote.json"
LAST_PART_OF_BUDGET = 1 / 4
"""Shares stop shrinking once only this much is left, so that fewer jobs go on and those can finish."""


def run_queue(repository: str) -> str:
    """Return the task queue on which a repository's run hosts its workflows."""
    return f"overnight-run-{repository}"


class BudgetAllocator:
    """Reserves a share of the run's budget for each session, as a worker can't consult the budget itself."""

    def __init__(self, run_budget: RunBudget, jobs: int) -> None:
        self.run_budget = run_budget
        self.jobs = jobs
        self._reserved: dict[str, float] = {}
        """What each session may still spend."""
        self._released = asyncio.Event()

    @property
    def free_usd(self) -> float:
        return self.run_budget.usd - self.run_budget.spent - sum(self._reserved.values())

    async def allocate(self, session: str, max_usd: float) -> float | None:
        """Reserve a share once some money is free. Return None if the run's money or time is gone."""
        budget = self.run_budget
        while not budget.exhausted():
            if self.free_usd > 1e-9 or not self._reserved:
                even_share = max(budget.usd - budget.spent, budget.usd * LAST_PART_OF_BUDGET) / self.jobs
                share = min(max_usd, even_share, self.free_usd)
                self.reserve(session, share)
                return share
            self._released.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._released.wait(), 5)
        return None

    def reserve(self, session: str, usd: float) -> None:
        self._reserved[session] = max(usd, 0)

    def release(self, session: str) -> None:
        self._reserved.pop(session, None)
        self._released.set()


class RemoteTrace:
    """The run's copy of a remote session's trace, and the cost that follows from it."""

    def __init__(self, agents: AgentFactory, session: str) -> None:
        self.agents = agents
        self.path = Trace(agents.traces, session, "").path
        self._seen: set[tuple[str, float]] = set()
        self._cost_by_phase: dict[str, float] = defaultdict(float)
        if self.path.exists():
            for event in filter(None, read_trace(self.path)):
                self._count(event)

    def add(self, event: Event) -> None:
        """Write, charge and announce the event, unless this run or an earlier one has done so."""
        if (event.span, event.at) in self._seen:
            return
        self._count(event)
        self.agents.run_budget.charge(event.cost_usd)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(event.model_dump_json(exclude_defaults=True) + "\n")
        self.agents.listener(event)

    def add_image(self, job: Job, name: str, content: bytes) -> None:
        if is_image_name(name, job):
            self.path.with_name(name).write_bytes(content)

    def with_counted_cost(self, job: Job, outcome: Outcome) -> Outcome:
        """Return the outcome with the cost that the run has counted, which includes the lost tries."""
        paid_phases = [(phase, usd) for phase, usd in self._cost_by_phase.items() if usd]
        counted = SessionStats(
            sessions=[job.session],
            cost_usd=sum(self._cost_by_phase.values()),
            cost_by_phase=dict(paid_phases[:MAX_ITEMS]),
        )
        total = (job.work or job.no_work()).figures + counted
        outcome = outcome.model_copy(deep=True)
        stats = outcome.work.figures
        stats.sessions, stats.cost_usd, stats.cost_by_phase = (
            total.sessions,
            total.cost_usd,
            total.cost_by_phase,
        )
        return outcome

    def _count(self, event: Event) -> None:
        self._seen.add((event.span, event.at))
        self._cost_by_phase[event.phase] += event.cost_usd


class RemoteState(BaseModel):
    """What the run stores about a remote session, so that a later run can carry on with it."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    request: JobRequest | None = Field(default=None, validation_alias="order", serialization_alias="order")
    """The request that is under way."""
    workflow: str = ""
    answered: list[str] = []
    """The tries that have been given a lease."""
    checkpoint: str | None = None
    outcome: Outcome | None = None
    """This is set once the session is over."""


class RemoteSession:
    """A session that runs on workers. It takes one request for each share of the budget that it gets."""

    def __init__(
        self,
        session: str,
        *,
        client: Client,
        transport: GitTransport,
        agents: AgentFactory,
        allocator: BudgetAllocator,
        secrets: Secrets,
        heartbeat_seconds: float,
        notice: Callable[[str], None],
    ) -> None:
        self.client = client
        self.transport = transport
        self.allocator = allocator
        self.secrets = secrets
        self.heartbeat_seconds = heartbeat_seconds
        self.notice = notice
        self.git = transport.git
        self.path = sessions_folder(self.git) / session / STATE_FILE
        self.state = RemoteState()
        if self.path.exists():
            self.state = RemoteState.model_validate_json(self.path.read_bytes())
        self.trace = RemoteTrace(agents, session)
        self.spent_usd = 0.0
        """How much of the present request's share has been spent."""

    @property
    def channel(self) -> Channel:
        return Channel(self.client, self.state.workflow)

    def save_request(self, request: JobRequest) -> None:
        """Store a new request before Temporal hears of it, so that no restart can send it twice."""
        workflow = f"overnight-{request.repository}-{request.job.session}-{time.time_ns():x}"
        self.state = RemoteState(request=request, workflow=workflow, checkpoint=self.state.checkpoint)
        save(self.path, self.state.model_dump_json())

    async def follow(self, request: JobRequest) -> Outcome:
        """Start the request's workflow unless it has been started, and follow it to its end."""
        job = request.job
        try:
            await retry_during_outage(lambda: self._start_workflow(request))
            outcome = await retry_during_outage(lambda: self._read_messages(request))
        except (InfrastructureError, OSError, RPCError, BadInput) as error:
            await self._terminate("The run gave it up.")
            if isinstance(error, InvalidMessage):
                self.state.checkpoint = None
                outcome = empty_outcome(job, "fault", f"A worker's answer was refused: {error}")
            else:
                outcome = empty_outcome(job, "fatal" if isinstance(error, BadInput) else "fault", str(error))
        finally:
            self.allocator.release(job.session)
        self.state.request = None
        self.state.outcome = None if outcome.resumable else outcome
        self._save()
        return self.trace.with_counted_cost(job, outcome)

    async def _start_workflow(self, request: JobRequest) -> None:
        with suppress(WorkflowAlreadyStartedError):
            await self.client.start_workflow(
                JobWorkflow.run,
                args=[request.model_dump_json(), self.heartbeat_seconds],
                id=self.state.workflow,
                task_queue=run_queue(request.repository),
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                execution_timeout=JOB_TIMEOUT,
                task_timeout=timedelta(seconds=5),
            )

    async def _read_messages(self, request: JobRequest) -> Outcome:
        """Act on each message. After a restart or an outage all are read again, which must change nothing."""
        job = request.job
        outcome: Outcome | None = None
        # A worker that was given up for lost may wake. Only the latest try's checkpoints and result count.
        latest_sender, tries = None, 0
        self.spent_usd = 0.0
        async for message, content in self.channel.read():
            match message:
                case Hello() if outcome:
                    # The result was delayed by an outage, and Temporal has already started another try.
                    await self._terminate("The run has its result.")
                    break
                case Hello():
                    latest_sender, tries = message.sender, tries + 1
                    if tries > 2 * MAX_TRIES:
                        raise InvalidMessage("it was taken up too often")
                    if message.sender not in self.state.answered:
                        await self._send_lease(request, message)
                case EventBatch():
                    for event in message.events:
                        self._add_event(request, sanitize_event(event, job, self.secrets.redact_known))
                case ImageUpload():
                    self.trace.add_image(job, message.name, content)
                case CheckpointUpload() if message.sender == latest_sender:
                    await self._receive_checkpoint(message.bundle, content)
                case JobResult() if message.sender == latest_sender:
                    outcome = await self._receive_result(job, message, content)
        return outcome or await self._outcome_without_result(job)

    async def _send_lease(self, request: JobRequest, hello: Hello) -> None:
        job, state = request.job, self.state
        if state.answered:
            self.notice(f"{job.feature.id} lost its worker, and goes on at {line(hello.worker, 80)}.")
        if state.checkpoint and not await in_thread(self.git.resolve, f"{state.checkpoint}^{{commit}}"):
            state.checkpoint = None
        parents = [job.base, state.checkpoint] if state.checkpoint else [job.base]
        commit = await in_thread(bundle_commit, self.git, parents, [job.work] if job.work else [])
        push = bool(self.transport.remotes)
        bundle, pack = await in_thread(self.transport.send, commit, has=hello.has, push=push)
        deadline = self.allocator.run_budget.deadline
        lease = Lease(
            sender=hello.sender,
            usd=request.share_usd - self.spent_usd,
            seconds=deadline - time.time() if deadline < math.inf else None,
            bundle=bundle,
            checkpoint=state.checkpoint,
            shallow=self.git.shallow,
        )
        await self.channel.send(lease, pack)
        state.answered.append(hello.sender)
        self._save()

    def _add_event(self, request: JobRequest, event: Event) -> None:
        self.spent_usd += event.cost_usd
        if self.spent_usd > request.share_usd + MAX_REPLY_USD:
            raise InvalidMessage("it claims to have spent far more than its share")
        self.allocator.reserve(request.job.session, request.share_usd - self.spent_usd)
        self.trace.add(event)

    async def _receive_checkpoint(self, bundle: Bundle, pack: bytes) -> None:
        try:
            await in_thread(self.transport.receive, bundle, pack)
        except (InfrastructureError, OSError):
            return  # The checkpoint before it can still be resumed.
        self.state.checkpoint = bundle.commit
        self._save()

    async def _receive_result(self, job: Job, result: JobResult, pack: bytes) -> Outcome:
        outcome = sanitize_outcome(result.outcome, self.secrets.redact)
        if outcome.resumable:
            return empty_outcome(job, outcome.kind, outcome.reason)
        if result.bundle:
            await in_thread(self.transport.receive, result.bundle, pack)
        await in_thread(check_outcome, self.git, job, outcome)
        outcome.work.feature = job.feature
        return outcome

    async def _outcome_without_result(self, job: Job) -> Outcome:
        try:
            await self.channel.handle.result()
        except WorkflowFailureError as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            if isinstance(cause, CancelledError):
                return empty_outcome(job, "paused", "It was recalled.")
            return empty_outcome(job, "fault", f"No worker finished it: {line(str(cause), 500)}")
        return empty_outcome(job, "fault", "Its worker gave no result.")

    async def _terminate(self, reason: str) -> None:
        with suppress(RPCError):
            await self.channel.handle.terminate(reason=reason)

    def _save(self) -> None:
        # The scheduler deletes the folder of a job that is no longer wanted, and it must stay deleted.
        if self.path.exists():
            save(self.path, self.state.model_dump_json())
