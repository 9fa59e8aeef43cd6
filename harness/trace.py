"""A session's trace, which people read through the reports. It has one line of JSON for each event."""

import base64
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from harness.messages import Image, ToolCall, Usage
from harness.redaction import NO_SECRETS, Redaction, redacted

EventKind = Literal["start", "phase", "reply", "tool", "wait", "gate", "note", "end"]


class Event(BaseModel):
    """Something that happened in a session.

    `start` and `end` are a session's first and last events, and `phase` opens a turn. Only a `reply` has
    tokens and a cost. Events form a tree: `parent` is the `span` of the event that this one belongs to.
    """

    kind: EventKind
    span: str
    parent: str | None = None
    session: str
    feature: str
    at: float
    """When it began, in seconds since the epoch."""
    seconds: float = 0.0
    phase: str = ""
    effort: str = ""
    step: int = 0
    model: str = ""
    thought: str = ""
    text: str = ""
    call: ToolCall | None = None
    result: str = ""
    failed: bool = False
    images: list[str] = []
    """The images that a tool showed, as names of files beside the trace."""
    tokens: Usage | None = None
    cost_usd: float = 0.0


class Trace:
    def __init__(
        self,
        folder: Path,
        session: str,
        feature: str,
        listener: Callable[[Event], None] = lambda _: None,
        redaction: Redaction = NO_SECRETS,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{session}.jsonl"
        self.session = session
        self.feature = feature
        self.listener = listener
        self.redaction = redaction

    def add(self, kind: EventKind, *, seconds: float = 0.0, **fields: Any) -> str:
        """Record something that just ended, and return its span. The span of `start` is the session's id."""
        is_root = kind == "start"
        for name in fields.keys() & {"thought", "text", "call", "result"}:
            fields[name] = redacted(fields[name], self.redaction.suspected)
        event = Event(
            kind=kind,
            span=self.session if is_root else uuid4().hex[:12],
            session=self.session,
            feature=self.feature,
            seconds=seconds,
            **{"parent": None if is_root else self.session, "at": time.time() - seconds, **fields},
        )
        with self.path.open("a", encoding="utf-8") as file:
            file.write(event.model_dump_json(exclude_defaults=True) + "\n")
        self.listener(event)
        return event.span

    def save_image(self, image: Image) -> str:
        """Save an image beside the trace, and return the file's name."""
        name = f"{self.session}-{uuid4().hex[:8]}.{image.media_type.removeprefix('image/')}"
        self.path.with_name(name).write_bytes(base64.b64decode(image.base64))
        return name


def read_trace(path: Path) -> Iterator[Event | None]:
    """Each event, and None for each line that is damaged."""
    with path.open("rb") as file:
        for line in file:
            try:
                yield Event.model_validate_json(line)
            except ValidationError:
                yield None
