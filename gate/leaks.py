"""The secrets that a change brings into a repository. One that was committed before is not new."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from repository.exclusions import MAX_FILE_BYTES
from repository.git import TreeEntry, decode
from repository.secrets import Secrets
from repository.snapshot import Snapshot

WORD = re.compile(r"(?:[^\s\\\"'`,;()\0\ufffd])+")


@dataclass(frozen=True)
class WrittenFile:
    """A file that a change adds or edits."""

    path: str
    size: int
    text: str
    """Empty if the file is too large to read."""
    added: str
    """The text, with each line blanked that the file had before."""
    is_copy: bool
    """The tip has a file with the same content, so this one was moved or copied."""


def written_files(tip: Snapshot, changes: Mapping[str, TreeEntry | None]) -> Iterator[WrittenFile]:
    """The files that these changes add or edit. They are read one at a time, to bound the memory used."""
    entries = {path: entry for path, entry in changes.items() if entry}
    earlier = {path: tip.files[path].id if path in tip.files else "" for path in entries}
    ids = [id for path in entries for id in (entries[path].id, earlier[path])]
    sizes = tip.git.sizes(filter(None, ids))
    contents = tip.git.stream(ids, {id: size for id, size in sizes.items() if size <= MAX_FILE_BYTES})
    committed = {entry.id for entry in tip.files.values()}
    for path, entry in entries.items():
        text = decode(next(contents))
        # Every private key begins and ends with the same lines, and is recognised by them.
        had = {row for row in decode(next(contents)).split("\n") if "PRIVATE KEY-----" not in row}
        added = "\n".join("" if row in had else row for row in text.split("\n")) if had - {""} else text
        yield WrittenFile(path, sizes.get(entry.id, 0), text, added, entry.id in committed)


def has_secret_name(tip: Snapshot, path: str, secrets: Secrets) -> bool:
    return path not in tip.files and bool(secrets.find("", path))


def new_secrets(tip: Snapshot, file: WrittenFile, secrets: Secrets) -> list[tuple[int, str]]:
    """The line and the kind of each secret in the file's new lines, unless the tip holds them all already."""
    # Without its NULs, UTF-16 inside a binary file reads as ASCII.
    for text in dict.fromkeys([file.added, file.added.replace("\0", "")]):
        if (found := secrets.find(file.path, text)) and not _committed(tip, text, secrets):
            return found
    return []


def _committed(tip: Snapshot, text: str, secrets: Secrets) -> bool:
    """Whether the tip has every word of this text that is part of a secret."""
    hidden = _words(text) - _words(secrets.redact(text))
    request = "\n".join(hidden).encode(errors="replace")
    search = ("grep", "--no-color", "--no-line-number", "--no-column", "--no-textconv", "-ahoF", "-f", "-")
    return bool(hidden) and hidden <= _words(
        decode(tip.git.attempt(*search, tip.commit, input=request).stdout)
    )


def _words(text: str) -> set[str]:
    return set(WORD.findall(text.replace("\\n", "\n")))
