"""Looking at a run from outside its process."""

import fcntl
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from harness.trace import Event
from overnight.reports.board import Activity, Board
from overnight.summary import Summary


def is_running(state: Path) -> bool:
    """This holds the lock for microseconds, which a run that is starting waits out."""
    try:
        with (state / "run.lock").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def start_of(state: Path, run: Summary | None) -> float:
    """When the lock's holder began. `init` and `replan` hold it without a record of a run."""
    if run and not run.ended:
        return run.started
    try:
        return max((state / "run.lock").stat().st_mtime, (run and run.ended) or 0)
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
                try:
                    event = Event.model_validate_json(row)
                except ValidationError:
                    continue
                if event.at >= self.start:
                    yield event


def activities(state: Path, run: Summary | None) -> list[Activity]:
    board, tail = Board(), Tail(start_of(state, run))
    for path in traces_since(state, tail.start):
        if not path.read_bytes().rstrip().rpartition(b"\n")[2].startswith(b'{"kind":"end"'):
            for event in tail.events(path):
                board.take(event)
    return list(board.sessions.values())
