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
from sandbox import files
from sandbox.workdirs import RepositoryCache, delete_folder, lock_exists, read_text_or_none

MAX_DEPTH = 10_000
RECENT_COMMITS = 20
MAX_PACKS = 50
PACK = (
    *("-c", "core.fsync=none", "pack-objects", "--revs", "-q", "--non-empty"),
    *("--window=0", "--compression=1", "--missing=allow-any"),
)


class HistoryCopy:
    """Holds each added commit with its ancestors, down to those in `shallow`.

    Its methods block, and several threads may call them.
    """

    def __init__(self, git: Git, cache: RepositoryCache) -> None:
        self._git, self._cache = git, cache
        self._lock = threading.Lock()
        self._folder = Path()
        self._folder_lock: IO[bytes] | None = None
        self._opened: list[str] = []
        self._rewritten = read_text_or_none(git.state / REWRITTEN)
        self.shallow: frozenset[str] = frozenset()

    @property
    def objects(self) -> Path:
        return self._folder / "objects"

    def create(self) -> None:
        """Make sure that `objects` is there, even if somebody has deleted the cache."""
        with self._lock:
            if not (self._folder_lock and lock_exists(self._folder_lock)):
                self._folder, self._folder_lock = self._cache.lock_free_folder("history")
                self._opened, self.shallow = [], frozenset()
                files.empty(self._folder)
                (self.objects / "pack").mkdir(parents=True)

    def close(self) -> None:
        if self._folder_lock:
            with self._folder_lock:
                if lock_exists(self._folder_lock):
                    delete_folder(self._folder)

    def add(self, commit: str) -> None:
        """Copy a commit and its history. If the branch was rewritten, the earlier copies are dropped."""
        with self._lock:
            if (rewritten := read_text_or_none(self._git.state / REWRITTEN)) != self._rewritten:
                self._rewritten, self._opened, self.shallow = rewritten, [], frozenset()
                files.empty(self.objects / "pack")
            if commit not in self._opened:
                self._copy(commit)
                self._opened.append(commit)
                self.shallow |= set(self._git.shallow)
                if len(list(self.objects.glob("pack/*.pack"))) > MAX_PACKS:
                    self._git_of_copy(commit).run("repack", "--geometric=2", "-dnq")

    def _copy(self, commit: str) -> None:
        """Pack the objects of this commit's history that the copy does not have yet."""
        count, boundary = self._walk(commit, self._opened[-RECENT_COMMITS:])
        # The walk stopped at ancestors of opened commits. The copy lacks those that lie beyond a cut.
        if unopened := set(boundary if count else [commit]).difference(self._opened):
            found = self._git_of_copy(commit).run(
                "cat-file", "--batch-check", input="\n".join(unopened).encode()
            )
            if b"missing" in found:
                count, boundary = self._walk(commit, [])
            elif self._git.partial:  # The copy may have this commit without its files.
                self._pack(commit, cut=[commit])
        try:
            if count < MAX_DEPTH:
                self._pack(commit, known=boundary if count else [commit])
            else:
                self._pack(commit, cut=boundary)
                self.shallow |= set(boundary)
        except InfrastructureError:
            # The clone lacks earlier trees, or the history is too large to copy in time.
            self._pack(commit, cut=[commit])
            self.shallow |= {commit}

    def _walk(self, commit: str, known: list[str]) -> tuple[int, list[str]]:
        """Return the number of new commits, up to `MAX_DEPTH`, and their parents that are not new."""
        span = (commit, *(f"^{each}" for each in known))
        rows = self._git("rev-list", "--ignore-missing", "--boundary", f"-{MAX_DEPTH}", *span).split()
        boundary = [row[1:] for row in rows if row.startswith("-")]
        return len(rows) - len(boundary), boundary

    def _pack(self, commit: str, cut: Sequence[str] = (), known: Sequence[str] = ()) -> None:
        request = [*(f"--shallow {each}" for each in cut), commit, *(f"^{each}" for each in known), ""]
        # git drafts a pack among its own objects, and can't move it from there to another file system.
        env = {
            "GIT_OBJECT_DIRECTORY": str(self.objects),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": os.fsdecode(quoted(str(self._git.common / "objects"))),
        }
        self._git(*PACK, f"{self.objects}/pack/pack", input="\n".join(request).encode(), env=env)

    def _git_of_copy(self, commit: str) -> PrivateGit:
        """Return a git that sees only the copy."""
        make_git_folder(self._folder, commit)
        return PrivateGit(Git(self._folder, self._folder), self._folder, self._folder)
