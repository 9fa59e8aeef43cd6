"""Finds the syntax error in a file that was just saved. Nothing here runs the file."""

import ast
import json
import re
import shlex
import tomllib
import warnings
from pathlib import PurePosixPath

from harness.condense import clip
from repository.git import decode
from sandbox.protocol import Sandbox

LARGEST_BYTES = 1_000_000
SECONDS = 10
# JSON with comments, by their tools' own rules.
LENIENT_JSON = re.compile(
    r"(^|/)([tj]sconfig[^/]*|\.vscode/[^/]*|\.?devcontainer|\.eslintrc|deno|turbo)\.json$"
)
JSX = re.compile(rb"</[\w.]*>|/>")
PARSE_PYTHON = "import ast, sys; ast.parse(open(sys.argv[1], 'rb').read())"


async def syntax_error(box: Sandbox, path: str, content: bytes) -> str | None:
    if len(content) > LARGEST_BYTES:
        return None
    file = shlex.quote(str(PurePosixPath(box.root, path)))
    match PurePosixPath(path).suffix.lower():
        case ".py" | ".pyi" if fault := python_error(content):
            # The project's Python may be newer than ours, and know more syntax.
            confirmed = await box.run(f"python3 -I -c {shlex.quote(PARSE_PYTHON)} {file}", SECONDS)
            return None if confirmed.ok else fault
        case (".json" | ".toml") as suffix if not LENIENT_JSON.search(path):
            try:
                (json.loads if suffix == ".json" else tomllib.loads)(decode(content))
            except (ValueError, RecursionError) as error:
                return str(error)
        case ".sh" | ".bash":
            return await complaint(box, f"bash -O extglob -n {file}", "syntax error|unexpected EOF")
        case ".js" | ".mjs" | ".cjs" if not JSX.search(content):
            return await complaint(box, f"node --check {file}", "SyntaxError: (?!.*(import|export))")
    return None


def python_error(content: bytes) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(content)
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}\n{clip(error.text or '', 200)}".rstrip()
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return None


async def complaint(box: Sandbox, command: str, about: str) -> str | None:
    """What a checker says, if it is about the syntax. A checker that is missing says something else."""
    result = await box.run(command, SECONDS)
    if result.ok or not re.search(about, result.output):
        return None
    return clip(result.output.partition("\n    at ")[0].strip(), 600)
