"""The folders in the user's cache where sandboxes keep their files.

Each repository has one folder there. It holds working directories (`slot-N`), which one sandbox after another
reuses, cached environments (`env-HASH`) and copies of the history (`history-N`). Each of those has a lock
file beside it, which is locked while the folder is in use.
"""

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

MAX_IDLE_WORKDIRS = 8
IDLE_DAYS = 30
WRITABLE = ("repo", "home", "tmp", "scratch", "logs")
"""The folders of a working directory that commands can change. They can also read `meta`."""


def lock(folder: Path, *, shared: bool = False) -> IO[bytes] | None:
    """Lock a folder, or return None if it is locked. The lock ends with the file or with this process."""
    path = folder.with_name(folder.name + ".lock")
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    file = path.open("ab")
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            return file
    file.close()
    return None


def lock_exists(held: IO[bytes]) -> bool:
    """Tell whether a lock file is still there. The user may have deleted the cache folder."""
    return os.fstat(held.fileno()).st_nlink > 0


async def _wait_for_lock(folder: Path) -> IO[bytes]:
    # Another process may hold the lock for a moment while it prunes the cache.
    for _ in range(100):
        if held := lock(folder):
            return held
        await asyncio.sleep(0.02)
    raise InfrastructureError(f"The checkout {read_text_or_none(folder / 'keep')} is in use.")


def delete_folder(folder: Path) -> None:
    """Remove a folder and its lock file. The caller holds the lock."""
    trash = folder.with_name(folder.name + ".trash")
    files.remove(trash)
    with suppress(FileNotFoundError):
        folder.rename(trash)
    files.remove(trash)
    folder.with_name(folder.name + ".lock").unlink(missing_ok=True)


def read_text_or_none(path: Path) -> str | None:
    """Return the text of a small file, or None if there is no such file."""
    try:
        return os.fsdecode(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None


class Workdir:
    """The working directory of one sandbox: its checkout, its home folder and its temporary files."""

    def __init__(self, path: Path, *, resumed: bool) -> None:
        self.path = path
        self.resumed = resumed
        """Whether it was kept under a name, so that its files must stay as they are."""
        for name in (*WRITABLE, "meta", "control"):
            (path / name).mkdir(parents=True, exist_ok=True)
            os.close(files.open_folder(str(path / name)))

    def keep(self, name: str) -> None:
        """Reserve it under this name until the name is discarded."""
        save(self.path / "keep", name)

    def clear_temporary_files(self) -> None:
        for name in ("tmp", "scratch", "logs", "control"):
            files.empty(self.path / name)

    def expose_git(self, commit: str, shallow: Collection[str], objects: str, meta: str) -> None:
        """Give commands a git folder with HEAD and the history, but none of the user's config or hooks.

        `objects` and `meta` are paths as commands see them.
        """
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


class RepositoryCache:
    """One repository's part of the cache folder."""

    def __init__(self, repository: Path) -> None:
        self.repository = repository.resolve()
        self.root = user_cache_path("overnight").resolve() / "sandboxes"
        self.path = self.root / hashlib.sha256(os.fsencode(self.repository)).hexdigest()[:12]

    @asynccontextmanager
    async def take(self, keep: str | None = None, kind: str = "slot") -> AsyncIterator[Workdir]:
        """Lock the working directory that is kept under this name, or else the first free one."""
        kept = None if keep is None else self.kept().get(keep)
        with ExitStack() as stack:
            try:
                path, held = (kept, await _wait_for_lock(kept)) if kept else self.lock_free_folder(kind)
                stack.enter_context(held)
                (self.path / "repository").write_bytes(os.fsencode(self.repository))
                workdir = Workdir(path, resumed=kept is not None)
            except OSError as error:
                raise InfrastructureError(f"No sandbox can be made in {self.root}: {error}") from error
            yield workdir

    def lock_free_folder(self, kind: str) -> tuple[Path, IO[bytes]]:
        """Return the first folder of this kind that is neither in use nor kept, with its lock."""
        for number in itertools.count():
            path = self.path / f"{kind}-{number}"
            if not (path / "keep").exists() and (held := lock(path)):
                # Another process may have kept it just before it was locked here.
                if not (path / "keep").exists():
                    return path, held
                held.close()
        raise AssertionError

    def kept(self) -> dict[str, Path]:
        return {
            name: path.parent
            for path in self.path.glob("slot-*/keep")
            if (name := read_text_or_none(path)) is not None
        }

    def discard(self, keep: str) -> None:
        if path := self.kept().get(keep):
            (path / "keep").unlink(missing_ok=True)

    def prune(self) -> None:
        """Remove what killed runs left, surplus working directories, and the caches of unused projects."""
        for folder in self.root.glob("*/"):
            # Another process may be pruning too.
            with suppress(OSError):
                repository = read_text_or_none(folder / "repository")
                gone = bool(repository) and not os.path.exists(f"{repository}/objects")
                idle = time.time() - (folder / "repository").stat().st_mtime > IDLE_DAYS * 86400
                for path in {folder / entry.name.partition(".")[0] for entry in folder.glob("*-*")}:
                    surplus = path.name.startswith("slot-") and int(path.name[5:]) >= MAX_IDLE_WORKDIRS
                    leftover = path.name.startswith("history-")
                    if (gone or idle or surplus or leftover) and (held := lock(path)):
                        with held:
                            if gone or not (path / "keep").exists():
                                delete_folder(path)
                if (gone or idle) and not any(folder.glob("*-*")):
                    files.remove(folder)
