"""A run: pick, dispatch, and act on each outcome, until nothing is left or a limit is reached."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from coding_agent.job import Executor, Job, Outcome, new_session
from coding_agent.workshop import Workshop
from gate.features import Feature
from gate.project import Project
from gate.refs import ATTEMPTS
from gate.text import line
from overnight.approval import PLAN, question, risks
from overnight.backlog import Backlog
from overnight.commits import lesson
from overnight.picking import ready
from overnight.queue import Landed, Queue, Returned, wanted
from overnight.settings import Settings
from overnight.summary import Item, Summary
from sandbox.errors import MachineFault

RETURNS_BEFORE_ALONE = 2
MOST_RETURNS = 5
FAULTS_BEFORE_SET_ASIDE = 2
FEATURES_LOST_IN_A_ROW = 3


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
        queue: Queue,
        execute: Executor,
        scope: Scope,
        summary: Summary,
        say: Callable[[str], None],
        ask: Callable[[str], Awaitable[None]],
    ) -> None:
        self.shop = shop
        self.settings = settings
        self.queue = queue
        self.branch = queue.keeper.branch
        self.execute = execute
        self.scope = scope
        self.summary = summary
        self.say = say
        self.ask = ask
        """Puts a feature's question to the person at once, if there is one at the terminal."""
        self.backlog = Backlog(shop)
        self.running: dict[asyncio.Task[None], Job] = {}
        self.sessions = 0
        self.paid: set[str] = set()
        """The jobs that count as no further session: they go on with one that began in this run."""
        self.faults: Counter[str] = Counter()
        self.last_fault = ""
        self.lost = 0
        self.fatal = ""

    async def go(self) -> None:
        self.backlog.sift(await self.queue.keeper.settle())
        try:
            while not self.fatal:
                while job := self._next(self.branch.tip()):
                    self.running[asyncio.create_task(self._carry(job))] = job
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

    def limit(self) -> str | None:
        """Why no session may start, if that is so."""
        if self.lost >= FEATURES_LOST_IN_A_ROW:
            return f"{self.lost} features in a row failed."
        return self.shop.purse.exhausted()

    @property
    def sessions_left(self) -> bool:
        return self.scope.sessions is None or self.sessions < self.scope.sessions

    def _next(self, tip: Project) -> Job | None:
        if self.limit() or len(self.running) >= self.settings.jobs:
            return None
        if any(self._alone(job, tip) for job in self.running.values()):
            return None
        saved, busy = self.backlog.jobs, {job.feature.id for job in self.running.values()}
        features = [
            feature
            for feature in ready(tip, side_by_side=self.settings.jobs > 1 and self.scope.sessions != 1)
            if feature.id not in busy
            and self.scope.covers(feature.id)
            and self.faults[feature.id] < FAULTS_BEFORE_SET_ASIDE
            and (self.sessions_left or (feature.id in saved and saved[feature.id].session in self.paid))
        ]
        if not features:
            return None
        feature = min(features, key=lambda each: (each.id not in tip.proofs, each.id not in saved))
        job = self._job(tip, feature)
        if self.running and self._alone(job, tip):
            return None
        self.backlog.put(job)
        self.sessions += job.session not in self.paid
        self.paid.add(job.session)
        if job.session not in self.summary.sessions:
            self.summary.sessions.append(job.session)
        return job

    def _alone(self, job: Job, tip: Project) -> bool:
        """A repair has the branch to itself, and so has work that others have overtaken too often."""
        return job.feature.id in tip.proofs or job.returns >= RETURNS_BEFORE_ALONE

    def _job(self, tip: Project, feature: Feature) -> Job:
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
        if (saved := self.backlog.jobs.get(feature.id)) and self.backlog.stands(saved, tip):
            kept = {"session": saved.session, "work": saved.work, "returns": saved.returns}
            return job.model_copy(update=kept | ({"base": saved.base} if self.backlog.begun(saved) else {}))
        return job

    async def _carry(self, job: Job) -> None:
        """See one job through: its session, and then the queue or a lesson."""
        try:
            outcome = await self.execute(job)
            if outcome.kind == "candidate":
                await self._submit(job, outcome)
            elif outcome.kind == "planned":
                self._park(job, outcome, [PLAN])
            elif outcome.kind == "returned":
                async with self.queue.turn:
                    await self.queue.keeper.settle(anew=True)
                self._send_back(job, outcome, outcome.reason)
            elif outcome.kind == "fatal":
                self.fatal = outcome.reason
            elif outcome.kind == "fault":
                self._fault(job, outcome.reason)
            elif outcome.kind != "paused":
                self._lesson(job, outcome)
                self.backlog.drop(job)
            if any(item.id == job.feature.id for item in self.summary.questions):
                await self.ask(job.feature.id)
        except (MachineFault, OSError) as error:
            self._fault(job, str(error))

    async def _submit(self, job: Job, outcome: Outcome) -> None:
        feature, work = job.feature, outcome.work
        risky = risks(Project.at(self.shop.git, work.base), work, self.settings.protected)
        if awaiting := [risk for risk in risky if risk not in feature.approved]:
            return self._park(job, outcome, awaiting)
        verdict = await self.queue.submit(job, outcome)
        if isinstance(verdict, Returned):
            return self._send_back(job, outcome, verdict.reason)
        self.backlog.drop(job)
        if not isinstance(verdict, Landed):
            return self.say(f"{feature.id} was changed or dropped meanwhile, so its work did not land.")
        self.lost = 0
        self.summary.landed.append(Item(id=feature.id, name=feature.name, text=verdict.commit))
        self.say(f"{feature.id} landed: {feature.name} ({verdict.commit[:7]}, ${work.figures.cost_usd:.2f})")
        if feature.id in Project.at(self.shop.git, job.base).proofs:
            async with self.queue.turn:
                await self.queue.keeper.restore()

    def _send_back(self, job: Job, outcome: Outcome, reason: str) -> None:
        if job.returns >= MOST_RETURNS:
            why = f"It was sent back {job.returns} times. The last time: {reason}"
            self._lesson(job, outcome.model_copy(update={"kind": "failed", "reason": why}))
            return self.backlog.drop(job)
        again = job.model_copy(
            update={"session": new_session(), "work": outcome.work, "returns": job.returns + 1}
        )
        self.backlog.put(again)
        self.paid.add(again.session)
        self.say(f"{job.feature.id} goes back to Verify: {line(reason)}")

    def _park(self, job: Job, outcome: Outcome, awaiting: list[str]) -> None:
        """Ask a person, and keep the work to go on with once they say yes."""
        asking = outcome.model_copy(update={"kind": "question", "question": question(outcome.work, awaiting)})
        self._lesson(job, asking, awaiting)
        # The question's commit has accounted for what was spent so far.
        work = outcome.work.model_copy(update={"figures": type(outcome.work.figures)()})
        self.backlog.put(job.model_copy(update={"session": new_session(), "work": work}))

    def _lesson(self, job: Job, outcome: Outcome, awaiting: list[str] | None = None) -> None:
        feature, redact = job.feature, self.shop.gate.secrets.redact
        outcome = outcome.model_copy(
            update={key: redact(getattr(outcome, key)) for key in ("reason", "question")}
        )
        self.shop.git("update-ref", f"{ATTEMPTS}/{feature.id}/{job.session}", outcome.work.candidate)
        attempts = self.settings.budget.attempts
        tip = self.branch.record(
            lambda tip: lesson(tip, job, outcome, attempts, awaiting or ()) if wanted(tip, job) else None
        )
        item = Item(id=feature.id, name=feature.name, text=outcome.question or outcome.reason)
        (self.summary.questions if outcome.question else self.summary.failed).append(item)
        self.lost += not outcome.question and wanted(tip, job) and bool(tip.features[feature.id].blocked)
        self.say(f"{feature.id} {'asks' if outcome.question else 'failed'}: {line(item.text)}")

    def _fault(self, job: Job, reason: str) -> None:
        """The checkpoint stays, for another go tonight and then for the next run."""
        self.faults[job.feature.id] += 1
        self.lost += self.faults[job.feature.id] == FAULTS_BEFORE_SET_ASIDE
        self.last_fault = self.shop.gate.secrets.redact(reason)
        self.say(f"{job.feature.id} was interrupted, at no cost of an attempt: {line(self.last_fault)}")
