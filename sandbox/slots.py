"""The folders in the user's cache that sandboxes take turns to live in. A lock says that one is in use."""

import asyncio
import fcntl
import hashlib
import itertools
import os
import shutil
import time
from collections.abc import AsyncIterator, Collection
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import IO

from platformdirs import user_cache_path

from repository.disk import save
from repository.errors import InfrastructureError
from repository.private_git import make_git_folder
from sandbox import files

IDLE_SLOTS = 8
IDLE_DAYS = 30
WRITABLE = ("repo", "home", "tmp", "scratch", "logs")
"""A slot's folders that commands can change. They can read `meta`, and see nothing else of it."""


def lock(folder: Path, *, shared: bool = False) -> IO[bytes] | None:
    """Take a folder's lock, unless it is held. Closing the file, or dying, lets it go."""
    path = folder.with_name(folder.name + ".lock")
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    file = path.open("ab")
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            return file
    file.close()
    return None


def stands(held: IO[bytes]) -> bool:
    """Whether a lock is still there, and has not gone with the cache folder."""
    return os.fstat(held.fileno()).st_nlink > 0


async def _await_lock(folder: Path) -> IO[bytes]:
    # Whoever prunes holds it for a moment.
    for _ in range(100):
        if held := lock(folder):
            return held
        await asyncio.sleep(0.02)
    raise InfrastructureError(f"The checkout {note(folder / 'keep')} is in use.")


def delete(folder: Path) -> None:
    """Remove a folder whose lock is held, and the lock."""
    trash = folder.with_name(folder.name + ".trash")
    files.remove(trash)
    with suppress(FileNotFoundError):
        folder.rename(trash)
    files.remove(trash)
    folder.with_name(folder.name + ".lock").unlink(missing_ok=True)


def note(path: Path) -> str | None:
    try:
        return os.fsdecode(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None


class Slot:
    def __init__(self, path: Path, held: IO[bytes], *, resumed: bool) -> None:
        self.path, self.held, self.resumed = path, held, resumed
        for name in (*WRITABLE, "meta", "control"):
            (path / name).mkdir(parents=True, exist_ok=True)
            os.close(files.enter(str(path / name)))

    def keep(self, name: str) -> None:
        save(self.path / "keep", name)

    def show_history(self, commit: str, shallow: Collection[str], objects: str, meta: str) -> None:
        """Give git inside a folder of its own: HEAD and the objects, but no config, remote or hook."""
        view = self.path / "meta/git"
        files.empty(view)
        make_git_folder(view, commit)
        with (view / "config").open("a") as config:
            config.write("[core]\ncheckStat = minimal\n")  # Owners and inodes may look different inside.
        (view / "objects/info/alternates").write_bytes(os.fsencode(objects + "\n"))
        shutil.copy2(self.path / "git/index", view)
        shutil.copy(self.path / "git/info/attributes", view / "info")
        if shallow:
            (view / "shallow").write_text("".join(f"{each}\n" for each in shallow))
        files.remove(self.path / "repo/.git")
        (self.path / "repo/.git").write_bytes(os.fsencode(f"gitdir: {meta}/git\n"))


class Slots:
    """One repository's."""

    def __init__(self, repository: Path) -> None:
        self.repository = repository.resolve()
        self.cache = user_cache_path("overnight").resolve() / "sandboxes"
        self.path = self.cache / hashlib.sha256(os.fsencode(self.repository)).hexdigest()[:12]

    @asynccontextmanager
    async def take(self, keep: str | None = None, kind: str = "slot") -> AsyncIterator[Slot]:
        """The slot that is kept under this name, or else the first free one."""
        kept = None if keep is None else self.kept().get(keep)
        with ExitStack() as stack:
            try:
                path, held = (kept, await _await_lock(kept)) if kept else self.free(kind)
                stack.enter_context(held)
                (self.path / "repository").write_bytes(os.fsencode(self.repository))
                slot = Slot(path, held, resumed=bool(kept))
            except OSError as error:
                raise InfrastructureError(f"No sandbox can be made in {self.cache}: {error}") from error
            yield slot

    def free(self, kind: str) -> tuple[Path, IO[bytes]]:
        """The first folder of this kind that is not in use, and its lock."""
        for number in itertools.count():
            path = self.path / f"{kind}-{number}"
            if not (path / "keep").exists() and (held := lock(path)):
                if not (path / "keep").exists():
                    return path, held
                held.close()
        raise AssertionError

    def kept(self) -> dict[str, Path]:
        return {
            name: path.parent for path in self.path.glob("slot-*/keep") if (name := note(path)) is not None
        }

    def discard(self, keep: str) -> None:
        if path := self.kept().get(keep):
            (path / "keep").unlink(missing_ok=True)

    def prune(self) -> None:
        """Drop spare slots, what killed runs left, and all of a repository that is gone or long unused."""
        for folder in self.cache.glob("*/"):
            # Another process may be pruning too.
            with suppress(OSError):
                repository = note(folder / "repository")
                gone = bool(repository) and not os.path.exists(f"{repository}/objects")
                idle = time.time() - (folder / "repository").stat().st_mtime > IDLE_DAYS * 86400
                for path in {folder / entry.name.partition(".")[0] for entry in folder.glob("*-*")}:
                    spare = path.name.startswith("slot-") and int(path.name[5:]) >= IDLE_SLOTS
                    spare |= path.name.startswith("history-")
                    if (gone or idle or spare) and (held := lock(path)):
                        with held:
                            if gone or not (path / "keep").exists():
                                delete(path)
                if (gone or idle) and not any(folder.glob("*-*")):
                    files.remove(folder)
