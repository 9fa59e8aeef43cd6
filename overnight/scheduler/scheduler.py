"""A run: pick and dispatch jobs, until nothing is left or a limit is reached."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from coding_agent.job import Executor, Job, new_session
from coding_agent.workshop import Workshop
from gate.errors import MissingEvidence
from overnight.run.reporter import internal_error
from overnight.scheduler.approval import PLAN
from overnight.scheduler.job_store import JobStore
from overnight.scheduler.merge_queue import MergeQueue
from overnight.scheduler.outcomes import Outcomes
from overnight.scheduler.priority import ready
from overnight.scheduler.setbacks import Setbacks
from overnight.settings import Settings
from overnight.summary import Summary
from repository.errors import BadInput, InfrastructureError
from repository.features import Feature
from repository.snapshot import Snapshot

RETURNS_BEFORE_ALONE = 2


@dataclass(frozen=True)
class Scope:
    sessions: int | None = None
    features: tuple[str, ...] | None = None

    def covers(self, id: str) -> bool:
        return self.features is None or id in self.features


class Run:
    def __init__(
        self,
        shop: Workshop,
        settings: Settings,
        queue: MergeQueue,
        execute: Executor,
        scope: Scope,
        summary: Summary,
        say: Callable[[str], None],
        ask: Callable[[str], Awaitable[None]] | None,
        after_landing: Callable[["Run"], Awaitable[object]],
    ) -> None:
        self.shop = shop
        self.settings = settings
        self.queue = queue
        self.branch = queue.auditor.branch
        self.execute = execute
        self.scope = scope
        self.summary = summary
        self.say = say
        self.ask = ask
        """Puts a feature's question to the person at once, if there is one at the terminal."""
        self.after_landing = after_landing
        self.backlog = JobStore(shop)
        self.setbacks = Setbacks(shop.git.state)
        self.outcomes = Outcomes(shop, settings, queue, self.backlog, self.setbacks, summary, say)
        self.running: dict[asyncio.Task[None], Job] = {}
        self.sessions = 0
        self.counted: set[str] = set()
        """The jobs that count as no further session: they go on with one that began in this run."""
        self.fatal = ""

    async def go(self) -> None:
        self.backlog.sift(await self.queue.auditor.reconcile())
        try:
            while not self.fatal:
                while job := self._next(self.branch.tip()):
                    self._start(job)
                if not self.running:
                    break
                done, _ = await asyncio.wait(self.running, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    del self.running[task]
                    task.result()
        finally:
            for task in self.running:
                task.cancel()
            await asyncio.gather(*self.running, return_exceptions=True)
            self.running.clear()

    def notice(self, text: str) -> None:
        """Say it now, and again in the summary."""
        self.summary.notices.append(text)
        self.say(text)

    def limit(self) -> str | None:
        """Why no session may start, if that is so."""
        return self.setbacks.limit() or self.shop.run_budget.exhausted()

    @property
    def sessions_left(self) -> bool:
        return self.scope.sessions is None or self.sessions < self.scope.sessions

    def _next(self, tip: Snapshot) -> Job | None:
        if self.limit() or len(self.running) >= self.settings.jobs:
            return None
        if any(_alone(job, tip) for job in self.running.values()):
            return None
        saved, busy = self.backlog.jobs, {job.feature.id for job in self.running.values()}
        features = [
            feature
            for feature in ready(tip, side_by_side=self.settings.jobs > 1 and self.scope.sessions != 1)
            if feature.id not in busy
            and self.scope.covers(feature.id)
            and not self.setbacks.set_aside(feature.id)
            and (self.sessions_left or (feature.id in saved and saved[feature.id].session in self.counted))
        ]
        if not features:
            return None
        # Repairs first, then work that is paid for. What faults night after night holds up nothing else.
        nights = self.setbacks.nights
        first = min(features, key=lambda f: (f.id not in tip.proofs, nights[f.id] > 1, f.id not in saved))
        job = self._job(tip, first)
        return None if self.running and _alone(job, tip) else job

    def _job(self, tip: Snapshot, feature: Feature) -> Job:
        settings = self.settings
        last = feature.attempts > 0 and feature.attempts + 1 >= settings.budget.attempts
        job = Job(
            session=new_session(),
            feature=feature,
            base=tip.commit,
            model=(settings.escalate_model if last else None) or settings.model,
            effort=settings.effort,
            limits=settings.budget.session,
            plan_only=settings.approve == "plans" and PLAN not in feature.approved,
        )
        return self.backlog.carrying_on(job, tip)

    def _start(self, job: Job) -> None:
        saved = self.backlog.jobs.get(job.feature.id)
        if saved and saved.session == job.session and job.session not in self.counted:
            self.say(f"{job.feature.id} carries on where it stopped.")
        self.backlog.put(job)
        self.sessions += job.session not in self.counted
        self.counted.add(job.session)
        if job.session not in self.summary.sessions:
            self.summary.sessions.append(job.session)
        self.running[asyncio.create_task(self._carry(job))] = job

    async def _carry(self, job: Job) -> None:
        """See one job through. Whatever goes wrong with it, the others go on."""
        try:
            outcome = await self.execute(job)
            if outcome.kind == "fatal":
                self.fatal = outcome.reason
            elif not outcome.resumable:
                await self.outcomes.act(job, outcome)
                await self._follow_up(job.feature.id)
            elif outcome.kind == "fault" or not self.shop.run_budget.exhausted():
                self.outcomes.session_fault(
                    job, f"The machine or the provider failed: {outcome.reason}", outcome
                )
        except MissingEvidence as error:
            self.fatal = str(error)
        except (InfrastructureError, OSError) as error:
            self.outcomes.fault(job, f"The machine failed: {error}")
        except BadInput:
            raise
        except Exception as error:
            self.setbacks.internal = True
            self.outcomes.session_fault(job, internal_error(error, self.shop.gate.secrets))

    async def _follow_up(self, id: str) -> None:
        self.setbacks.came_through(id)
        if successor := self.backlog.jobs.get(id):
            self.counted.add(successor.session)
        if any(item.id == id for item in self.summary.questions):
            if self.ask and self._blocked(id):
                await self.ask(id)
            if not self._blocked(id):
                self.summary.questions = [item for item in self.summary.questions if item.id != id]
        if id in self.branch.tip().passing:
            await self.after_landing(self)

    def _blocked(self, id: str) -> bool:
        feature = self.branch.tip().features.get(id)
        return bool(feature and feature.blocked)


def _alone(job: Job, tip: Snapshot) -> bool:
    """A repair has the branch to itself, and so has work that others have overtaken too often."""
    id = job.feature.id
    return id not in tip.passing and (id in tip.proofs or job.returns >= RETURNS_BEFORE_ALONE)
