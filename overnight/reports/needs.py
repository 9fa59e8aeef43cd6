"""What needs a person, each with the command to type."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import BaseModel

from gate.baseline import Baseline
from gate.withdrawal import awaited, drop_command
from overnight.exits import INTERRUPTED
from overnight.reports.nights import Night
from overnight.reports.report_data import ReportData
from overnight.scheduler.priority import unblocks
from overnight.spec_source import spec_changed
from repository.features import Feature

AMENDMENTS_STAY = timedelta(days=7)


class Need(BaseModel):
    kind: Literal["run", "tests", "spec", "question", "approval", "blocked", "amendment"]
    id: str
    name: str
    text: str
    command: str
    holds_up: int = 0
    """Unfinished features that wait for this one, directly or not."""


def needs(data: ReportData, night: Night | None) -> list[Need]:
    """The most pressing first. Amendments are those of the past week, or of the last night."""
    blocked = [f for f in data.features.values() if f.blocked and f.id not in data.tip.passing]
    waiting = unblocks(data.tip) if blocked else {}
    found = [_blocked(data, feature, waiting.get(feature.id, 0)) for feature in blocked]
    found.sort(key=lambda need: (need.kind == "blocked", -need.holds_up))
    week = datetime.now(UTC) - AMENDMENTS_STAY
    tests = list(_unfit_suite(data))
    stopped = [need for need in _stopped(night) if all(need.text != other.text for other in tests)]
    return [*tests, *stopped, *found, *_amendments(data, min(week, night.started) if night else week)]


def stale_spec(data: ReportData) -> Iterator[Need]:
    if not data.damaged and spec_changed(data.workspace):
        text = "No run builds the change until the list is planned again."
        yield Need(kind="spec", id="", name="", text=text, command="overnight replan")


def _unfit_suite(data: ReportData) -> Iterator[Need]:
    if (baseline := Baseline.load(data.git.state)) and baseline.problem:
        yield Need(kind="tests", id="", name="", text=baseline.text(), command="overnight doctor")


def _stopped(night: Night | None) -> Iterator[Need]:
    """Blocked features speak for themselves."""
    if night and night.status not in (0, INTERRUPTED) and not night.all_blocked:
        yield Need(kind="run", id="", name="", text=night.stopped, command="overnight run")


def _blocked(data: ReportData, feature: Feature, holds_up: int) -> Need:
    id = feature.id
    last = [note.what for note in data.notes_of[id] if note.what in ("asked", "failed")][-1:]
    retire = [other for other in awaited(feature) if other in data.features]
    kind, command = (
        ("question", drop_command(retire))
        if retire
        else ("approval", f"overnight answer {id} yes")
        if feature.awaiting
        else ("question", f'overnight answer {id} "..."')
        if last == ["asked"]
        else ("blocked", f"overnight retry {id}")
    )
    return Need(
        kind=kind, id=id, name=feature.name, text=feature.blocked or "", command=command, holds_up=holds_up
    )


def _amendments(data: ReportData, since: datetime) -> Iterator[Need]:
    recent = {note.feature for note in data.notes if note.what == "landed" and note.at >= since}
    for id, proof in data.tip.proofs.items():
        texts = [
            f"{amendment.by} amended {amendment.file or path}: {amendment.reason}"
            for path, check in proof.checks.items()
            for amendment in check.amendments
            if amendment.by in recent
        ]
        if id in recent:
            texts += [f"{id} amended {path}: {reason}" for path, reason in proof.amended.items()]
        if texts:
            name = data.features[id].name
            yield Need(
                kind="amendment",
                id=id,
                name=name,
                text="\n".join(dict.fromkeys(texts)),
                command=f"overnight show {id}",
            )
