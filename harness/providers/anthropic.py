"""Anthropic's models, through the Messages API."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import takewhile
from typing import TYPE_CHECKING, Any, cast

from pydantic import RootModel

from harness.messages import Effort, Entry, Json, Prompt, Reply, Results, StopReason, ToolResult
from harness.providers import content
from harness.providers.base import (
    ALL_EFFORTS,
    EFFORTS_TO_HIGH,
    EffortUpdate,
    ModelProfile,
    ModelRequest,
    Provider,
    StreamProgress,
)
from harness.providers.sdk_support import (
    SILENCE_SECONDS,
    api_errors,
    client_options,
    read_reply,
)
from harness.retry import ProviderError

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from anthropic.types import beta
    from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

EFFORT_BETA = "mid-conversation-output-config-2026-07-01"
THINKING_TOKENS = 16_000
PINGED_SILENCE_SECONDS = 300
"""Anthropic sends pings while a model thinks, so a shorter silence already means a lost connection."""
STOP_REASONS: dict[str, StopReason] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "end",
    "pause_turn": "pause",
    "refusal": "refusal",
}


class AnthropicProvider(Provider["AsyncAnthropic"]):
    default_url = "https://api.anthropic.com"
    url_variable = "ANTHROPIC_BASE_URL"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    key_setting = "anthropic_api_key"
    headers_variable = "ANTHROPIC_CUSTOM_HEADERS"
    account_variables = ("ANTHROPIC_WORKSPACE_ID", "ANTHROPIC_ORG_ID", "ANTHROPIC_PROJECT_ID")
    default_model = "claude-opus-5-6"
    bare_ids = r"claude-[^\s:]+"
    price_list = "anthropic"

    @classmethod
    def api_path(cls, path: str) -> str:
        return path.removesuffix("/v1")

    def profile(self, model_id: str, window: int) -> ModelProfile:
        found = re.search(r"claude-([a-z]+)-(\d)(?:[-.](\d\d?)\b)?", model_id.lower())
        if not found:
            return ModelProfile.unknown(window)
        family, version = found[1], (int(found[2]), int(found[3] or 0))
        efforts: tuple[Effort, ...] = ()
        if version >= (4, 7):
            efforts = ALL_EFFORTS
        elif version == (4, 6):
            efforts = (*EFFORTS_TO_HIGH, "max")
        elif (family, version) == ("opus", (4, 5)):
            efforts = EFFORTS_TO_HIGH
        first_with_updates = {"opus": (5, 0), "fable": (5, 1), "mythos": (5, 1)}.get(family, (5, 5))
        return ModelProfile(
            max_output=64_000 if version >= (4, 5) else 32_000,
            efforts=efforts,
            effort_updates=version >= first_with_updates,
            thinking="adaptive" if version >= (4, 6) else "budget",
            reasoning_summaries=version >= (4, 7),
            images="yes",
        )

    def create_client(self) -> AsyncAnthropic:
        import anthropic

        silence = SILENCE_SECONDS if self.endpoint.local else PINGED_SILENCE_SECONDS
        return anthropic.AsyncAnthropic(**client_options(anthropic, self.endpoint, silence_seconds=silence))

    async def request(self, request: ModelRequest, progress: StreamProgress) -> Reply:
        client = await self.client()
        import anthropic

        # The SDK copies a plain list value by value in Python, which takes milliseconds for a long history.
        # It leaves a Pydantic model to Pydantic, and `extra_body` overrides the named argument.
        history = RootModel[Any]([_message(entry, request) for entry in request.history()])
        sending = client.beta.messages.create(**_params(request), extra_body={"messages": history})
        return await read_reply(anthropic, sending, AnthropicReplyBuilder(progress), request.model_id)

    async def list_models(self) -> None:
        client = await self.client()
        import anthropic

        with api_errors(anthropic):
            await client.models.with_raw_response.list()


def _params(request: ModelRequest) -> MessageCreateParamsStreaming:
    """The request without its history."""
    profile = request.profile
    params: MessageCreateParamsStreaming = {
        "model": request.model_id,
        "max_tokens": profile.max_output,
        "stream": True,
        "cache_control": _cache_control(request),
        "messages": [],
    }
    if profile.effort_updates:
        params["betas"] = [EFFORT_BETA]
    if effort := request.effort:
        params["output_config"] = {"effort": effort}
    if profile.thinking == "budget":
        params["thinking"] = {"type": "enabled", "budget_tokens": THINKING_TOKENS}
    elif profile.thinking == "adaptive" and profile.reasoning_summaries:
        params["thinking"] = {"type": "adaptive", "display": "summarized"}
    elif profile.thinking == "adaptive":
        params["thinking"] = {"type": "adaptive"}
    if tools := content.tool_specs(request.conversation):
        params["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in tools
        ]
    if system := content.system_text(request.conversation):
        params["system"] = [{"type": "text", "text": system, "cache_control": _cache_control(request)}]
    return params


def _cache_control(request: ModelRequest) -> beta.BetaCacheControlEphemeralParam:
    return {"type": "ephemeral", "ttl": request.cache_ttl}


def _message(entry: Entry | EffortUpdate, request: ModelRequest) -> beta.BetaMessageParam:
    match entry:
        case Reply():
            blocks = entry.raw
            if not blocks or blocks[-1]["type"].endswith("thinking"):
                blocks = [*blocks, {"type": "text", "text": content.NO_REPLY}]
            return {"role": "assistant", "content": cast("list[beta.BetaContentBlockParam]", blocks)}
        case Results():
            results = [_tool_result(result, request.profile) for result in entry.results]
            return {"role": "user", "content": results}
        case Prompt():
            texts: list[beta.BetaTextBlockParam] = [
                {"type": "text", "text": text} for text in content.prompt_texts(entry)
            ]
            if shared := content.shared_count(entry):
                texts[shared - 1]["cache_control"] = _cache_control(request)
            return {"role": "user", "content": texts}
        case EffortUpdate():
            return {"role": "system", "content": [], "output_config": {"effort": entry.effort}}


def _tool_result(result: ToolResult, profile: ModelProfile) -> beta.BetaToolResultBlockParam:
    text = content.result_text(result, profile)
    block: beta.BetaToolResultBlockParam = {
        "type": "tool_result",
        "tool_use_id": result.call_id,
        "content": text,
    }
    if image := content.result_image(result, profile):
        source: beta.BetaBase64ImageSourceParam = {
            "type": "base64",
            "media_type": image.media_type,
            "data": image.base64,
        }
        block["content"] = [{"type": "text", "text": text}, {"type": "image", "source": source}]
    if result.error:
        block["is_error"] = True
    return block


class AnthropicReplyBuilder:
    """Joins the SDK's typed events into a reply.

    The SDK's `stream()` helper does the same, but it abandons the stream when a tool's arguments are not
    JSON. We have to read on, so that the reply is charged and the model is told of its mistake.
    """

    def __init__(self, progress: StreamProgress) -> None:
        self.progress = progress
        self.blocks: dict[int, Json] = {}
        self.deltas: defaultdict[int, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self.stop_reason = ""

    def add(self, event: beta.BetaRawMessageStreamEvent) -> None:
        self.progress.started.set()
        if event.type == "message_start" and (usage := event.message.usage):
            self._count(usage)
            if usage.cache_creation:
                self.progress.hour_cache_writes = usage.cache_creation.ephemeral_1h_input_tokens or 0
        elif event.type == "content_block_start":
            self.blocks[event.index] = event.content_block.to_dict(warnings=False)
        elif event.type == "content_block_delta":
            self._add_delta(event.index, event.delta)
        elif event.type == "content_block_stop" and event.incomplete:
            # The API has left this block out of the message, so it must be neither run nor sent back.
            del self.blocks[event.index]
            self.deltas.pop(event.index, None)
        elif event.type == "message_delta":
            self.stop_reason = event.delta.stop_reason or self.stop_reason
            if event.usage:
                self._count(event.usage)
        elif event.type == "message_stop":
            self.progress.finished = bool(self.stop_reason)

    def _add_delta(self, index: int, delta: beta.BetaRawContentBlockDelta) -> None:
        if delta.type == "signature_delta":
            self.blocks[index]["signature"] = delta.signature
            return
        if delta.type == "text_delta":
            name, text = "text", delta.text
        elif delta.type == "thinking_delta":
            name, text = "thinking", delta.thinking
        elif delta.type == "input_json_delta":
            name, text = "partial_json", delta.partial_json
        else:
            return
        self.deltas[index][name].append(text)
        self.progress.characters += len(text)

    def _count(self, reported: beta.BetaUsage | beta.BetaMessageDeltaUsage) -> None:
        """The counts are running totals, and a later event may leave some of them out."""
        usage = self.progress.usage
        usage.input = reported.input_tokens or usage.input
        usage.cache_read = reported.cache_read_input_tokens or usage.cache_read
        usage.cache_write = reported.cache_creation_input_tokens or usage.cache_write
        usage.output = reported.output_tokens or usage.output

    def build(self, model: str) -> Reply:
        if self.stop_reason == "model_context_window_exceeded":
            raise ProviderError("overflow", "The reply filled the context window.")
        if self.stop_reason == "schema_enforcement_failed":
            raise ProviderError("incomplete", "The reply did not match its tool's schema.")
        for index, fields in self.deltas.items():
            for name, pieces in fields.items():
                self.blocks[index][name] = (self.blocks[index].get(name) or "") + "".join(pieces)
        blocks = [content.storable(block) for block in self.blocks.values()]
        thought = "\n".join(block["thinking"] for block in blocks if block.get("thinking"))
        # An unknown reason counts as a reply that stopped short, so none of its calls runs.
        stop = STOP_REASONS.get(self.stop_reason, "length")
        if stop in ("length", "refusal"):
            blocks = list(takewhile(_is_text_or_whole_thinking, blocks))
        calls = []
        for block in blocks:
            if block["type"] == "tool_use":
                call = content.parse_call(block["id"], block["name"], block.pop("partial_json", ""))
                if isinstance(call.arguments, dict):
                    call.arguments = block["input"] = call.arguments or block.get("input") or {}
                calls.append(call)
        raw = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        text = "\n".join(block["text"] for block in raw if block["type"] == "text")
        return Reply(
            model=model, stop="tools" if calls else stop, text=text, thought=thought, calls=calls, raw=raw
        )


def _is_text_or_whole_thinking(block: Json) -> bool:
    return block["type"] in ("text", "redacted_thinking") or bool(block.get("signature"))
