"""OpenAI's models, through the Responses API, with nothing stored on the server."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING, ClassVar, cast

from harness.messages import Effort, Entry, Json, Prompt, Reply, Results, StopReason, ToolResult, Usage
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
from harness.providers.sdk_support import api_errors, client_options, read_reply
from harness.retry import classify

if TYPE_CHECKING:
    from openai import AsyncOpenAI
    from openai.types import responses
    from openai.types.completion_usage import PromptTokensDetails
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
    from openai.types.responses.response_usage import InputTokensDetails

EVENTS_BEFORE_THE_PROMPT_IS_READ = ("response.queued", "response.created", "response.in_progress")


class OpenAIProvider(Provider["AsyncOpenAI"]):
    default_url = "https://api.openai.com/v1"
    url_variable = "OPENAI_BASE_URL"
    key_variables: ClassVar[tuple[str, ...]] = ("OPENAI_API_KEY",)
    key_setting: ClassVar[str | None] = "openai_api_key"
    headers_variable = "OPENAI_CUSTOM_HEADERS"
    account_variables = ("OPENAI_WORKSPACE_ID", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID")
    default_model: ClassVar[str | None] = "gpt-6.2-sol"
    bare_ids: ClassVar[str | None] = r"gpt-\d[^\s:]*"
    price_list: ClassVar[str | None] = "openai"

    @classmethod
    def api_path(cls, path: str) -> str:
        return path or "/v1"

    def profile(self, model_id: str, window: int) -> ModelProfile:
        model_id = model_id.lower()
        found = re.match(r"gpt-(\d+)(?:\.(\d+))?", model_id)
        if not found:
            return replace(ModelProfile.unknown(window), efforts=_efforts_of_others(model_id), flex=True)
        version = (int(found[1]), int(found[2] or 0))
        if version < (5, 0):
            return ModelProfile(max_output=16_000, efforts=())
        efforts = EFFORTS_TO_HIGH
        if version >= (6, 0):
            efforts = ALL_EFFORTS
        elif version >= (5, 2):
            efforts = (*EFFORTS_TO_HIGH, "xhigh")
        return ModelProfile(
            max_output=64_000,
            efforts=efforts,
            effort_updates=version >= (6, 0),
            reasoning_summaries=True,
            cache_breakpoints=version >= (5, 6),
            flex=True,
            images="yes",
        )

    def create_client(self) -> AsyncOpenAI:
        import openai

        headers = ("OpenAI-Organization", "OpenAI-Project")
        return openai.AsyncOpenAI(**client_options(openai, self.endpoint, account_headers=headers))

    async def request(self, request: ModelRequest, progress: StreamProgress) -> Reply:
        client = await self.client()
        import openai

        # The SDK checks a named argument against its type hints, which takes milliseconds for a long
        # history. It sends `extra_body` as it is.
        sending = client.responses.create(**_params(request), extra_body={"input": _input(request)})
        return await read_reply(openai, sending, OpenAIReplyBuilder(progress), request.model_id)

    async def list_models(self) -> None:
        client = await self.client()
        import openai

        with api_errors(openai):
            await client.models.with_raw_response.list()


def _efforts_of_others(model_id: str) -> tuple[Effort, ...]:
    """The levels of the models besides GPT that are served through OpenAI's protocols."""
    if re.search(r"gemini|gpt-oss|^o\d", model_id):
        return EFFORTS_TO_HIGH
    return ("low", "high", "max") if "deepseek" in model_id else ALL_EFFORTS


def _params(request: ModelRequest) -> ResponseCreateParamsStreaming:
    params: ResponseCreateParamsStreaming = {
        "model": request.model_id,
        "max_output_tokens": request.profile.max_output,
        "stream": True,
        "store": False,
    }
    if effort := request.effort:
        summaries = request.profile.reasoning_summaries
        params["reasoning"] = {"effort": effort, "summary": "auto"} if summaries else {"effort": effort}
        params["include"] = ["reasoning.encrypted_content"]
    if request.flex:
        params["service_tier"] = "flex"
    if tools := content.tool_specs(request.conversation):
        params["tools"] = [
            {
                "type": "function",
                "strict": False,
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
            }
            for tool in tools
        ]
    return params


def _input(request: ModelRequest) -> responses.ResponseInputParam:
    items: responses.ResponseInputParam = []
    if system := content.system_text(request.conversation):
        # This is a message because `instructions` can't carry a cache breakpoint.
        text = _texts([system], shared=1, profile=request.profile)
        items.append({"type": "message", "role": "developer", "content": text})
    for entry in request.history():
        items += _items(entry, request.profile)
    return items


def _items(entry: Entry | EffortUpdate, profile: ModelProfile) -> responses.ResponseInputParam:
    match entry:
        case Reply():
            if not entry.raw:
                return [{"type": "message", "role": "assistant", "content": content.NO_REPLY}]
            return cast("responses.ResponseInputParam", entry.raw)
        case Results():
            return [_tool_result(result, profile) for result in entry.results]
        case Prompt():
            texts = _texts(content.prompt_texts(entry), content.shared_count(entry), profile)
            return [{"type": "message", "role": "user", "content": texts}]
        case EffortUpdate():
            return [{"type": "configuration_update", "reasoning": {"effort": entry.effort}}]


def _texts(
    texts: list[str], shared: int, profile: ModelProfile
) -> responses.ResponseInputMessageContentListParam:
    """Text blocks, with a cache breakpoint after the first `shared` of them."""
    blocks: list[responses.ResponseInputTextParam] = [{"type": "input_text", "text": text} for text in texts]
    if shared and profile.cache_breakpoints:
        blocks[shared - 1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
    return list(blocks)


def _tool_result(result: ToolResult, profile: ModelProfile) -> responses.ResponseInputItemParam:
    text = content.result_text(result, profile)
    output: str | responses.ResponseFunctionCallOutputItemListParam = text
    if image := content.result_image(result, profile):
        output = [
            {"type": "input_text", "text": text},
            {"type": "input_image", "image_url": content.data_url(image)},
        ]
    return {"type": "function_call_output", "call_id": result.call_id, "output": output}


class OpenAIReplyBuilder:
    """Collects the finished items of a response from the SDK's typed events.

    The SDK's `stream()` helper raises one and the same error for a response that failed, one that reached
    its limit and one that was cut. We have to tell them apart.
    """

    def __init__(self, progress: StreamProgress) -> None:
        self.progress = progress
        self.items: list[responses.ResponseOutputItem] = []
        self.stop: StopReason = "end"

    def add(self, event: responses.ResponseStreamEvent) -> None:
        if event.type not in EVENTS_BEFORE_THE_PROMPT_IS_READ:
            self.progress.started.set()
        if event.type == "response.output_item.done":
            self.items.append(event.item)
        elif event.type == "response.completed" or event.type == "response.incomplete":
            self._finish(event.response)
        elif event.type == "response.failed":
            self._count(event.response)
            error = event.response.error
            raise classify(200, error.to_dict(warnings=False) if error else None)
        elif event.type == "error":
            raise classify(200, event.to_dict(warnings=False) | {"type": None})
        elif event.type.endswith(".delta"):
            self.progress.characters += len(getattr(event, "delta", ""))

    def _count(self, response: responses.Response) -> None:
        self.progress.service_tier = response.service_tier
        if usage := response.usage:
            self.progress.usage = split_usage(
                usage.input_tokens, usage.input_tokens_details, usage.output_tokens
            )

    def _finish(self, response: responses.Response) -> None:
        self._count(response)
        self.items = self.items or response.output or []
        reason = response.incomplete_details.reason if response.incomplete_details else None
        if reason == "content_filter":
            self.stop = "refusal"
        elif reason or response.status == "incomplete":
            self.stop = "length"
        self.progress.finished = True

    def build(self, model: str) -> Reply:
        raw = [content.storable(item.to_dict(warnings=False)) for item in self.items]
        thought = "\n".join(part["text"] for part in _parts(raw, "reasoning") if part.get("text"))
        parts = _parts(raw, "message")
        text = "\n".join(filter(None, (part.get("text") or part.get("refusal") for part in parts)))
        stop = "refusal" if any(part.get("refusal") for part in parts) else self.stop
        if stop != "end":
            raw = list(takewhile(lambda item: item["type"] != "function_call", raw))
        # The API refuses reasoning that is sent back without the item that it led to.
        while raw and raw[-1]["type"] != "function_call" and not _has_text(raw[-1]):
            raw.pop()
        calls = [
            content.parse_call(item["call_id"], item["name"], item["arguments"])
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


def _has_text(item: Json) -> bool:
    return any(part.get("text", "").strip() for part in _parts([item], "message"))


def split_usage(
    prompt: int | None, details: InputTokensDetails | PromptTokensDetails | None, output: int | None
) -> Usage:
    """OpenAI's count of input tokens includes the cached ones, and ours does not."""
    read = (details.cached_tokens or 0) if details else 0
    written = (details.cache_write_tokens or 0) if details else 0
    uncached = max(0, (prompt or 0) - read - written)
    return Usage(input=uncached, cache_read=read, cache_write=written, output=output or 0)
