"""A model that a provider serves. This is where requests are retried and charged."""

import asyncio
import json
import time
from typing import Any

from harness.messages import Conversation, Model, Prompt, Reply, RequestControl, RequestFailure, Results
from harness.prices import Pricing
from harness.providers.base import ModelRequest, Provider, StreamProgress
from harness.providers.caching import CacheLifetime, CacheWarmer
from harness.retry import EndpointHealth, ProviderError, RetryState

FLEX_TRIES = 3
MESSAGE_CHARACTERS = 600
BYTES_PER_TOKEN = 4


class ProviderModel:
    def __init__(
        self,
        name: str,
        provider: Provider[Any],
        pricing: Pricing,
        *,
        window: int,
        flex: bool,
        fallback: Model | None,
    ) -> None:
        self.name = name
        self.window = window
        self.restart_tokens = pricing.restart_tokens(window)
        self.fallback = fallback
        self.provider = provider
        self.pricing = pricing
        self._id = name.partition(":")[2]
        self._profile = provider.profile(self._id, window)
        self._flex = flex and self._profile.flex and pricing.has_flex
        self._health = EndpointHealth(provider.endpoint.local, has_fallback=bool(fallback))
        self._cache_lifetime = CacheLifetime(pricing)
        self._cache_warmer = CacheWarmer()

    async def reply(self, conversation: Conversation, control: RequestControl) -> Reply | RequestFailure:
        previous = _last_reply(conversation)
        # A change of tier loses the cache, so a conversation that has left the flex tier never goes back.
        flex = self._flex and (previous is None or previous.flex is not False)
        retries = RetryState(self._health, control.until, control.on_wait)
        while await retries.wait_out_rate_limit():
            request = ModelRequest(self._id, conversation, self._profile, self._cache_lifetime.ttl, flex)
            answer = await self._try(request, control)
            if not isinstance(answer, ProviderError):
                return answer
            failure, message = answer, self._explain(answer)
            if failure.kind != "account" and not control.within_budget():
                return RequestFailure(kind="budget", message=message)
            refused = failure.kind == "rejected" or failure.status == 500
            flex_is_full = failure.retryable and retries.failures.total() + 1 >= FLEX_TRIES
            if flex and (flex_is_full or (refused and "service_tier" in message)):
                flex = False
                control.on_wait(f"{message} Going on at the standard tier.", 0)
            elif refused and (reduced := request.profile.without_refused(failure.message)):
                self._profile = reduced
                control.on_wait(f"{message} Going on without that.", 0)
            elif not (failure.retryable and await retries.wait_to_retry(failure, message)):
                return RequestFailure(kind=failure.failure_kind, message=message)
        end = time.strftime("%a %H:%M:%S", time.localtime(min(self._health.limited_until, 2**32)))
        return RequestFailure(
            kind="unavailable", message=f"{self._health.limit_message} The limit holds until {end}."
        )

    async def _try(
        self, request: ModelRequest, control: RequestControl
    ) -> Reply | RequestFailure | ProviderError:
        """Send one request if the budget allows it, and charge for it however it ends."""
        progress = StreamProgress()
        try:
            # Both of these may take seconds, so they come before the check of the budget.
            await self.provider.client()
            await self._cache_warmer.wait_for_first(request.conversation, progress.started)
            if not control.within_budget():
                return RequestFailure(kind="budget", message="The budget allows no further request.")
            requested_at = time.time()
            reply = await self.provider.request(request, progress)
        except ProviderError as failure:
            started = progress.started.is_set()
            self._health.has_answered |= started or failure.kind != "unreachable"
            if progress.characters or (started and failure.kind == "incomplete"):
                _estimate_usage(progress, request.conversation)
            self._charge_failed_try(self._explain(failure), progress, control)
            return failure
        except asyncio.CancelledError:
            if progress.started.is_set():
                _estimate_usage(progress, request.conversation)
            self._charge_failed_try("The request was cancelled.", progress, control)
            raise
        finally:
            progress.started.set()
        self._health.has_answered = True
        _estimate_usage(progress, request.conversation, assume_cached=False)
        reply.model, reply.requested_at, reply.flex = self.name, requested_at, request.flex
        reply.usage, reply.cost_usd = progress.usage, self._cost(progress)
        self._cache_lifetime.observe(_last_reply(request.conversation), reply)
        return reply

    def _cost(self, progress: StreamProgress) -> float:
        return self.pricing.cost(
            progress.usage, hour_writes=progress.hour_cache_writes, tier=progress.service_tier
        )

    def _charge_failed_try(self, message: str, progress: StreamProgress, control: RequestControl) -> None:
        if progress.usage.total:
            cost = self._cost(progress)
            control.on_charge(
                RequestFailure(kind="unavailable", message=message, usage=progress.usage, cost_usd=cost)
            )

    def _explain(self, failure: ProviderError) -> str:
        endpoint, text = self.provider.endpoint, failure.message
        # A server may quote the key back, or send control characters.
        if len(endpoint.key) > 3:
            text = text.replace(endpoint.key, "[key]")
        text = "".join(filter(str.isprintable, " ".join(text.split())[:MESSAGE_CHARACTERS]))
        if failure.status == 401:
            text += f" Check {endpoint.key_source}."
        elif failure.status == 404:
            text += " Check the model's name and the address."
        elif failure.kind == "unreachable" and endpoint.local:
            text += " Is the server running?"
        return f"{self.name} at {endpoint.origin}: {text}"


def _last_reply(conversation: Conversation) -> Reply | None:
    return next((entry for entry in reversed(conversation.entries) if isinstance(entry, Reply)), None)


def _estimate_usage(progress: StreamProgress, conversation: Conversation, assume_cached: bool = True) -> None:
    """Fill in the counts that the server has not given, so that those tokens don't escape the budget."""
    usage = progress.usage
    if not usage.prompt:
        if assume_cached and (previous := _last_reply(conversation)):
            usage.cache_read = previous.usage.prompt
        usage.input = max(0, _text_bytes(conversation) // BYTES_PER_TOKEN - usage.cache_read)
    # Until a stream ends, Anthropic reports only one or two output tokens.
    if usage.output <= 1 or not progress.finished:
        usage.output = max(usage.output, progress.characters // BYTES_PER_TOKEN)


def _text_bytes(conversation: Conversation) -> int:
    """The size of a conversation as JSON, without its images."""
    parts: list[object] = [conversation.system, *map(dict, conversation.tools)]
    for entry in conversation.entries:
        match entry:
            case Prompt():
                parts += entry.blocks
            case Reply():
                parts += entry.raw
            case Results():
                parts += [result.text for result in entry.results]
    return len(json.dumps(parts, ensure_ascii=False).encode(errors="replace"))
