"""What the protocols share: a request put together from entries that are each encoded once."""

import json
import re
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from pydantic_core import from_json

from harness.messages import Call, Conversation, Effort, Entry, Json, Prompt, Reply, ToolResult, Usage
from harness.providers.traits import Traits

NO_REPLY = "(no reply)"
NO_IMAGE = "\n[There is an image here, which this model can't see.]"
BYTES_PER_TOKEN = 4
IMAGE_DATA = re.compile(rb";base64,[\w+/=]+")
Stop = Literal["end", "tools", "length", "pause", "refusal"]
T = TypeVar("T")


class Terms(NamedTuple):
    """What may differ between two requests for one conversation."""

    traits: Traits
    ttl: str = "5m"
    flex: bool = False


class Notes(Generic[T]):
    """A value for each entry, which goes when the entry does."""

    def __init__(self) -> None:
        self._values: dict[int, T] = {}

    def get(self, entry: Entry) -> T | None:
        return self._values.get(id(entry))

    def put(self, entry: Entry, value: T) -> T:
        if id(entry) not in self._values:
            weakref.finalize(entry, self._values.pop, id(entry))
        self._values[id(entry)] = value
        return value


class Reader(ABC):
    """Gathers one stream. What it has been billed is known even if the stream breaks."""

    def __init__(self) -> None:
        self.started = False
        """Whether the prompt has been read, and so is in the cache."""
        self.finished = False
        self.usage = Usage()
        self.characters = 0
        """How much the model has been seen to write."""
        self.hour_writes = 0
        self.tier: str | None = None

    @abstractmethod
    def feed(self, event: Json) -> None:
        """May raise Failure."""

    @abstractmethod
    def reply(self, model: str) -> Reply:
        """Once finished. May raise Failure."""

    def estimate(self, body: bytes, cached: int) -> None:
        """Fill in what the server has not counted, so that it doesn't escape the budget."""
        usage = self.usage
        if not usage.prompt:
            usage.cache_read = cached
            usage.input = max(0, len(IMAGE_DATA.sub(b"", body)) // BYTES_PER_TOKEN - cached)
        # Anthropic's count is a token or two until the stream ends.
        if usage.output <= 1 or not self.finished:
            usage.output = max(usage.output, self.characters // BYTES_PER_TOKEN)


class Wire(ABC):
    path: ClassVar[str]
    history: ClassVar[str]
    reader: ClassVar[type[Reader]]

    def __init__(self, id: str) -> None:
        self.id = id
        self._encoded: Notes[tuple[Terms, bytes]] = Notes()

    @abstractmethod
    def fields(self, conversation: Conversation, level: Effort | None, terms: Terms) -> Json:
        """The request, with nothing in its history but what comes before the entries."""

    @abstractmethod
    def items(self, entry: Entry, terms: Terms) -> list[Json]:
        """At least one."""

    def effort_item(self, level: Effort | None) -> Json:
        raise NotImplementedError

    def headers(self, traits: Traits) -> dict[str, str]:
        return {}

    def body(self, conversation: Conversation, terms: Terms) -> bytes:
        traits = terms.traits
        levels = [traits.level(entry.effort) for entry in conversation.entries if entry.kind == "prompt"]
        # A change of the request's own effort loses the cache, so it stays at the first where it can.
        fields = self.fields(conversation, levels[0 if traits.effort_items else -1], terms)
        history = [*map(encode, fields.pop(self.history, [])), *self._history(conversation, levels, terms)]
        return b'%b,"%b":[%b]}' % (encode(fields)[:-1], self.history.encode(), b",".join(history))

    def _history(
        self, conversation: Conversation, levels: list[Effort | None], terms: Terms
    ) -> Iterator[bytes]:
        current, coming = levels[0], iter(levels)
        for entry in conversation.entries:
            if entry.kind == "prompt" and terms.traits.effort_items and (level := next(coming)) != current:
                yield encode(self.effort_item(current := level))
            known = self._encoded.get(entry)
            if not known or known[0] != terms:
                known = self._encoded.put(entry, (terms, encode(self.items(entry, terms))[1:-1]))
            yield known[1]


def encode(value: Any) -> bytes:
    """Lone surrogates, which the APIs refuse, become question marks."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def clean(items: list[Json]) -> list[Json]:
    """A reply's items, fit to be stored and sent back."""
    present = [{name: value for name, value in item.items() if value is not None} for item in items]
    return list(json.loads(encode(present)))


def text_blocks(prompt: Prompt, kind: str, breakpoint: Json) -> list[Json]:
    """A prompt's blocks, but for blank ones. The last shared one has the fields of `breakpoint` too."""
    blocks = [{"type": kind, "text": text} for text in prompt.blocks if text.strip()]
    if shared := sum(bool(text.strip()) for text in prompt.blocks[: prompt.shared]):
        blocks[shared - 1] |= breakpoint
    return blocks or [{"type": kind, "text": "Go on."}]


def result_text(result: ToolResult, traits: Traits) -> str:
    text = result.text if result.text.strip() else "(no output)"
    return text + NO_IMAGE if result.image and traits.images == "no" else text


def image_url(result: ToolResult, traits: Traits) -> str | None:
    image = result.image
    return f"data:{image.media_type};base64,{image.base64}" if image and traits.images != "no" else None


def parse_call(id: str, name: str, text: str) -> Call:
    try:
        arguments = from_json(text.strip() or "{}", allow_inf_nan=False)
    except ValueError:
        arguments = None
    return Call(id=id, name=name, arguments=arguments if isinstance(arguments, dict) else text)


def openai_usage(total: int | None, details: Json | None, output: int | None) -> Usage:
    """OpenAI counts cached tokens inside the input."""
    read, written = ((details or {}).get(name) or 0 for name in ("cached_tokens", "cache_write_tokens"))
    plain = max(0, (total or 0) - read - written)
    return Usage(input=plain, cache_read=read, cache_write=written, output=output or 0)
