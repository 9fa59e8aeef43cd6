"""A worktree that the user's repository doesn't know of, and that only shares its objects."""

import hashlib
import marshal
import os
from collections.abc import Container, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from repository.attributes import is_attributes_file
from repository.errors import InfrastructureError
from repository.exclusions import Exclusion, generated
from repository.git import Git
from repository.private_git import PrivateGit, conversion_settings, hash_name, make_git_folder
from sandbox import files
from sandbox.staging import Staging
from sandbox.untracked import files_below, is_storable, new_files

MOST_IGNORED = 10_000
SUBMODULE, DELETED = "160000", "000000"


class Checkout:
    """Blocking. Nothing else may change the files while a method runs."""

    def __init__(self, repository: Git, root: Path, private: Path) -> None:
        self.root, self.index = str(root), private / "index"
        self._private, self._record = private, private / "marks"
        self.repository, self._git = repository, PrivateGit(repository, root, private)
        self.commit = ""
        self.base = ""
        """What was last checked out, and what the index holds: a commit or a tree."""
        self.marks: files.Marks = {}
        """The files of `base` as they were checked out, and their folders."""
        self.submodules: set[str] = set()
        self.excluded: list[Exclusion] = []
        """What the latest snapshot left out."""

    def reset(self, commit: str, spare: Container[str] = (), *, exactly: bool = True) -> None:
        """Leave only this commit's files, and the untracked paths in `spare`.

        Unless `exactly`, the files of the last commit that was here will do, as a `switch` is to follow.
        """
        try:
            if self._load():
                return self._reset(commit if exactly else self.base, spare)
        except InfrastructureError:
            pass  # Git may have collected the commit that was here before.
        self.repository.fetch_files(commit)
        files.empty(self.root)
        self._begin(commit)
        return self._reset(commit, spare)

    def switch(self, commit: str) -> None:
        """`reset` for files that nothing has touched since the last one."""
        self.commit = commit
        self._check_out(commit, files.Survey([], [], []))

    def resume(self, commit: str) -> None:
        """Take the files as they are."""
        if not self._load() or self.base != commit:
            self._begin(commit)
            self._git.run("read-tree", commit)
            self._adopt(commit, self._differences(commit))
        self.commit = commit

    def snapshot(self) -> str:
        survey = self._survey()
        tree, self.excluded = self._store(survey, self._new_files(survey))
        return tree

    def ignored(self) -> list[str]:
        """The files that git ignores, the newest first, without dependencies and caches."""
        found = list(islice(files_below(self.root, self._survey().unknown), MOST_IGNORED))
        ignored = self._git.ignored(found).intersection(found) if found else set()
        return sorted(ignored, key=lambda path: (-os.lstat(f"{self.root}/{path}").st_mtime_ns, path))

    def restore(self, tree: str) -> None:
        survey = self._survey()
        # Looking for new files also clears special ones out of git's way.
        for path in filter(is_attributes_file, self._new_files(survey)):
            files.remove(f"{self.root}/{path}")
        for path in self._check_out(tree, survey):
            # Python takes a .pyc for current if its source has the same size and second.
            if path.endswith(".py"):
                files.remove(Path(self.root, path).with_name("__pycache__"))
        # Removing a .gitignore can bring more files to light.
        while new := self._new_files(self._survey()):
            for path in new:
                files.remove(f"{self.root}/{path}")
            for folder in sorted(files.parents(new) - self.marks.keys(), reverse=True):
                with suppress(OSError):
                    os.rmdir(f"{self.root}/{folder}")
            if not any(path.endswith(".gitignore") for path in new):
                break

    def changed(self) -> list[str]:
        survey = self._survey()
        if self.base == self.commit and not survey.changed and not survey.missing:
            return []
        tree, excluded = self._store(survey, [] if self.base == self.commit else self._new_files(survey))
        stored = self._git.fields(
            "diff-tree", "-r", "-z", "--name-only", "--diff-filter=a", self.commit, tree
        )
        return sorted({*stored, *(path for each in excluded for path in each.paths if path in self.marks)})

    def _reset(self, commit: str, spare: Container[str]) -> None:
        self.commit = commit
        survey = files.survey(self.root, self.marks, spare, reset=True)
        for path in survey.unknown:
            files.remove(f"{self.root}/{path}")
        self._check_out(commit, survey)

    def _check_out(self, tree: str, survey: files.Survey) -> list[str]:
        """Put the files of `tree` in place, and return those that had to be written."""
        differences = self._differences(tree)
        if any(map(is_attributes_file, differences)):
            # Under other attributes, the same blob may be checked out as other bytes.
            present = {path for path, mark in self.marks.items() if mark}.difference(survey.missing)
            survey = survey._replace(changed=list(present.union(survey.changed)))
        stale = survey.changed + survey.missing
        if tree == self.base and not stale:
            return []
        self._record.unlink(missing_ok=True)
        for path in survey.changed:
            files.remove(f"{self.root}/{path}")
        # Given the base too, git looks only at the files in which the two differ.
        self._git.run("read-tree", "--reset", "-u", *([] if stale else [self.base]), tree)
        self._adopt(tree, differences)
        written = [path for path in {*stale, *differences} if self.marks.get(path)]
        self.marks |= files.marks(self.root, written)
        self._record.write_bytes(marshal.dumps((self.base, self.marks, self.submodules)))
        return written

    def _adopt(self, tree: str, differences: Mapping[str, str]) -> None:
        """Make `tree` the base. The files in which it differs count as changed until they are marked."""
        self.base = tree
        self.submodules -= differences.keys()
        self.submodules |= {path for path, mode in differences.items() if mode == SUBMODULE}
        # A deletion may empty a folder. Otherwise, those that are known stay.
        if DELETED in differences.values():
            self.marks = {path: mark for path, mark in self.marks.items() if mark and path not in differences}
            placed = [*self.marks, *self.submodules]
        else:
            placed = []
        written = [path for path, mode in differences.items() if mode != DELETED]
        self.marks |= dict.fromkeys(written, -1)
        self.marks |= dict.fromkeys(files.parents([*placed, *written]) | self.submodules, files.FOLDER)

    def _differences(self, tree: str) -> dict[str, str]:
        """The mode that `tree` has at each path where it differs from the base."""
        changes = self.repository.changes(self.base, tree)
        return {path: entry.mode if entry else DELETED for path, entry in changes.items()}

    def _survey(self) -> files.Survey:
        """Submodules are not checked out, so nothing that happens to their folders counts."""
        survey = files.survey(self.root, self.marks, {".git"})
        inside = tuple(path + "/" for path in self.submodules)
        return survey._replace(unknown=[path for path in survey.unknown if not path.startswith(inside)])

    def _new_files(self, survey: files.Survey) -> list[str]:
        # A tracked file is no candidate, but a folder in its place is, and so is a file in a folder's.
        swapped = [
            path for path in survey.changed if not is_storable(f"{self.root}/{path}") or not self.marks[path]
        ]
        paths = [path for path in survey.unknown + swapped if path not in self.submodules]
        return new_files(self._git, self.root, paths)

    def _store(self, survey: files.Survey, new: list[str]) -> tuple[str, list[Exclusion]]:
        stale = {path for path in survey.changed + survey.missing if self.marks[path]}
        if not stale and not new:
            return self._git.run("rev-parse", self.base + "^{tree}").decode().strip(), []
        edited = [path for path in survey.changed if path in stale and is_storable(f"{self.root}/{path}")]
        deleted = sorted(stale.difference(edited))
        folders = list(generated(new, len(deleted), self.marks))
        new = sorted(set(new).difference(*(folder.paths for folder in folders)))
        staging = Staging(self._git, self.root, self.index, self.base)
        return staging.store(edited, new, deleted), [*folders, *staging.excluded]

    def _load(self) -> bool:
        for lock in self._private.glob("*.lock"):
            lock.unlink(missing_ok=True)
        try:
            self.base, self.marks, self.submodules = marshal.loads(self._record.read_bytes())
            settings = conversion_settings(self.repository, self._private)
            return all((self._private / name).read_bytes() == settings[name] for name in settings)
        except (OSError, EOFError, ValueError, TypeError):
            return False

    def _begin(self, commit: str) -> None:
        files.empty(self._private)
        make_git_folder(self._private, commit)
        for name, content in conversion_settings(self.repository, self._private).items():
            (self._private / name).write_bytes(content)
        self.base = hashlib.new(hash_name(commit), b"tree 0\0").hexdigest()
        self.marks, self.submodules = {}, set()
