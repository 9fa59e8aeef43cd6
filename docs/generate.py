"""Writes the command and settings references from the code: `python docs/generate.py`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

import typer
from pydantic import BaseModel

from overnight.cli import app
from overnight.settings import Settings

NOTE = "<!-- Written by docs/generate.py. Change the code, and run that. -->"
COMMANDS = """# Commands

| Exit status | Means |
|---|---|
| 0 | all pass, or work landed and a limit was reached |
| 1 | `verify` found a fault, `eval --against` a regression, or there was an internal error |
| 2 | bad usage, input or settings |
| 3 | a person is needed: nothing landed, the rest is blocked, or the key, credit or machine failed |
| 3 | from `replan` without a terminal: its proposal waits for `--yes` |
| 130 | interrupted; the next run carries on |

`overnight --version` prints the version, and `overnight --install-completion` sets up your shell."""
SETTINGS = """# Settings

Flags come first, then the environment, then the repository's `overnight.toml`, then your own file:
`~/.config/overnight/config.toml` on Linux, `~/Library/Application Support/overnight/config.toml` on macOS.
An unknown key is an error that names the nearest known one.

As a variable, `budget.attempts` is `OVERNIGHT_BUDGET__ATTEMPTS`. Lists and tables are given as JSON.

A cloned repository is not trusted.
The settings marked **yours** widen access, so `overnight.toml` may not set them.

```toml
model = "anthropic:claude-opus-5-6"

[effort]
execute = "medium"

[budget]
run_usd = 10
```

| Key | Default | Meaning |
|---|---|---|"""


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def subcommands(command: Any, name: str = "overnight") -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        if not inner.hidden:
            yield from subcommands(inner, f"{name} {word}")


def commands() -> Iterator[str]:
    yield COMMANDS
    for name, command in subcommands(typer.main.get_command(app)):
        yield f"\n## {name}\n\n{command.help.strip()}\n"
        if command.params:
            yield "| | |\n|---|---|"
        for each in command.params:
            if each.param_type_name == "argument":
                usage = (each.metavar or each.name).upper().strip("[]")
            else:
                usage = ", ".join(each.opts)
                if not each.is_flag:
                    usage += f" {each.metavar or 'VALUE'}"
            yield f"| `{cell(usage)}` | {cell(each.help or '')} |"


def tables(annotation: Any, key: str) -> Iterator[tuple[str, type[BaseModel]]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield key, annotation
    suffix = {list: "[]", tuple: "[]", dict: ".NAME"}.get(get_origin(annotation), "")
    for inner in get_args(annotation):
        yield from tables(inner, key + suffix)


def rows(model_class: type[BaseModel], prefix: str = "") -> Iterator[str]:
    nested = []
    for name, field in sorted(model_class.model_fields.items()):
        inner = list(tables(field.annotation, prefix + name))
        nested += inner
        if not inner or inner[0][0] != prefix + name:
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            shown = "" if default in (None, [], {}, ()) else f"`{json.dumps(default)}`"
            yours = " **yours**" if field.json_schema_extra else ""
            meaning = cell(field.description or "")
            yield f"| `{prefix}{name}`{yours} | {'required' if field.is_required() else shown} | {meaning} |"
    for key, table in nested:
        yield from rows(table, f"{key}.")


def pages() -> dict[str, str]:
    parts = {"commands.md": commands(), "settings.md": [SETTINGS, *rows(Settings)]}
    return {name: "\n".join([NOTE, "", *text, ""]) for name, text in parts.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, "utf-8")
