"""What a person removed from the base, where Overnight's own commits have copied or quoted it."""

import re
from collections.abc import Collection

from repository.env_files import looks_generated
from repository.git import Git, decode
from repository.layout import CHANGES, PLANS
from repository.secrets import MASK
from repository.snapshot import Snapshot

WORD = re.compile(r"[\w+-]{12,}")
SHORTEST_COPY = 16
"""Bytes. Shorter files are often the same by chance."""
LARGEST_READ = 1_000_000
WRITTEN = ("diff-tree", "--stdin", "--root", "--no-commit-id", "-r", "-z", "--no-renames", "--diff-filter=AM")


class RemovedContent:
    def __init__(self, git: Git, commits: Collection[str], base: str) -> None:
        self.git = git
        self.files: set[str] = set()
        """The blobs of the files that the base now has under no name."""
        self.words: set[str] = set()
        """The words that look like keys or passwords, and that their files in the base have lost."""
        now = Snapshot.at(git, base)
        kept = {entry.id for entry in now.files.values()}
        fields = git(*WRITTEN, input=_lines(commits)).split("\0")[:-1]
        rows = zip((about.split()[3] for about in fields[::2]), fields[1::2], strict=True)
        paths = {blob: path for blob, path in rows if blob not in kept and not now.layout.is_record(path)}
        sizes = git("cat-file", "--batch-check=%(objectsize)", input=_lines(paths)).splitlines()
        for (blob, path), size in zip(paths.items(), sizes, strict=True):
            if not size.isdigit():  # It is a submodule's commit.
                continue
            if int(size) >= SHORTEST_COPY and path not in now.files:
                self.files.add(blob)
            if int(size) <= LARGEST_READ:
                old, new = (WORD.findall(decode(text or b"")) for text in git.blobs([blob, f"{base}:{path}"]))
                self.words.update(filter(looks_generated, set(old) - set(new)))

    def redact(self, text: str) -> str:
        return WORD.sub(lambda found: MASK.decode() if found[0] in self.words else found[0], text)

    def taken_out(self, tree: str, onto: str, parent: str) -> str:
        """The tree of a commit that is copied from `parent` onto another, without copies and quotes."""
        git, layout = self.git, Snapshot.at(self.git, parent).layout
        edits: dict[str, str | None] = {}
        for path, entry in git.changes(onto, tree).items():
            if entry and (path == layout.progress or path.startswith((f"{PLANS}/", f"{CHANGES}/"))):
                text = git.text(tree, path) if self.words else None
                if text and (redacted := self.redact(text)) != text:
                    edits[path] = redacted
            elif entry and entry.id in self.files and not layout.is_record(path):
                # If the parent lacks it, this commit made the file, and the base only had it from here.
                earlier = {other.id for other in git.files(parent).values()}
                if entry.id in earlier:
                    edits[path] = None
        return git.edit(tree, edits)


def _lines(names: Collection[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
