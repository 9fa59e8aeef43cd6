"""Storing an agent's changed files as `git add` would, apart from those that no commit may hold."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from repository import attributes, exclusions
from repository.errors import InfrastructureError
from repository.exclusions import Exclusion
from repository.git import TreeEntry
from repository.private_git import PrivateGit, hash_name, joined

ENCODING = "working-tree-encoding"


class Staging:
    """The making of one snapshot, in a copy of the index. The index holds the tree `base`."""

    def __init__(self, git: PrivateGit, root: str, index: Path, base: str) -> None:
        self._git, self._root, self._hash = git, root, hash_name(base)
        self._draft = {"GIT_INDEX_FILE": f"{index}.draft"}
        shutil.copyfile(index, self._draft["GIT_INDEX_FILE"])
        self.excluded: list[Exclusion] = []

    def store(self, edited: list[str], new: list[str], deleted: list[str]) -> str:
        """The tree with these changes. An excluded file stays as the base has it."""
        # git would normalise the line endings of a file that was merely touched.
        edited = [path for path in edited if self._entry(path) != self._tracked[path]]
        if any(map(attributes.is_attributes_file, [*edited, *new, *deleted])):
            # New rules apply to old files too. Otherwise the person's checkout would show them as modified.
            edited = sorted({*edited, *self._converted(self._tracked.keys() - set(deleted))})
        self._exclude(edited + new)
        excluded = {path for exclusion in self.excluded for path in exclusion.paths}
        edited, new = ([path for path in paths if path not in excluded] for paths in (edited, new))
        # An entry without times makes git read the file, and still shows it the line endings that it had.
        rows = [f"{' '.join(self._tracked[path])}\t{path}" for path in edited]
        rows += [f"0 {self._tracked[path].id}\t{path}" for path in deleted]
        if rows:
            self._git.run("update-index", "-z", "--index-info", input=joined(rows), env=self._draft)
        if edited or new:
            request = joined(edited + new)
            self._git.run(
                "update-index", "--add", "--replace", "-z", "--stdin", input=request, env=self._draft
            )
        return self._git.run("write-tree", env=self._draft).decode().strip()

    def _exclude(self, paths: list[str]) -> None:
        found = {path: os.lstat(f"{self._root}/{path}") for path in paths}
        sizes = {path: status.st_size for path, status in found.items() if stat.S_ISREG(status.st_mode)}
        if not sizes:
            return
        answer = self._attributes(sizes, "filter", ENCODING)
        # The base's rules count too, as the agent may have removed one.
        filters = self._base_filters(sizes) | attributes.values(answer, "filter")
        for path, name in filters.items():
            sizes.pop(path)
            if (self._entry(path).id, name) not in self._filtered_blobs:
                self.excluded.append(exclusions.filtered(path, name))
        if any(exclusions.oversized(sizes)):
            stored = {entry.id for entry in self._tracked.values()}
            sizes = {path: size for path, size in sizes.items() if self._entry(path).id not in stored}
            self.excluded += exclusions.oversized(sizes)
        excluded = {path for exclusion in self.excluded for path in exclusion.paths}
        for path, encoding in attributes.values(answer, ENCODING).items():
            if path not in excluded and not self._can_convert(path):
                reason = (
                    f"{path} is not valid {encoding}, which .gitattributes demands. Convert it with iconv."
                )
                self.excluded.append(Exclusion([path], reason))

    def _converted(self, paths: Iterable[str]) -> set[str]:
        """Those that have an attribute which changes their content."""
        names = ("text", "eol", "ident", ENCODING)
        fields = os.fsdecode(self._attributes(paths, *names)).split("\0")
        rows = zip(fields[::3], fields[2::3], strict=False)
        found = {path for path, value in rows if value not in ("unspecified", "unset")}
        return {path for path in found if self._tracked[path].mode.startswith("100")}

    def _can_convert(self, path: str) -> bool:
        try:
            self._git.run("hash-object", "-w", "--", path)  # Without -w, git only warns.
        except InfrastructureError:
            return False
        return True

    def _attributes(self, paths: Iterable[str], *words: str) -> bytes:
        return self._git.run(*attributes.CHECK, *words, input=joined(paths))

    def _base_filters(self, paths: Iterable[str]) -> dict[str, str]:
        return attributes.values(self._attributes(paths, "--cached", "filter"), "filter")

    @cached_property
    def _filtered_blobs(self) -> set[tuple[str, str]]:
        """What has been through a filter already, with that filter. Such a file may be moved or copied."""
        return {(self._tracked[path].id, name) for path, name in self._base_filters(self._tracked).items()}

    @cached_property
    def _tracked(self) -> dict[str, TreeEntry]:
        rows = (row.split("\t", 1) for row in self._git.fields("ls-files", "--stage", "-z"))
        return {path: TreeEntry(*about.split()[:2]) for about, path in rows}

    def _entry(self, path: str) -> TreeEntry:
        """What the file would be in a tree if nothing converted it. It is read in small pieces."""
        place = f"{self._root}/{path}"
        if os.path.islink(place):
            target = os.fsencode(os.readlink(place))
            return TreeEntry(
                "120000", hashlib.new(self._hash, b"blob %d\0%b" % (len(target), target)).hexdigest()
            )
        with open(os.open(place, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
            status = os.fstat(file.fileno())
            header = b"blob %d\0" % status.st_size
            digest = hashlib.file_digest(file, lambda: hashlib.new(self._hash, header))
        return TreeEntry("100755" if status.st_mode & stat.S_IXUSR else "100644", digest.hexdigest())
