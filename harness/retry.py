"""The retry policy: what each provider error means, and how long to wait before the next try."""

import asyncio
import math
import random
import re
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from harness.messages import FailureKind

ErrorKind = Literal["rate_limit", "transient", "incomplete", "unreachable", "overflow", "rejected", "account"]

FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 60
TRIES = 20  # These take about a quarter of an hour.
FEW_TRIES = 6  # These take about 15 seconds.
LOCAL_TRIES = 3
LIMITED_SECONDS_WITH_FALLBACK = 600

ACCOUNT_CODES = re.compile(
    r"authentication_error|permission_error|not_found_error|model_not_found|invalid_api_key"
    r"|insufficient_quota|billing|credit_balance|spend_limit|usage_limit|organization_on_hold"
)
ACCOUNT_WORDS = re.compile(r"credit balance|API usage limits|API key not valid|not a valid model", re.I)
OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|request_too_large|(prompt|input) is too long"
    r"|maximum (context|prompt|model) length|exceeds? (the )?(available |model's )?context"
    r"|exceeds the maximum number of tokens",
    re.I,
)
REJECTED_CODES = re.compile(r"invalid|policy|image|mismatch")


@dataclass(eq=False)
class ProviderError(Exception):
    """Why one request to a provider gave no reply."""

    kind: ErrorKind
    message: str
    status: int = 0
    """The HTTP status, or 0 if the server sent no error."""
    retry_after: float | None = None

    @property
    def failure_kind(self) -> FailureKind:
        """What the caller is told if this failure is the last."""
        match self.kind:
            case "overflow" | "rejected" | "account":
                return self.kind
            case _:
                return "unavailable"

    @property
    def retryable(self) -> bool:
        return self.failure_kind == "unavailable"


def classify(status: int, body: Any, headers: Mapping[str, str] = {}) -> ProviderError:
    """Work out what an HTTP error means. An error that came inside a stream has status 200.

    Gateways pass on the errors of any vendor, so all providers share this one list of codes.
    """
    message, codes = _describe(body)
    if status == 200 and (inner := re.search(r"\b[45]\d\d\b", codes)):
        status = int(inner[0])
    kind: ErrorKind
    if status in (401, 402, 403, 404) or ACCOUNT_CODES.search(codes):
        kind = "account"
    elif status == 429 or re.search("rate_limit|slow_down", codes):
        # A request that is larger than a whole minute's allowance would be refused all night.
        kind = "rejected" if message.startswith("Request too large") else "rate_limit"
    elif status == 400 and ACCOUNT_WORDS.search(message):
        kind = "account"
    elif status == 413 or OVERFLOW.search(f"{codes} {message}"):
        kind = "overflow"
    elif status == 200:
        kind = "rejected" if REJECTED_CODES.search(codes) else "transient"
    else:
        again = status >= 500 or status in (408, 409) or headers.get("x-should-retry") == "true"
        kind = "transient" if again else "rejected"
    label = " ".join(word for word in dict.fromkeys([str(status), *codes.split()]) if word != "200")
    return ProviderError(kind, f"{message} ({label})" if label else message, status, _retry_after(headers))


def _describe(body: Any) -> tuple[str, str]:
    """An error's message, and its type and codes."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict) and body.get("error"):
        body = body["error"]
    if not isinstance(body, dict):
        return str(body or "No reason was given."), ""
    details = body.get("details")
    codes = [body.get("type"), body.get("code")]
    if isinstance(details, dict):
        codes.append(details.get("error_code"))
    return str(body.get("message") or body), " ".join(dict.fromkeys(str(code) for code in codes if code))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) * unit) < math.inf:
                return seconds
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


@dataclass
class EndpointHealth:
    """What is known of a model's endpoint. All requests to that model share it."""

    local: bool
    has_fallback: bool
    has_answered: bool = False
    limited_until: float = 0.0
    limit_message: str = ""


class RetryState:
    """The failures and waits on the way to one reply."""

    def __init__(self, health: EndpointHealth, until: float, on_wait: Callable[[str, float], None]) -> None:
        self.health = health
        self.until = until
        self.on_wait = on_wait
        self.failures: Counter[ErrorKind] = Counter()
        self._limited_seconds = 0.0

    async def wait_out_rate_limit(self) -> bool:
        """Wait for the rate limit to end, whichever request met it. False if that would take too long."""
        health = self.health
        while (seconds := health.limited_until - time.time()) > 0:
            self._limited_seconds += seconds
            if health.has_fallback and self._limited_seconds > LIMITED_SECONDS_WITH_FALLBACK:
                return False
            if not await self._wait(health.limit_message, seconds):
                return False
        return True

    async def wait_to_retry(self, failure: ProviderError, message: str) -> bool:
        """Wait as long as this failure calls for. False if there is to be no further try."""
        self.failures[failure.kind] += 1
        count = self.failures[failure.kind]
        asked = failure.retry_after
        if failure.kind == "rate_limit":
            # If a server keeps asking for no wait at all, the waits still grow.
            seconds = _backoff(count) if asked is None else max(asked, _backoff(count - 6))
            self.health.limited_until = max(self.health.limited_until, time.time() + seconds)
            self.health.limit_message = message
            return time.time() < self.until
        if count >= self._allowed_tries(failure):
            return False
        seconds = _backoff(count) if asked is None else min(asked, LONGEST_WAIT_SECONDS)
        return await self._wait(message, seconds)

    def _allowed_tries(self, failure: ProviderError) -> int:
        health = self.health
        if failure.kind == "unreachable" and not health.has_answered:
            return LOCAL_TRIES if health.local else FEW_TRIES
        if failure.kind == "incomplete":
            return FEW_TRIES  # Each of these has to be paid for.
        if health.local and failure.status == 500:
            return FEW_TRIES  # This is usually a fault in the server's chat template, which won't pass.
        return FEW_TRIES if health.has_fallback else TRIES

    async def _wait(self, why: str, seconds: float) -> bool:
        end = time.time() + seconds
        if end >= self.until:
            return False
        self.on_wait(why, seconds)
        # The event loop's clock stops while the machine sleeps, so look at the wall clock every second.
        while (left := end - time.time()) > 0:
            await asyncio.sleep(min(left, 1))
        return time.time() < self.until


def _backoff(count: int) -> float:
    seconds = FIRST_WAIT_SECONDS * 2.0 ** min(count - 1, 20)
    return min(seconds, LONGEST_WAIT_SECONDS) * random.uniform(0.75, 1)
