"""Following a run that another process started, by the files that it writes."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from watchdog.events import FileModifiedEvent, FileMovedEvent, FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer

from harness.trace import Event
from overnight.locks import is_running
from overnight.reports.live import Live, Outlet
from overnight.reports.nights import latest_run
from overnight.reports.running import Tail, start_of, traces_since
from overnight.summary import Summary
from repository.text import line

LOOK_SECONDS = 1.0
"""A run that is killed writes nothing to say so."""


def watch(state: Path) -> None:
    live = Live()
    if not is_running(state):
        live.say("Nothing is running. `overnight status` says what the last run did.")
        return
    told: set[tuple[str, int]] = set()
    run = None
    with live:
        for turn, (events, run) in enumerate(follow(state)):
            if not turn:
                live.say("Watching. Ctrl-C leaves the run alone.")
            for event in events:
                # What happened before the watch began fills the board, but is no news.
                live.event(event) if turn else live.board.take(event)
            if run:
                live.count(run.passing, run.total)
                live.board.started = run.started
                for key, text in _results(run):
                    if key not in told:
                        told.add(key)
                        live.say(text)
            if not live.outlet.stream:
                return
    live.say(f"\n{run.text()}" if run and run.ended else "The run was cut off." if run else "It has ended.")


def watch_json(state: Path) -> None:
    """Each event since the run began, one on a line."""
    outlet = Outlet()
    for events, _ in follow(state) if is_running(state) else ():
        outlet.write("".join(f"{json.dumps(event.model_dump(mode='json'))}\n" for event in events))
        if not outlet.stream:
            return


def follow(state: Path) -> Iterator[tuple[list[Event], Summary | None]]:
    """The new events and the run's record, at each change until the run has ended."""
    tail = Tail(start_of(state, latest_run(state, [])))
    with _changes(state) as changed:
        while True:
            running, run = is_running(state), latest_run(state, [])
            events = [event for path in traces_since(state, tail.start) for event in tail.events(path)]
            yield events, run if run and run.started >= tail.start else None
            if not running:
                return
            changed.wait(LOOK_SECONDS)
            changed.clear()


def _results(run: Summary) -> Iterator[tuple[tuple[str, int], str]]:
    for what, items in (("landed", run.landed), ("failed", run.failed), ("asks", run.questions)):
        for number, item in enumerate(items):
            yield (what, number), line(f"{item.id} {what}: {item.name if what == 'landed' else item.text}")
    for number, notice in enumerate(run.notices):
        yield ("notice", number), notice


@contextmanager
def _changes(state: Path) -> Iterator[threading.Event]:
    changed = threading.Event()

    class Handler(FileSystemEventHandler):
        def on_any_event(self, event: FileSystemEvent) -> None:
            changed.set()

    observer = Observer()
    # Not the whole of `state`, which holds every sandbox's checkout.
    for folder in (state / "traces", state / "runs"):
        folder.mkdir(exist_ok=True)
        observer.schedule(Handler(), str(folder), event_filter=[FileModifiedEvent, FileMovedEvent])
    observer.start()
    try:
        yield changed
    finally:
        observer.stop()
        observer.join()
