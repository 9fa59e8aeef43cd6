"""Getting the most from a provider's prompt cache."""

import asyncio
import time
from contextlib import suppress

from harness.messages import Conversation, Prompt, Reply, Usage
from harness.prices import Pricing
from harness.providers.base import CacheTtl

SHORT_TTL_SECONDS = 300
LONG_TTL_SECONDS = 3600
LONGEST_WARMING_SECONDS = 5


class CacheLifetime:
    """Chooses the cache lifetime that would have cost less so far: five minutes or an hour."""

    def __init__(self, pricing: Pricing) -> None:
        write = pricing.cost(Usage(cache_write=1))
        self._surcharge_per_token = pricing.cost(Usage(cache_write=1), hour_writes=1) - write
        self._miss_per_token = write - pricing.cost(Usage(cache_read=1))
        self._saving_with_an_hour = 0.0

    @property
    def ttl(self) -> CacheTtl:
        return "1h" if self._saving_with_an_hour > 0 else "5m"

    def observe(self, previous: Reply | None, reply: Reply) -> None:
        """Take note of a reply, and of the one before it in its conversation."""
        cached = previous.usage.prompt if previous else 0
        self._saving_with_an_hour -= max(0, reply.usage.prompt - cached) * self._surcharge_per_token
        if previous and SHORT_TTL_SECONDS < reply.requested_at - previous.requested_at < LONG_TTL_SECONDS:
            self._saving_with_an_hour += cached * self._miss_per_token


class CacheWarmer:
    """When new conversations start alike, one request goes first, so that the others can read its cache."""

    def __init__(self) -> None:
        self._first_requests: dict[tuple[str, ...], tuple[float, asyncio.Event]] = {}

    async def wait_for_first(self, conversation: Conversation, started: asyncio.Event) -> None:
        """The caller sets `started` once its own reply has started, or has failed."""
        prompt = conversation.entries[0]
        if len(conversation.entries) > 1 or not isinstance(prompt, Prompt):
            return
        tools = (tool.name for tool in conversation.tools)
        prefix = (conversation.system, *tools, *prompt.blocks[: prompt.shared])
        now = time.time()
        self._first_requests = {
            key: (sent_at, event)
            for key, (sent_at, event) in self._first_requests.items()
            if now - sent_at < SHORT_TTL_SECONDS
        }
        _, first_started = self._first_requests.setdefault(prefix, (now, started))
        if first_started is not started:
            with suppress(TimeoutError):
                await asyncio.wait_for(first_started.wait(), LONGEST_WARMING_SECONDS)
