"""The run's side of one session: what it keeps on disk, and how it follows the order that is under way."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from pydantic import BaseModel
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import CancelledError, WorkflowAlreadyStartedError
from temporalio.service import RPCError

from coding_agent.checkpoint import sessions_folder
from coding_agent.job import Job, Outcome
from gate.gate import Gate
from harness.agent_factory import AgentFactory
from harness.trace import Event
from overnight.remote.budget_allocator import Shares
from overnight.remote.connection import may_pass
from overnight.remote.git_transfer import Route, wrap
from overnight.remote.messages import Checkpoint, Grant, Hello, Mailbox, News, Order, Picture, Result
from overnight.remote.remote_trace import RemoteTrace
from overnight.remote.validate import (
    DEAREST_REPLY_USD,
    Refused,
    check_outcome,
    nothing,
    tame_event,
    tame_outcome,
)
from overnight.remote.workflow import LONGEST, TRIES, JobWorkflow
from repository.disk import save
from repository.errors import BadInput, InfrastructureError
from repository.text import line
from repository.threads import blocking

RECORD = "remote.json"


@dataclass(frozen=True)
class Link:
    """What a run's flights share."""

    client: Client
    gate: Gate
    agents: AgentFactory
    repository: str
    route: Route
    shares: Shares
    heartbeat_seconds: float
    notice: Callable[[str], None]

    @property
    def queue(self) -> str:
        """The task queue on which this run hosts its workflows."""
        return f"overnight-run-{self.repository}"


class Record(BaseModel):
    order: Order | None = None
    """The one that is under way."""
    workflow: str = ""
    answered: list[str] = []
    checkpoint: str | None = None
    outcome: Outcome | None = None
    """Once the session is over."""


class Flight:
    def __init__(self, link: Link, session: str) -> None:
        self.link = link
        self.git = link.gate.git
        self.path = sessions_folder(self.git) / session / RECORD
        self.record = Record.model_validate_json(self.path.read_bytes()) if self.path.exists() else Record()
        self.ledger = RemoteTrace(link.agents, session)
        self.spent = 0.0
        """Of the present order's share."""

    @property
    def mailbox(self) -> Mailbox:
        return Mailbox(self.link.client, self.record.workflow)

    def book(self, order: Order) -> None:
        """It is on disk before Temporal hears of it, so that no restart can send it twice."""
        workflow = f"overnight-{order.repository}-{order.job.session}-{time.time_ns():x}"
        self.record = Record(order=order, workflow=workflow, checkpoint=self.record.checkpoint)
        save(self.path, self.record.model_dump_json())

    async def follow(self, order: Order) -> Outcome:
        """Start the order unless it has been, and see it to its end."""
        try:
            outcome = await self._through_outages(order)
        except (InfrastructureError, OSError, RPCError, BadInput) as error:
            with suppress(RPCError):
                await self.mailbox.handle.terminate(reason="The run gave it up.")
            refused = "A worker's answer was refused: " if isinstance(error, Refused) else ""
            outcome = nothing(
                order.job, "fatal" if isinstance(error, BadInput) else "fault", f"{refused}{error}"
            )
            if refused:
                self.record.checkpoint = None
        finally:
            self.link.shares.release(order.job.session)
        self.record.order, self.record.outcome = None, None if outcome.resumable else outcome
        self._save()
        return self.ledger.accounted(order.job, outcome)

    async def _through_outages(self, order: Order) -> Outcome:
        while True:
            try:
                await self._start(order)
                return await self._read(order)
            except RPCError as error:
                if not may_pass(error):
                    raise
                await asyncio.sleep(1)

    async def _start(self, order: Order) -> None:
        with suppress(WorkflowAlreadyStartedError):
            await self.link.client.start_workflow(
                JobWorkflow.run,
                args=[order.model_dump_json(), self.link.heartbeat_seconds],
                id=self.record.workflow,
                task_queue=self.link.queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                execution_timeout=LONGEST,
                task_timeout=timedelta(seconds=5),
            )

    async def _read(self, order: Order) -> Outcome:
        """Each letter may be read again, after a restart or an outage, to no further effect."""
        job, tries, outcome, self.spent = order.job, [], None, 0.0
        async for letter, content in self.mailbox.read():
            if isinstance(letter, Hello) and outcome:
                # The result came through an outage, too late for Temporal to count it.
                with suppress(RPCError):
                    await self.mailbox.handle.terminate(reason="The run has its result.")
                break
            if isinstance(letter, Hello):
                tries.append(letter.sender)
                if len(tries) > 2 * TRIES:
                    raise Refused("it was taken up too often")
                if letter.sender not in self.record.answered:
                    await self._answer(order, letter)
            elif isinstance(letter, News):
                for event in letter.events:
                    self._note(order, tame_event(event, job, self.link.gate.secrets.redact_known))
            elif isinstance(letter, Picture):
                self.ledger.keep(job, letter.name, content)
            # A worker that was given up for lost may wake, and has no say any more.
            elif isinstance(letter, Checkpoint) and letter.sender in tries[-1:]:
                with suppress(InfrastructureError):
                    await blocking(self.link.route.receive, letter.parcel, content)
                    self.record.checkpoint = letter.parcel.commit
                    self._save()
            elif isinstance(letter, Result) and letter.sender in tries[-1:]:
                outcome = await self._take(job, letter, content)
        return outcome or await self._without_result(job)

    async def _answer(self, order: Order, hello: Hello) -> None:
        job, route, run_budget, record = order.job, self.link.route, self.link.agents.run_budget, self.record
        if record.answered:
            self.link.notice(f"{job.feature.id} lost its worker, and goes on at {line(hello.worker, 80)}.")
        if record.checkpoint and not self.git.resolve(f"{record.checkpoint}^{{commit}}"):
            record.checkpoint = None
        parents, works = [job.base, *filter(None, [record.checkpoint])], [job.work] if job.work else []
        commit = await blocking(wrap, self.git, parents, works)
        parcel, pack = await blocking(route.send, commit, has=hello.has, push=bool(route.remotes))
        grant = Grant(
            sender=hello.sender,
            usd=order.share_usd - self.spent,
            seconds=run_budget.deadline - time.time() if run_budget.deadline < math.inf else None,
            parcel=parcel,
            checkpoint=record.checkpoint,
            shallow=self.git.shallow,
        )
        await self.mailbox.send_packed(grant, pack)
        record.answered.append(hello.sender)
        self._save()

    def _note(self, order: Order, event: Event) -> None:
        self.spent += event.cost_usd
        if self.spent > order.share_usd + DEAREST_REPLY_USD:
            raise Refused("it claims to have spent far more than its share")
        self.link.shares.hold(order.job.session, order.share_usd - self.spent)
        self.ledger.add(event)

    async def _take(self, job: Job, result: Result, pack: bytes) -> Outcome:
        outcome = tame_outcome(result.outcome, self.link.gate.secrets.redact)
        if outcome.resumable:
            return nothing(job, outcome.kind, outcome.reason)
        if result.parcel:
            await blocking(self.link.route.receive, result.parcel, pack)
        await blocking(check_outcome, self.git, job, outcome)
        outcome.work.feature = job.feature
        return outcome

    async def _without_result(self, job: Job) -> Outcome:
        try:
            await self.mailbox.handle.result()
        except WorkflowFailureError as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            if isinstance(cause, CancelledError):
                return nothing(job, "paused", "It was recalled.")
            return nothing(job, "fault", f"No worker finished it: {line(str(cause), 500)}")
        return nothing(job, "fault", "Its worker gave no result.")

    def _save(self) -> None:
        # The backlog deletes the folder of a job that is no longer wanted.
        if self.path.exists():
            save(self.path, self.record.model_dump_json())
