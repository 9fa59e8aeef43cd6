"""What git can read in a sandbox: a copy of the history of the commits that this process has opened.

The repository's own objects would also show stashes, other branches and whatever was once staged.
"""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from repository.errors import InfrastructureError
from repository.git import Git, quoted
from repository.private_git import PrivateGit, make_git_folder
from repository.refs import REWRITTEN
from sandbox import files, slots

DEPTH = 10_000
RECENT = 20
MOST_PACKS = 50
PACK = (
    *("-c", "core.fsync=none", "pack-objects", "--revs", "-q", "--non-empty"),
    *("--window=0", "--compression=1", "--missing=allow-any"),
)


class History:
    """Blocking, and safe for threads. Each commit in it has its ancestors, down to those in `shallow`."""

    def __init__(self, git: Git, home: slots.Slots) -> None:
        self._git, self._home = git, home
        self._turn = threading.Lock()
        self._folder = Path()
        self._held: IO[bytes] | None = None
        self._opened: list[str] = []
        self._rewritten = slots.note(git.state / REWRITTEN)
        self.shallow: frozenset[str] = frozenset()

    @property
    def objects(self) -> Path:
        return self._folder / "objects"

    def begin(self) -> None:
        """Make sure that `objects` is there, even if somebody has deleted the cache."""
        with self._turn:
            if not (self._held and slots.stands(self._held)):
                self._folder, self._held = self._home.free("history")
                self._opened, self.shallow = [], frozenset()
                files.empty(self._folder)
                (self.objects / "pack").mkdir(parents=True)

    def close(self) -> None:
        if self._held:
            with self._held:
                if slots.stands(self._held):
                    slots.delete(self._folder)

    def add(self, commit: str) -> None:
        with self._turn:
            if (rewritten := slots.note(self._git.state / REWRITTEN)) != self._rewritten:
                self._rewritten, self._opened, self.shallow = rewritten, [], frozenset()
                files.empty(self.objects / "pack")
            if commit not in self._opened:
                self._copy(commit)
                self._opened.append(commit)
                self.shallow |= set(self._git.shallow)
                if len(list(self.objects.glob("pack/*.pack"))) > MOST_PACKS:
                    self._own(commit).run("repack", "--geometric=2", "-dnq")

    def _copy(self, commit: str) -> None:
        count, edges = self._walk(commit, self._opened[-RECENT:])
        if unopened := set(edges if count else [commit]).difference(self._opened):
            found = self._own(commit).run("cat-file", "--batch-check", input="\n".join(unopened).encode())
            if b"missing" in found:
                count, edges = self._walk(commit, [])
            elif self._git.partial:  # It has files only of the commits that were checked out.
                self._pack(commit, cut=[commit])
        try:
            if count < DEPTH:
                self._pack(commit, known=edges if count else [commit])
            else:
                self._pack(commit, cut=edges)
                self.shallow |= set(edges)
        except (
            InfrastructureError
        ):  # A clone that lacks earlier trees, or a history too large to copy in time.
            self._pack(commit, cut=[commit])
            self.shallow |= {commit}

    def _walk(self, commit: str, known: list[str]) -> tuple[int, list[str]]:
        """How many commits are new, up to `DEPTH`, and those of their parents that are not among them."""
        span = (commit, *(f"^{each}" for each in known))
        rows = self._git("rev-list", "--ignore-missing", "--boundary", f"-{DEPTH}", *span).split()
        edges = [row[1:] for row in rows if row.startswith("-")]
        return len(rows) - len(edges), edges

    def _pack(self, commit: str, cut: Sequence[str] = (), known: Sequence[str] = ()) -> None:
        request = [*(f"--shallow {each}" for each in cut), commit, *(f"^{each}" for each in known), ""]
        # git drafts a pack among its own objects, and can't move it from there to another file system.
        places = {
            "GIT_OBJECT_DIRECTORY": str(self.objects),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": os.fsdecode(quoted(str(self._git.common / "objects"))),
        }
        self._git(*PACK, f"{self.objects}/pack/pack", input="\n".join(request).encode(), env=places)

    def _own(self, commit: str) -> PrivateGit:
        """A git that sees the copy alone."""
        make_git_folder(self._folder, commit)
        return PrivateGit(Git(self._folder, self._folder), self._folder, self._folder)
