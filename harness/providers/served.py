"""A model at an endpoint: one protocol, its retries, its cache and its bill."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from harness.messages import Conversation, Fault, Json, Reply
from harness.model import Model, RequestControl
from harness.prices import Tariff
from harness.providers.anthropic import Messages
from harness.providers.caching import Lifetime, Warming
from harness.providers.chat import Chat
from harness.providers.client import Client
from harness.providers.endpoints import Endpoint
from harness.providers.responses import Responses
from harness.providers.traits import traits_of
from harness.providers.wire import Notes, Reader, Terms, Wire
from harness.retry import Failure, Health, Retries

WIRES: dict[str, type[Wire]] = {"anthropic": Messages, "openai": Responses, "chat": Chat, "ollama": Chat}
FINAL: dict[str, Literal["overflow", "rejected", "account"]] = {
    "overflow": "overflow",
    "rejected": "rejected",
    "account": "account",
}
FLEX_TRIES = 3
MESSAGE_CHARACTERS = 600


@dataclass
class Thread:
    """What is remembered of a conversation between its requests."""

    flex: bool
    tokens: int = 0
    asked_at: float = 0.0


class ServedModel:
    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        tariff: Tariff,
        *,
        window: int,
        flex: bool,
        fallback: Model | None,
    ) -> None:
        provider, _, id = name.partition(":")
        self.name = name
        self.window = window
        self.restart_tokens = tariff.restart_tokens(window)
        self.fallback = fallback
        self.client = Client(endpoint)
        self._endpoint = endpoint
        self.tariff = tariff
        self._flex = flex
        self._wire = WIRES[provider](id)
        self._traits = traits_of(provider, id, window)
        self._health = Health(endpoint.local, has_fallback=bool(fallback))
        self._lifetime = Lifetime(tariff)
        self._warming = Warming()
        self._threads: Notes[Thread] = Notes()

    async def reply(self, conversation: Conversation, control: RequestControl) -> Reply | Fault:
        first = conversation.entries[0]
        thread = self._threads.get(first) or self._threads.put(first, Thread(self._flex))
        retries = Retries(self._health, control.until, control.on_wait)
        while await retries.clear():
            if answer := await self._try(conversation, thread, retries, control):
                return answer
        end = time.strftime("%a %H:%M:%S", time.localtime(min(self._health.limited_until, 2**32)))
        return Fault(kind="unavailable", message=f"{self._health.limit} The limit holds until {end}.")

    def _bill(self, answer: Reply | Fault, reader: Reader) -> None:
        answer.usage = reader.usage
        answer.cost_usd = self.tariff.cost(reader.usage, hour_writes=reader.hour_writes, tier=reader.tier)

    def _charge(self, message: str, reader: Reader, control: RequestControl) -> None:
        if reader.usage.total:
            self._bill(fault := Fault(kind="unavailable", message=message), reader)
            control.on_charge(fault)

    async def _try(
        self, conversation: Conversation, thread: Thread, retries: Retries, control: RequestControl
    ) -> Reply | Fault | None:
        """None means that it is time for another try."""
        terms, reader = Terms(self._traits, self._lifetime.ttl, thread.flex), self._wire.reader()
        started = await self._warming.turn(conversation)
        if not control.within_budget():
            started.set()
            return Fault(kind="budget", message="The budget allows no further request.")
        asked_at, body = time.time(), self._wire.body(conversation, terms)
        try:
            reply = await self._ask(conversation, body, terms, reader, started)
        except Failure as caught:
            failure = caught
            if reader.characters or (reader.started and failure.kind == "cut"):
                reader.estimate(body, cached=thread.tokens)
        except asyncio.CancelledError:
            if reader.started:
                reader.estimate(body, cached=thread.tokens)
            self._charge("The request was cancelled.", reader, control)
            raise
        else:
            reader.estimate(body, cached=0)
            self._lifetime.observe(thread.tokens, reader.usage.prompt, asked_at - thread.asked_at)
            thread.tokens, thread.asked_at = reader.usage.prompt, asked_at
            self._bill(reply, reader)
            return reply
        finally:
            started.set()
        self._health.answered |= failure.kind != "unreachable"
        refused = failure.kind == "rejected" or failure.status == 500
        fewer = terms.traits.without(failure.message) if refused else None
        failure.message = self._explain(failure)
        self._charge(failure.message, reader, control)
        if failure.kind != "account" and not control.within_budget():
            return Fault(kind="budget", message=failure.message)
        tired = retries.counts.total() + 1 >= FLEX_TRIES and failure.kind not in FINAL
        if terms.flex and (tired or (refused and "service_tier" in failure.message)):
            thread.flex = False  # for good, because each change of tier loses the cache
            retries.waiting(f"{failure.message} Going on at the standard tier.", 0)
        elif fewer:
            self._traits = fewer
            retries.waiting(f"{failure.message} Going on without that.", 0)
        elif failure.kind in FINAL or not await retries.again(failure):
            return Fault(kind=FINAL.get(failure.kind, "unavailable"), message=failure.message)
        return None

    async def _ask(
        self, conversation: Conversation, body: bytes, terms: Terms, reader: Reader, started: asyncio.Event
    ) -> Reply:
        def feed(event: Json) -> None:
            self._health.answered = True
            with _well_formed():
                reader.feed(event)
            if reader.started:
                started.set()

        wire = self._wire
        try:
            await self.client.stream(wire.path, body, wire.headers(terms.traits), feed)
        except Failure as failure:
            if failure.kind == "busy" and reader.started and not failure.status:
                failure.kind = "cut"
            if not reader.finished:
                raise
        if not reader.finished:
            raise Failure("cut", "The reply was cut off.")
        with _well_formed():
            reply = reader.reply(self.name)
        if self._endpoint.provider == "ollama" and 0 < reader.usage.prompt < _words(conversation):
            raise Failure(
                "overflow",
                f"Ollama read only {reader.usage.prompt} tokens of the prompt. Start it with a larger "
                "OLLAMA_CONTEXT_LENGTH, and set context_window to match.",
            )
        return reply

    def _explain(self, failure: Failure) -> str:
        endpoint = self._endpoint
        # Servers quote the key back, and may write anything else too.
        text = failure.message.replace(endpoint.key, "[key]") if len(endpoint.key) > 3 else failure.message
        text = "".join(filter(str.isprintable, " ".join(text.split())[:MESSAGE_CHARACTERS]))
        if failure.status == 401:
            text += f" Check {endpoint.key_source}."
        elif failure.status == 404:
            text += " Check the model's name and the address."
        elif failure.kind == "unreachable" and endpoint.local:
            text += " Is the server running?"
        return f"{self.name} at {endpoint.origin}: {text}"


@contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Failure("cut", f"The reply is not in this protocol's form: {error!r}.") from error


def _words(conversation: Conversation) -> int:
    """Fewer than any tokenizer would count."""
    texts = [conversation.system, *(tool.description for tool in conversation.tools)]
    for entry in conversation.entries:
        if entry.kind != "reply":
            texts += entry.blocks if entry.kind == "prompt" else [result.text for result in entry.results]
    return sum(len(text.split()) for text in texts)
