"""Chat Completions, with the demands of the strictest compatible servers."""

from tests.model_server.request import Item, compact, parts
from tests.model_server.responses_wire import error_body, key
from tests.model_server.rules import REASONED

__all__ = ["error_body", "key"]

NAME = "chat"
HISTORY = "messages"
STOPS = {"refusal": "content_filter", "pause": "stop"}


def sdk_type():
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    return CompletionCreateParamsStreaming


def standard(message):
    """Without the fields that this server adds, as DeepSeek's and Gemini's do."""
    calls = [_without(call, "extra_content") for call in message.get("tool_calls", [])]
    return _without(message, "reasoning_content") | ({"tool_calls": calls} if calls else {})


def _without(fields, name):
    return {other: value for other, value in fields.items() if other != name}


def effort(body):
    return body.get("reasoning_effort")


def thinks(body):
    return True


def minimum(model):
    return 1024


def moving_ttl(body):
    return "30m"


def cache_scope(body):
    return effort(body)


def items(body):
    for tool in body.get("tools", []):
        yield Item("tool", compact(tool), tool["function"]["name"])
    for message in body["messages"]:
        content = parts(message.get("content") or None)
        if message["role"] == "tool":
            yield Item("result", "".join(part["text"] for part in content), message["tool_call_id"])
            continue
        if message.get("reasoning_content"):
            yield Item("thinking", message["reasoning_content"])
        kind = {"user": "text", "assistant": "said"}.get(message["role"], "system")
        for part in content:
            yield Item("image", part["image_url"]["url"]) if "image_url" in part else Item(kind, part["text"])
        for call in message.get("tool_calls", []):
            yield Item("call", call["function"]["name"] + call["function"]["arguments"], call["id"])


def check(request):
    messages = request.body["messages"]
    if any(message["role"] in ("system", "developer") for message in messages[1:]):
        yield "only the first message may be a system message"
    if request.body.get("tools") == []:
        yield "tools must not be an empty list"
    for message in messages:
        if message["role"] != "tool" and not (message.get("content") or message.get("tool_calls")):
            yield "messages must not be empty"
        for call in message.get("tool_calls", []):
            if call["id"].startswith(REASONED) and call.get("extra_content") != _extra(call["id"]):
                yield "a call must come back with its thought signature"


def _extra(id):
    return {"google": {"thought_signature": id[::-1]}}


def error_event(error):
    return error_body(error)


def events(request, reply):
    base = {"id": f"chatcmpl-{reply.id}", "object": "chat.completion.chunk", "model": request.model}

    def chunk(finish=None, **delta):
        return base | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk(role="assistant", content=None)
    for name, text in (("reasoning_content", reply.thought), ("content", reply.text)):
        for piece in reply.halves(text) if text else ():
            yield chunk(**{name: piece})
            yield None
    for index, (id, name, text) in enumerate(reply.calls):
        start = {"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": ""}}
        yield chunk(tool_calls=[start | ({"extra_content": _extra(id)} if reply.thought else {})])
        for piece in reply.halves(text):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
            yield None
    yield chunk(STOPS.get(reply.stop, reply.stop) or ("tool_calls" if reply.calls else "stop"))
    if request.body.get("stream_options", {}).get("include_usage"):
        usage = request.usage
        counts = {
            "prompt_tokens": usage.prompt,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read},
            "completion_tokens": usage.output,
            "total_tokens": usage.prompt + usage.output,
        }
        yield base | {"choices": [], "usage": counts}
    yield "[DONE]"
