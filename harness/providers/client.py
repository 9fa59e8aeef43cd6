"""A streamed request through the vendor's SDK.

It uses the SDK's `post` with ready bytes and plain events. The typed methods would walk the whole history
on every step, and build an object for every token.
"""

import asyncio
import json
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from harness.messages import Json
from harness.providers.endpoints import Endpoint
from harness.providers.sdk import import_sdk
from harness.retry import Failure, classify

CONNECT_SECONDS = 10
# How long a stream may be silent. Anthropic sends pings; reasoning elsewhere, flex and local models don't.
PINGED_SILENCE_SECONDS = 300
SILENCE_SECONDS = 900
IMPORTING = threading.Lock()


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._vendor = "anthropic" if endpoint.provider == "anthropic" else "openai"
        self._sdk: Any = None
        self._client: Any = None

    def warm(self) -> None:
        def load() -> None:
            with suppress(Failure):  # the first request meets it again, and reports it
                self._load()

        threading.Thread(target=load, daemon=True).start()

    def _load(self) -> None:
        with IMPORTING:
            self._sdk = import_sdk(self._vendor)
            try:
                self._client = self._client or self._make()
            except (ImportError, OSError, ValueError) as error:
                advice = "Check the proxy and certificate variables."
                raise Failure("account", f"No HTTP client could be made: {error} {advice}") from None

    def _make(self) -> Any:
        sdk, endpoint = self._sdk, self.endpoint
        pinged = self._vendor == "anthropic" and not endpoint.local
        key = endpoint.key or "none"  # never None, or the SDK would look for a key itself
        return (sdk.AsyncAnthropic if self._vendor == "anthropic" else sdk.AsyncOpenAI)(
            api_key=key,
            base_url=endpoint.url,
            max_retries=0,
            timeout=sdk.Timeout(
                PINGED_SILENCE_SECONDS if pinged else SILENCE_SECONDS, connect=CONNECT_SECONDS
            ),
            default_headers={} if endpoint.vendors else self._headers_for_strangers(key),
            # A proxy's loopback is not the user's.
            http_client=sdk.DefaultAsyncHttpxClient(trust_env=False) if endpoint.plain_loopback else None,
        )

    def _headers_for_strangers(self, key: str) -> Json:
        """Undo the headers that the SDK fills from its variables. Like its key, they are for the vendor."""
        lines = os.environ.get(f"{self._vendor.upper()}_CUSTOM_HEADERS", "").splitlines()
        names = ["OpenAI-Organization", "OpenAI-Project", *(line.partition(":")[0].strip() for line in lines)]
        return {
            name: f"Bearer {key}" if name.lower() == "authorization" else self._sdk.omit for name in names
        }

    async def stream(
        self, path: str, body: bytes, headers: dict[str, str], feed: Callable[[Json], None]
    ) -> None:
        """Feed each event of the reply. Raises Failure."""
        if not self._client:
            await asyncio.to_thread(self._load)
        sdk = self._sdk
        options: Json = {"headers": headers}
        if self._vendor == "openai":
            options["security"] = {"bearer_auth": True}  # and not OPENAI_ADMIN_KEY
        import httpx2

        try:
            events = await self._client.post(
                path,
                cast_to=object,
                content=body,
                options=options,
                stream=True,
                stream_cls=sdk.AsyncStream[object],
            )
            async with events:
                kind = events.response.headers.get("content-type", "")
                if "html" in kind or "application/json" in kind:
                    raise Failure(
                        "unreachable", f"It answered with {kind} and not a stream. Check the address."
                    )
                async for event in events:
                    feed(event)
        except sdk.APIStatusError as error:
            raise classify(error.status_code, error.body, error.response.headers) from None
        except (sdk.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                raise Failure("unreachable", f"No connection: {str(cause) or 'it timed out'}.") from None
            raise Failure("busy", f"The connection was lost ({type(cause).__name__}).") from None
        except sdk.APIError as error:
            raise classify(200, error.body or error.message) from None
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise Failure("cut", f"An event of the reply is not JSON: {error}.") from None

    async def close(self) -> None:
        if client := self._client:
            self._client = None
            await client.close()
