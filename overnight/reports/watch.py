"""`overnight watch`: follows a run in another process, through the traces and the summary that it writes."""

import json
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue

from pydantic import ValidationError
from watchdog.events import FileModifiedEvent, FileMovedEvent, FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer

from harness.trace import Event
from overnight.locks import is_running, run_lock_taken_at, wait_for_run_to_end
from overnight.reports.data import latest_summary
from overnight.reports.live import Live, RunProgress, SafeStdout, SessionActivity
from overnight.summary import Summary
from repository.text import line

FileChanges = SimpleQueue[Path | None]
"""The path of each file that changes, and None when the run has ended."""


class RunReader:
    """Reads the files of the current run as they grow, and returns each event once."""

    def __init__(self, state: Path) -> None:
        self.state = state
        self._offsets: dict[Path, int] = {}
        self.started = run_lock_taken_at(state)
        """When the run began. Earlier events belong to earlier runs."""

    def summary(self) -> Summary | None:
        """Return the run's summary. A run that is starting has none yet, and `init` never has one."""
        return latest_summary(self.state, [], saved_since=self.started)

    def traces(self) -> list[Path]:
        """List the traces that the run has written to."""
        paths = (self.state / "traces").glob("*.jsonl")
        return sorted(path for path in paths if path.stat().st_mtime >= self.started)

    def new_events(self, traces: Iterable[Path]) -> Iterator[Event]:
        """Yield the events added since the last call. A half-written line waits for the next call."""
        for path in traces:
            with path.open("rb") as file:
                file.seek(self._offsets.get(path, 0))
                for row in file:
                    if not row.endswith(b"\n"):
                        break
                    self._offsets[path] = self._offsets.get(path, 0) + len(row)
                    try:
                        event = Event.model_validate_json(row)
                    except ValidationError:
                        continue
                    if event.at >= self.started:
                        yield event


def running_sessions(state: Path) -> list[SessionActivity]:
    progress, reader = RunProgress(), RunReader(state)
    for event in reader.new_events(reader.traces()):
        progress.take(event)
    return list(progress.sessions.values())


def watch(state: Path) -> None:
    live = Live()
    if not is_running(state):
        live.say("Nothing is running. `overnight status` says what the last run did.")
        return
    printed: set[tuple[str, int]] = set()
    summary = None
    with live:
        for number, (events, summary) in enumerate(follow(state)):
            if number == 0:
                live.say("Watching. Ctrl-C leaves the run alone.")
            # The first events happened before the watch began. They fill the panel, but are not printed.
            handle = live.board.take if number == 0 else live.event
            for event in events:
                handle(event)
            if summary:
                live.count(summary.passing, summary.total)
                live.board.started = summary.started
                for key, text in _result_lines(summary):
                    if key not in printed:
                        printed.add(key)
                        live.say(text)
            if not live.stdout.stream:
                return
    if summary is None:
        live.say("It has ended.")
    elif summary.ended:
        live.say(f"\n{summary.text()}")
    else:
        live.say("The run was cut off.")


def watch_json(state: Path) -> None:
    """Print each event since the run began, one on a line."""
    if not is_running(state):
        return
    stdout = SafeStdout()
    for events, _ in follow(state):
        stdout.write("".join(f"{json.dumps(event.model_dump(mode='json'))}\n" for event in events))
        if not stdout.stream:
            return


def follow(state: Path) -> Iterator[tuple[list[Event], Summary | None]]:
    """Yield the new events and the summary: at once, after each change, and when the run has ended."""
    reader = RunReader(state)
    with _observe(state) as changes:
        summary = reader.summary()
        yield list(reader.new_events(reader.traces())), summary
        while path := changes.get():
            if path.suffix == ".jsonl":
                yield list(reader.new_events([path])), summary
            elif path.suffix == ".json":
                summary = reader.summary()
                yield [], summary
    # The end of the run may be noticed before its last writes are.
    yield list(reader.new_events(reader.traces())), reader.summary()


def _result_lines(summary: Summary) -> Iterator[tuple[tuple[str, int], str]]:
    """Yield a line for each result and notice, with a key that stays the same as the summary grows."""
    for verb, items in (("landed", summary.landed), ("failed", summary.failed), ("asks", summary.questions)):
        for number, item in enumerate(items):
            yield (verb, number), line(f"{item.id} {verb}: {item.name if verb == 'landed' else item.text}")
    for number, notice in enumerate(summary.notices):
        yield ("notice", number), notice


@contextmanager
def _observe(state: Path) -> Iterator[FileChanges]:
    changes: FileChanges = SimpleQueue()

    class Handler(FileSystemEventHandler):
        def on_any_event(self, event: FileSystemEvent) -> None:
            changes.put(Path(os.fsdecode(event.dest_path or event.src_path)))

    def report_end() -> None:
        wait_for_run_to_end(state)
        changes.put(None)

    observer = Observer()
    # The rest of `state` is not watched, because it holds every sandbox's checkout.
    for folder in (state / "traces", state / "runs"):
        folder.mkdir(exist_ok=True)
        observer.schedule(Handler(), str(folder), event_filter=[FileModifiedEvent, FileMovedEvent])
    observer.start()
    threading.Thread(target=report_end, daemon=True).start()
    try:
        yield changes
    finally:
        observer.stop()
        observer.join()
