"""Nothing that comes from another machine is believed. What can't be bounded is refused."""

import re
from collections.abc import Callable
from typing import Any

from coding_agent.job import Job, Outcome, OutcomeKind, Work
from harness.messages import Call
from harness.trace import Event
from repository.errors import InfrastructureError
from repository.git import Git
from repository.progress import SessionStats
from repository.snapshot import Snapshot
from repository.text import clip, line

OBJECT_ID = r"^([0-9a-f]{40}|[0-9a-f]{64})$"
SESSION = re.compile(r"[0-9A-Za-z][0-9A-Za-z-]{0,63}(\.[0-9a-z]{1,16})?")
PATH = re.compile(r"[^\0\n]{1,1000}")
MOST_PATHS = 1000
MOST_ITEMS = 100
WORDS_CHARACTERS = 10_000
EVENT_CHARACTERS = 50_000
LARGEST_NUMBER = 10**10
DEAREST_REPLY_USD = 100


class Refused(InfrastructureError):
    """The other side sent what no honest one does."""


def nothing(job: Job, kind: OutcomeKind, reason: str) -> Outcome:
    """An outcome that brings no new work."""
    work = job.work or Work(feature=job.feature, base=job.base, candidate=job.base)
    return Outcome(kind=kind, reason=reason, work=work.model_copy(deep=True), model=job.model or "")


def check_job(job: Job) -> None:
    """Its session names files, and its commits become git's arguments."""
    if not (SESSION.fullmatch(job.session) and re.fullmatch(OBJECT_ID, job.base)):
        raise Refused("the job's session or base is malformed")
    if job.work:
        check_names(job.work)


def check_names(work: Work) -> None:
    ids = [work.base, work.candidate, *work.broken.values(), *(entry.id for entry in work.frozen.values())]
    paths = [*work.planned, *work.amendments, *work.broken, *work.frozen]
    modes = {entry.mode for entry in work.frozen.values()} - {"100644", "100755", "120000"}
    if modes or not all(re.fullmatch(OBJECT_ID, id) for id in ids):
        raise Refused("it names a malformed commit or file")
    if len(paths) > MOST_PATHS or not all(map(PATH.fullmatch, paths)):
        raise Refused("it names a malformed path, or too many")


def check_outcome(git: Git, job: Job, outcome: Outcome) -> None:
    """Whether it can be an outcome of this job. Whether it is any good is for the gate to say."""
    work = outcome.work
    check_names(work)
    if work.base != job.base:
        raise Refused("its base is not the job's")
    if work.candidate != job.base and _parent(git, work.candidate) != job.base:
        raise Refused("its candidate is not one commit on top of the base")
    for commit in set(work.broken.values()) - set(job.work.broken.values() if job.work else ()):
        if not (parent := _parent(git, commit)) or job.base not in (parent, _parent(git, parent)):
            raise Refused("a commit that was broken on purpose does not descend from the base")
    blobs = (f"{entry.id}^{{blob}}" for entry in work.frozen.values())
    if git.attempt(
        "rev-list", "--quiet", "--objects", work.candidate, *work.broken.values(), *blobs, f"^{job.base}"
    ).returncode:
        raise Refused("some of its files did not arrive")
    if outcome.kind == "planned" and not job.plan_only:
        raise Refused("nobody asked for a plan")
    unplanned = outcome.kind == "candidate" and job.plan_only and not job.work
    if unplanned and job.feature.id not in Snapshot.at(git, job.base).stored_proofs:
        raise Refused("its plan has not been approved")


def _parent(git: Git, commit: str) -> str | None:
    """None unless it is a commit with just one."""
    found = (git.ask("rev-list", "--no-walk", "--parents", commit) or "").split()
    return found[1] if len(found) == 2 and found[0] == commit else None


def tame_outcome(outcome: Outcome, redact: Callable[[str], str]) -> Outcome:
    def words(value: Any) -> Any:
        return _bounded(value, lambda text: _short(redact(text), WORDS_CHARACTERS))

    work = outcome.work
    texts = words(work.model_dump(include={"plan", "summary", "repairs", "rejections", "approval"}))
    amendments = {path: words(reason) for path, reason in work.amendments.items()}
    figures = SessionStats.model_validate(_bounded(work.figures.model_dump(), lambda text: line(text, 500)))
    return Outcome(
        kind=outcome.kind,
        reason=words(outcome.reason),
        question=words(outcome.question),
        model=line(outcome.model),
        work=work.model_copy(update=texts | {"amendments": amendments, "figures": figures}),
    )


def tame_event(event: Event, job: Job, redact: Callable[[str], str]) -> Event:
    texts = {
        name: _short(redact(getattr(event, name)), EVENT_CHARACTERS) for name in ("thought", "text", "result")
    }
    rest = _bounded(event.model_dump(exclude={"call", *texts}), line)
    tamed = Event.model_validate(rest | texts | {"session": job.session, "feature": job.feature.id})
    tamed.cost_usd = min(tamed.cost_usd, DEAREST_REPLY_USD)
    tamed.images = [name for name in tamed.images if is_picture(name, job)]
    if call := event.call:
        arguments = _bounded(
            call.arguments, lambda text: _short(redact(text), EVENT_CHARACTERS), figures=False
        )
        if len(whole := str(arguments)) > 2 * EVENT_CHARACTERS:
            arguments = clip(whole, EVENT_CHARACTERS)
        tamed.call = Call(id=line(call.id), name=line(call.name), arguments=arguments)
    return tamed


def is_picture(name: str, job: Job) -> bool:
    return bool(re.fullmatch(rf"{re.escape(job.session)}-[0-9a-f]{{8}}\.(png|jpeg)", name))


def _short(text: str, size: int) -> str:
    """Both sides do this, and the second time changes nothing."""
    return text if len(text) <= size + 100 else clip(text, size)


def _bounded(value: Any, text: Callable[[str], str], figures: bool = True) -> Any:
    """JSON with short collections, and no figure that is negative, huge or not a number."""
    if isinstance(value, str):
        return text(value)
    if isinstance(value, list):
        return [_bounded(item, text, figures) for item in value[:MOST_ITEMS]]
    if isinstance(value, dict):
        return {line(key): _bounded(item, text, figures) for key, item in list(value.items())[:MOST_ITEMS]}
    if figures and isinstance(value, int | float) and not isinstance(value, bool):
        return min(value, LARGEST_NUMBER) if value > 0 else 0
    return value
