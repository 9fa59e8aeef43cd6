"""Defines a tool: how it is described to the model, and how a call is validated and run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from harness.messages import Image, Json, ToolSpec


class ToolError(Exception):
    """The call failed. The message goes to the model, and says what to do next."""


class Arguments(BaseModel):
    """A base for a tool's arguments that refuses unknown ones, which would be ignored otherwise."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


@dataclass(frozen=True)
class ToolOutput:
    text: str
    error: bool = False
    image: Image | None = None


NOT_RUN = ToolOutput("Not run.", error=True)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[BaseModel]
    run: Callable[[Any], Awaitable[str | ToolOutput]]
    read_only: bool = False
    """Consecutive calls of read-only tools in one reply run at the same time."""
    ends: bool = False
    """Whether a successful call ends the turn."""
    schema: Json | None = None
    """The schema to show, where it doesn't come from `arguments`."""

    @property
    def spec(self) -> ToolSpec:
        parameters = self.schema or schema_of(self.arguments)
        return ToolSpec(name=self.name, description=self.description, parameters=parameters)

    async def call(self, raw: Json | str) -> ToolOutput:
        if isinstance(raw, str):
            return ToolOutput(f"The arguments are not a JSON object. Call {self.name} again.", error=True)
        try:
            arguments = self.arguments.model_validate(raw if self.schema else without_nulls(raw))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:10])
            known = ", ".join(self.arguments.model_fields)
            return ToolOutput(
                "\n".join([f"Invalid arguments for {self.name}({known}):", *problems]), error=True
            )
        try:
            output = await self.run(arguments)
        except ToolError as error:
            return ToolOutput(str(error), error=True)
        return output if isinstance(output, ToolOutput) else ToolOutput(output)


def without_nulls(value: Any) -> Any:
    """Models send null for an argument that they mean to leave out."""
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


@lru_cache(maxsize=64)
def schema_of(arguments: type[BaseModel]) -> Json:
    """A small schema that any provider takes: no titles, references, null unions or bounds.

    The bounds are still checked when the tool is called.
    """
    schema = arguments.model_json_schema()

    def compact(node: Json) -> Json:
        if "$ref" in node:
            target = schema["$defs"][node["$ref"].rpartition("/")[2]]
            node = target | {"description": None} | node
        choices = [compact(each) for each in node.get("anyOf", []) if each.get("type") != "null"]
        small: Json = {}
        if len(choices) == 1:
            small = dict(choices[0])
        elif choices:
            small = {"anyOf": choices}
        small |= {key: node[key] for key in ("type", "description", "enum", "required") if node.get(key)}
        if "const" in node:
            small["enum"] = [node["const"]]
        for key in ("items", "additionalProperties"):
            if isinstance(node.get(key), dict):
                small[key] = compact(node[key])
        if "properties" in node:
            small["properties"] = {name: compact(each) for name, each in node["properties"].items()}
        return small

    return compact(schema | {"description": None})
