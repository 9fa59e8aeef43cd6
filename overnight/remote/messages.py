"""What a run and a worker say to each other.

Each letter is a signal to the order's workflow, and both sides read them from its history. That keeps them
in order, and keeps them while the run is down.

    worker: Hello    run: Grant    worker: News, Picture, Checkpoint, ... Result
"""

from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError
from temporalio.client import Client

from coding_agent.job import Job, Outcome
from harness.trace import Event
from overnight.remote.git_transfer import MOST_BYTES, ObjectId, Parcel
from overnight.remote.validate import Refused

PIECE_BYTES = 400_000
"""Temporal warns of a payload at 512 KB, and refuses it at 2 MB."""
Token = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]


class Order(BaseModel):
    """A job, as the task queue holds it. It has no key, and names no address or path."""

    model_config = ConfigDict(allow_inf_nan=False)

    repository: Token
    job: Job
    share_usd: float
    """What all of its tries together may spend."""
    settings: dict[str, Any] = {}
    """Those that a repository's own file could set."""


class Letter(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    sender: Token = "0" * 16
    """Names one worker's try at the order, in the run's answers too."""


class Hello(Letter):
    kind: Literal["hello"] = "hello"
    worker: str
    has: ObjectId | None = None
    """The newest commit that the worker has of this repository."""


class Grant(Letter):
    kind: Literal["grant"] = "grant"
    usd: float
    seconds: float | None
    """Until the run's time is up."""
    parcel: Parcel
    checkpoint: ObjectId | None = None
    shallow: list[ObjectId] = []
    """Where the history of a shallow clone is cut off."""


class Piece(Letter):
    """Comes with part of the pack for the next letter that has a parcel."""

    kind: Literal["piece"] = "piece"
    offset: int = Field(ge=0, lt=MOST_BYTES)


class News(Letter):
    kind: Literal["news"] = "news"
    events: list[Event]


class Picture(Letter):
    kind: Literal["picture"] = "picture"
    name: str


class Checkpoint(Letter):
    kind: Literal["checkpoint"] = "checkpoint"
    parcel: Parcel


class Result(Letter):
    kind: Literal["result"] = "result"
    outcome: Outcome
    parcel: Parcel | None = None


AnyLetter = Hello | Grant | Piece | News | Picture | Checkpoint | Result
SHAPE: TypeAdapter[AnyLetter] = TypeAdapter(Annotated[AnyLetter, Field(discriminator="kind")])


class Mailbox:
    def __init__(self, client: Client, workflow: str) -> None:
        self.handle = client.get_workflow_handle(workflow)

    async def send(self, letter: Letter, content: bytes = b"") -> None:
        await self.handle.signal("letter", args=[letter.model_dump_json().encode(), content])

    async def send_packed(self, letter: Letter, pack: bytes) -> None:
        if len(pack) <= PIECE_BYTES:
            return await self.send(letter, pack)
        for offset in range(0, len(pack), PIECE_BYTES):
            await self.send(Piece(sender=letter.sender, offset=offset), pack[offset : offset + PIECE_BYTES])
        await self.send(letter)

    async def read(self) -> AsyncIterator[tuple[AnyLetter, bytes]]:
        """Every letter with its content, from the first on, until the workflow ends."""
        packs: dict[str, bytearray] = {}
        async for event in self.handle.fetch_history_events(wait_new_event=True):
            if not event.HasField("workflow_execution_signaled_event_attributes"):
                continue
            try:
                text, content = (
                    p.data for p in event.workflow_execution_signaled_event_attributes.input.payloads
                )
                letter = SHAPE.validate_json(text)
            except (ValidationError, ValueError):
                raise Refused("a message is malformed, or from another version of Overnight") from None
            if isinstance(letter, Piece):
                packs.setdefault(letter.sender, bytearray())[letter.offset :] = content
            elif isinstance(letter, Grant | Checkpoint | Result):
                pieces = bytes(packs.pop(letter.sender, b""))
                yield letter, content or pieces
            else:
                yield letter, content
