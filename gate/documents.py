"""Reading the files that people edit, with errors that name the file, the place and the cause."""

import difflib
import json
import tomllib
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from sandbox.errors import BadInput

Shape = TypeVar("Shape", bound=BaseModel)


def text_of(content: bytes, name: str, limit_mb: int) -> str:
    if len(content) > limit_mb * 1_000_000:
        raise BadInput(f"{name} is larger than the limit of {limit_mb} MB.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None
    if "\0" in text:
        raise BadInput(f"{name} is not UTF-8 text. Save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_json(content: bytes, name: str) -> Any:
    try:
        return json.loads(text_of(content, name, limit_mb=50))
    except json.JSONDecodeError as error:
        raise BadInput(f"{name}, line {error.lineno}, column {error.colno}: {error.msg}.") from None
    except RecursionError:
        raise BadInput(f"{name} is nested too deeply.") from None


def parse_toml(content: bytes, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text_of(content, name, limit_mb=1))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{name}: {error}.") from None


def validate(shape: type[Shape], data: Any, name: str) -> Shape:
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"]).lstrip(
        "."
    )
    if problem["type"] == "extra_forbidden":
        known = known_keys(shape)
        # A key in the wrong table is the likeliest mistake, so the key's own name counts first.
        leaf = str(problem["loc"][-1]).lower()
        same = [key for key in known if key.rpartition(".")[2] == leaf]
        [nearest, *_] = same or difflib.get_close_matches(place.lower(), known, n=1, cutoff=0)
        raise BadInput(f"{name}: unknown key `{place}`. The nearest known one is `{nearest}`.")
    cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
    raise BadInput(f"{name}: `{place}`: {cause}." if place else f"{name}: {cause}.")


def known_keys(shape: Any) -> list[str]:
    """Every dotted key that a value of this type may hold."""
    if not (isinstance(shape, type) and issubclass(shape, BaseModel)):
        return [key for inner in get_args(shape) for key in known_keys(inner)]
    return [
        key
        for name, field in shape.model_fields.items()
        for key in (name, *(f"{name}.{inner}" for inner in known_keys(field.annotation)))
    ]
