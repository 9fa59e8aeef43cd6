"""`--best-of N`: several sessions for one job, which the scheduler sees as one.

The first is the job's own session. The others are named `SESSION.2` and so on, and their checkpoints are
kept for as long as the job is.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from coding_agent.checkpoint import Checkpoint, all_exist, sessions_folder
from coding_agent.job import Executor, Job, Outcome, Work
from coding_agent.review import Choice
from overnight.scheduler.job_store import keep_attempt
from repository.disk import save
from repository.errors import BadInput, InfrastructureError
from repository.git import Git
from repository.progress import SessionStats
from repository.text import line
from repository.threads import in_thread
from sandbox.pool import SandboxPool

PRECEDENCE = ("candidate", "fatal", "paused", "returned", "fault", "postponed", "question", "failed")
"""The first kind that any session has is the job's. So an attempt is charged only if every session failed."""
BySession = dict[str, Outcome]
Chooser = Callable[[Job, Sequence[Work]], Awaitable[Choice]]


class BestOf:
    """An `Executor` that runs several sessions through another one."""

    def __init__(
        self,
        execute: Executor,
        git: Git,
        sandboxes: SandboxPool,
        *,
        count: int,
        jobs: int,
        choose: Chooser | None,
    ) -> None:
        self.execute = execute
        self.git = git
        self.sandboxes = sandboxes
        self.count = count
        self.choose = choose
        self._places = asyncio.Semaphore(jobs)

    async def __call__(self, job: Job) -> Outcome:
        path = sessions_folder(self.git) / job.session / "contest.json"
        # A plan for a person to approve, and finished work that was sent back, need only one session.
        needs_one = self.count == 1 or job.plan_only or (job.work and job.work.summary)
        if needs_one and not path.exists():
            return await self._run_one(job)
        outcomes = await in_thread(self._load, path)

        def save_outcomes() -> None:
            save(path, TypeAdapter(BySession).dump_json(outcomes).decode())

        async def run_and_save(each: Job) -> None:
            try:
                outcome = await self._run_one(each)
                if not outcome.resumable:
                    await in_thread(
                        Checkpoint(self.git, self.sandboxes, each.session).protect, outcome.work.objects
                    )
            except (InfrastructureError, OSError) as error:
                outcome = Outcome(kind="fault", reason=str(error), work=job.no_work(), model="")
            outcomes[each.session] = outcome
            save_outcomes()

        save_outcomes()
        jobs = self._jobs(job)
        unfinished = [
            each for each in jobs if each.session not in outcomes or outcomes[each.session].resumable
        ]
        tasks = [asyncio.create_task(run_and_save(each)) for each in unfinished]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return await self._combine(job, dict(sorted(outcomes.items())), [each.session for each in jobs])

    async def _run_one(self, job: Job) -> Outcome:
        async with self._places:
            return await self.execute(job)

    def _load(self, path: Path) -> BySession:
        """The saved outcomes that can still be used. A session without one resumes from its checkpoint."""
        try:
            saved = TypeAdapter(BySession).validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return {}
        return {name: o for name, o in saved.items() if all_exist(self.git, o.work.base, o.work.objects)}

    def _jobs(self, job: Job) -> list[Job]:
        # The cost of earlier work counts only in the first.
        work = job.work.model_copy(update={"figures": SessionStats()}) if job.work else None
        names = (f"{job.session}.{number}" for number in range(2, self.count + 1))
        return [job, *(job.model_copy(update={"session": name, "work": work}) for name in names)]

    async def _combine(self, job: Job, outcomes: BySession, asked_for: list[str]) -> Outcome:
        # An earlier run may have asked for more sessions. Those that it left unfinished only add their cost.
        counted = {name: each for name, each in outcomes.items() if name in asked_for or not each.resumable}
        kind = min((outcome.kind for outcome in counted.values()), key=PRECEDENCE.index)
        of_that_kind = [outcome for outcome in counted.values() if outcome.kind == kind]
        best, choice = of_that_kind[0], Choice()
        if kind == "candidate":
            best, choice = await self._choose(job, of_that_kind)
        others = {name: each for name, each in counted.items() if each is not best and not each.resumable}
        result = best.model_copy(deep=True)
        work = result.work
        work.figures = sum((each.work.figures for each in outcomes.values()), SessionStats()) + choice.stats
        work.figures.flakes = list(dict.fromkeys(work.figures.flakes))
        if kind == "candidate":
            listed = "\n".join(f"- {name}: {_describe(outcome)}" for name, outcome in others.items())
            why = f"The best of {len(outcomes)}. {choice.reasons}"
            work.approval = "\n\n".join(filter(None, [work.approval, why, listed]))
        elif kind == "failed":
            reasons = dict.fromkeys(
                line(each.reason, 400) for each in of_that_kind if each.reason != best.reason
            )
            result.reason += "".join(f"\n\nAnother candidate: {reason}" for reason in list(reasons)[:3])
        for name, outcome in others.items():
            await in_thread(keep_attempt, self.git, name, outcome.work)
        return result

    async def _choose(self, job: Job, green: list[Outcome]) -> tuple[Outcome, Choice]:
        """Equal trees count once, so that agreement carries no weight."""
        distinct = list({self.git.tree(outcome.work.candidate): outcome for outcome in green}.values())
        if len(distinct) == 1:
            return green[0], Choice(reasons="No other tree passed.")
        choice = Choice()
        if self.choose:
            with suppress(BadInput):  # A run that sends its sessions to workers may have no model of its own.
                choosing = job.model_copy(update={"session": f"{job.session}.choice"})
                choice = await self.choose(choosing, [outcome.work for outcome in distinct])
        if choice.index is not None:
            return distinct[choice.index], choice
        choice.reasons = "No reviewer chose, so it is the smallest change that passed."
        return await in_thread(lambda: min(distinct, key=self._size)), choice

    def _size(self, outcome: Outcome) -> int:
        """The size of the change without its checks, since the weakest check would otherwise win."""
        work = outcome.work
        return len(
            self.git.diff(work.base, work.candidate, "--", ".", *(f":!{path}" for path in work.planned))
        )


def _describe(outcome: Outcome) -> str:
    if outcome.kind == "candidate":
        return "passed too"
    return f"{'asked' if outcome.question else 'failed'}: {line(outcome.question or outcome.reason, 400)}"
