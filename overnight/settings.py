"""Loads the settings from flags, the environment, `overnight.toml` and the user's file, in that priority."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from platformdirs import user_config_path
from pydantic import BaseModel, Field, SecretStr

from coding_agent.options import SessionOptions
from gate.checks import Checks
from harness.options import SessionLimits
from overnight.remote_options import RemoteOptions
from repository.documents import parse_toml, validate
from repository.errors import BadInput
from repository.layout import SETTINGS
from sandbox.options import TRUSTED, SandboxOptions

PREFIX = "OVERNIGHT_"
BRANCH_PATTERN = r"^[^-\s~^:?*\[\\][^\s~^:?*\[\\]*$"
COMMAND_OR_LIST = ("checks.lint", "checks.format")
"""These lists may be given as one command, which can start with a bracket too."""
Table = dict[str, Any]


class Budget(SessionLimits):
    run_usd: float = Field(default=25, gt=0, description="Dollars for one run.")
    setup_seconds: float = Field(default=900, gt=0, description="For each run of `init.sh`.")
    gate_seconds: float = Field(default=1800, gt=0, description="For all the tests of one gate.")
    attempts: int = Field(default=3, ge=1, description="Failed sessions after which a feature is blocked.")

    @property
    def session(self) -> SessionLimits:
        return SessionLimits(**{name: getattr(self, name) for name in SessionLimits.model_fields})


class Settings(SessionOptions, SandboxOptions, RemoteOptions):
    jobs: int = Field(default=3, ge=1, le=1000, description="Sessions that run side by side.")
    branch: str | None = Field(
        default=None, pattern=BRANCH_PATTERN, description="The branch on which work lands."
    )
    base: str | None = Field(
        default=None, pattern=BRANCH_PATTERN, description="The branch whose new commits each run takes in."
    )
    subject: str = Field(
        default="{id}: {name}",
        pattern=r"\S",
        description="A feature's commit subject, such as `feat: {name} ({id})`.",
    )
    approve: Literal["risky", "plans"] = Field(
        default="risky", description="What waits for a person: risky changes, or also every plan."
    )
    protected: list[str] = Field(default=[], description="Globs of files that count as risky to change.")
    best_of: int = Field(default=1, ge=1, le=16, description="Candidates to build for each feature.")
    garden_every: int | None = Field(
        default=None, ge=1, description="Tend the docs and the debt once this many features have landed."
    )
    notify: list[SecretStr] = Field(
        default=[], description="Apprise URLs that get each run's summary.", json_schema_extra=TRUSTED
    )
    after_run: str | None = Field(
        default=None,
        description="A command that runs on the host after each run, with the summary as JSON on its stdin.",
        json_schema_extra=TRUSTED,
    )
    budget: Budget = Field(default_factory=Budget, description="Limits.")
    checks: Checks = Field(default_factory=Checks, description="How the project is tested.")


def user_file() -> Path:
    return user_config_path("overnight") / "config.toml"


def load(repository_file: bytes | None, flags: Mapping[str, Any]) -> Settings:
    """Merge and validate all sources. `flags` has dotted keys, and None for a flag that was not given."""
    repository = parse_toml(repository_file or b"", SETTINGS)
    layers = {
        str(user_file()): _user_table(),
        SETTINGS: repository,
        f"The {PREFIX} variables": _nested(dict(map(_parse_variable, _variable_names()))),
        "The options": _nested({key: value for key, value in flags.items() if value is not None}),
    }
    if forbidden := next(_keys_that_widen_access(Settings, repository), None):
        raise BadInput(
            f"{SETTINGS} sets `{forbidden}`, which a repository may not, since it widens access. "
            f"Remove it there. If you want it, set it in {user_file()}."
        )
    if flags.get("replay"):
        # A recording fits only the settings that it was made with.
        layers = {name: layers[name] for name in (SETTINGS, "The options")}
    merged: Table = {}
    for layer in layers.values():
        merged = _merged(merged, layer)
    try:
        return validate(Settings, merged, "The settings")
    except BadInput:
        # If one source is invalid by itself, the error names that source.
        for name, layer in layers.items():
            validate(Settings, layer, name)
        raise


def load_valid() -> Settings:
    """Load the user's own settings and skip the invalid ones, to report a run that could not start."""
    table: Table = {}
    with suppress(BadInput, OSError):
        table = _user_table()
    for name in _variable_names():
        with suppress(BadInput):
            table = _merged(table, _nested(dict([_parse_variable(name)])))
    valid: Table = {}
    for key, value in table.items():
        with suppress(BadInput):
            validate(Settings, valid | {key: value}, key)
            valid[key] = value
    return validate(Settings, valid, "The settings")


def _user_table() -> Table:
    own = user_file()
    return parse_toml(own.read_bytes(), str(own)) if own.is_file() else {}


def _variable_names() -> list[str]:
    return [name for name, text in os.environ.items() if name.startswith(PREFIX) and text]


def _parse_variable(name: str) -> tuple[str, Any]:
    """Return a variable's dotted key and its value. Only a list or a table is parsed as JSON."""
    key, text = name.removeprefix(PREFIX).lower().replace("__", "."), os.environ[name]
    if not (text.lstrip().startswith(("[", "{")) and _is_structured(Settings, key.split("."))):
        return key, text
    try:
        return key, json.loads(text)
    except json.JSONDecodeError as error:
        if key in COMMAND_OR_LIST and not re.match(r'\s*\[\s*"', text):
            return key, text
        raise BadInput(f"{name} looks like JSON, but is not: {error}.") from None


def _is_structured(annotation: Any, path: list[str]) -> bool:
    """Whether the setting at this path within `annotation` is a list or a table."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        field = annotation.model_fields.get(path[0]) if path else None
        return _is_structured(field.annotation, path[1:]) if field else not path
    if origin is dict and path:
        return _is_structured(inner[1], path[1:])
    return origin in (list, tuple, dict) or any(_is_structured(choice, path) for choice in inner)


def _nested(dotted: Mapping[str, Any]) -> Table:
    table: Table = {}
    for key, value in dotted.items():
        for name in reversed(key.split(".")):
            value = {name: value}
        table = _merged(table, value)
    return table


def _merged(lower: Table, upper: Table) -> Table:
    both = [key for key in upper if isinstance(upper[key], dict) and isinstance(lower.get(key), dict)]
    return lower | upper | {key: _merged(lower[key], upper[key]) for key in both}


def _keys_that_widen_access(annotation: type[BaseModel], table: Table) -> Iterator[str]:
    """Yield the keys in the table that widen access, which a repository may not set."""
    if table.get("sandbox") == "worktree":
        yield 'sandbox = "worktree"'
    for name, field in annotation.model_fields.items():
        extra, inner = field.json_schema_extra, field.annotation
        if name in table and isinstance(extra, dict) and extra.get("trusted"):
            yield name
        elif isinstance(table.get(name), dict) and isinstance(inner, type) and issubclass(inner, BaseModel):
            yield from (f"{name}.{key}" for key in _keys_that_widen_access(inner, table[name]))
