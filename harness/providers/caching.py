"""Getting the most from a provider's prompt cache."""

import asyncio
import time
from contextlib import suppress

from harness.messages import Conversation, Usage
from harness.prices import Tariff

SHORT_SECONDS = 300
LONG_SECONDS = 3600
LONGEST_WARMING_SECONDS = 5


class Lifetime:
    """Chooses between Anthropic's two cache lifetimes, by which would have cost less so far."""

    def __init__(self, tariff: Tariff) -> None:
        write = tariff.cost(Usage(cache_write=1))
        self._surcharge = tariff.cost(Usage(cache_write=1), hour_writes=1) - write
        self._loss = write - tariff.cost(Usage(cache_read=1))
        self._saving = 0.0

    @property
    def ttl(self) -> str:
        return "1h" if self._saving > 0 else "5m"

    def observe(self, before: int, now: int, seconds: float) -> None:
        """A conversation grew from `before` tokens to `now`, with `seconds` between the two requests."""
        self._saving -= max(0, now - before) * self._surcharge
        if SHORT_SECONDS < seconds < LONG_SECONDS:
            self._saving += before * self._loss


class Warming:
    """Of new conversations that start alike, one goes first, and the others then read what it wrote."""

    def __init__(self) -> None:
        self._leaders: dict[int, tuple[float, asyncio.Event]] = {}

    async def turn(self, conversation: Conversation) -> asyncio.Event:
        """Wait for the leader, if there is one. The caller sets the event once its reply starts, or fails."""
        started, first = asyncio.Event(), conversation.entries[0]
        if len(conversation.entries) > 1 or first.kind != "prompt":
            return started
        key = hash(
            (conversation.system, *(tool.name for tool in conversation.tools), *first.blocks[: first.shared])
        )
        now = time.time()
        self._leaders = {key: led for key, led in self._leaders.items() if now - led[0] < SHORT_SECONDS}
        _, leader = self._leaders.setdefault(key, (now, started))
        if leader is not started:
            with suppress(TimeoutError):
                await asyncio.wait_for(leader.wait(), LONGEST_WARMING_SECONDS)
        return started
