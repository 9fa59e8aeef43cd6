"""The rules that hold on every protocol. Each check yields what is wrong."""

import warnings
from collections.abc import Iterator
from functools import cache

from pydantic import BaseModel, ConfigDict, TypeAdapter

from tests.model_server.request import digest

REASONED = "call_reasoned_"
"""Starts the id of each call that came with reasoning, which then has to come back with it."""


def signature(request, end, thought):
    """Binds a thought to the items before it. It holds no state, so another server accepts it too."""
    return digest(request.prefixes[end], thought)


def history(request):
    items = request.items
    if not items or (items[-1].kind not in ("text", "image", "result") and not _paused(request)):
        yield "the conversation must end with user input"
    if any(item.kind in ("text", "said") and not item.text.strip() for item in items):
        yield "text blocks must not be empty"
    if len(set(request.tools)) < len(request.tools):
        yield "tool names must be unique"
    calls = [item.id for item in request.of("call")]
    if len(set(calls)) < len(calls):
        yield "call ids must be unique"
    if sorted(calls) != sorted(item.id for item in request.of("result")):
        yield "each call needs exactly one result, and each result a call"
    for turn in request.turns:
        yield from _turn(request, turn)


def _paused(request):
    """Anthropic takes a paused turn back as it is. Any other trailing turn is a prefill."""
    last = request.turns[-1] if request.turns else ()
    return request.protocol == "anthropic" and any(request.items[at].id.endswith(".paused") for at in last)


def _turn(request, turn):
    own = request.items[turn.start : turn.stop]
    open_calls = {item.id for item in own if item.kind == "call"}
    for item in request.items[turn.stop : turn.stop + 2 * len(open_calls)]:
        if item.kind not in ("result", "image"):
            break
        open_calls.discard(item.id)
    if open_calls:
        yield f"the results of {sorted(open_calls)} must come right after their calls"
    thoughts = [(at, item) for at, item in zip(turn, own, strict=True) if item.kind == "thinking"]
    if not thoughts and any(item.id.startswith(REASONED) for item in own):
        yield "reasoning must be sent back with its calls"
    if request.protocol != "chat":
        if any(item.id.partition(".")[0] != signature(request, at, item.text) for at, item in thoughts):
            yield "a thinking block was changed, or is bound to a different conversation"
        if own[-1].kind == "thinking":
            yield "reasoning must be followed by text or a call"


def types(wire, body, seen):
    """Hold the request against the SDK's own type, leaving out the tools and messages already `seen`."""
    lists = {name: body[name] for name in ("tools", wire.HISTORY) if isinstance(body.get(name), list)}
    keys = {name: [hash((wire.NAME, name, repr(part))) for part in lists[name]] for name in lists}
    fresh = {
        name: [
            wire.standard(part) for part, key in zip(lists[name], keys[name], strict=True) if key not in seen
        ]
        for name in lists
    }
    try:
        _walk(_adapter(wire).validate_python([body | fresh]))
    except ValueError as error:
        yield f"the SDK's types refuse the request: {str(error)[:1500]}"
    else:
        seen.update(*keys.values())


@cache
def _adapter(wire):
    with warnings.catch_warnings(action="ignore"):
        return TypeAdapter(list[wire.sdk_type()], config=ConfigDict(extra="forbid"))


def _walk(value):
    """Fields typed Iterable are validated only as they are read."""
    if isinstance(value, BaseModel) and value.model_extra:  # a reply's block, which takes any field
        raise ValueError(f"unknown fields {value.model_extra}")
    if isinstance(value, dict | list | Iterator):
        for part in value.values() if isinstance(value, dict) else value:
            _walk(part)
