"""What git can read in a sandbox: a copy of the history of the commits that have been opened.

The repository's own objects would also show stashes, other branches and whatever was once staged.
"""

import os
import time
from pathlib import Path
from typing import IO

from filelock import FileLock

from sandbox import slots
from sandbox.disk import save
from sandbox.errors import MachineFault
from sandbox.git import Git, quoted
from sandbox.private_git import PrivateGit, make_git_folder

DEPTH = 10_000
TIPS = 10
MOST_PACKS = 50
PACK = ("pack-objects", "--revs", "-q", "--window=0", "--compression=1", "--missing=allow-any")


class History:
    """Blocking. Threads and processes share it."""

    def __init__(self, git: Git, folder: Path) -> None:
        self._git, self._folder = git, folder
        self.objects = folder / "objects"
        self._writing = FileLock(folder.with_name("writing.lock"))
        self._held: IO[bytes] | None = None

    def hold(self) -> None:
        """Make sure that `objects` is there, and stays."""
        with self._writing:
            if not self._held and (alone := slots.lock(self._folder)):
                with alone:
                    if self._is_rewritten():
                        slots.delete(self._folder)
            while not (held := self._held or slots.lock(self._folder, shared=True)):
                time.sleep(0.02)  # Whoever prunes holds it for a moment.
            self._held = held
            (self.objects / "pack").mkdir(parents=True, exist_ok=True)

    def close(self) -> None:
        if self._held:
            self._held.close()

    def add(self, commit: str, landed: str | None = None) -> None:
        with self._writing:
            tips, anchor = self._read("tips"), self._read("anchor")
            if commit not in tips:
                self._copy(commit, [*tips, *anchor])
                self._write("tips", [commit, *tips[:TIPS]])
            if not anchor or (commit == landed and anchor != [commit]):
                self._write("anchor", [commit])

    @property
    def shallow(self) -> list[str]:
        """The commits whose parents are left out."""
        return self._read("shallow")

    def _is_rewritten(self) -> bool:
        """Whether a commit that had landed is on no branch any more. It may have gone for a secret in it."""
        anchor = self._read("anchor")
        return not anchor or self._git.ask("rev-list", "-1", *anchor, "--not", "--branches", "HEAD") != ""

    def _copy(self, commit: str, known: list[str]) -> None:
        known = [f"^{tip}" for tip in known]
        rows = self._git("rev-list", "--ignore-missing", "--boundary", f"-{DEPTH}", commit, *known).split()
        edges = [row[1:] for row in rows if row.startswith("-")]
        if not rows:
            return
        cut = edges if len(rows) - len(edges) == DEPTH else []
        try:
            self._pack(commit, cut, [] if cut else edges)
        except MachineFault:  # A clone that lacks earlier trees, or a history too large to copy in time.
            self._pack(commit, cut := [commit], [])
        cut += (slots.note(self._git.common / "shallow") or "").split()
        if set(cut) - set(self.shallow):
            self._write("shallow", sorted({*cut, *self.shallow}))
        if len(list(self.objects.glob("pack/*.pack"))) > MOST_PACKS:
            make_git_folder(self._folder, commit)
            own = PrivateGit(Git(self._folder, self._folder), self._folder, self._folder)
            own.run("repack", "--geometric=2", "-dnq")

    def _pack(self, commit: str, cut: list[str], known: list[str]) -> None:
        request = [*(f"--shallow {each}" for each in cut), commit, *(f"^{each}" for each in known), ""]
        # git drafts a pack among its own objects, and can't move it from there to another file system.
        places = {
            "GIT_OBJECT_DIRECTORY": str(self.objects),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": os.fsdecode(quoted(str(self._git.common / "objects"))),
        }
        self._git(*PACK, f"{self.objects}/pack/pack", input="\n".join(request).encode(), env=places)

    def _read(self, name: str) -> list[str]:
        return (slots.note(self._folder / name) or "").split()

    def _write(self, name: str, commits: list[str]) -> None:
        save(self._folder / name, "".join(f"{commit}\n" for commit in commits))
