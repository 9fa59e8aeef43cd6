"""What a run shows while it goes on: a panel under its news in a terminal, and plain lines elsewhere."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Self, TextIO, cast

from harness.redaction import Redact
from harness.trace import Event
from overnight.reports.board import Board
from repository.text import plain

if TYPE_CHECKING:
    import rich.live


class Outlet(io.TextIOBase):
    """Standard output that never raises: a reader who has left must not end a night's work."""

    def __init__(self) -> None:
        self.stream: TextIO | None = sys.stdout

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
                with suppress(OSError, ValueError), open(os.devnull, "w") as nowhere:
                    os.dup2(nowhere.fileno(), stream.fileno())
        return len(text)


def warn(text: str) -> None:
    """Say it on standard error, unless its reader has left."""
    with suppress(OSError):
        print(plain(text), file=sys.stderr, flush=True)


def _in_background() -> bool:
    """A panel of `overnight run &` would be drawn over the shell's prompt."""
    try:
        return os.tcgetpgrp(1) != os.getpgrp()
    except OSError:
        return False


class Live:
    def __init__(self) -> None:
        self.board = Board()
        self.outlet = Outlet()
        self.redact: Redact = str
        """Masks secrets in what is said, once the command knows them."""
        self._wanted = False
        """Whether a panel belongs under the next line. It comes only then, so the banner stays first."""
        self._panel: rich.live.Live | None = None
        self._held: list[str] | None = None
        """The news that waits while a prompt has the terminal."""

    def __enter__(self) -> Self:
        self._wanted = self.outlet.isatty() and os.environ.get("TERM") != "dumb" and not _in_background()
        return self

    def __exit__(self, *_: object) -> None:
        self._wanted = False
        self._hide()

    def event(self, event: Event) -> None:
        news = self.board.take(event)
        # The panel shows each phase, and each gate that is green.
        if news and (not self._wanted or event.failed or event.kind == "wait"):
            self.say(news) if self._held is None else self._held.append(news)

    def count(self, passing: int, total: int) -> None:
        self.board.passing, self.board.total = passing, total

    def say(self, text: str) -> None:
        text = self.redact(text)
        if self._panel:
            self._panel.console.print(plain(text), soft_wrap=True)
        else:
            self.outlet.write(f"{plain(text)}\n")
            self._show()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Give the terminal to a prompt. The sessions' news waits until it is over."""
        self._hide()
        held = self._held = []
        try:
            yield
        finally:
            self._held = None
            for text in held:
                self.say(text)
            self._show()

    def _show(self) -> None:
        if self._wanted and not self._panel and self._held is None:
            from overnight.reports.panel import open_panel

            self._panel = open_panel(self.board, cast(TextIO, self.outlet))

    def _hide(self) -> None:
        if self._panel:
            self._panel.stop()
            self._panel = None
