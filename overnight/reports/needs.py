"""What needs a person, each with the command to type."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import BaseModel

from gate.features import Feature
from overnight.picking import _unblocks as unblocks
from overnight.reports.ledger import Ledger

AMENDMENTS_STAY = timedelta(days=7)


class Need(BaseModel):
    kind: Literal["question", "approval", "blocked", "amendment"]
    id: str
    name: str
    text: str
    command: str
    holds_up: int = 0
    """Unfinished features that wait for this one, directly or not."""


def needs(ledger: Ledger, since: datetime | None) -> list[Need]:
    """Questions and approvals first. Amendments are those of the past week, and any after `since`."""
    blocked = [f for f in ledger.features.values() if f.blocked and f.id not in ledger.tip.passing]
    waiting = unblocks(ledger.tip) if blocked else {}
    found = [_blocked(ledger, feature, waiting.get(feature.id, 0)) for feature in blocked]
    found.sort(key=lambda need: (need.kind == "blocked", -need.holds_up))
    week = datetime.now(UTC) - AMENDMENTS_STAY
    return [*found, *_amendments(ledger, min(week, since or week))]


def _blocked(ledger: Ledger, feature: Feature, holds_up: int) -> Need:
    id = feature.id
    last = [note.what for note in ledger.notes_of[id] if note.what in ("asked", "failed")][-1:]
    kind, command = (
        ("approval", f"overnight answer {id} yes")
        if feature.awaiting
        else ("question", f'overnight answer {id} "..."')
        if last == ["asked"]
        else ("blocked", f"overnight retry {id}")
    )
    return Need(
        kind=kind, id=id, name=feature.name, text=feature.blocked or "", command=command, holds_up=holds_up
    )


def _amendments(ledger: Ledger, since: datetime) -> Iterator[Need]:
    recent = {note.feature for note in ledger.notes if note.what == "landed" and note.at >= since}
    for id, proof in ledger.tip.proofs.items():
        texts = [
            f"{amendment.by} amended {path}: {amendment.reason}"
            for path, check in proof.checks.items()
            for amendment in check.amendments
            if amendment.by in recent
        ]
        if texts:
            name = ledger.features[id].name
            yield Need(
                kind="amendment", id=id, name=name, text="\n".join(texts), command=f"overnight show {id}"
            )
