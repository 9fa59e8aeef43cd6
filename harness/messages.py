"""A conversation in a format that belongs to no provider, and the interface of a model that continues it.

A conversation's history is only ever appended to.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol

from pydantic import BaseModel, Field

Effort = Literal["low", "medium", "high", "xhigh", "max"]
StopReason = Literal["end", "tools", "length", "pause", "refusal"]
FailureKind = Literal["overflow", "unavailable", "rejected", "account", "budget"]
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


class ToolCall(BaseModel):
    id: str
    name: str
    arguments: Json | str
    """If the model's arguments are not a JSON object, this is their text."""

    def describe(self) -> str:
        """The call in one short line, such as `bash(ls -l)`."""
        subject: object = self.arguments or ""
        if isinstance(self.arguments, dict):
            subject = self.arguments.get("command") or self.arguments.get("path") or subject
        return f"{self.name}({' '.join(str(subject)[:160].split())})"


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
    calls: list[ToolCall] = []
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

    kind: FailureKind
    """`overflow`: the context is full. `unavailable`: the provider stayed down or rate-limited.
    `rejected`: it refuses this request. `account`: the key, the credit or the model's name is bad.
    `budget`: the caller's budget allows no further request."""
    message: str
    usage: Usage = Usage()
    cost_usd: float = 0.0


@dataclass(frozen=True)
class RequestControl:
    """How a caller limits and follows the tries that it takes to get one reply."""

    until: float
    """No wait goes past this time, in seconds since the epoch."""
    within_budget: Callable[[], bool]
    """Asked right before each try. If it says no, nothing more is sent."""
    on_wait: Callable[[str, float], None]
    """Told the reason and the seconds before each wait."""
    on_charge: Callable[[RequestFailure], None]
    """Told at once of each try that used tokens and gave no reply, even if it was cancelled."""


class Model(Protocol):
    @property
    def name(self) -> str:
        """The name as the user writes it, which is `provider:id`."""

    @property
    def window(self) -> int:
        """The most input tokens that it takes."""

    @property
    def restart_tokens(self) -> int:
        """The context size at which to restart: 70% of the window, or less where that is cheaper."""

    @property
    def fallback(self) -> "Model | None":
        """The model that takes over, in a new conversation, when this one stays unavailable or refuses."""

    async def reply(self, conversation: Conversation, control: RequestControl) -> Reply | RequestFailure:
        """Ask, with retries. What failed tries cost goes to `control.on_charge`, and is not in the answer."""
