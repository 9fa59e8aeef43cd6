"""Anthropic's Messages API."""

from collections import defaultdict
from itertools import takewhile

from harness.messages import Conversation, Effort, Entry, Json, Reply, ToolResult
from harness.providers.traits import Traits
from harness.providers.wire import (
    NO_REPLY,
    Reader,
    Stop,
    Terms,
    Wire,
    clean,
    parse_call,
    result_text,
    text_blocks,
)
from harness.retry import Failure

EFFORT_BETA = "mid-conversation-output-config-2026-07-01"
THINKING_TOKENS = 16_000
COUNTS = {
    "input_tokens": "input",
    "cache_read_input_tokens": "cache_read",
    "cache_creation_input_tokens": "cache_write",
    "output_tokens": "output",
}
DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
STOPS: dict[str, Stop] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "end",
    "pause_turn": "pause",
    "refusal": "refusal",
}


class MessagesReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self.blocks: dict[int, Json] = {}
        self.pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self.reason = ""

    def feed(self, event: Json) -> None:
        self.started = True
        match event["type"]:
            case "message_start":
                self._count(event["message"].get("usage") or {})
            case "content_block_start":
                self.blocks[event["index"]] = event["content_block"]
            case "content_block_delta" if name := DELTAS.get(event["delta"]["type"]):
                self.pieces[event["index"], name].append(piece := event["delta"][name])
                self.characters += 0 if name == "signature" else len(piece)
            case "message_delta":
                self._count(event.get("usage") or {})
                self.reason = event["delta"].get("stop_reason") or self.reason
            case "message_stop":
                self.finished = bool(self.reason)

    def _count(self, usage: Json) -> None:
        for theirs, ours in COUNTS.items():
            setattr(self.usage, ours, usage.get(theirs) or getattr(self.usage, ours))
        writes = usage.get("cache_creation") or {}
        self.hour_writes = writes.get("ephemeral_1h_input_tokens") or self.hour_writes

    def reply(self, model: str) -> Reply:
        if self.reason == "model_context_window_exceeded":
            raise Failure("overflow", "The reply filled the context window.")
        if self.reason == "schema_enforcement_failed":
            raise Failure("cut", "The reply did not match its tool's schema.")
        for (index, name), pieces in self.pieces.items():
            self.blocks[index][name] = (self.blocks[index].get(name) or "") + "".join(pieces)
        blocks = clean(list(self.blocks.values()))
        thought = "\n".join(block["thinking"] for block in blocks if block.get("thinking"))
        stop = STOPS.get(self.reason, "length")  # after a reason that we don't know, no call is trusted
        if stop in ("length", "refusal"):
            blocks = list(takewhile(_can_stand_alone, blocks))
        calls = []
        for block in blocks:
            if block["type"] == "tool_use":
                calls.append(call := parse_call(block["id"], block["name"], block.pop("partial_json", "")))
                if isinstance(call.arguments, dict):
                    call.arguments = block["input"] = call.arguments or block.get("input") or {}
        raw = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        text = "\n".join(block["text"] for block in raw if block["type"] == "text")
        return Reply(
            model=model, stop="tools" if calls else stop, text=text, thought=thought, calls=calls, raw=raw
        )


def _can_stand_alone(block: Json) -> bool:
    return block["type"] in ("text", "redacted_thinking") or bool(block.get("signature"))


class Messages(Wire):
    path = "/v1/messages?beta=true"
    history = "messages"
    reader = MessagesReader

    def headers(self, traits: Traits) -> dict[str, str]:
        return {"anthropic-beta": EFFORT_BETA} if traits.effort_items else {}

    def fields(self, conversation: Conversation, level: Effort | None, terms: Terms) -> Json:
        traits = terms.traits
        fields: Json = {
            "model": self.id,
            "max_tokens": traits.max_output,
            "stream": True,
            **_breakpoint(terms),
        }
        if level:
            fields["output_config"] = {"effort": level}
        if traits.thinking == "adaptive":
            fields["thinking"] = {"type": "adaptive"} | (
                {"display": "summarized"} if traits.summaries else {}
            )
        elif traits.thinking == "budget":
            fields["thinking"] = {"type": "enabled", "budget_tokens": THINKING_TOKENS}
        if conversation.tools:
            fields["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in conversation.tools
            ]
        if conversation.system.strip():
            fields["system"] = [{"type": "text", "text": conversation.system, **_breakpoint(terms)}]
        return fields

    def effort_item(self, level: Effort | None) -> Json:
        return {"role": "system", "content": [], "output_config": {"effort": level}}

    def items(self, entry: Entry, terms: Terms) -> list[Json]:
        if entry.kind == "prompt":
            return [{"role": "user", "content": text_blocks(entry, "text", _breakpoint(terms))}]
        if entry.kind == "results":
            return [{"role": "user", "content": [_result(result, terms.traits) for result in entry.results]}]
        whole = entry.raw and not entry.raw[-1]["type"].endswith("thinking")
        content = entry.raw if whole else [*entry.raw, {"type": "text", "text": NO_REPLY}]
        return [{"role": "assistant", "content": content}]


def _breakpoint(terms: Terms) -> Json:
    return {"cache_control": {"type": "ephemeral", "ttl": terms.ttl}}


def _result(result: ToolResult, traits: Traits) -> Json:
    text = result_text(result, traits)
    block: Json = {"type": "tool_result", "tool_use_id": result.call_id, "content": text}
    if result.image and traits.images != "no":
        source = {"type": "base64", "media_type": result.image.media_type, "data": result.image.base64}
        block["content"] = [{"type": "text", "text": text}, {"type": "image", "source": source}]
    return block | ({"is_error": True} if result.error else {})
