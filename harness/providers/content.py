"""The rules for text, images and tool arguments that hold for every provider."""

import json
from typing import Any

from pydantic_core import from_json

from harness.messages import Conversation, Image, Json, Prompt, ToolCall, ToolResult, ToolSpec
from harness.providers.base import ModelProfile

NO_REPLY = "(no reply)"
"""The APIs refuse an empty message, so this is sent back in place of an empty reply."""
NO_IMAGE = "\n[There is an image here, which this model can't see.]"


def valid_text(text: str) -> str:
    """Replace lone surrogates, which can't be encoded as UTF-8, with question marks."""
    return text.encode(errors="replace").decode()


def valid_json(value: Any) -> Any:
    return json.loads(valid_text(json.dumps(value, ensure_ascii=False)))


def storable(item: Json) -> Json:
    """An item of a reply, fit to be stored and sent back. The APIs may refuse fields that are null."""
    present: Json = valid_json({name: value for name, value in item.items() if value is not None})
    return present


def system_text(conversation: Conversation) -> str | None:
    return valid_text(conversation.system) if conversation.system.strip() else None


def tool_specs(conversation: Conversation) -> list[ToolSpec]:
    """A tool's description may come from an MCP server, and so may hold anything."""
    return [ToolSpec(**tool) for tool in valid_json([dict(tool) for tool in conversation.tools])]


def prompt_texts(prompt: Prompt) -> list[str]:
    """A prompt's blocks without the blank ones, which the APIs refuse."""
    return [valid_text(text) for text in prompt.blocks if text.strip()] or ["Go on."]


def shared_count(prompt: Prompt) -> int:
    """How many of `prompt_texts` other conversations start with too."""
    return len([text for text in prompt.blocks[: prompt.shared] if text.strip()])


def result_text(result: ToolResult, profile: ModelProfile) -> str:
    text = valid_text(result.text) if result.text.strip() else "(no output)"
    return text + NO_IMAGE if result.image and profile.images == "no" else text


def result_image(result: ToolResult, profile: ModelProfile) -> Image | None:
    return None if profile.images == "no" else result.image


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"


def parse_call(id: str, name: str, text: str) -> ToolCall:
    """Arguments that are not a JSON object stay as text, so that the model can be told of its mistake."""
    try:
        arguments = from_json(text.strip() or "{}", allow_inf_nan=False)
    except ValueError:
        arguments = None
    return ToolCall(id=id, name=name, arguments=arguments if isinstance(arguments, dict) else text)
