"""Looking at a run from outside its process."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from harness.trace import Event
from overnight.locks import RUN_LOCK
from overnight.reports.board import Activity, Board
from overnight.summary import Summary


def start_of(state: Path, run: Summary | None) -> float:
    """When the lock's holder began. `init` holds it without a record of a run."""
    if run and not run.ended:
        return run.started
    try:
        return max((state / RUN_LOCK).stat().st_mtime, (run and run.ended) or 0)
    except FileNotFoundError:
        return (run and run.ended) or 0


def traces_since(state: Path, start: float) -> list[Path]:
    # A file's time comes from a coarser clock than an event's.
    return sorted(path for path in (state / "traces").glob("*.jsonl") if path.stat().st_mtime >= start - 2)


class Tail:
    """Reads each event of the traces once, as they grow."""

    def __init__(self, start: float) -> None:
        self.start = start
        self.offsets: dict[Path, int] = {}

    def events(self, path: Path) -> Iterator[Event]:
        if path.stat().st_size == self.offsets.get(path):
            return
        with path.open("rb") as file:
            file.seek(self.offsets.get(path, 0))
            for row in file:
                if not row.endswith(b"\n"):
                    return
                self.offsets[path] = self.offsets.get(path, 0) + len(row)
                if (event := _parsed(row)) and event.at >= self.start:
                    yield event


def activities(state: Path, run: Summary | None) -> list[Activity]:
    board, tail = Board(), Tail(start_of(state, run))
    for path in traces_since(state, tail.start):
        if not _has_ended(path):
            for event in tail.events(path):
                board.take(event)
    return list(board.sessions.values())


def begun(state: Path) -> set[str]:
    """The features whose sessions a run takes up where they stopped."""
    found = set()
    for path in state.glob("sessions/*/job.json"):
        with suppress(OSError, ValueError, LookupError):
            found.add(json.loads(path.read_bytes())["feature"]["id"])
    return found


def _has_ended(trace: Path) -> bool:
    last = _parsed(trace.read_bytes().rstrip().rpartition(b"\n")[2])
    return bool(last and last.kind == "end")


def _parsed(row: bytes) -> Event | None:
    try:
        return Event.model_validate_json(row)
    except ValidationError:
        return None
