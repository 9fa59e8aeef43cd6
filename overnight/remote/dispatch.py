"""The executor that sends each job to a worker."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from pydantic import ValidationError
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from coding_agent.checkpoint import sessions_folder
from coding_agent.job import Executor, Job, Outcome
from gate.gate import Gate
from harness.agent_factory import AgentFactory
from overnight.remote.budget_allocator import Shares
from overnight.remote.connection import connect
from overnight.remote.git_transfer import Route
from overnight.remote.health import trouble
from overnight.remote.job_settings import travelling
from overnight.remote.messages import Order
from overnight.remote.remote_session import RECORD, Flight, Link
from overnight.remote.validate import nothing
from overnight.remote.workflow import JobWorkflow
from overnight.settings import Settings
from repository.disk import save
from repository.errors import InfrastructureError
from repository.threads import blocking, finish

RECALL_SECONDS = 15
LOOK_SECONDS = 1
PATIENCE_MINUTES = 30
IDLE_RETURNS = 3


@asynccontextmanager
async def open_dispatch(
    gate: Gate, agents: AgentFactory, settings: Settings, notice: Callable[[str], None]
) -> AsyncIterator[Executor]:
    client = await connect(str(settings.temporal))
    if not (name := gate.git.state / "repository").exists():
        save(name, secrets.token_hex(8))
    repository = name.read_text()
    route = Route(gate.git, repository, [settings.temporal_remote] if settings.temporal_remote else [])
    shares = Shares(agents.run_budget, settings.jobs)
    link = Link(client, gate, agents, repository, route, shares, settings.temporal_heartbeat_seconds, notice)
    dispatch = Dispatch(link, settings)
    async with Worker(
        client,
        task_queue=link.queue,
        workflows=[JobWorkflow],
        workflow_runner=UnsandboxedWorkflowRunner(),
        # After a kill, the next run need not wait for the dead one's own queue.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
    ):
        dispatch.pick_up()
        watch = asyncio.create_task(dispatch.watch())
        try:
            yield dispatch.execute
        finally:
            watch.cancel()
            await finish(dispatch.close())


class Dispatch:
    def __init__(self, link: Link, settings: Settings) -> None:
        self.link = link
        self.settings = settings
        self.flying: dict[str, tuple[Flight, asyncio.Task[Outcome]]] = {}
        self.inherited: set[str] = set()
        """Sessions that an earlier run sent."""
        self.too_dear: set[str] = set()
        """Those of them whose shares this run's budget does not cover."""
        self.deserted = ""
        self.base: str | None = None

    def pick_up(self) -> None:
        """Follow what an earlier run left in flight. It spends money, asked for again or not."""
        for path in sorted(sessions_folder(self.link.gate.git).glob(f"*/{RECORD}")):
            try:
                flight = Flight(self.link, path.parent.name)
            except ValidationError:
                path.unlink()
                continue
            if order := flight.record.order:
                if order.share_usd > self.link.shares.free + 1e-6:
                    self.too_dear.add(order.job.session)
                self.inherited.add(order.job.session)
                self.link.shares.hold(order.job.session, order.share_usd)
                self._follow(flight, order)

    async def execute(self, job: Job) -> Outcome:
        route, idle = self.link.route, 0
        first, self.base = not self.base, job.base
        if first and not route.remotes:
            await blocking(route.pack, job.base, None)  # Refuses what a new worker could never be sent.
        while True:
            if job.session not in self.flying:
                flight = Flight(self.link, job.session)
                if instead := flight.record.outcome or await self._send(flight, job):
                    return flight.ledger.accounted(job, instead)
            flight, following = self.flying[job.session]
            try:
                await asyncio.wait([following])
            except asyncio.CancelledError:
                await finish(_recall(flight, following))
                raise
            finally:
                del self.flying[job.session]
            # If it is over, its record has the outcome. What stopped it in an earlier run may be mended.
            if self.deserted or job.session in self.inherited:
                self.inherited.discard(job.session)
                self.too_dear.discard(job.session)
                continue
            if (outcome := following.result()).kind != "paused":
                return outcome
            # It has used its share, and goes on from its checkpoint with another.
            idle = 0 if flight.spent else idle + 1
            if idle == IDLE_RETURNS:
                return outcome.model_copy(update={"kind": "fault"})

    async def watch(self) -> None:
        """Recall what is no longer wanted, and say so when nothing is being served."""
        since, told = time.monotonic(), ""
        why: str | None = None
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            active = {name: flight for name, (flight, task) in self.flying.items() if not task.done()}
            if gone := [name for name in active if name in self.too_dear or not active[name].path.exists()]:
                await asyncio.gather(*(_recall(*self.flying[name]) for name in gone))
                continue
            waited, before = time.monotonic() - since, why
            why = await trouble(self.link.client, [each.record.workflow for each in active.values()], waited)
            if why is None:
                since = time.monotonic()
            elif waited > PATIENCE_MINUTES * 60:
                self.deserted = f"No session was served for {PATIENCE_MINUTES} minutes. {why}"
                await self._recall_all()
            elif why and why == before and why != told:
                self.link.notice(told := why)

    async def close(self) -> None:
        await self._recall_all()
        if self.base and self.link.route.remotes:
            with suppress(InfrastructureError):
                await blocking(self.link.route.tidy, self.base)

    async def _send(self, flight: Flight, job: Job) -> Outcome | None:
        """Or say why it can't go."""
        link, settings = self.link, travelling(self.settings)
        if self.deserted:
            return nothing(job, "fatal", self.deserted)
        if not (share := await link.shares.take(job.session, job.limits.session_usd)):
            return nothing(job, "paused", link.agents.run_budget.exhausted() or "")
        flight.book(order := Order(repository=link.repository, job=job, share_usd=share, settings=settings))
        self._follow(flight, order)
        return None

    def _follow(self, flight: Flight, order: Order) -> None:
        self.flying[order.job.session] = flight, asyncio.create_task(flight.follow(order))

    async def _recall_all(self) -> None:
        await asyncio.gather(*(_recall(*each) for each in self.flying.values()))


async def _recall(flight: Flight, following: asyncio.Task[Outcome]) -> None:
    """Cancel it, and wait a little for its checkpoint and the last of its trace."""
    with suppress(TimeoutError):
        async with asyncio.timeout(RECALL_SECONDS):
            # It may not have been started yet, so ask until it ends.
            while not following.done():
                with suppress(RPCError):
                    await flight.mailbox.handle.cancel()
                await asyncio.wait([following], timeout=1)
    following.cancel()
    await asyncio.wait([following])
