"""Cached environments: what `init.sh` installed on a landed commit, for commits with the same manifests.

Each slot has a copy of its own, and before each use only what was changed is copied again. So an agent's
changes reach neither the cache nor the next sandbox, on any backend and file system.
"""

import asyncio
import hashlib
import marshal
import os
import shutil
import stat
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path

from repository.git import Git
from repository.threads import blocking
from sandbox import files, slots
from sandbox.box import SCRIPTS
from sandbox.dependencies import MANIFEST, downloads

PER_REPOSITORY = 3


@dataclass(frozen=True)
class Environment:
    path: Path = Path()
    id: str = ""
    folders: dict[str, list[str]] = field(default_factory=lambda: {"home": []})
    """By folder of a slot, the paths in it, parents first."""
    modes: dict[str, int] = field(default_factory=dict)
    """By path in a slot, those of folders with unusual permissions. PostgreSQL insists on its own."""

    @property
    def installed(self) -> set[str]:
        """Its folders in the checkout."""
        return {folder.removeprefix("repo/") for folder in self.folders if folder != "home"}

    def only_downloads(self) -> "Environment":
        return replace(self, folders={"home": downloads(self.folders["home"])})

    def put_in(self, slot: Path, tracked: files.Marks) -> bool:
        """Make a slot's folders equal to these, after its checkout was reset. False if one has no place."""
        record = slot / "environment"
        try:
            id, copied = marshal.loads(record.read_bytes())
        except (OSError, EOFError, ValueError, TypeError):
            id, copied = None, {}
        marks = {}
        for folder, paths in self.folders.items():
            if all(
                tracked.get(parent) == files.FOLDER for parent in files.parents([folder.partition("/")[2]])
            ):
                known = copied.get(folder, {}) if id == self.id else {}
                marks[folder] = _mirror(f"{self.path}/{folder}", f"{slot}/{folder}", paths, known)
        for path, mode in self.modes.items():
            if any(
                path.removeprefix(f"{folder}/") in marks[folder]
                for folder in marks
                if path.startswith(folder)
            ):
                os.chmod(slot / path, mode)
        if (self.id, marks) != (id, copied):
            record.write_bytes(marshal.dumps((self.id, marks)))
        return len(marks) == len(self.folders)


def _mirror(source: str, target: str, paths: list[str], known: files.Marks) -> files.Marks:
    if not files.is_folder(target):
        files.remove(target)
        os.mkdir(target)
    marks = {path: known[path] for path in paths if path in known}
    survey = files.survey(target, marks, reset=True)
    for path in survey.changed + survey.unknown:
        files.remove(f"{target}/{path}")
    for path in survey.changed + survey.missing:
        del marks[path]
    wanted = [path for path in paths if path not in marks]
    for path in wanted:
        if stat.S_ISDIR(os.lstat(f"{source}/{path}").st_mode):
            os.mkdir(f"{target}/{path}", 0o755)
        else:
            shutil.copy2(f"{source}/{path}", f"{target}/{path}", follow_symlinks=False)
    return marks | files.marks(target, wanted)


class Environments:
    def __init__(self, git: Git, home: slots.Slots, limit_bytes: float) -> None:
        self._git, self._home, self._limit = git, home, limit_bytes
        self._failed: set[str] = set()
        self._manifests = lru_cache(maxsize=64)(self._read_manifests)
        self._is_manifest = cache(MANIFEST.search)

    @asynccontextmanager
    async def use(
        self, commit: str, landed: str | None, machine: str, build: Callable[[str, Path], Awaitable[None]]
    ) -> AsyncIterator[Environment]:
        """The best there is for `commit`. `build` gets `landed` and the path to `store` its result at."""
        if not landed or not self._limit:
            yield Environment()
            return
        theirs, changes = await blocking(lambda: (self._manifests(landed), self._git.changes(landed, commit)))
        path = self._home.path / f"env-{hashlib.sha256(os.fsencode(machine + theirs)).hexdigest()[:16]}"
        same = not any(map(MANIFEST.search, changes))
        while True:
            if held := slots.lock(path, shared=True):
                with held:
                    found = self._load(path)
                    if found or not theirs or not same or landed in self._failed:
                        # Installed folders would keep a dependency that this commit has dropped.
                        yield Environment() if not found else found if same else found.only_downloads()
                        return
            if theirs and same and (held := slots.lock(path)):
                with held:
                    if not self._load(path):
                        await build(landed, path)
                    if not self._load(path):
                        self._failed.add(landed)
            else:
                await asyncio.sleep(0.02)

    def store(self, slot: Path, folders: dict[str, list[str]], path: Path) -> None:
        """Move a stopped sandbox's folders into the cache, and make room for them."""
        paths = (f"{folder}/{name}" for folder, names in folders.items() for name in names)
        statuses = {name: os.lstat(slot / name) for name in paths}
        size = sum(status.st_size for status in statuses.values())
        modes = {name: stat.S_IMODE(s.st_mode) for name, s in statuses.items() if stat.S_ISDIR(s.st_mode)}
        modes = {name: mode for name, mode in modes.items() if mode != 0o755}
        if size > self._limit:
            size, folders = 0, {"home": []}
        files.empty(path)
        for folder, names in folders.items():
            for name in set(files.walk(f"{slot}/{folder}")).difference(names):
                # A link is among `names`, or was not followed, so this stays inside the folder.
                files.remove(f"{slot}/{folder}/{name}")
            (path / folder).parent.mkdir(parents=True, exist_ok=True)
            (slot / folder).rename(path / folder)
        (path / "size").write_text(str(size))
        (path / "contents").write_bytes(marshal.dumps((uuid.uuid4().hex, folders, modes)))
        self._evict()

    def _evict(self) -> None:
        """Drop the least recently used, of all repositories."""
        total = own = 0
        with suppress(OSError, ValueError):  # Another process may be at the same work.
            for record in sorted(self._home.cache.glob("*/env-*/size"), key=os.path.getmtime, reverse=True):
                size, is_own = int(record.read_text()), record.parent.parent == self._home.path
                unwanted = total + size > self._limit or (is_own and own >= PER_REPOSITORY)
                if unwanted and (held := slots.lock(record.parent)):
                    with held:
                        slots.delete(record.parent)
                else:
                    total, own = total + size, own + is_own

    def _load(self, path: Path) -> Environment | None:
        try:
            os.utime(path / "size")
            return Environment(path, *marshal.loads((path / "contents").read_bytes()))
        except (OSError, EOFError, ValueError, TypeError):
            return None

    def _read_manifests(self, commit: str) -> str:
        """Empty if there is no init.sh."""
        tracked = self._git.files(commit)
        if not any(name in tracked for name in SCRIPTS):
            return ""
        return repr([(path, *tracked[path]) for path in filter(self._is_manifest, tracked)])
