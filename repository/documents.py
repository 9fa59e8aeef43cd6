"""Reading the files that people edit, with errors that name the file, the place and the cause."""

import difflib
import json
import re
import tomllib
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from repository.errors import BadInput

ModelT = TypeVar("ModelT", bound=BaseModel)
STRAY_MARKS = {
    ("```",): "a Markdown fence",
    ("<<<<<<<", "=======", ">>>>>>>"): "a merge conflict's marker",
    ("\u00a0", "\u3000"): "a no-break or full-width space",
    ("“", "”", "‘", "’"): "a curly quote",
}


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
        cause = _cause(error.doc, error.pos) or error.msg
        raise BadInput(f"{name}, line {error.lineno}, column {error.colno}: {cause}.") from None
    except (RecursionError, ValueError):
        raise BadInput(f"{name} is nested too deeply, or holds a number that is too long.") from None


def parse_toml(content: bytes, name: str) -> dict[str, Any]:
    text = text_of(content, name, limit_mb=1)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if place := re.search(r"line (\d+), column (\d+)\)$", str(error)):
            row = text.split("\n")[int(place[1]) - 1]
            if cause := _stray_mark(row[int(place[2]) - 1 :]):
                raise BadInput(f"{name}, line {place[1]}, column {place[2]}: {cause}.") from None
        raise BadInput(f"{name}: {error}.") from None
    except (RecursionError, ValueError):
        raise BadInput(f"{name} is nested too deeply, or holds a number that is too long.") from None


def _cause(document: str, at: int) -> str | None:
    """Explain why this is not JSON. The parser only says what it expected."""
    rest = document[at : at + 8]
    if not document.strip():
        return "the file is empty"
    if rest.startswith(("]", "}")) and document[:at].rstrip().endswith(","):
        return "JSON allows no comma before this bracket"
    return "JSON allows no comments" if rest.startswith(("//", "/*", "#")) else _stray_mark(rest)


def _stray_mark(rest: str) -> str | None:
    """Name the mark that pasting or merging has left at the start of this text."""
    return next(
        (f"{cause} stands here" for marks, cause in STRAY_MARKS.items() if rest.startswith(marks)), None
    )


def validate(model: type[ModelT], data: Any, name: str) -> ModelT:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"])
    place = "".join(steps).lstrip(".")
    if problem["type"] == "extra_forbidden":
        known = known_keys(model)
        # A key in the wrong table is the likeliest mistake, so the key's own name counts first.
        leaf = str(problem["loc"][-1]).lower()
        same = [key for key in known if key.rpartition(".")[2] == leaf]
        [nearest, *_] = same or difflib.get_close_matches(place.lower(), known, n=1, cutoff=0)
        raise BadInput(f"{name}: unknown key `{place}`. The nearest known one is `{nearest}`.")
    cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
    raise BadInput(f"{name}: `{place}`: {cause}." if place else f"{name}: {cause}.")


def known_keys(model: Any) -> list[str]:
    """Return every dotted key that a value of this type may hold."""
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return [key for inner in get_args(model) for key in known_keys(inner)]
    return [
        key
        for name, field in model.model_fields.items()
        for key in (name, *(f"{name}.{inner}" for inner in known_keys(field.annotation)))
    ]
