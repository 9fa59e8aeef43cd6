"""A sandbox's files, as the host sees them: checking a commit out, and storing what an agent has changed.

A checkout shares only objects with the user's repository, which does not list it as a worktree.
"""

import hashlib
import marshal
import os
import re
import shutil
import stat
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from repository import attributes, exclusions
from repository.attributes import is_attributes_file
from repository.errors import InfrastructureError
from repository.exclusions import GENERATED_MARKERS, Exclusion, generated
from repository.git import Git, TreeEntry
from repository.private_git import (
    ALWAYS_IGNORED,
    PrivateGit,
    conversion_settings,
    hash_name,
    make_git_folder,
    nul_terminated,
)
from sandbox import files

MAX_IGNORED_FILES = 10_000
SUBMODULE, DELETED = "160000", "000000"
NO_FINGERPRINT = -1
"""No file has this fingerprint, so a path that has it counts as changed."""
ENCODING = "working-tree-encoding"
RESERVED_NAME = re.compile(r"(?i)(^|[/\\])(\.git|git~1)[. ]*([:\\].*)?$")
"""Matches the names that git refuses to store."""


class Checkout:
    """The files of one sandbox. All methods block, and nothing else may change the files while one runs.

    A stat cache tells which files have changed, so a checkout is reused without writing the others again.
    """

    def __init__(self, repository: Git, root: Path, git_folder: Path) -> None:
        self.repository, self.root = repository, str(root)
        self._git_folder = git_folder
        self._git = PrivateGit(repository, root, git_folder)
        self._state_file = git_folder / "marks"
        self.commit = ""
        """The commit that the sandbox was opened on."""
        self.base = ""
        """The commit or tree that was last checked out. The index holds it."""
        self.stat_cache: files.StatCache = {}
        """The files of `base` as they were checked out, and their folders."""
        self.submodules: set[str] = set()
        self.excluded: list[Exclusion] = []
        """The changes that the latest snapshot left out."""

    def is_tracked_file(self, path: str) -> bool:
        """Tell whether `base` has a file at this path."""
        return self.stat_cache.get(path, files.FOLDER) != files.FOLDER

    def reset(self, commit: str, preserve: Container[str] = ()) -> None:
        """Leave only this commit's files, and the untracked paths in `preserve`."""
        # If git has collected the commit that was here before, the checkout is made from nothing.
        with suppress(InfrastructureError):
            if self._load():
                self._reset(commit, preserve)
                return
        self.repository.fetch_files(commit)
        files.empty(self.root)
        self._initialize(commit)
        self._reset(commit, preserve)

    def resume(self, commit: str) -> None:
        """Keep the files as they are, and treat them as changes to this commit."""
        if not self._load() or self.base != commit:
            self._initialize(commit)
            self._git.run("read-tree", commit)
            self._set_base(commit, self._differences(commit))
        self.commit = commit

    def snapshot(self) -> str:
        """Store the files in the repository, and return the tree's id."""
        scan = self._scan()
        tree, self.excluded = self._store(scan, self._new_files(scan))
        return tree

    def ignored(self) -> list[str]:
        """Return the files that git ignores, the newest first, without dependencies and caches."""
        found = list(islice(_files_below(self.root, self._scan().unknown), MAX_IGNORED_FILES))
        ignored = self._git.ignored(found).intersection(found) if found else set()
        return sorted(ignored, key=lambda path: (-os.lstat(f"{self.root}/{path}").st_mtime_ns, path))

    def restore(self, tree: str) -> None:
        """Make all files that git does not ignore equal to this tree's."""
        scan = self._scan()
        # Looking for new files also removes pipes that git would wait on.
        for path in filter(is_attributes_file, self._new_files(scan)):
            files.remove(f"{self.root}/{path}")
        for path in self._check_out(tree, scan):
            # Python reuses a .pyc file if its source has the same size and was written in the same second.
            if path.endswith(".py"):
                files.remove(Path(self.root, path).with_name("__pycache__"))
        # Removing a .gitignore can reveal more new files.
        while new := self._new_files(self._scan()):
            for path in new:
                files.remove(f"{self.root}/{path}")
            for folder in sorted(files.parents(new) - self.stat_cache.keys(), reverse=True):
                with suppress(OSError):
                    os.rmdir(f"{self.root}/{folder}")
            if not any(path.endswith(".gitignore") for path in new):
                break

    def changed(self) -> list[str]:
        """Return the tracked files that differ from the commit that was opened."""
        scan = self._scan()
        if self.base == self.commit and not scan.changed and not scan.missing:
            return []
        tree, excluded = self._store(scan, [] if self.base == self.commit else self._new_files(scan))
        stored = self._git.fields(
            "diff-tree", "-r", "-z", "--name-only", "--diff-filter=a", self.commit, tree
        )
        return sorted(
            {*stored, *(path for each in excluded for path in each.paths if path in self.stat_cache)}
        )

    def _reset(self, commit: str, preserve: Container[str]) -> None:
        self.commit = commit
        scan = files.scan(self.root, self.stat_cache, preserve, reset=True)
        for path in scan.unknown:
            files.remove(f"{self.root}/{path}")
        self._check_out(commit, scan)

    def _check_out(self, tree: str, scan: files.Scan) -> list[str]:
        """Put the files of `tree` in place, and return those that had to be written."""
        differences = self._differences(tree)
        if any(map(is_attributes_file, differences)):
            # Under other attributes, the same blob may be checked out as other bytes.
            present = set(filter(self.is_tracked_file, self.stat_cache)).difference(scan.missing)
            scan = scan._replace(changed=list(present.union(scan.changed)))
        stale = scan.changed + scan.missing
        if tree == self.base and not stale:
            return []
        self._state_file.unlink(missing_ok=True)
        for path in scan.changed:
            files.remove(f"{self.root}/{path}")
        # Given the base too, git looks only at the files in which the two differ.
        trees = [tree] if stale else [self.base, tree]
        self._git.run("read-tree", "--reset", "-u", *trees)
        self._set_base(tree, differences)
        written = [path for path in {*stale, *differences} if self.is_tracked_file(path)]
        self.stat_cache |= files.fingerprints(self.root, written)
        self._state_file.write_bytes(marshal.dumps((self.base, self.stat_cache, self.submodules)))
        return written

    def _set_base(self, tree: str, differences: Mapping[str, str]) -> None:
        """Make `tree` the base. Files in which it differs count as changed until they get a fingerprint."""
        self.base = tree
        self.submodules -= differences.keys()
        self.submodules |= {path for path, mode in differences.items() if mode == SUBMODULE}
        # A deletion may empty a folder, so the folders are then worked out again from the remaining files.
        if DELETED in differences.values():
            self.stat_cache = {
                path: fingerprint
                for path, fingerprint in self.stat_cache.items()
                if fingerprint != files.FOLDER and path not in differences
            }
            placed = [*self.stat_cache, *self.submodules]
        else:
            placed = []
        written = [path for path, mode in differences.items() if mode != DELETED]
        self.stat_cache |= dict.fromkeys(written, NO_FINGERPRINT)
        self.stat_cache |= dict.fromkeys(files.parents([*placed, *written]) | self.submodules, files.FOLDER)

    def _differences(self, tree: str) -> dict[str, str]:
        """Return the mode that `tree` has at each path where it differs from the base."""
        changes = self.repository.changes(self.base, tree)
        return {path: entry.mode if entry else DELETED for path, entry in changes.items()}

    def _scan(self) -> files.Scan:
        """Compare the files with the stat cache. Submodules are not checked out, so they are left out."""
        scan = files.scan(self.root, self.stat_cache, {".git"})
        inside = tuple(path + "/" for path in self.submodules)
        return scan._replace(unknown=[path for path in scan.unknown if not path.startswith(inside)])

    def _new_files(self, scan: files.Scan) -> list[str]:
        # A folder that took the place of a tracked file is new, and so is a file in the place of a folder.
        swapped = [
            path
            for path in scan.changed
            if not _is_storable(f"{self.root}/{path}") or not self.is_tracked_file(path)
        ]
        paths = [path for path in scan.unknown + swapped if path not in self.submodules]
        return _unignored_files(self._git, self.root, paths)

    def _store(self, scan: files.Scan, new: list[str]) -> tuple[str, list[Exclusion]]:
        stale = {path for path in scan.changed + scan.missing if self.is_tracked_file(path)}
        if not stale and not new:
            return self._git.run("rev-parse", self.base + "^{tree}").decode().strip(), []
        edited = [path for path in scan.changed if path in stale and _is_storable(f"{self.root}/{path}")]
        deleted = sorted(stale.difference(edited))
        folders = list(generated(new, len(deleted), self.stat_cache))
        new = sorted(set(new).difference(*(folder.paths for folder in folders)))
        builder = _TreeBuilder(self._git, self.root, self._git_folder / "index", self.base)
        return builder.store(edited, new, deleted), [*folders, *builder.excluded]

    def _load(self) -> bool:
        """Read the state that the last use saved. Return False if it is missing or out of date."""
        for lock in self._git_folder.glob("*.lock"):
            lock.unlink(missing_ok=True)
        try:
            self.base, self.stat_cache, self.submodules = marshal.loads(self._state_file.read_bytes())
            settings = conversion_settings(self.repository, self._git_folder)
            return all((self._git_folder / name).read_bytes() == settings[name] for name in settings)
        except (OSError, EOFError, ValueError, TypeError):
            return False

    def _initialize(self, commit: str) -> None:
        """Make a new git folder, with the empty tree as the base."""
        files.empty(self._git_folder)
        make_git_folder(self._git_folder, commit)
        for name, content in conversion_settings(self.repository, self._git_folder).items():
            (self._git_folder / name).write_bytes(content)
        self.base = hashlib.new(hash_name(commit), b"tree 0\0").hexdigest()
        self.stat_cache, self.submodules = {}, set()


class _TreeBuilder:
    """Stores changed files as `git add` would, apart from those that no commit may hold.

    It makes one tree, and works in a copy of the index. That index holds the tree `base`.
    """

    def __init__(self, git: PrivateGit, root: str, index: Path, base: str) -> None:
        self._git, self._root, self._hash = git, root, hash_name(base)
        self._env = {"GIT_INDEX_FILE": f"{index}.draft"}
        shutil.copyfile(index, self._env["GIT_INDEX_FILE"])
        self.excluded: list[Exclusion] = []

    def store(self, edited: list[str], new: list[str], deleted: list[str]) -> str:
        """Return the tree with these changes. An excluded file stays as the base has it."""
        # git would normalise the line endings of a file that was merely touched.
        edited = [path for path in edited if self._entry(path) != self._tracked[path]]
        if any(map(is_attributes_file, [*edited, *new, *deleted])):
            # New rules apply to old files too. Otherwise the person's checkout would show them as modified.
            edited = sorted({*edited, *self._converted(self._tracked.keys() - set(deleted))})
        self._exclude(edited + new)
        excluded = {path for exclusion in self.excluded for path in exclusion.paths}
        edited, new = ([path for path in paths if path not in excluded] for paths in (edited, new))
        # An entry without times makes git read the file, and still shows it the line endings that it had.
        rows = [f"{' '.join(self._tracked[path])}\t{path}" for path in edited]
        rows += [f"0 {self._tracked[path].id}\t{path}" for path in deleted]
        if rows:
            self._git.run("update-index", "-z", "--index-info", input=nul_terminated(rows), env=self._env)
        if edited or new:
            request = nul_terminated(edited + new)
            self._git.run("update-index", "--add", "--replace", "-z", "--stdin", input=request, env=self._env)
        return self._git.run("write-tree", env=self._env).decode().strip()

    def _exclude(self, paths: list[str]) -> None:
        """Exclude the files that need a filter, are too large, or are not in their declared encoding."""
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
        """Return the paths that have an attribute which changes their content."""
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

    def _attributes(self, paths: Iterable[str], *arguments: str) -> bytes:
        return self._git.run(*attributes.CHECK, *arguments, input=nul_terminated(paths))

    def _base_filters(self, paths: Iterable[str]) -> dict[str, str]:
        return attributes.values(self._attributes(paths, "--cached", "filter"), "filter")

    @cached_property
    def _filtered_blobs(self) -> set[tuple[str, str]]:
        """The blobs that a filter has made, each with that filter. Such a file may be moved or copied."""
        return {(self._tracked[path].id, name) for path, name in self._base_filters(self._tracked).items()}

    @cached_property
    def _tracked(self) -> dict[str, TreeEntry]:
        rows = (row.split("\t", 1) for row in self._git.fields("ls-files", "--stage", "-z"))
        return {path: TreeEntry(*fields.split()[:2]) for fields, path in rows}

    def _entry(self, path: str) -> TreeEntry:
        """Return the tree entry that this file would have if nothing converted it."""
        full_path = f"{self._root}/{path}"
        if os.path.islink(full_path):
            target = os.fsencode(os.readlink(full_path))
            return TreeEntry(
                "120000", hashlib.new(self._hash, b"blob %d\0%b" % (len(target), target)).hexdigest()
            )
        with open(os.open(full_path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
            status = os.fstat(file.fileno())
            header = b"blob %d\0" % status.st_size
            digest = hashlib.file_digest(file, lambda: hashlib.new(self._hash, header))
        return TreeEntry("100755" if status.st_mode & stat.S_IXUSR else "100644", digest.hexdigest())


def _unignored_files(git: PrivateGit, root: str, level: list[str]) -> list[str]:
    """Return the files at and below these paths that are not ignored. Git is asked once for each depth."""
    found = []
    while level := [path for path in level if _may_be_added(root, path)]:
        ignored = git.ignored(level)
        wanted, level = [path for path in level if path not in ignored], []
        for path in wanted:
            if files.is_folder(f"{root}/{path}"):
                level += [f"{path}/{name}" for name in files.children(f"{root}/{path}")]
            else:
                found.append(path)
    return found


def _files_below(root: str, paths: list[str]) -> Iterator[str]:
    """Yield the files at and below these paths, the shallowest first, without dependencies and caches."""
    queue = list(paths)
    for path in queue:
        if _is_never_added(path):
            continue
        if files.is_folder(f"{root}/{path}"):
            names = files.children(f"{root}/{path}")
            if set(names).isdisjoint(GENERATED_MARKERS):
                queue += [f"{path}/{name}" for name in names]
        elif _is_storable(f"{root}/{path}"):
            yield path


def _is_never_added(path: str) -> bool:
    return path.rpartition("/")[2] in ALWAYS_IGNORED or RESERVED_NAME.search(path) is not None


def _may_be_added(root: str, path: str) -> bool:
    if _is_never_added(path):
        return False
    return files.is_folder(f"{root}/{path}") or _is_storable(f"{root}/{path}")


def _is_storable(path: str) -> bool:
    """Tell whether git can store what is at this path.

    This also makes an unreadable file readable, and removes a pipe that git would wait on.
    """
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError:
        return False
    if stat.S_ISREG(mode) and not mode & stat.S_IRUSR:
        os.chmod(path, mode | stat.S_IRUSR)
    if stat.S_ISFIFO(mode) and path.lower().endswith((".gitignore", ".gitattributes")):
        os.unlink(path)
    return stat.S_ISREG(mode) or (stat.S_ISLNK(mode) and not path.lower().endswith("/.gitmodules"))
