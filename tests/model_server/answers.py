"""What a script can answer. `a + b` joins answers into one reply."""

import json
from dataclasses import dataclass, field, fields
from typing import NamedTuple


class Error(NamedTuple):
    status: int
    type: str
    message: str
    code: str | None = None


@dataclass(frozen=True)
class Answer:
    text: str = ""
    thought: str = ""
    calls: tuple = ()
    """Pairs of a tool's name and its arguments as JSON text."""
    stop: str = ""
    errors: tuple = ()
    """Anthropic's error, then OpenAI's."""
    headers: dict = field(default_factory=dict)
    breaks: str = ""
    """How the stream goes wrong: `cut`, `drop` or `event`."""
    tokens: dict = field(default_factory=dict)

    def __add__(self, other):
        joined = {f.name: getattr(other, f.name) or getattr(self, f.name) for f in fields(self)}
        text = "\n".join(filter(None, [self.text, other.text]))
        return Answer(**joined | {"text": text, "calls": self.calls + other.calls})

    def error(self, protocol):
        return self.errors[protocol != "anthropic"] if self.errors else None


def say(text):
    """Ends the turn, unless it is joined with a call."""
    return Answer(text=text)


def think(text):
    return Answer(thought=text)


def call(tool, /, **arguments):
    return raw_call(tool, json.dumps(arguments))


def raw_call(tool, arguments):
    """A call whose arguments are this text, JSON or not."""
    return Answer(calls=((tool, arguments),))


def stop(reason):
    """`length`, `refusal` or `pause` in the protocol's own words, or any of a vendor's reasons as it is."""
    return Answer(stop=reason)


def tokens(**counts):
    """Report these counts (`input`, `cache_read`, `cache_write`, `output`) instead of the simulated ones."""
    return Answer(tokens=counts)


def in_turn(*answers):
    """A script that gives these answers one after another, and then repeats the last."""
    rest = iter(answers)
    return lambda request: next(rest, answers[-1])


def cut():
    """The stream closes cleanly but early: inside the last call's arguments, if there is a call."""
    return Answer(breaks="cut")


def drop():
    """The connection is reset: in mid-stream if joined with text or a call, else before any response."""
    return Answer(breaks="drop")


def error_event(failure=None):
    """This error (by default, overload) arrives inside a stream that began with status 200."""
    return (failure or overloaded()) + Answer(breaks="event")


def error(status, message="Scripted error.", *, type=None, code=None, headers=None):
    type = type or ("api_error" if status >= 500 else "invalid_request_error")
    return Answer(errors=(Error(status, type, message, code),) * 2, headers=headers or {})


def rate_limited(seconds=None):
    return Answer(
        errors=(
            Error(429, "rate_limit_error", "This request would exceed your rate limit."),
            Error(429, "tokens", "Rate limit reached.", "rate_limit_exceeded"),
        ),
        headers={} if seconds is None else {"retry-after": str(seconds)},
    )


def overloaded():
    return Answer(
        errors=(
            Error(529, "overloaded_error", "Overloaded"),
            Error(503, "server_error", "The server is overloaded.", "server_is_overloaded"),
        )
    )


def overflow():
    return Answer(
        errors=(
            Error(400, "invalid_request_error", "prompt is too long: 1000001 tokens > 1000000 maximum"),
            Error(400, "invalid_request_error", "Your input is too large.", "context_length_exceeded"),
        )
    )


def bad_key():
    return Answer(
        errors=(
            Error(401, "authentication_error", "invalid x-api-key"),
            Error(401, "invalid_request_error", "Incorrect API key provided.", "invalid_api_key"),
        )
    )


def unknown_model():
    return Answer(
        errors=(
            Error(404, "not_found_error", "model: not found"),
            Error(404, "invalid_request_error", "The model does not exist.", "model_not_found"),
        )
    )


def flex_unavailable():
    return error(429, "Flex has no capacity.", type="resource_unavailable", code="flex_unavailable")


BILLING = {
    "credit": Error(400, "invalid_request_error", "Your credit balance is too low to access the API."),
    "usage_limits": Error(400, "invalid_request_error", "You have reached your specified API usage limits."),
    "payment": Error(402, "billing_error", "Payment is required."),
    "insufficient_quota": Error(429, "insufficient_quota", "You exceeded your current quota."),
} | {
    code: Error(429, "rate_limit_error", "A limit was reached.", code)
    for code in (
        "enforced_spend_limit_reached",
        "contract_spend_limit_reached",
        "linked_organization_spend_limit_reached",
        "credit_balance_exhausted",
        "billing_not_active",
        "organization_spend_limit_exceeded",
        "project_spend_limit_exceeded",
        "api_key_spend_limit_exceeded",
        "organization_usage_limit_exceeded",
    )
}


def billing(kind=None):
    """An empty account: one of BILLING, or by default the vendor's most common error."""
    return Answer(errors=(BILLING[kind or "credit"], BILLING[kind or "insufficient_quota"]))
