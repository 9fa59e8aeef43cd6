"""A conversation, in a format that belongs to no provider. Its history is append-only."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

Effort = Literal["low", "medium", "high", "xhigh", "max"]
StopReason = Literal["end", "tools", "length", "pause", "refusal"]
FaultKind = Literal["overflow", "unavailable", "rejected", "account", "budget"]
Json = dict[str, Any]


class Usage(BaseModel):
    """Counts of tokens. The three kinds of input don't overlap."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def total(self) -> int:
        return self.prompt + self.output

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in self})


class ToolSpec(BaseModel):
    name: str
    description: str
    parameters: Json


class Call(BaseModel):
    id: str
    name: str
    arguments: Json | str
    """If the model's arguments are not a JSON object, this is their text."""


class Image(BaseModel):
    media_type: Literal["image/png", "image/jpeg"]
    base64: str


class ToolResult(BaseModel):
    call_id: str
    text: str
    error: bool = False
    image: Image | None = None


class Prompt(BaseModel):
    """User text. Each block is sent as a separate block."""

    kind: Literal["prompt"] = "prompt"
    blocks: list[str]
    effort: Effort
    shared: int = 0
    """How many leading blocks other conversations start with too. A cache breakpoint follows them."""


class Reply(BaseModel):
    """A whole reply. A stream that was cut never becomes one."""

    kind: Literal["reply"] = "reply"
    model: str
    stop: StopReason
    """With `length` and `refusal`, `calls` is empty and `raw` holds no calls either."""
    text: str = ""
    thought: str = ""
    calls: list[Call] = []
    usage: Usage = Usage()
    cost_usd: float = 0.0
    raw: list[Json] = []
    """The provider's own items, reasoning included, to be sent back as they came."""
    requested_at: float = 0.0
    """When the request was sent, in seconds since the epoch. The prompt cache's lifetime starts then."""
    flex: bool | None = None
    """Whether the request asked for the flex tier, if that was recorded."""


class Results(BaseModel):
    """One result for each call of the reply before, in order."""

    kind: Literal["results"] = "results"
    results: list[ToolResult]


Entry = Annotated[Prompt | Reply | Results, Field(discriminator="kind")]


class Conversation(BaseModel):
    system: str
    tools: list[ToolSpec]
    entries: list[Entry] = []


class RequestFailure(BaseModel):
    """Why there is no reply, after all the retries that made sense."""

    kind: FaultKind
    """`overflow`: the context is full. `unavailable`: the provider stayed down or rate-limited.
    `rejected`: it refuses this request. `account`: the key, the credit or the model's name is bad.
    `budget`: the caller's budget allows no further request."""
    message: str
    usage: Usage = Usage()
    cost_usd: float = 0.0
