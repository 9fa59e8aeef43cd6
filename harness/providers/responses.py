"""OpenAI's Responses API, with nothing stored on the server."""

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
    image_url,
    openai_usage,
    parse_call,
    result_text,
    text_blocks,
)
from harness.retry import classify

BEFORE_THE_PROMPT_IS_READ = ("response.queued", "response.created", "response.in_progress")


class ResponsesReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self.items: list[Json] = []
        self.response: Json = {}

    def feed(self, event: Json) -> None:
        self.started |= event["type"] not in BEFORE_THE_PROMPT_IS_READ
        match event["type"]:
            case "response.output_item.done":
                self.items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self.response = response = event["response"]
                counts = map(
                    (response.get("usage") or {}).get,
                    ("input_tokens", "input_tokens_details", "output_tokens"),
                )
                self.usage = openai_usage(*counts)
                self.tier = response.get("service_tier")
                if event["type"] == "response.failed":
                    raise classify(200, response.get("error"))
                self.finished = True
            case kind if kind.endswith(".delta"):
                self.characters += len(event["delta"])
            case "error":
                raise classify(200, event | {"type": None})

    def reply(self, model: str) -> Reply:
        raw = clean(self.items or self.response.get("output") or [])
        thought = "\n".join(part["text"] for part in _parts(raw, "reasoning") if part.get("text"))
        parts = _parts(raw, "message")
        text = "\n".join(filter(None, (part.get("text") or part.get("refusal") for part in parts)))
        reason = (self.response.get("incomplete_details") or {}).get("reason")
        stop: Stop = "length" if reason or self.response.get("status") == "incomplete" else "end"
        if reason == "content_filter" or any(part.get("refusal") for part in parts):
            stop = "refusal"
        if stop != "end":
            raw = list(takewhile(lambda item: item["type"] != "function_call", raw))
        while raw and raw[-1]["type"] != "function_call" and not _says_something(raw[-1]):
            raw.pop()  # reasoning is refused without the item that it led to
        calls = [
            parse_call(item["call_id"], item["name"], item["arguments"])
            for item in raw
            if item["type"] == "function_call"
        ]
        return Reply(
            model=model, stop="tools" if calls else stop, text=text, thought=thought, calls=calls, raw=raw
        )


def _parts(items: list[Json], kind: str) -> list[Json]:
    return [
        part
        for item in items
        if item["type"] == kind
        for part in item.get("summary") or item.get("content", [])
    ]


def _says_something(item: Json) -> bool:
    return any(part.get("text", "").strip() for part in _parts([item], "message"))


class Responses(Wire):
    path = "/responses"
    history = "input"
    reader = ResponsesReader

    def fields(self, conversation: Conversation, level: Effort | None, terms: Terms) -> Json:
        traits = terms.traits
        fields: Json = {
            "model": self.id,
            "max_output_tokens": traits.max_output,
            "stream": True,
            "store": False,
        }
        if level:
            fields["reasoning"] = {"effort": level} | ({"summary": "auto"} if traits.summaries else {})
            fields["include"] = ["reasoning.encrypted_content"]
        if terms.flex:
            fields["service_tier"] = "flex"
        if conversation.tools:
            fields["tools"] = [
                {"type": "function", "strict": False, **dict(tool)} for tool in conversation.tools
            ]
        if conversation.system.strip():
            # Not as `instructions`, which can't carry a breakpoint.
            system = {"type": "input_text", "text": conversation.system, **_breakpoint(traits)}
            fields["input"] = [_message("developer", [system])]
        return fields

    def effort_item(self, level: Effort | None) -> Json:
        return {"type": "configuration_update", "reasoning": {"effort": level}}

    def items(self, entry: Entry, terms: Terms) -> list[Json]:
        if entry.kind == "prompt":
            return [_message("user", text_blocks(entry, "input_text", _breakpoint(terms.traits)))]
        if entry.kind == "results":
            return [_result(result, terms.traits) for result in entry.results]
        return entry.raw or [_message("assistant", NO_REPLY)]


def _message(role: str, content: list[Json] | str) -> Json:
    return {"type": "message", "role": role, "content": content}


def _breakpoint(traits: Traits) -> Json:
    return {"prompt_cache_breakpoint": {"mode": "explicit"}} if traits.breakpoints else {}


def _result(result: ToolResult, traits: Traits) -> Json:
    text, url = result_text(result, traits), image_url(result, traits)
    output = (
        [{"type": "input_text", "text": text}, {"type": "input_image", "image_url": url}] if url else text
    )
    return {"type": "function_call_output", "call_id": result.call_id, "output": output}
