"""When the garden is visited, and what a visit becomes in git: chores on the list, and its cost."""

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakSet

from coding_agent.gardener import Chore, Findings, look_around
from coding_agent.job import session_stats
from harness.agent import TurnResult
from overnight.format import counted, dollars
from overnight.scheduler.commits import trailers
from overnight.scheduler.scheduler import Run, Scope
from overnight.steer.changes import used_ids
from overnight.wiring import start_session
from repository.change import Change
from repository.errors import BadInput, InfrastructureError
from repository.features import Feature, next_id
from repository.progress import ProgressEntry
from repository.snapshot import Snapshot
from repository.text import line

TRAILER = "Garden"
"""On a visit's commit. Its value is the commit that the visit saw."""

_not_now: WeakSet[Run] = WeakSet()
"""The runs in which a visit is under way, or has broken off."""


class LastVisit(NamedTuple):
    saw: str | None
    """None if there was none, or its commit is gone."""
    commits_since: int
    features_since: int


async def tend(run: Run) -> bool:
    """Visit if `garden_every` says so. True if that filed chores."""
    every = run.settings.garden_every
    narrowed = run.scope.features is not None or not run.sessions_left
    if not every or narrowed or run.limit() or run in _not_now:
        return False
    tip = run.branch.tip()
    if (last := last_visit(tip)).features_since < every:
        return False
    _not_now.add(run)
    try:
        found = await _visit(run, tip, last)
    except BadInput as error:
        # A run that sends its sessions to workers may have no model of its own. The night goes on.
        run.summary.notices.append(f"The garden was not visited. {error}")
        return False
    if not (found.cut_short and found.cut_short.resumable):
        _not_now.discard(run)
    elif found.cut_short.kind == "fatal":
        run.fatal = found.cut_short.text
    return bool(found.chores)


async def by_hand(run: Run) -> None:
    """The opening of `overnight garden`: visit, and narrow the run to the garden's chores."""
    tip = run.branch.tip()
    if not (last := last_visit(tip)).commits_since:
        run.summary.notices.append("Nothing has changed since the last visit to the garden.")
    elif (ending := (await _visit(run, tip, last)).cut_short) and ending.resumable:
        run.fatal = ending.text
    tip = run.branch.tip()
    ours = (f.id for f in tip.features.values() if getattr(f, "filed_by", None) == "garden")
    run.scope = Scope(features=tuple(id for id in ours if id not in tip.passing))


def last_visit(tip: Snapshot) -> LastVisit:
    git = tip.git
    rows = git("log", f"--grep=^{TRAILER}: ", f"--format=%H %(trailers:key={TRAILER},valueonly)", tip.commit)
    visit, saw = next((row for row in map(str.split, rows.split("\n")) if len(row) == 2), (None, None))
    # After a rebase, the commit that was seen has another id.
    saw = saw and (saw if git.contains(tip.commit, saw) else git.resolve(f"{visit}^"))
    since = f"{saw}..{tip.commit}" if saw else tip.commit
    rows = git("log", "--format=%H %(trailers:key=Feature,valueonly,separator=%x20)", since)
    commits = [row for row in map(str.split, rows.split("\n")) if row and row[0] != visit]
    landed = {id for _, *ids in commits for id in ids if id in tip.features}
    return LastVisit(saw, len(commits), sum(tip.features[id].kind != "chore" for id in landed))


async def _visit(run: Run, tip: Snapshot, last: LastVisit) -> Findings:
    shop = run.shop
    agents = start_session(shop, "Garden", run.settings.budget.session)
    run.summary.sessions.append(session := agents.trace.session)
    try:
        found = await look_around(shop, agents, tip, last.saw)
    except (InfrastructureError, OSError) as error:
        found = Findings([], TurnResult(kind="fault", text=str(error)))
    ending, redact = found.cut_short, shop.gate.secrets.redact
    taken, broke_off = session_stats(session, agents.budget.spend), bool(ending and ending.resumable)
    remark = redact(f"The visit was cut short: {line(ending.text)}") if ending else ""
    filed = f"{counted(len(found.chores), 'chore') if found.chores else 'nothing'} filed"
    result = f"Garden: {filed}"

    def record(now: Snapshot) -> Change:
        listed = list(now.features.values())
        chores = _as_features(found.chores, now, redact)
        # Ahead of what is still to be built, which would copy the mess.
        at = next((n for n, feature in enumerate(listed) if feature.id not in now.passing), len(listed))
        body = "\n".join([*(f"- {chore.id} {chore.name}" for chore in chores), remark])
        seen = [] if broke_off else [(TRAILER, tip.commit)]
        return Change(
            f"Visit the garden: {filed}",
            body,
            [*seen, *trailers(taken, shop.models.default, shop.options.effort.execute)],
            [ProgressEntry(what="planned", title=result, text=body, figures=taken)],
            [*listed[:at], *chores, *listed[at:]] if chores else None,
        )

    if taken.steps:
        run.branch.record(record)
    agents.trace.add("end", result="visited", text=remark or result, failed=broke_off)
    run.notice(f"{result} ({dollars(taken.cost_usd)}). {remark}".strip())
    return found


def _as_features(chores: list[Chore], project: Snapshot, redact: Callable[[str], str]) -> list[Feature]:
    taken, features = used_ids(project), []
    for chore in chores:
        taken.append(id := next_id(taken))
        words = {"name": chore.name, "test_case": chore.done_when, "notes": chore.evidence}
        fields = {key: redact(text) for key, text in words.items()}
        features.append(Feature.model_validate({"id": id, **fields, "kind": "chore", "filed_by": "garden"}))
    return features
