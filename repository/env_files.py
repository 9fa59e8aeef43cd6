"""Which values of variables are secrets, in the environment and in uncommitted .env files."""

import io
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from repository.git import Git, as_lines, decode
from repository.snapshot import Snapshot

SHORTEST = 8
LARGEST_FILE = 1_000_000
COMMITS_PER_DIFF = 100

ENV_FILE = re.compile(r"(?i)(?!.*(example|sample|template))(\.env(rc|[._-].*)?|.*\.env|\.dev\.vars)")
SECRET_NAME = re.compile(r"(?i)secret|key|token|pass|pwd|credential|salt|auth(?!or(?!iz))|licen[cs]e|cookie")
PUBLIC_NAME = re.compile(r"(?i)public|publishable")
IDENTIFIER_NAME = re.compile(r"(?i)(^|_)(sha|commit|rev|revision|version|digest|id)$")
URL = re.compile(r"(?P<scheme>[\w+:-]+)://(?:(?P<user>[^:/\s]*)(?::(?P<password>[^/\s]*))?@)?\S*")
ASSIGNMENT = re.compile(r"([\w.-]{1,64})=([^\s&;]+)")
PATH = re.compile(r"[.~]{0,2}/[\w./:@ -]*")
PLACEHOLDER_WORDS = (
    "my|your|super|very|top|dev|development|test|local|dummy|admin|api|jwt|secret|key|token|password|here"
    "|change|me|this|in|production|disabled|enabled|required"
)
PLACEHOLDER = re.compile(rf"(?i:(?:(?:{PLACEHOLDER_WORDS})[-_ ]?){{1,8}})\d{{0,4}}!?|\$\{{.*|<.*>")
# These values are so simple that an agent which never saw the file could write one by chance.
GUESSABLE = re.compile(r"[A-Z]?[a-z]{1,13}|[a-z]{1,10}[-_][a-z]{1,10}|[\d.]{1,10}[a-z]{0,7}")


def known_values(root: Path, others: Iterable[str] = ()) -> list[str]:
    """Return the secrets in the .env files, and `others`.

    A value that the person has committed, as in .env.example, is no secret. One that only Overnight
    has committed still is, as it may have done so before the value was known.
    """
    git = Git.find(root)
    in_files = [value for file in _env_files(root, git) for value in _secrets_in(file)]
    values = list(dict.fromkeys([*in_files, *others]))
    public = _committed_by_person(git, values) if git else set()
    return [value for value in values if value not in public]


def secret_parts(name: str, value: str) -> list[str]:
    """Return the secret parts of a variable: all of it, the password in an address, or nothing."""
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


def _committed_by_person(git: Git, values: Collection[str]) -> set[str]:
    """Return those of the values that HEAD holds and that a commit of the person's has added."""
    in_head = _found_in(git, ["HEAD"], values)
    if not in_head:
        return set()
    head = Snapshot(git, git("rev-parse", "HEAD"))
    # Overnight's commits write the progress file. So does the first commit of a shallow clone, but that one
    # stands for all the history that the remote has already.
    history = ("--no-merges", "--full-history", "--topo-order", head.commit)
    writers = git.log(*history, paths=[head.layout.progress]) if head.initialised else []
    shallow = set(git.shallow)
    ours = [commit for commit in writers if commit.id not in shallow]
    if not ours:
        return in_head
    before_overnight = ours[-1].parents
    found = _found_in(git, before_overnight, in_head)
    since = git("rev-list", "--no-merges", head.commit, "--not", *before_overnight).split()
    theirs = list(set(since) - {commit.id for commit in ours})
    for start in range(0, len(theirs), COMMITS_PER_DIFF):
        if found != in_head:
            found |= _added_by(git, theirs[start : start + COMMITS_PER_DIFF], in_head - found)
    return found


def _found_in(git: Git, commits: Sequence[str], values: Collection[str]) -> set[str]:
    """Return the values that a text file of these commits holds."""
    # They are given on git's input, as other users could read its command line.
    patterns = os.fsencode("\n".join(value for value in values if "\n" not in value))
    if not (commits and patterns):
        return set()
    matches = git.attempt("grep", "-FohI", "--no-color", "-f", "-", *commits, input=patterns).stdout
    return {value for value in values if "\n" not in value and os.fsencode(value) in matches}


def _added_by(git: Git, commits: Sequence[str], values: Collection[str]) -> set[str]:
    """Return the values that one of these commits adds. Moving a value, or editing its line, adds none."""
    options = ("--root", "-r", "-M", "-U0", "--no-ext-diff", "--no-textconv")
    patches = git.attempt("diff-tree", "--stdin", *options, input=as_lines(commits)).stdout
    found = set()
    for patch in re.split(r"(?m)^[0-9a-f]{40,64}$", os.fsdecode(patches)):
        rows = patch.split("\n")
        added = "\n".join(row for row in rows if row.startswith("+"))
        removed = "\n".join(row for row in rows if row.startswith("-"))
        found |= {value for value in values if added.count(value) > removed.count(value)}
    return found


def _env_files(root: Path, git: Git | None) -> list[Path]:
    paths = list(root.iterdir())
    if git:
        # With --directory, git stays out of folders that are ignored whole, such as node_modules.
        for choice in (["--ignored", "--directory"], []):
            untracked = git.fields("ls-files", "-z", "--others", "--exclude-standard", *choice)
            paths += (git.root / name for name in untracked)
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
