"""Shows a run as it goes: log lines and, in a terminal, a panel of the running sessions below them."""

import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self, TextIO, cast

import rich.live
from pydantic import BaseModel
from rich.console import Console, Group
from rich.text import Text

from harness.redaction import Redact
from harness.trace import Event
from overnight.format import dollars, duration
from overnight.reports.terminal import Fragment, open_console, progress_bar, styled
from repository.text import line, plain

PHASE_STYLES = {"Plan": "magenta", "Execute": "blue", "Verify": "yellow", "Review": "cyan"}
STATS_WIDTH = 46
"""The columns that a session's phase, effort, step, cost and time take up in the panel."""


class SessionActivity(BaseModel):
    """What a running session is doing."""

    session: str
    id: str
    name: str = ""
    phase: str = "Setup"
    effort: str = ""
    step: int = 0
    cost_usd: float = 0.0
    started: float
    doing: str = ""

    def update(self, event: Event) -> None:
        self.cost_usd += event.cost_usd
        if event.kind in ("phase", "reply"):
            self.phase, self.effort, self.step = event.phase, event.effort, event.step
            self.doing = ""
        elif event.kind == "tool":
            self.doing = line(describe_tool_call(event)[:400])
        elif event.kind in ("gate", "wait"):
            self.doing = line(event.text[:400])


class RunProgress:
    """The running sessions and the totals of a run, built up from its trace events."""

    def __init__(self) -> None:
        self.sessions: dict[str, SessionActivity] = {}
        self.started = time.time()
        self.cost_usd = 0.0
        self.passing = self.total = 0

    def take(self, event: Event) -> str | None:
        """Take an event into account, and return its log line if it has one."""
        self.cost_usd += event.cost_usd
        if event.kind == "end":
            self.sessions.pop(event.session, None)
            return None
        if event.kind == "start" or (event.kind == "phase" and event.session not in self.sessions):
            name = line(event.text[:400]) if event.kind == "start" else ""
            self.sessions[event.session] = SessionActivity(
                session=event.session, id=event.feature, name=name, started=event.at
            )
        if activity := self.sessions.get(event.session):
            activity.update(event)
        if event.kind == "phase":
            return line(f"{event.feature} {event.phase} ({event.effort})")
        if event.kind in ("gate", "wait"):
            return line(f"{event.feature} {event.text[:1000]}")
        return None


def describe_tool_call(event: Event) -> str:
    """Describe a tool call in a few words, such as `bash pytest -q`."""
    if not event.call:
        return ""
    given = event.call.arguments
    subject = given if isinstance(given, str) else given.get("command") or given.get("path") or ""
    return f"{event.call.name} {subject}".strip()


class SafeStdout(io.TextIOBase):
    """Standard output that never raises, so that a closed pipe or terminal does not end a run."""

    def __init__(self) -> None:
        self.stream: TextIO | None = sys.stdout
        """None once a write has failed."""

    def isatty(self) -> bool:
        return bool(self.stream and not self.stream.closed and self.stream.isatty())

    def write(self, text: str) -> int:
        if stream := self.stream:
            encoding = stream.encoding or "utf-8"
            try:
                stream.write(text.encode(encoding, "replace").decode(encoding))
                stream.flush()
            except (OSError, ValueError):
                self.stream = None
                # What is left in its buffer would fail again at exit, and change the exit status.
                with suppress(OSError, ValueError), open(os.devnull, "w") as null:
                    os.dup2(null.fileno(), stream.fileno())
        return len(text)


def warn(text: str) -> None:
    """Print to standard error, unless that is closed."""
    with suppress(OSError):
        print(plain(text), file=sys.stderr, flush=True)


def _in_background() -> bool:
    """Whether this is a background job, whose panel would be drawn over the shell's prompt."""
    try:
        return os.tcgetpgrp(1) != os.getpgrp()
    except OSError:
        return False


class Live:
    """A command's output. Inside a `with` block, a terminal also shows the panel."""

    def __init__(self) -> None:
        self.board = RunProgress()
        self.stdout = SafeStdout()
        self.redact: Redact = str
        """Masks secrets in the output. The command sets it once it knows them."""
        self._use_panel = False
        self._panel: rich.live.Live | None = None
        """It opens after the first line, so that the banner comes first."""
        self._deferred: list[str] | None = None
        """While a prompt has the terminal, the log lines that wait for it."""

    def __enter__(self) -> Self:
        self._use_panel = self.stdout.isatty() and os.environ.get("TERM") != "dumb" and not _in_background()
        return self

    def __exit__(self, *_: object) -> None:
        self._use_panel = False
        self._close_panel()

    def event(self, event: Event) -> None:
        text = self.board.take(event)
        # The panel already shows each phase and each gate that passes.
        is_in_panel = self._use_panel and not event.failed and event.kind != "wait"
        if not text or is_in_panel:
            return
        if self._deferred is None:
            self.say(text)
        else:
            self._deferred.append(text)

    def count(self, passing: int, total: int) -> None:
        """Set the numbers of features for the progress bar."""
        self.board.passing, self.board.total = passing, total

    def say(self, text: str) -> None:
        text = plain(self.redact(text))
        if self._panel:
            self._panel.console.print(text, soft_wrap=True)
        else:
            self.stdout.write(f"{text}\n")
            self._open_panel()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Give the terminal to a prompt. The sessions' log lines are printed afterwards."""
        self._close_panel()
        deferred = self._deferred = []
        try:
            yield
        finally:
            self._deferred = None
            for text in deferred:
                self.say(text)
            self._open_panel()

    def _open_panel(self) -> None:
        """Rich redraws the panel on a thread of its own, which also keeps the elapsed times moving."""
        if not self._use_panel or self._panel or self._deferred is not None:
            return
        console = open_console(cast(TextIO, self.stdout))
        self._panel = rich.live.Live(
            console=console,
            get_renderable=lambda: _render_panel(self.board, console),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=bool(sys.stderr and sys.stderr.isatty()),
        )
        self._panel.start(refresh=True)

    def _close_panel(self) -> None:
        if self._panel:
            self._panel.stop()
            self._panel = None


def _render_panel(progress: RunProgress, console: Console) -> Group:
    width, height = console.size
    sessions = list(progress.sessions.values())
    two_rows_each = 2 * len(sessions) + 4 <= height
    shown = sessions[: max(height - 5, 1)]
    rows = [Text()]
    for activity in shown:
        rows.append(_session_row(activity, min(max(width - STATS_WIDTH, 8), 50)))
        if two_rows_each:
            rows.append(styled((f"  {activity.doing}", "dim")))
    if len(sessions) > len(shown):
        rows.append(styled((f"and {len(sessions) - len(shown)} more", "dim")))
    rows.append(_totals_row(progress))
    for row in rows:
        row.truncate(width, overflow="ellipsis")
    return Group(*rows)


def _session_row(activity: SessionActivity, name_width: int) -> Text:
    row = styled((line(activity.id), "bold"), f" {activity.name}" if activity.id else activity.name)
    row.truncate(name_width, overflow="ellipsis", pad=True)
    return row + styled(
        (f" {activity.phase:<10}", PHASE_STYLES.get(activity.phase, "")),
        (f" {activity.effort:<6}", "dim"),
        f" step {activity.step:<3} {dollars(activity.cost_usd):>7} ",
        (f"{duration(time.time() - activity.started):>8}", "dim"),
    )


def _totals_row(progress: RunProgress) -> Text:
    bar: list[Fragment] = []
    if progress.total:
        bar = progress_bar(progress.passing, progress.total, 24)
        bar.append(f"  {progress.passing:,} of {progress.total:,} pass  ")
    elapsed = duration(time.time() - progress.started)
    return styled(*bar, f"{dollars(progress.cost_usd)} spent  ", (elapsed, "dim"))
