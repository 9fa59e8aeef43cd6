"""Any server that is compatible with OpenAI's Chat Completions API."""

from __future__ import annotations

import re
import secrets
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, cast

from harness.messages import Entry, Json, Prompt, Reply, Results, StopReason
from harness.providers import content
from harness.providers.base import ModelProfile, ModelRequest, StreamProgress
from harness.providers.openai import OpenAIProvider, split_usage
from harness.providers.sdk_support import read_reply
from harness.retry import ProviderError

if TYPE_CHECKING:
    from openai.types import chat
    from openai.types.chat.chat_completion_chunk import ChoiceDelta, ChoiceDeltaToolCall
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

STOP_REASONS: dict[str, StopReason] = {
    "stop": "end",
    "tool_calls": "end",
    "function_call": "end",
    "eos": "end",
    "end_turn": "end",
    "content_filter": "refusal",
}


class ChatProvider(OpenAIProvider):
    default_model = None
    bare_ids = None
    price_list = None
    needs_url = True

    def price_lists(self, model_id: str) -> list[str]:
        # Whoever serves one of these models, even on loopback, has to pay its vendor.
        return ["anthropic", "openai"] if re.match(r"claude-|gpt-\d", model_id) else []

    def profile(self, model_id: str, window: int) -> ModelProfile:
        """These features exist only in the Responses API."""
        return replace(
            super().profile(model_id, window),
            effort_updates=False,
            reasoning_summaries=False,
            cache_breakpoints=False,
            flex=False,
        )

    async def request(self, request: ModelRequest, progress: StreamProgress) -> Reply:
        client = await self.client()
        import openai

        # The history goes in `extra_body` for the same reason as in OpenAIProvider.
        history = {"messages": _history(request)}
        sending = client.chat.completions.create(**_params(request), extra_body=history)
        return await read_reply(openai, sending, ChatReplyBuilder(progress), request.model_id)


def _params(request: ModelRequest) -> CompletionCreateParamsStreaming:
    params: CompletionCreateParamsStreaming = {
        "model": request.model_id,
        "messages": [],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    # OpenAI's reasoning models refuse the older name, and several other servers ignore the newer one.
    if re.match(r"gpt-\d|o\d", request.model_id):
        params["max_completion_tokens"] = request.profile.max_output
    else:
        params["max_tokens"] = request.profile.max_output
    if effort := request.effort:
        params["reasoning_effort"] = effort
    if tools := content.tool_specs(request.conversation):
        params["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                },
            }
            for tool in tools
        ]
    return params


def _history(request: ModelRequest) -> list[chat.ChatCompletionMessageParam]:
    messages: list[chat.ChatCompletionMessageParam] = []
    if system := content.system_text(request.conversation):
        messages.append({"role": "system", "content": system})
    for entry in request.conversation.entries:
        messages += _messages(entry, request.profile)
    return messages


def _messages(entry: Entry, profile: ModelProfile) -> list[chat.ChatCompletionMessageParam]:
    match entry:
        case Reply():
            raw = entry.raw
            if not entry.text.strip():
                raw = [message | {"content": None if entry.calls else content.NO_REPLY} for message in raw]
            return cast("list[chat.ChatCompletionMessageParam]", raw)
        case Results():
            messages: list[chat.ChatCompletionMessageParam] = []
            images: list[chat.ChatCompletionContentPartImageParam] = []
            for result in entry.results:
                text = content.result_text(result, profile)
                messages.append({"role": "tool", "tool_call_id": result.call_id, "content": text})
                if image := content.result_image(result, profile):
                    images.append({"type": "image_url", "image_url": {"url": content.data_url(image)}})
            if images:
                # A tool's message can hold only text, so its images follow in a message from the user.
                messages.append({"role": "user", "content": images})
            return messages
        case Prompt():
            texts: list[chat.ChatCompletionContentPartTextParam] = [
                {"type": "text", "text": text} for text in content.prompt_texts(entry)
            ]
            return [{"role": "user", "content": texts}]


@dataclass
class PartialCall:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)
    """The server's own fields, such as Gemini's thought signature."""

    def to_json(self) -> Json:
        function = {"name": self.name, "arguments": "".join(self.arguments)}
        return {"id": self.id, "type": "function", "function": function, **self.extras}


class ChatReplyBuilder:
    """Joins the SDK's typed chunks into a reply, with the reasoning that some servers insist on getting back.

    The SDK's `stream()` helper does this for OpenAI's own server. It fails on the compatible servers that
    give a tool call no index, or give every call the same one.
    """

    def __init__(self, progress: StreamProgress) -> None:
        self.progress = progress
        self.texts: defaultdict[str, list[str]] = defaultdict(list)
        self.extras: Json = {}
        self.calls: list[PartialCall] = []
        self.latest_at_index: dict[int | None, PartialCall] = {}
        self.finish_reason = ""

    def add(self, chunk: chat.ChatCompletionChunk) -> None:
        self.progress.started.set()
        if usage := chunk.usage:
            self.progress.usage = split_usage(
                usage.prompt_tokens, usage.prompt_tokens_details, usage.completion_tokens
            )
        for choice in chunk.choices or []:
            if choice.delta:
                self._add_delta(choice.delta)
            self.finish_reason = choice.finish_reason or self.finish_reason
        self.progress.finished = bool(self.finish_reason)

    def _add_delta(self, delta: ChoiceDelta) -> None:
        extras = delta.model_extra or {}
        self._add_text("content", delta.content)
        self._add_text("refusal", delta.refusal)
        for name in ("reasoning", "reasoning_content"):
            self._add_text(name, extras.get(name))
        if details := extras.get("reasoning_details"):
            self.extras.setdefault("reasoning_details", []).extend(details)
        if extra_content := extras.get("extra_content"):
            self.extras["extra_content"] = extra_content
        for piece in delta.tool_calls or []:
            self._add_call(piece)

    def _add_text(self, name: str, text: str | list[Json] | None) -> None:
        if isinstance(text, list):  # Some servers send a list of parts.
            text = "".join(part.get("text", "") for part in text)
        if text and isinstance(text, str):
            self.texts[name].append(text)
            self.progress.characters += len(text)

    def _add_call(self, piece: ChoiceDeltaToolCall) -> None:
        name = piece.function.name if piece.function else None
        call = self.latest_at_index.get(piece.index)
        if call and call.name and name:
            # A second name starts another call if the id is new, or if there is neither id nor index.
            is_another = piece.id != call.id if piece.id else piece.index is None
            call = None if is_another else call
        if not call:
            # Some chat templates accept only an id of nine characters.
            call = self.latest_at_index[piece.index] = PartialCall(piece.id or secrets.token_hex(5)[:9])
            self.calls.append(call)
        call.name = name or call.name
        if piece.function and piece.function.arguments:
            call.arguments.append(piece.function.arguments)
            self.progress.characters += len(piece.function.arguments)
        for key, value in (piece.model_extra or {}).items():
            if value:
                call.extras.setdefault(key, value)

    def build(self, model: str) -> Reply:
        if self.finish_reason in ("error", "abort", "insufficient_system_resource"):
            raise ProviderError("incomplete", f"The server broke the reply off ({self.finish_reason}).")
        texts = {name: "".join(pieces) for name, pieces in self.texts.items()}
        stop = "refusal" if "refusal" in texts else STOP_REASONS.get(self.finish_reason, "length")
        text = texts.pop("refusal", texts.get("content", ""))
        message: Json = {"role": "assistant", **texts, **self.extras, "content": text}
        if self.calls and stop == "end":
            message["tool_calls"] = [call.to_json() for call in self.calls]
        message = content.storable(message)
        calls = []
        for each in message.get("tool_calls", []):
            call = content.parse_call(each["id"], each["function"]["name"], each["function"]["arguments"])
            calls.append(call)
            if not call.arguments or isinstance(call.arguments, str):
                # Chat templates parse the arguments that come back, and fail on what is not JSON.
                each["function"]["arguments"] = "{}"
        if stop == "end" and not calls and text.rstrip().endswith(("</tool_call>", "</function>")):
            raise ProviderError(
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
