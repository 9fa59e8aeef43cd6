"""What a run does with each outcome of a session: the queue, a lesson, a question, or another go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from coding_agent.job import Job, Outcome, new_session
from coding_agent.session_refs import all_exist
from coding_agent.workshop import Workshop
from overnight.format import dollars
from overnight.scheduler.approval import PLAN, question, risks
from overnight.scheduler.commits import failed_attempt_commit
from overnight.scheduler.job_store import JobStore, can_build_on, drop_orphaned_attempts
from overnight.scheduler.merge_queue import Landed, MergeQueue, Returned, wanted
from overnight.scheduler.setbacks import Setbacks
from overnight.settings import Settings
from overnight.summary import Item, Summary
from repository.progress import SessionStats
from repository.refs import ATTEMPTS
from repository.snapshot import Snapshot
from repository.text import line

MOST_RETURNS = 5
NIGHTS_BEFORE_FRESH_START = 3


@dataclass(frozen=True)
class Outcomes:
    shop: Workshop
    settings: Settings
    queue: MergeQueue
    backlog: JobStore
    setbacks: Setbacks
    summary: Summary
    say: Callable[[str], None]

    async def act(self, job: Job, outcome: Outcome) -> None:
        """On a session that is over."""
        async with self.queue.turn:
            tip = await self.queue.auditor.reconcile(anew=outcome.kind == "returned")
        if not can_build_on(tip, job, outcome.work):
            self.backlog.drop(job)
            drop_orphaned_attempts(tip)
            self.say(f"{job.feature.id} starts afresh, because commits that its work needs were removed.")
        elif outcome.kind == "candidate":
            await self._submit(job, outcome)
        elif outcome.kind == "planned":
            self._park(job, outcome, [PLAN])
        elif outcome.kind in ("returned", "postponed"):
            self._send_back(job, outcome, outcome.reason)
        else:
            self._end(job, outcome)

    def fault(self, job: Job, reason: str) -> None:
        """The checkpoint stays, for another go tonight and then for the next run."""
        reason = self.shop.gate.secrets.redact(reason)
        self.setbacks.faulted(job.feature.id, reason)
        self.say(f"{job.feature.id} was interrupted, at no cost of an attempt: {line(reason)}")

    def session_fault(self, job: Job, reason: str, outcome: Outcome | None = None) -> None:
        """A session that faults night after night may have the cause in its own checkpoint, so that goes.

        The feature is never blocked for it, because the first night after an outage has to carry on.
        """
        id = job.feature.id
        self.fault(job, reason)
        nights = self.setbacks.lost_night(id) if self.setbacks.set_aside(id) else 0
        if not nights or nights % NIGHTS_BEFORE_FRESH_START:
            return
        if outcome:
            self._keep_work(job, outcome)
        self.backlog.drop(job)
        self.summary.notices.append(f"{id} was interrupted in {nights} runs in a row, and will start afresh.")

    async def _submit(self, job: Job, outcome: Outcome) -> None:
        feature, work = job.feature, outcome.work
        risky = risks(Snapshot.at(self.shop.git, work.base), work, self.settings.protected)
        if awaiting := [risk for risk in risky if risk not in feature.approved]:
            return self._park(job, outcome, awaiting)
        verdict = await self.queue.submit(job, outcome)
        if isinstance(verdict, Returned):
            return self._send_back(job, outcome, verdict.reason)
        if not isinstance(verdict, Landed):
            self._keep_work(job, outcome)
            self.backlog.drop(job)
            return self.say(f"{feature.id} was changed or dropped meanwhile, so its work did not land.")
        self.summary.landed.append(Item(id=feature.id, name=feature.name, text=verdict.commit))
        self.setbacks.landed(feature.id)
        self.backlog.drop(job)
        cost = dollars(work.figures.cost_usd)
        self.say(f"{feature.id} landed: {feature.name} ({verdict.commit[:7]}, {cost})")
        if feature.id in Snapshot.at(self.shop.git, job.base).proofs:
            async with self.queue.turn:
                await self.queue.auditor.restore()

    def _send_back(self, job: Job, outcome: Outcome, reason: str) -> None:
        id, returns = job.feature.id, job.returns + 1
        reason = line(self.shop.gate.secrets.redact(reason))
        again = {"session": new_session(), "work": outcome.work, "returns": returns}
        self.backlog.put(job.model_copy(update=again))
        if outcome.kind == "postponed":
            self.setbacks.postponed.add(id)
            notice = f"{id} waits for the next run, at no cost of an attempt:\n{outcome.reason}"
            return self.summary.notices.append(self.shop.gate.secrets.redact(notice))
        self.say(f"{id} goes back to Verify: {reason}")
        if returns % MOST_RETURNS == 0:
            self.setbacks.postponed.add(id)
            self.summary.notices.append(
                f"{id} was sent back {returns} times, and its work waits for the next run. "
                f"The last time: {reason}"
            )

    def _park(self, job: Job, outcome: Outcome, awaiting: list[str]) -> None:
        """Ask a person, and keep the work to go on with once they say yes."""
        asking = outcome.model_copy(update={"kind": "question", "question": question(outcome.work, awaiting)})
        self._lesson(job, asking, awaiting)
        # The question's commit has accounted for what was spent so far.
        work = outcome.work.model_copy(update={"figures": SessionStats()})
        self.backlog.put(job.model_copy(update={"session": new_session(), "work": work}))

    def _end(self, job: Job, outcome: Outcome) -> None:
        self._lesson(job, outcome)
        self.backlog.drop(job)

    def _lesson(self, job: Job, outcome: Outcome, awaiting: Sequence[str] = ()) -> None:
        feature, redact, attempts = job.feature, self.shop.gate.secrets.redact, self.settings.budget.attempts
        outcome = outcome.model_copy(
            update={"reason": redact(outcome.reason), "question": redact(outcome.question)}
        )
        self._keep_work(job, outcome)
        tip = self.queue.auditor.branch.record(
            lambda tip: (
                failed_attempt_commit(tip, job, outcome, attempts, awaiting) if wanted(tip, job) else None
            )
        )
        if not wanted(tip, job):
            return self.say(f"{feature.id} was changed or dropped meanwhile, so its session does not count.")
        item = Item(id=feature.id, name=feature.name, text=outcome.question or outcome.reason)
        (self.summary.questions if outcome.question else self.summary.failed).append(item)
        self.setbacks.lost += not outcome.question and bool(tip.features[feature.id].blocked)
        self.say(f"{feature.id} {'asks' if outcome.question else 'failed'}: {line(item.text)}")

    def _keep_work(self, job: Job, outcome: Outcome) -> None:
        git, work = self.shop.git, outcome.work
        if work.candidate != work.base and all_exist(git, work.base, [work.candidate]):
            git("update-ref", f"{ATTEMPTS}/{job.feature.id}/{job.session}", work.candidate)
