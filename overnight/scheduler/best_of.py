"""`--best-of N`: several sessions for one job, which the run sees as one.

The first is the job's own session. Its rivals are `SESSION.2` and so on, and the backlog keeps their
checkpoints for as long as it keeps the job.
"""

import asyncio
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from coding_agent.choice import Choice, compare
from coding_agent.job import Executor, Job, Outcome, Work
from coding_agent.session_refs import all_exist, protect
from coding_agent.workshop import Workshop
from repository.disk import save
from repository.errors import BadInput, InfrastructureError
from repository.progress import SessionStats
from repository.refs import ATTEMPTS
from repository.text import line

PRECEDENCE = ("candidate", "fatal", "paused", "returned", "fault", "postponed", "question", "failed")
"""Which kind of outcome speaks for all. So an attempt is charged only once every session has failed."""
Outcomes = dict[str, Outcome]
"""By session."""
RECORD = TypeAdapter(Outcomes)


def best_of(execute: Executor, count: int, shop: Workshop, jobs: int) -> Executor:
    places = asyncio.Semaphore(jobs)

    async def attempt(job: Job) -> Outcome:
        async with places:
            return await execute(job)

    async def contest(job: Job) -> Outcome:
        record = shop.checkpoint(job.session) / "contest.json"
        # A plan for a person to approve of, and finished work that was sent back, need no rivals.
        if not record.exists() and (count == 1 or job.plan_only or (job.work and job.work.summary)):
            return await attempt(job)
        outcomes = _load(shop, record)

        def keep() -> None:
            save(record, RECORD.dump_json(outcomes).decode())

        async def enter(rival: Job) -> None:
            try:
                outcomes[rival.session] = outcome = await attempt(rival)
                if not outcome.resumable:
                    protect(shop.git, rival.session, outcome.work.objects)
            except (InfrastructureError, OSError) as error:
                nothing = Work(feature=job.feature, base=job.base, candidate=job.base)
                outcomes[rival.session] = Outcome(kind="fault", reason=str(error), work=nothing, model="")
            keep()

        keep()
        rivals = _rivals(job, count)
        due = [each for each in rivals if each.session not in outcomes or outcomes[each.session].resumable]
        tasks = [asyncio.create_task(enter(rival)) for rival in due]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return await _decide(shop, job, dict(sorted(outcomes.items())), [rival.session for rival in rivals])

    return contest


def _load(shop: Workshop, record: Path) -> Outcomes:
    """The outcomes that can still be used. A session with none goes on from its own checkpoint."""
    try:
        saved = RECORD.validate_json(record.read_bytes())
    except (FileNotFoundError, ValidationError):
        return {}
    return {
        name: each for name, each in saved.items() if all_exist(shop.git, each.work.base, each.work.objects)
    }


def _rivals(job: Job, count: int) -> list[Job]:
    # What earlier work has cost counts once.
    work = job.work and job.work.model_copy(update={"figures": SessionStats()})
    names = (f"{job.session}.{number}" for number in range(2, count + 1))
    return [job, *(job.model_copy(update={"session": name, "work": work}) for name in names)]


async def _decide(shop: Workshop, job: Job, outcomes: Outcomes, entered: list[str]) -> Outcome:
    # An earlier run may have asked for more sessions. Those that it left unfinished only add their cost.
    standing = {name: each for name, each in outcomes.items() if name in entered or not each.resumable}
    kind = min((outcome.kind for outcome in standing.values()), key=PRECEDENCE.index)
    peers = [outcome for outcome in standing.values() if outcome.kind == kind]
    best, choice = await _choose(shop, job, peers) if kind == "candidate" else (peers[0], Choice())
    losers = {name: each for name, each in standing.items() if each is not best and not each.resumable}
    result = best.model_copy(deep=True)
    work = result.work
    work.figures = sum((each.work.figures for each in outcomes.values()), SessionStats()) + choice.figures
    work.figures.flakes = list(dict.fromkeys(work.figures.flakes))
    if kind == "candidate":
        others = [f"- {name}: {_fate(outcome)}" for name, outcome in losers.items()]
        why = f"The best of {len(outcomes)}. {choice.reasons}"
        work.approval = "\n\n".join(filter(None, [work.approval, why, "\n".join(others)]))
    elif kind == "failed":
        reasons = dict.fromkeys(line(each.reason, 400) for each in peers if each.reason != best.reason)
        result.reason += "".join(f"\n\nAnother candidate: {reason}" for reason in list(reasons)[:3])
    for name, outcome in losers.items():
        shop.git("update-ref", f"{ATTEMPTS}/{job.feature.id}/{name}", outcome.work.candidate)
    return result


async def _choose(shop: Workshop, job: Job, green: list[Outcome]) -> tuple[Outcome, Choice]:
    """Equal trees count once, so that agreement carries no weight."""
    git = shop.git
    distinct = list({git.tree(outcome.work.candidate): outcome for outcome in green}.values())
    if len(distinct) == 1:
        return green[0], Choice(reasons="No other tree passed.")
    choice = Choice()
    if shop.options.review:
        # A run that sends its sessions to workers may have no model of its own.
        with suppress(BadInput):
            chooser = job.model_copy(update={"session": f"{job.session}.choice"})
            choice = await compare(shop, chooser, [outcome.work for outcome in distinct])
    if choice.index is not None:
        return distinct[choice.index], choice
    choice.reasons = "No reviewer chose, so it is the smallest change that passed."
    return min(distinct, key=lambda outcome: _size(shop, outcome.work)), choice


def _size(shop: Workshop, work: Work) -> int:
    """Checks don't count, or the weakest would win."""
    return len(shop.git.diff(work.base, work.candidate, "--", ".", *(f":!{path}" for path in work.planned)))


def _fate(outcome: Outcome) -> str:
    if outcome.kind == "candidate":
        return "passed too"
    return f"{'asked' if outcome.question else 'failed'}: {line(outcome.question or outcome.reason, 400)}"
