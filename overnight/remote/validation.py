"""Checks and limits for all that comes from another machine.

The `check_*` functions refuse what is wrong. The `sanitize_*` functions shorten texts and clamp numbers.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from coding_agent.checkpoint import all_exist
from coding_agent.job import Job, Outcome, OutcomeKind, Work
from coding_agent.options import SessionOptions
from harness.messages import ToolCall
from harness.trace import Event
from overnight.settings import Settings, load
from repository.errors import InfrastructureError
from repository.git import Git
from repository.progress import SessionStats
from repository.snapshot import Snapshot
from repository.text import clip, line
from sandbox.options import TRUSTED

OBJECT_ID = r"^([0-9a-f]{40}|[0-9a-f]{64})$"
SESSION_NAME = re.compile(r"[0-9A-Za-z][0-9A-Za-z-]{0,63}(\.[0-9a-z]{1,16})?")
PATH = re.compile(r"[^\0\n]{1,1000}")
FILE_MODES = {"100644", "100755", "120000"}
MAX_PATHS = 1000
MAX_ITEMS = 100
MAX_OUTCOME_CHARACTERS = 10_000
MAX_EVENT_CHARACTERS = 50_000
MAX_NUMBER = 10**10
MAX_REPLY_USD = 100
JOB_SETTINGS = {
    *(name for name, field in SessionOptions.model_fields.items() if field.json_schema_extra != TRUSTED),
    "image",
    "budget",
}
"""The settings that are sent with a job. They shape a session, and widen nobody's access."""
Redact = Callable[[str], str]


class InvalidMessage(InfrastructureError):
    """The other side sent something that a correct run or worker never sends."""


def empty_outcome(job: Job, kind: OutcomeKind, reason: str) -> Outcome:
    """Return an outcome that brings no new work."""
    work = job.work or job.no_work()
    return Outcome(kind=kind, reason=reason, work=work.model_copy(deep=True), model=job.model or "")


# What a worker receives


def check_job(job: Job) -> None:
    """Check the job's session, which becomes a file name, and its commits, which become arguments of git."""
    if not (SESSION_NAME.fullmatch(job.session) and re.fullmatch(OBJECT_ID, job.base)):
        raise InvalidMessage("the job's session or base is malformed")
    if job.work:
        check_names(job.work)


def settings_to_send(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=JOB_SETTINGS, exclude_unset=True, exclude_none=True)


def settings_for_job(sent: Mapping[str, Any], flags: Mapping[str, Any]) -> Settings:
    """Return a worker's settings for a job. What was sent is trusted like a cloned repository's file."""
    if forbidden := sorted(set(sent) - JOB_SETTINGS):
        raise InvalidMessage(f"a job may not set `{forbidden[0]}`")
    try:
        settings = load(tomlkit.dumps(sent).encode(), flags)
    except TOMLKitError:
        raise InvalidMessage("the job's settings are malformed") from None
    # The worker's own rules and hooks come first, and a job can't remove them.
    own = load(None, flags)
    rules = [*own.rules, *(rule for rule in settings.rules if rule not in own.rules)]
    hooks = [*own.hooks, *(hook for hook in settings.hooks if hook not in own.hooks)]
    return settings.model_copy(update={"rules": rules, "hooks": hooks})


# What a run receives


def check_names(work: Work) -> None:
    """Check that the ids and paths in this work are well formed, and few enough."""
    modes = {entry.mode for entry in work.frozen.values()}
    if modes - FILE_MODES or not all(re.fullmatch(OBJECT_ID, id) for id in (work.base, *work.objects)):
        raise InvalidMessage("it names a malformed commit or file")
    paths = [*work.planned, *work.amendments, *work.broken, *work.frozen]
    if len(paths) > MAX_PATHS or not all(map(PATH.fullmatch, paths)):
        raise InvalidMessage("it names a malformed path, or too many")


def check_outcome(git: Git, job: Job, outcome: Outcome) -> None:
    """Check that this can be an outcome of the job. Whether its work is any good is for the gate to say."""
    work = outcome.work
    check_names(work)
    if work.base != job.base:
        raise InvalidMessage("its base is not the job's")
    if work.candidate != job.base and _only_parent(git, work.candidate) != job.base:
        raise InvalidMessage("its candidate is not one commit on top of the base")
    sent_with_job = set(job.work.broken.values()) if job.work else set()
    for commit in set(work.broken.values()) - sent_with_job:
        parent = _only_parent(git, commit)
        if not parent or job.base not in (parent, _only_parent(git, parent)):
            raise InvalidMessage("a commit that was broken on purpose does not descend from the base")
    blobs = (f"{entry.id}^{{blob}}" for entry in work.frozen.values())
    if not all_exist(git, job.base, [work.candidate, *work.broken.values(), *blobs]):
        raise InvalidMessage("some of its files did not arrive")
    if outcome.kind == "planned" and not job.plan_only:
        raise InvalidMessage("nobody asked for a plan")
    skipped_plan = outcome.kind == "candidate" and job.plan_only and not job.work
    if skipped_plan and job.feature.id not in Snapshot.at(git, job.base).stored_proofs:
        raise InvalidMessage("its plan has not been approved")


def sanitize_outcome(outcome: Outcome, redact: Redact) -> Outcome:
    def clean(text: str) -> str:
        return _shorten(redact(text), MAX_OUTCOME_CHARACTERS)

    work = outcome.work
    fields = _bound(work.model_dump(include={"plan", "summary", "repairs", "rejections", "approval"}), clean)
    fields["amendments"] = {path: clean(reason) for path, reason in work.amendments.items()}
    stats = _bound(work.figures.model_dump(), lambda text: line(text, 500))
    fields["figures"] = SessionStats.model_validate(stats)
    return Outcome(
        kind=outcome.kind,
        reason=clean(outcome.reason),
        question=clean(outcome.question),
        model=line(outcome.model),
        work=work.model_copy(update=fields),
    )


def sanitize_event(event: Event, job: Job, redact: Redact) -> Event:
    def clean(text: str) -> str:
        return _shorten(redact(text), MAX_EVENT_CHARACTERS)

    texts = {"thought": clean(event.thought), "text": clean(event.text), "result": clean(event.result)}
    rest = _bound(event.model_dump(exclude={"call", *texts}), line)
    safe = Event.model_validate(rest | texts | {"session": job.session, "feature": job.feature.id})
    safe.cost_usd = min(safe.cost_usd, MAX_REPLY_USD)
    safe.images = [name for name in safe.images if is_image_name(name, job)]
    if event.call:
        arguments = _bound(event.call.arguments, clean, clamp_numbers=False)
        if len(str(arguments)) > 2 * MAX_EVENT_CHARACTERS:
            arguments = clip(str(arguments), MAX_EVENT_CHARACTERS)
        safe.call = ToolCall(id=line(event.call.id), name=line(event.call.name), arguments=arguments)
    return safe


def is_image_name(name: str, job: Job) -> bool:
    """Whether the job's trace could have an image with this file name."""
    return bool(re.fullmatch(rf"{re.escape(job.session)}-[0-9a-f]{{8}}\.(png|jpeg)", name))


def _only_parent(git: Git, commit: str) -> str | None:
    """Return None unless this is a commit with exactly one parent."""
    found = (git.ask("rev-list", "--no-walk", "--parents", commit) or "").split()
    return found[1] if len(found) == 2 and found[0] == commit else None


def _shorten(text: str, size: int) -> str:
    """Both sides shorten a text. The margin keeps the second from cutting what the first has cut."""
    return text if len(text) <= size + 100 else clip(text, size)


def _bound(value: Any, clean: Callable[[str], str], clamp_numbers: bool = True) -> Any:
    """Return this JSON with clean texts, short collections, and no number that is negative, huge or NaN."""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, list):
        return [_bound(item, clean, clamp_numbers) for item in value[:MAX_ITEMS]]
    if isinstance(value, dict):
        items = list(value.items())[:MAX_ITEMS]
        return {line(key): _bound(item, clean, clamp_numbers) for key, item in items}
    if clamp_numbers and isinstance(value, int | float) and not isinstance(value, bool):
        return min(value, MAX_NUMBER) if value > 0 else 0
    return value
