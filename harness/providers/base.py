"""The interface that every provider implements, and the values that pass through it."""

import asyncio
import ipaddress
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar, get_args
from urllib.parse import urlsplit

from harness.messages import Conversation, Effort, Entry, Reply, Usage
from harness.retry import ProviderError

ALL_EFFORTS: tuple[Effort, ...] = get_args(Effort)
EFFORTS_TO_HIGH: tuple[Effort, ...] = ("low", "medium", "high")
CacheTtl = Literal["5m", "1h"]


@dataclass(frozen=True)
class Endpoint:
    provider: str
    url: str
    key: str = field(repr=False)
    key_source: str
    """Where the user sets the key."""
    is_vendor: bool = False
    """Whether this is the endpoint that the SDK's own environment variables are meant for."""

    @property
    def origin(self) -> str:
        return origin_of(self.url)

    @property
    def plain_loopback(self) -> bool:
        return bool(re.fullmatch(r"http://(localhost|127[.\d]+|\[::1])(:\d+)?", self.origin))

    @property
    def local(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return not ipaddress.ip_address(host).is_global
        except ValueError:
            return "." not in host or host.endswith((".localhost", ".local", ".lan", ".internal"))


def origin_of(url: str) -> str:
    """The scheme, host and port of an address, without any user name or password."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"


@dataclass(frozen=True)
class ModelProfile:
    """What a model accepts. No API reports all of this, so providers work it out from the model's id."""

    max_output: int
    efforts: tuple[Effort, ...] = ALL_EFFORTS
    effort_updates: bool = False
    """Whether an item in the history can change the effort, which keeps the prompt cache."""
    thinking: Literal["adaptive", "budget"] | None = None
    reasoning_summaries: bool = False
    cache_breakpoints: bool = False
    flex: bool = False
    """Whether the provider can ask for the flex tier. The price list says which models have it."""
    images: Literal["yes", "maybe", "no"] = "maybe"

    @classmethod
    def unknown(cls, window: int) -> "ModelProfile":
        return cls(max_output=min(window // 4, 32_000))

    def nearest_effort(self, effort: Effort) -> Effort | None:
        """The nearest level that the model has. Of two that are equally near, it is the higher."""
        wanted = ALL_EFFORTS.index(effort)
        highest_first = reversed(self.efforts)
        return min(highest_first, key=lambda each: abs(ALL_EFFORTS.index(each) - wanted), default=None)

    def without_refused(self, error: str) -> "ModelProfile | None":
        """This profile without the feature that a server's error refuses, or None if it names none."""

        def refuses(pattern: str) -> bool:
            # Further on, the error may quote the whole request.
            return bool(re.search(pattern, error[:300], re.I))

        if self.images == "maybe" and refuses("image|multi-?modal|'input text'"):
            return replace(self, images="no")
        if self.reasoning_summaries and refuses("reasoning.summar|thinking.*display"):
            return replace(self, reasoning_summaries=False)
        if self.effort_updates and refuses("mid-conversation|configuration_update|messages.*output_config"):
            return replace(self, effort_updates=False)
        if self.efforts and refuses("effort|support thinking|think value|reasoning.level"):
            return replace(self, efforts=() if self.efforts == EFFORTS_TO_HIGH else EFFORTS_TO_HIGH)
        return None


class EffortUpdate(NamedTuple):
    effort: Effort


@dataclass(frozen=True)
class ModelRequest:
    model_id: str
    conversation: Conversation
    profile: ModelProfile
    cache_ttl: CacheTtl
    flex: bool

    @property
    def effort(self) -> Effort | None:
        """The effort of the request itself. A change of it loses the cache, so it stays put where it can."""
        prompts = [entry for entry in self.conversation.entries if entry.kind == "prompt"]
        deciding = prompts[0] if self.profile.effort_updates else prompts[-1]
        return self.profile.nearest_effort(deciding.effort)

    def history(self) -> Iterator[Entry | EffortUpdate]:
        """The conversation's entries, with an update before each prompt that changes the effort."""
        current = self.effort
        for entry in self.conversation.entries:
            if entry.kind == "prompt" and self.profile.effort_updates:
                effort = self.profile.nearest_effort(entry.effort)
                if effort and effort != current:
                    current = effort
                    yield EffortUpdate(effort)
            yield entry


@dataclass
class StreamProgress:
    """What a provider has seen of a reply so far, so that a stream that breaks can still be charged."""

    started: asyncio.Event = field(default_factory=asyncio.Event)
    """It is set once the server has read the prompt, which is then in its cache."""
    finished: bool = False
    usage: Usage = field(default_factory=Usage)
    characters: int = 0
    """How much text the model has been seen to write."""
    hour_cache_writes: int = 0
    service_tier: str | None = None


class SdkClient(Protocol):
    async def close(self) -> None: ...


Client = TypeVar("Client", bound=SdkClient)


class Provider(ABC, Generic[Client]):
    """One vendor's API, at one endpoint.

    Every provider's module is imported by every run, so it imports its SDK only inside its functions.
    """

    default_url: ClassVar[str]
    url_variable: ClassVar[str]
    """The environment variable that overrides `default_url`."""
    key_variables: ClassVar[tuple[str, ...]] = ()
    """The environment variables that may hold the key, best first. With none, no key is needed."""
    key_setting: ClassVar[str | None] = None
    """The setting that is used if none of those variables is set."""
    headers_variable: ClassVar[str | None] = None
    """The environment variable from which the SDK reads extra headers. They may hold a password."""
    account_variables: ClassVar[tuple[str, ...]] = ()
    """The environment variables that choose an organisation, a project or a workspace."""
    default_model: ClassVar[str | None] = None
    """The id of the model that is used if none is named and this provider's key is set."""
    bare_ids: ClassVar[str | None] = None
    """A pattern for the model ids that may be written without this provider's prefix."""
    price_list: ClassVar[str | None] = None
    """The vendor's id in genai-prices. Without one, a model on a local server counts as free."""
    needs_url: ClassVar[bool] = False
    """Whether this is a protocol that many servers speak, so that the user must name the server."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._client: Client | None = None
        self._creating = threading.Lock()

    @abstractmethod
    def profile(self, model_id: str, window: int) -> ModelProfile: ...

    @abstractmethod
    def create_client(self) -> Client:
        """Import the SDK and make its client. A cloud platform's variant of a provider overrides this."""

    @abstractmethod
    async def request(self, request: ModelRequest, progress: StreamProgress) -> Reply:
        """Send one request and read its reply, keeping `progress` up to date. Raises ProviderError."""

    @abstractmethod
    async def list_models(self) -> None:
        """Ask for the list of models, which tries the key at no cost. Raises ProviderError."""

    @classmethod
    def expand_url(cls, value: str) -> str:
        """The address that a value of `url_variable` stands for."""
        return value

    @classmethod
    def api_path(cls, path: str) -> str:
        """The path that the SDK needs, given the path of the address that the user wrote."""
        return path

    def price_lists(self, model_id: str) -> list[str]:
        """The vendors in genai-prices whose price for this model applies."""
        return [self.price_list] if self.price_list else []

    def load_client(self) -> Client:
        """Importing an SDK blocks for about a second, so call this in a thread. Raises ProviderError."""
        with self._creating:
            if self._client is None:
                try:
                    self._client = self.create_client()
                except (ImportError, OSError, ValueError) as error:
                    advice = "Check the proxy and certificate variables."
                    raise ProviderError(
                        "account", f"No HTTP client could be made: {error} {advice}"
                    ) from None
            return self._client

    async def client(self) -> Client:
        return self._client or await asyncio.to_thread(self.load_client)

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()
