"""OpenAI's Responses API."""

import re

from tests.model_server.request import Item, compact, parts

NAME = "responses"
HISTORY = "input"
NO_FLEX = re.compile(r"gpt-6\.[23]")
STOPS = {"length": "max_output_tokens", "refusal": "content_filter", "pause": "max_messages"}


def sdk_type():
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    return ResponseCreateParamsStreaming


def standard(item):
    return item


def key(headers):
    return headers.get("authorization")


def effort(body):
    return (body.get("reasoning") or {}).get("effort")


def thinks(body):
    return "reasoning" in body


def minimum(model):
    return 1024


def moving_ttl(body):
    return body.get("prompt_cache_options", {}).get("ttl", "30m")


def cache_scope(body):
    names = ("prompt_cache_key", "parallel_tool_calls", "text")
    return compact([effort(body), body.get("service_tier") == "flex", *map(body.get, names)])


def items(body):
    for tool in body.get("tools", []):
        yield Item("tool", compact(tool), tool.get("name", tool["type"]))
    if body.get("instructions"):
        yield Item("system", body["instructions"])
    for item in body["input"]:
        match item.get("type", "message"):
            case "message":
                kind = {"user": "text", "assistant": "said"}.get(item["role"], "system")
                yield from (_part(part, kind) for part in parts(item["content"]))
            case "reasoning":
                thought = "".join(part["text"] for part in item["summary"])
                yield Item("thinking", thought, item.get("encrypted_content") or "")
            case "function_call":
                yield Item("call", item["name"] + item["arguments"], item["call_id"])
            case "function_call_output":
                output = parts(item["output"])
                yield Item("result", "".join(part.get("text", "") for part in output), item["call_id"])
                yield from (_part(part, "") for part in output if part["type"] == "input_image")
            case "configuration_update":
                yield Item("effort", effort(item))
            case _:
                yield Item("other", compact(item))


def _part(part, kind):
    if part["type"] == "input_image":
        return Item("image", part["image_url"])
    mark = part.get("prompt_cache_breakpoint")
    return Item(kind, part.get("text", ""), ttl=mark.get("ttl", "30m") if mark else "")


def check(request):
    body, model = request.body, request.model
    if request.of("effort") and not model.startswith("gpt-6"):
        yield f"{model} takes no configuration updates"
    kinds = [item.kind for item in request.items] + [""]
    if any(kind == "effort" and kinds[at + 1] != "text" for at, kind in enumerate(kinds)):
        yield "a configuration update must come right before a user message"
    marks = sum(bool(item.ttl) for item in request.items)
    if marks > 3:
        yield "at most 4 cache writes are allowed, the implicit one included"
    if marks and not model.startswith(("gpt-6", "gpt-5.6")):
        yield f"{model} takes no cache breakpoints"
    if body.get("service_tier") == "flex" and NO_FLEX.match(model):
        yield f"{model} has no flex tier"
    if model.startswith("gpt-4") and thinks(body):
        yield f"{model} does not reason"


def error_body(error):
    return {"error": {"message": error.message, "type": error.type, "param": None, "code": error.code}}


def error_event(error):
    failure = {"code": error.code or error.type, "message": error.message}
    return {"type": "response.failed", "response": {"status": "failed", "error": failure, "output": []}}


def _output(reply):
    if reply.thought:
        summary = [{"type": "summary_text", "text": reply.thought}]
        sealed = {"summary": summary, "encrypted_content": reply.signature}
        yield {"type": "reasoning", "id": f"rs_{reply.id}", **sealed}, "reasoning_summary_text", reply.thought
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}]
        item = {"type": "message", "id": f"msg_{reply.id}", "role": "assistant", "status": "completed"}
        phase = "commentary" if reply.calls else "final_answer"
        yield item | {"content": content, "phase": phase}, "output_text", reply.text
    for id, name, text in reply.calls:
        item = {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "status": "completed"}
        yield item | {"arguments": text}, "function_call_arguments", text


def events(request, reply):
    tier = "flex" if request.body.get("service_tier") == "flex" else "default"
    response = {"id": f"resp_{reply.id}", "object": "response", "model": request.model, "service_tier": tier}
    yield {"type": "response.created", "response": response | {"status": "in_progress", "output": []}}
    output = list(_output(reply))
    for index, (item, kind, text) in enumerate(output):
        blank = {"arguments": "", "content": [], "summary": [], "encrypted_content": None}
        added = item | {name: blank[name] for name in blank if name in item}
        yield {"type": "response.output_item.added", "output_index": index, "item": added}
        for piece in reply.halves(text):
            where = {"item_id": item["id"], "output_index": index}
            yield {"type": f"response.{kind}.delta", **where, "delta": piece}
            yield None
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = request.usage
    reason = STOPS.get(reply.stop, reply.stop)
    response |= {
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": [item for item, _, _ in output],
        "usage": {
            "input_tokens": usage.prompt,
            "input_tokens_details": {
                "cached_tokens": usage.cache_read,
                "cache_write_tokens": usage.cache_write,
            },
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.prompt + usage.output,
        },
    }
    yield {"type": f"response.{response['status']}", "response": response}
