"""Anthropic's Messages API."""

import json
import re

from tests.model_server.request import Item, compact, parts

NAME = "anthropic"
HISTORY = "messages"
EFFORT_BETA = "mid-conversation-output-config-2026-07-01"
EFFORT_ITEMS = re.compile(r"claude-(opus-5|(sonnet|haiku)-5-[56]|(fable|mythos)-5-[12])")
STOPS = {"length": "max_tokens", "pause": "pause_turn"}


def sdk_type():
    from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

    return MessageCreateParamsStreaming


def standard(message):
    return message


def key(headers):
    return headers.get("x-api-key") or headers.get("authorization")


def effort(body):
    return (body.get("output_config") or {}).get("effort")


def thinks(body):
    return "thinking" in body


def minimum(model):
    return 4096 if "haiku-4" in model else 1024 if re.search(r"-4-|sonnet-5$", model) else 512


def moving_ttl(block):
    return block["cache_control"].get("ttl", "5m") if block.get("cache_control") else ""


def cache_scope(body):
    return compact([effort(body), body.get("thinking"), body.get("tool_choice")])


def items(body):
    for tool in body.get("tools", []):
        plain = {name: value for name, value in tool.items() if name != "cache_control"}
        yield Item("tool", compact(plain), tool["name"], moving_ttl(tool))
    for block in parts(body.get("system")):
        # Claude Code sends a block that differs on each request, and that the real cache leaves out.
        if not block["text"].startswith("x-anthropic-billing-header"):
            yield Item("system", block["text"], ttl=moving_ttl(block))
    for message in body["messages"]:
        if level := effort(message):
            yield Item("effort", level)
        for block in parts(message.get("content")):
            *first, last = _block(block, message["role"])
            yield from [*first, last._replace(ttl=moving_ttl(block))]


def _block(block, role):
    match block["type"]:
        case "text":
            yield Item("said" if role == "assistant" else "text", block["text"])
        case "thinking":
            yield Item("thinking", block["thinking"], block["signature"])
        case "tool_use":
            yield Item("call", block["name"] + compact(block["input"]), block["id"])
        case "tool_result":
            content = parts(block.get("content"))
            yield Item("result", "".join(part.get("text", "") for part in content), block["tool_use_id"])
            yield from (Item("image", part["source"]["data"]) for part in content if part["type"] == "image")
        case "image":
            yield Item("image", block["source"]["data"])
        case _:
            yield Item("other", compact(block))


def check(request):
    body, model = request.body, request.model
    if request.of("effort"):
        if EFFORT_BETA not in request.headers.get("anthropic-beta", ""):
            yield "effort items need their beta header"
        if not EFFORT_ITEMS.match(model):
            yield f"{model} takes no effort items"
    kinds = [item.kind for item in request.items] + [""]
    if any(kind == "effort" and kinds[at + 1] != "text" for at, kind in enumerate(kinds)):
        yield "an effort item must come right before user text"
    if body["messages"][0]["role"] != "user":
        yield "the first message must be the user's"
    if "haiku-4" in model and (effort(body) or body.get("thinking", {}).get("type") == "adaptive"):
        yield f"{model} has neither effort nor adaptive thinking"
    if re.search(r"-4-[56]", model) and effort(body) == "xhigh":
        yield f"{model} has no xhigh effort"
    if body["max_tokens"] > (64_000 if "-4-5" in model else 128_000):
        yield "max_tokens is above the model's limit"
    for message in body["messages"]:
        if message["role"] != "system" and not message["content"]:
            yield "messages must not be empty"
        for block in parts(message.get("content")):
            if block["type"] == "tool_result":
                yield from _check_result(block)
    if any(not item.text.strip() for item in request.of("system")):
        yield "system blocks must not be empty"
    ttls = [ttl for ttl in [*(item.ttl for item in request.items), moving_ttl(body)] if ttl]
    if len(ttls) > 4:
        yield "at most 4 cache breakpoints are allowed"
    if ttls != sorted(ttls):
        yield "1h breakpoints must come before 5m ones"


def _check_result(block):
    content = block.get("content")
    if isinstance(content, list) and not (content and all(p.get("text", "-").strip() for p in content)):
        yield "a result must not hold an empty list or empty text"
    if block.get("is_error") and not content:
        yield "an error result must not be empty"


def error_body(error):
    code = {"details": {"error_code": error.code}} if error.code else {}
    return {"type": "error", "error": {"type": error.type, "message": error.message, **code}}


def error_event(error):
    return error_body(error)


def message(request, reply):
    content = []
    if reply.thought:
        content.append({"type": "thinking", "thinking": reply.thought, "signature": reply.signature})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    content += [{"type": "tool_use", "id": id, "name": name, "input": text} for id, name, text in reply.calls]
    usage = request.usage
    hour = min(request.written["1h"], usage.cache_write)
    return {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": STOPS.get(reply.stop, reply.stop) or ("tool_use" if reply.calls else "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write,
            "cache_creation": {
                "ephemeral_1h_input_tokens": hour,
                "ephemeral_5m_input_tokens": usage.cache_write - hour,
            },
            "output_tokens": usage.output,
        },
    }


def unstreamed(request, reply):
    whole = message(request, reply)
    for block in whole["content"]:
        if block["type"] == "tool_use":
            block["input"] = json.loads(block["input"])
    return whole


def events(request, reply):
    """The stream. None follows each half of a block, where a broken stream may end."""
    whole = message(request, reply)
    start = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": whole | start}
    yield {"type": "ping"}
    for index, block in enumerate(whole["content"]):
        name = {"tool_use": "input"}.get(block["type"], block["type"])
        blank = {"input": {}} if name == "input" else {part: "" for part in block if part != "type"}
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        kind, field = ("input_json", "partial_json") if name == "input" else (name, name)
        delta = {"type": "content_block_delta", "index": index}
        for piece in reply.halves(block[name]):
            yield delta | {"delta": {"type": f"{kind}_delta", field: piece}}
            yield None
        if name == "thinking":
            yield delta | {"delta": {"type": "signature_delta", "signature": block["signature"]}}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": request.usage.output}}
    yield {"type": "message_stop"}
