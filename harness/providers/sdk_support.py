"""What the anthropic and openai SDKs have in common: their clients' options, streams and exceptions."""

import json
import os
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager, contextmanager
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from harness.messages import Reply
from harness.providers.base import Endpoint, StreamProgress
from harness.retry import ProviderError, classify

if TYPE_CHECKING:
    import anthropic
    import openai

CONNECT_SECONDS = 10
SILENCE_SECONDS = 900
"""How long a stream may be silent. Hidden reasoning, the flex tier and local models are all slow."""

Stream = TypeVar("Stream", bound="anthropic.AsyncStream[Any] | openai.AsyncStream[Any]")


def client_options(
    sdk: ModuleType,
    endpoint: Endpoint,
    *,
    account_headers: tuple[str, ...] = (),
    silence_seconds: float = SILENCE_SECONDS,
) -> dict[str, Any]:
    """The arguments for an SDK's client. `account_headers` are those that it fills from its own variables."""
    key = endpoint.key or "none"  # Given no key, the SDK would look for one by itself.
    options = {
        "api_key": key,
        "base_url": endpoint.url,
        "max_retries": 0,
        "timeout": sdk.Timeout(silence_seconds, connect=CONNECT_SECONDS),
    }
    if not endpoint.is_vendor:
        # The headers from the SDK's variables are meant for the vendor, and may hold secrets.
        custom = os.environ.get(f"{sdk.__name__.upper()}_CUSTOM_HEADERS", "").splitlines()
        names = [*account_headers, *(line.partition(":")[0].strip() for line in custom)]
        options["default_headers"] = {
            name: f"Bearer {key}" if name.lower() == "authorization" else sdk.omit for name in names
        }
    if endpoint.plain_loopback:
        # A proxy would send the request to its own loopback address, and not to the user's.
        options["http_client"] = sdk.DefaultAsyncHttpxClient(trust_env=False)
    return options


class ReplyBuilder(Protocol):
    """Collects the events of one protocol's stream into a reply."""

    progress: StreamProgress

    def add(self, event: Any, /) -> None: ...

    def build(self, model: str) -> Reply: ...


async def read_reply(sdk: ModuleType, request: Awaitable[Stream], builder: ReplyBuilder, model: str) -> Reply:
    """Send a request, give each event of its stream to the builder, and return the whole reply."""
    async with _open_stream(sdk, request, builder.progress) as events:
        async for event in events:
            builder.add(event)
    with _malformed_reply():
        return builder.build(model)


@asynccontextmanager
async def _open_stream(
    sdk: ModuleType, request: Awaitable[Stream], progress: StreamProgress
) -> AsyncIterator[Stream]:
    """Send a request, for the block to read its events. An unfinished reply raises `ProviderError`.

    Neither SDK raises anything when a stream closes early, so the block must set `progress.finished`.
    """
    try:
        with api_errors(sdk), _malformed_reply():
            stream = await request
            async with stream:
                kind = stream.response.headers.get("content-type", "")
                if "html" in kind or "application/json" in kind:
                    message = f"It answered with {kind} and not a stream. Check the address."
                    raise ProviderError("unreachable", message)
                yield stream
    except ProviderError as failure:
        if failure.kind == "transient" and progress.started.is_set() and not failure.status:
            failure.kind = "incomplete"  # The connection was lost in the middle of the reply.
        if not progress.finished:
            raise
    if not progress.finished:
        raise ProviderError("incomplete", "The reply was cut off.")


@contextmanager
def api_errors(sdk: ModuleType) -> Iterator[None]:
    """Raise an SDK's exceptions as `ProviderError`."""
    import httpx2

    try:
        yield
    except sdk.APIStatusError as error:
        raise classify(error.status_code, error.body, error.response.headers) from None
    except (sdk.APIConnectionError, httpx2.HTTPError) as error:
        cause = error.__cause__ or error
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            raise ProviderError("unreachable", f"No connection: {str(cause) or 'it timed out'}.") from None
        raise ProviderError("transient", f"The connection was lost ({type(cause).__name__}).") from None
    except sdk.APIError as error:
        raise classify(200, error.body or error.message) from None


@contextmanager
def _malformed_reply() -> Iterator[None]:
    """The SDKs don't validate what a server sends, so a wrong shape shows only when it is used."""
    try:
        yield
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ProviderError("incomplete", f"An event of the reply is not JSON: {error}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise ProviderError("incomplete", f"The reply is not in this protocol's form: {error!r}.") from error
