"""The scheduler: it starts ready features, and runs the state machine of each until it waits again."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from coding_agent.job import Executor, Job, Outcome, new_session
from gate.evidence import MissingEvidence
from harness.budget import RunBudget
from overnight.exits import INTERNAL_ERROR, NEEDS_A_PERSON
from overnight.format import counted, dollars
from overnight.scheduler import state_machine as sm
from overnight.scheduler.approval import PLAN, risks
from overnight.scheduler.commits import failed_attempt_commit, question_commit
from overnight.scheduler.job_store import (
    FeatureStore,
    drop_orphaned_attempts,
    has_history_of,
    is_wanted,
    keep_attempt,
)
from overnight.scheduler.merge_queue import MergeQueue
from overnight.scheduler.priority import ready, up_next
from overnight.settings import Settings
from overnight.summary import Item, Reporter
from repository.change import Change
from repository.errors import BadInput, InfrastructureError
from repository.features import Feature
from repository.snapshot import Snapshot
from repository.text import few, line
from repository.threads import in_thread

FEATURES_LOST_IN_A_ROW = 3
"""When this many are blocked or set aside with no landing between them, the run stops."""
RETURNS_BEFORE_ALONE = 2


@dataclass(frozen=True)
class Scope:
    """What a run is asked to build. By default it is every feature, in any number of sessions."""

    sessions: int | None = None
    features: tuple[str, ...] | None = None

    def covers(self, id: str) -> bool:
        return self.features is None or id in self.features


class Scheduler:
    def __init__(
        self,
        *,
        settings: Settings,
        execute: Executor,
        queue: MergeQueue,
        store: FeatureStore,
        run_budget: RunBudget,
        reporter: Reporter,
        ask_person: Callable[[str], Awaitable[None]] | None = None,
    ) -> None:
        """`ask_person` puts a feature's question to whoever is at the terminal."""
        self.settings = settings
        self.execute = execute
        self.queue = queue
        self.branch = queue.branch
        self.store = store
        self.run_budget = run_budget
        self.reporter = reporter
        self.summary = reporter.summary
        self.ask_person = ask_person
        self.sessions_started = 0
        self.lost_in_a_row = 0
        self.halted = ""
        """Why nothing more can be done in this run, if that is so."""
        self.met_bug = False

    # Starting features

    async def run(self, scope: Scope, after_landing: Callable[[], Awaitable[object]] | None = None) -> None:
        """Build what is in scope until nothing is ready or a limit is reached."""
        if self.halted:
            return
        await in_thread(self.store.drop_outdated, await self.queue.reconcile())
        running: dict[asyncio.Task[None], Job] = {}
        try:
            while not self.halted:
                while job := await self._next_job(scope, list(running.values())):
                    self._count_session(job)
                    running[asyncio.create_task(self._drive(job, after_landing))] = job
                if not running:
                    break
                done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    del running[task]
                    task.result()
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    def limit_reached(self) -> str | None:
        """Why no session may start, if none may."""
        if self.lost_in_a_row >= FEATURES_LOST_IN_A_ROW:
            how = "were interrupted or failed" if self._errors() else "failed"
            return f"{self.lost_in_a_row} features in a row {how}."
        return self.run_budget.exhausted()

    def has_sessions_left(self, scope: Scope) -> bool:
        return scope.sessions is None or self.sessions_started < scope.sessions

    async def _next_job(self, scope: Scope, running: list[Job]) -> Job | None:
        if self.halted or self.limit_reached() or len(running) >= self.settings.jobs:
            return None
        tip = await self._tip()
        if any(_runs_alone(job, tip) for job in running):
            return None
        busy, states = {job.feature.id for job in running}, self.store.states
        for feature in up_next(
            tip,
            saved={job.feature.id for job in self.store.jobs},
            troubled={id for id, state in states.items() if state.interrupted_runs > 1},
            side_by_side=self.settings.jobs > 1 and scope.sessions != 1,
        ):
            state = self.store[feature.id]
            if feature.id in busy or state.set_aside or not scope.covers(feature.id):
                continue
            if self.has_sessions_left(scope) or state.begun_in_this_run:
                job = await in_thread(self.store.continuation, self._new_job(tip, feature), tip)
                return None if running and _runs_alone(job, tip) else job
        return None

    def _new_job(self, tip: Snapshot, feature: Feature) -> Job:
        settings = self.settings
        is_last_attempt = feature.attempts > 0 and feature.attempts + 1 >= settings.budget.attempts
        return Job(
            session=new_session(),
            feature=feature,
            base=tip.commit,
            model=settings.escalate_model if is_last_attempt and settings.escalate_model else settings.model,
            effort=settings.effort,
            limits=settings.budget.session,
            plan_only=settings.approve == "plans" and PLAN not in feature.approved,
        )

    def _count_session(self, job: Job) -> None:
        state = self.store[job.feature.id]
        if not (state.begun_in_this_run and state.job and state.job.session == job.session):
            self.sessions_started += 1
        if job.session not in self.summary.sessions:
            self.summary.sessions.append(job.session)

    # One feature's way through the state machine

    async def _drive(self, job: Job, after_landing: Callable[[], Awaitable[object]] | None) -> None:
        """Whatever goes wrong with one feature, the others go on."""
        await self._handle(job, sm.Started(job))
        try:
            state = await self._handle(job, await self._run_session(job))
            if state.stage is not sm.Stage.LANDING or not state.candidate:
                return
            result = await self.queue.submit(job, state.candidate)
            await self._handle(job, result)
            if isinstance(result, sm.Landed) and after_landing:
                await after_landing()
        except BadInput:
            raise
        except Exception as error:
            event = self._event_for(error)
            if self.store[job.feature.id].stage is not sm.Stage.WAITING:
                await self._handle(job, event)
            elif isinstance(event, sm.Halted):
                self.halted = event.reason
            else:  # The job itself was over by then.
                self.reporter.notice(event.reason)

    async def _handle(self, job: Job, event: sm.FeatureEvent) -> sm.FeatureState:
        """What goes on the branch is committed before the state is saved, so that a crash loses nothing."""
        id = job.feature.id
        state, actions = sm.transition(self.store[id], event, new_session())
        for action in actions:
            await self._perform(job, action)
        await in_thread(self.store.put, id, state)
        if any(isinstance(action, sm.CommitQuestion) for action in actions):
            await self._ask(id)
        if isinstance(event, sm.Landed) and id in (await Snapshot.load(self.branch.git, job.base)).proofs:
            await self.queue.restore_flags()
        return state

    async def _run_session(self, job: Job) -> sm.FeatureEvent:
        outcome = await self.execute(job)
        outcome.reason, outcome.question = map(self.branch.secrets.redact, (outcome.reason, outcome.question))
        if outcome.kind == "fatal":
            return sm.Halted(outcome.reason)
        if outcome.kind == "paused" and self.run_budget.exhausted():
            return sm.Paused()
        if outcome.resumable:
            reason = f"The machine or the provider failed: {outcome.reason}"
            return sm.Interrupted(reason, in_session=True, work=outcome.work)
        # The job says which feature the work is for, whatever the session says that it built.
        outcome.work.feature = job.feature
        tip = await self.queue.reconcile(anew=outcome.kind == "returned")
        if not await in_thread(has_history_of, tip, job, outcome.work):
            await in_thread(drop_orphaned_attempts, tip)
            return sm.HistoryLost()
        if outcome.kind != "candidate":
            return sm.SessionFinished(outcome)
        base = await Snapshot.load(tip.git, outcome.work.base)
        risky = await in_thread(risks, base, outcome.work, self.settings.protected)
        if (
            job.plan_only and job.feature.id not in base.proofs
        ):  # A worker may have skipped the plan's approval.
            risky = [PLAN]
        return sm.SessionFinished(outcome, tuple(risk for risk in risky if risk not in job.feature.approved))

    def _event_for(self, error: Exception) -> sm.Halted | sm.Interrupted:
        redact = self.branch.secrets.redact
        if isinstance(error, MissingEvidence):
            return sm.Halted(redact(str(error)))
        if isinstance(error, InfrastructureError | OSError):
            return sm.Interrupted(redact(f"The machine failed: {error}"), in_session=False)
        self.met_bug = True
        return sm.Interrupted(self.reporter.internal_error(error), in_session=True)

    async def _perform(self, job: Job, action: sm.Action) -> None:
        feature = job.feature
        match action:
            case sm.Say(text):
                self.reporter.say(text)
            case sm.AddToSummary(text):
                self.summary.notices.append(text)
            case sm.KeepWork(work):
                await in_thread(keep_attempt, self.branch.git, job.session, work)
            case sm.CommitFailure(outcome):
                attempts = self.settings.budget.attempts
                if tip := await self._record(
                    job, lambda tip: failed_attempt_commit(tip, job, outcome, attempts)
                ):
                    self._report_end(job, outcome)
                    if tip.features[feature.id].blocked:
                        self.lost_in_a_row += 1
            case sm.CommitQuestion(outcome, awaiting):
                if await self._record(job, lambda tip: question_commit(tip, job, outcome, awaiting)):
                    self._report_end(job, outcome)
            case sm.ReportLanding(commit, cost_usd):
                self.lost_in_a_row = 0
                self.summary.landed.append(Item(id=feature.id, name=feature.name, text=commit))
                await self._tip()
                self.reporter.say(f"{feature.id} landed: {feature.name} ({commit[:7]}, {dollars(cost_usd)})")
            case sm.CountAsLost():
                self.lost_in_a_row += 1
            case sm.StopRun(reason):
                self.halted = reason

    async def _record(self, job: Job, make_commit: Callable[[Snapshot], Change]) -> Snapshot | None:
        """Commit it and return the new tip, unless a person has changed or dropped the feature meanwhile."""

        def record() -> Snapshot:
            return self.branch.record(lambda tip: make_commit(tip) if is_wanted(tip, job) else None).preload()

        tip = await in_thread(record)
        if is_wanted(tip, job):
            return tip
        self.reporter.say(
            f"{job.feature.id} was changed or dropped meanwhile, so its session does not count."
        )
        return None

    def _report_end(self, job: Job, outcome: Outcome) -> None:
        item = Item(id=job.feature.id, name=job.feature.name, text=outcome.question or outcome.reason)
        (self.summary.questions if outcome.question else self.summary.failed).append(item)
        self.reporter.say(f"{item.id} {'asks' if outcome.question else 'failed'}: {line(item.text)}")

    async def _ask(self, id: str) -> None:
        if self.ask_person:
            await self.ask_person(id)
        feature = (await self._tip()).features.get(id)
        if not (feature and feature.blocked):
            self.summary.questions = [item for item in self.summary.questions if item.id != id]

    async def _tip(self) -> Snapshot:
        tip = await self.branch.load_tip()
        self.reporter.count(tip)
        return tip

    # The end of a run

    async def stop_reason(self, scope: Scope) -> tuple[str, int]:
        """Why the run stopped, and its exit status."""
        if self.halted:
            return self.halted, NEEDS_A_PERSON
        reason, status = self._why_nothing_starts(scope, await self._tip())
        return " ".join([reason, *self._errors()[-1:]]), INTERNAL_ERROR if self.met_bug else status

    def _why_nothing_starts(self, scope: Scope, tip: Snapshot) -> tuple[str, int]:
        if all(id in tip.passing for id in tip.features if scope.covers(id)):
            return "All features pass." if scope.features is None else "All that was asked for passes.", 0
        waiting = [feature.id for feature in ready(tip) if scope.covers(feature.id)]
        if not waiting:
            self.summary.all_blocked = True
            blocked = few([feature.id for feature in tip.features.values() if feature.blocked])
            return f"All that remains is blocked, by {blocked}. See `overnight status`.", NEEDS_A_PERSON
        limit = self.limit_reached()
        if not limit and not self.has_sessions_left(scope):
            limit = f"The limit of {counted(scope.sessions or 0, 'session')} was reached."
        if limit:
            return limit, 0 if self.summary.landed else NEEDS_A_PERSON
        if set_aside := [id for id in waiting if self.store[id].set_aside]:
            return f"{few(set_aside)} had to be set aside until the next run.", NEEDS_A_PERSON
        return f"{few(waiting)} was opened by the run's last audit. The next run takes it up.", NEEDS_A_PERSON

    def _errors(self) -> list[str]:
        return [state.last_error for state in self.store.states.values() if state.last_error]


def _runs_alone(job: Job, tip: Snapshot) -> bool:
    """A repair has the branch to itself, and so has work that other features have overtaken too often."""
    id = job.feature.id
    return id not in tip.passing and (id in tip.proofs or job.returns >= RETURNS_BEFORE_ALONE)
