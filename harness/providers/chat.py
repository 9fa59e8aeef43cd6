"""Chat Completions, as the many compatible servers speak it."""

import re
import secrets
from collections import defaultdict

from harness.messages import Conversation, Effort, Entry, Json, Reply
from harness.providers.wire import (
    NO_REPLY,
    Reader,
    Stop,
    Terms,
    Wire,
    clean,
    image_url,
    openai_usage,
    parse_call,
    result_text,
    text_blocks,
)
from harness.retry import Failure

TEXTS = ("content", "refusal", "reasoning", "reasoning_content")
STOPS: dict[str, Stop] = {
    **dict.fromkeys(("stop", "tool_calls", "function_call", "eos", "end_turn"), "end"),
    "content_filter": "refusal",
}


class ChatReader(Reader):
    """It keeps the fields that servers add for their reasoning, because some insist on having them back."""

    def __init__(self) -> None:
        super().__init__()
        self.texts: defaultdict[str, list[str]] = defaultdict(list)
        self.extras: Json = {}
        self.calls: list[Json] = []
        self.by_index: dict[int | None, Json] = {}
        self.reason = ""

    def feed(self, event: Json) -> None:
        self.started = True
        if usage := event.get("usage"):
            self.usage = openai_usage(
                *map(usage.get, ("prompt_tokens", "prompt_tokens_details", "completion_tokens"))
            )
        for choice in event.get("choices") or []:
            for name, value in (choice.get("delta") or {}).items():
                if value:
                    self._add(name, value)
            self.reason = choice.get("finish_reason") or self.reason
        self.finished = bool(self.reason)

    def _add(self, name: str, value: str | list[Json]) -> None:
        if isinstance(value, str):
            if name in TEXTS:
                self.texts[name].append(value)
                self.characters += len(value)
        elif name == "tool_calls":
            for piece in value:
                self._add_call(piece)
        elif name == "content":
            self._add(name, "".join(part.get("text", "") for part in value))
        elif name == "reasoning_details":
            self.extras.setdefault(name, []).extend(value)
        elif name == "extra_content":
            self.extras[name] = value

    def _add_call(self, piece: Json) -> None:
        """Some servers give no index, or the same for each call, or no id."""
        function, index, id = piece.get("function") or {}, piece.get("index"), piece.get("id")
        call = self.by_index.get(index)
        named_again = call and function.get("name") and call["function"]["name"]
        if not call or (named_again and (id != call["id"] if id else index is None)):
            id = id or secrets.token_hex(5)[:9]  # some templates take no other length
            call = self.by_index[index] = {
                "id": id,
                "type": "function",
                "function": {"name": "", "arguments": ""},
            }
            self.calls.append(call)
        call["function"]["name"] = function.get("name") or call["function"]["name"]
        call["function"]["arguments"] += (arguments := function.get("arguments") or "")
        self.characters += len(arguments)
        for name in piece.keys() - call.keys() - {"index"}:
            if piece[name]:
                call[name] = piece[name]

    def reply(self, model: str) -> Reply:
        if self.reason in ("error", "abort", "insufficient_system_resource"):
            raise Failure("cut", f"The server broke the reply off ({self.reason}).")
        texts = {name: "".join(pieces) for name, pieces in self.texts.items()}
        stop = "refusal" if "refusal" in texts else STOPS.get(self.reason, "length")
        text = texts.pop("refusal", texts.get("content", ""))
        wanted = self.calls if stop == "end" else []
        [message] = clean(
            [{"role": "assistant", **texts, **self.extras, "content": text, "tool_calls": wanted or None}]
        )
        calls = []
        for each in message.get("tool_calls", []):
            call = parse_call(each["id"], each["function"]["name"], each["function"]["arguments"])
            calls.append(call)
            if not call.arguments or isinstance(call.arguments, str):
                each["function"]["arguments"] = "{}"  # templates parse these, and fail on what isn't JSON
        if stop == "end" and not calls and text.rstrip().endswith(("</tool_call>", "</function>")):
            raise Failure(
                "rejected",
                "The model wrote a tool call as text. Start the server with this model's chat template "
                "and tool parser (for llama.cpp, --jinja).",
            )
        return Reply(
            model=model,
            stop="tools" if calls else stop,
            text=message["content"],
            thought=message.get("reasoning_content") or message.get("reasoning", ""),
            calls=calls,
            raw=[message],
        )


class Chat(Wire):
    path = "/chat/completions"
    history = "messages"
    reader = ChatReader

    def fields(self, conversation: Conversation, level: Effort | None, terms: Terms) -> Json:
        # OpenAI's reasoning models refuse the older name, and several other servers ignore the newer.
        limit = "max_completion_tokens" if re.match(r"gpt-\d|o\d", self.id) else "max_tokens"
        fields: Json = {"model": self.id, limit: terms.traits.max_output, "stream": True}
        fields["stream_options"] = {"include_usage": True}
        if level:
            fields["reasoning_effort"] = level
        if conversation.tools:
            fields["tools"] = [{"type": "function", "function": dict(tool)} for tool in conversation.tools]
        if conversation.system.strip():
            fields["messages"] = [{"role": "system", "content": conversation.system}]
        return fields

    def items(self, entry: Entry, terms: Terms) -> list[Json]:
        if entry.kind == "prompt":
            return [{"role": "user", "content": text_blocks(entry, "text", {})}]
        if entry.kind == "reply":
            blank = {"content": None if entry.calls else NO_REPLY}
            return [message if entry.text.strip() else message | blank for message in entry.raw]
        messages: list[Json] = [
            {"role": "tool", "tool_call_id": result.call_id, "content": result_text(result, terms.traits)}
            for result in entry.results
        ]
        # A tool's message holds only text, so its image follows as the user's.
        urls = filter(None, (image_url(result, terms.traits) for result in entry.results))
        images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        return [*messages, {"role": "user", "content": images}] if images else messages
