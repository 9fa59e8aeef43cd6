"""Which values of variables are secrets, in the environment and in uncommitted .env files."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from repository.git import Git, decode

SHORTEST = 8
LARGEST_FILE = 1_000_000

ENV_FILE = re.compile(r"(?i)(?!.*(example|sample|template))(\.env(rc|[._-].*)?|.*\.env|\.dev\.vars)")
SECRET_NAME = re.compile(r"(?i)secret|key|token|pass|pwd|credential|salt|auth(?!or(?!iz))|licen[cs]e|cookie")
PUBLIC_NAME = re.compile(r"(?i)public|publishable")
IDENTIFIER_NAME = re.compile(r"(?i)(^|_)(sha|commit|rev|revision|version|digest|id)$")
URL = re.compile(r"(?P<scheme>[\w+:-]+)://(?:(?P<user>[^:/\s]*)(?::(?P<password>[^/\s]*))?@)?\S*")
ASSIGNMENT = re.compile(r"([\w.-]{1,64})=([^\s&;]+)")
PATH = re.compile(r"[.~]{0,2}/[\w./:@ -]*")
WORDS = "my|your|super|very|top|dev|development|test|local|dummy|admin|api|jwt|secret|key|token|password|here"
PLACEHOLDER = re.compile(
    rf"(?i:(?:(?:{WORDS}|change|me|this|in|production|(?:dis|en)abled|required)[-_ ]?){{1,8}})\d{{0,4}}!?"
    r"|\$\{.*|<.*>"
)
# An agent that never saw the file could well write one of these.
GUESSABLE = re.compile(r"[A-Z]?[a-z]{1,13}|[a-z]{1,10}[-_][a-z]{1,10}|[\d.]{1,10}[a-z]{0,7}")


def known_values(root: Path, others: Iterable[str] = ()) -> list[str]:
    """The secrets of the .env files and these others, less those in a commit already, as in .env.example."""
    git = Git.find(root)
    in_files = [value for file in _files(root, git) for value in _secrets_in(file)]
    values = list(dict.fromkeys([*in_files, *others]))
    if not (git and values):
        return values
    lines = os.fsencode("\n".join(value for value in values if "\n" not in value))
    committed = (
        git.attempt("grep", "-FohI", "--no-color", "-f", "-", "HEAD", input=lines).stdout if lines else b""
    )
    return [value for value in values if os.fsencode(value) not in committed]


def secret_parts(name: str, value: str) -> list[str]:
    """What is secret in a variable: all of it, the password in an address, or nothing, as in a region."""
    value = value.strip()
    is_path = PATH.fullmatch(value) and (os.path.exists(value) or not looks_generated(value))
    if is_path or PUBLIC_NAME.search(name):
        return []
    parts = [part for url in URL.finditer(value) for part in _url_secrets(url)]
    parts += [text for key, text in ASSIGNMENT.findall(value) if SECRET_NAME.search(key)]
    generated = looks_generated(value) and not IDENTIFIER_NAME.search(name)
    if not URL.match(value) and (generated or SECRET_NAME.search(name)):
        # A word counts alone too, as the token in `Bearer TOKEN` and each line of a private key do.
        parts += [value, *filter(looks_generated, re.split(r"[\s\"]+", value))]
    return [part for part in parts if len(part) >= SHORTEST and not PLACEHOLDER.fullmatch(part)]


def _url_secrets(url: re.Match[str]) -> list[str]:
    parts = [part for part in re.split(r"[/:@?&=#]", url[0]) if looks_generated(part)]
    user, password = url["user"], url["password"]
    if password and password != user and password not in url["scheme"]:
        # A short password alone would match ordinary words.
        parts.append(password if len(unquote(password)) >= SHORTEST else f"{user}:{password}")
    return [*parts, *map(unquote, parts)]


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
        if name and value:
            yield from (part for part in secret_parts(name, value) if not GUESSABLE.fullmatch(part))
