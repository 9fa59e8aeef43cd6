"""Finds the syntax error in a file that was just saved. Nothing here runs the file."""

import ast
import json
import re
import shlex
import tomllib
import warnings
from pathlib import PurePosixPath

from harness.condense import truncate_middle
from repository.git import decode
from sandbox.protocol import Sandbox

LARGEST_BYTES = 1_000_000
SECONDS = 10
# The tools that read these JSON files allow comments in them.
LENIENT_JSON = re.compile(
    r"(^|/)([tj]sconfig[^/]*|\.vscode/[^/]*|\.?devcontainer|\.eslintrc|deno|turbo)\.json$"
)
JSX = re.compile(rb"</[\w.]*>|/>")
PARSE_PYTHON = "import ast, sys; ast.parse(open(sys.argv[1], 'rb').read())"


async def syntax_error(sandbox: Sandbox, path: str, content: bytes) -> str | None:
    if len(content) > LARGEST_BYTES:
        return None
    file = shlex.quote(str(PurePosixPath(sandbox.root, path)))
    match PurePosixPath(path).suffix.lower():
        case ".py" | ".pyi" if problem := python_error(content):
            # The project's Python may be newer than ours, and know more syntax.
            confirmed = await sandbox.run(f"python3 -I -c {shlex.quote(PARSE_PYTHON)} {file}", SECONDS)
            return None if confirmed.ok else problem
        case (".json" | ".toml") as suffix if not LENIENT_JSON.search(path):
            try:
                (json.loads if suffix == ".json" else tomllib.loads)(decode(content))
            except (ValueError, RecursionError) as error:
                return str(error)
        case ".sh" | ".bash":
            return await checker_error(sandbox, f"bash -O extglob -n {file}", "syntax error|unexpected EOF")
        case ".js" | ".mjs" | ".cjs" if not JSX.search(content):
            return await checker_error(sandbox, f"node --check {file}", "SyntaxError: (?!.*(import|export))")
    return None


def python_error(content: bytes) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(content)
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}\n{truncate_middle(error.text or '', 200)}".rstrip()
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return None


async def checker_error(sandbox: Sandbox, command: str, syntax_pattern: str) -> str | None:
    """The checker's output if it reports a syntax error, and None if it passes or can't be run."""
    result = await sandbox.run(command, SECONDS)
    if result.ok or not re.search(syntax_pattern, result.output):
        return None
    return truncate_middle(result.output.partition("\n    at ")[0].strip(), 600)
