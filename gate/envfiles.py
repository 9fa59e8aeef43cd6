"""The secrets in the user's uncommitted .env files."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from sandbox.git import Git, decode

SHORTEST = 8
LARGEST_FILE = 1_000_000

ENV_FILE = re.compile(r"(?i)(?!.*(example|sample|template))(\.env(rc|[._-].*)?|.*\.env|\.dev\.vars)")
SECRET_NAME = re.compile(r"(?i)secret|key|token|pass|pwd|credential|salt|auth(?!or)")
PUBLIC_NAME = re.compile(r"(?i)public|publishable")
URL = re.compile(r"[\w+:-]+://(?:[^:/@]*:(?P<password>[^/]*)@)?")
WORDS = "my|your|super|very|top|dev|development|test|local|dummy|admin|api|jwt|secret|key|token|password|here"
# An agent that never saw the file could well write one of these.
GUESSABLE = re.compile(
    rf"(?i:(?:(?:{WORDS}|change|me|this|in|production)[-_ ]?){{1,8}})\d{{0,4}}!?"
    r"|[A-Z]?[a-z]{1,13}|[a-z]{1,10}[-_][a-z]{1,10}|[\d.]{1,10}[a-z]{0,7}|[.~]{0,2}/[\w./-]*\.\w+|\$\{.*|<.*>"
)


def known_values(root: Path) -> list[str]:
    """The values that must not reach a commit, less those that are in one already, as in .env.example."""
    git = Git.find(root)
    values = list(dict.fromkeys(value for file in _files(root, git) for value in _secrets_in(file)))
    if not (git and values):
        return values
    lines = "\n".join(value for value in values if "\n" not in value).encode()
    committed = (
        git.attempt("grep", "-FohI", "--no-color", "-f", "-", "HEAD", input=lines).stdout if lines else b""
    )
    return [value for value in values if value.encode() not in committed]


def looks_generated(value: str) -> bool:
    """Whether it holds a long run of mixed letters and digits, which words and versions don't."""
    runs = re.findall(r"[A-Za-z0-9]{16,}", value)
    return any(len(re.findall(r"\d\D|[a-z][A-Z]", run)) >= 4 and not run.isalpha() for run in runs)


def _files(root: Path, git: Git | None) -> list[Path]:
    paths = list(root.iterdir())
    if git:
        # With --directory, git stays out of folders that are ignored whole, such as node_modules.
        for choice in (["--ignored", "--directory"], []):
            listed = git.output("ls-files", "-z", "--others", "--exclude-standard", *choice)
            paths += (git.root / name for name in os.fsdecode(listed).split("\0") if name)
    return sorted({path for path in paths if ENV_FILE.fullmatch(path.name)})


def _secrets_in(file: Path) -> Iterator[str]:
    from dotenv.parser import parse_stream

    text = ""
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= LARGEST_FILE:
            text = decode(file.read_bytes())
    for name, value, *_ in parse_stream(io.StringIO(text)):
        if name and value and not PUBLIC_NAME.search(name):
            found = _secret_parts(name, value.strip())
            yield from (part for part in found if len(part) >= SHORTEST and not GUESSABLE.fullmatch(part))


def _secret_parts(name: str, value: str) -> list[str]:
    if url := URL.match(value):
        password = url["password"] or ""
        return [password, unquote(password), *([value] if looks_generated(value) else [])]
    return [value] if SECRET_NAME.search(name) or looks_generated(value) else []
