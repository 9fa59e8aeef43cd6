"""What a run shows while it goes on."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Self

from gate.text import line, plain
from harness.trace import Event


class Live:
    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        pass

    def event(self, event: Event) -> None:
        if event.kind == "phase":
            self.say(f"{event.feature} {event.phase} ({event.effort})".strip())
        elif event.kind in ("gate", "wait"):
            self.say(f"{event.feature} {line(event.text)}".strip())

    def count(self, passing: int, total: int) -> None:
        pass

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Give the terminal to a prompt."""
        yield

    def say(self, text: str) -> None:
        print(plain(text), flush=True)
