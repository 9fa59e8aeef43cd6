"""Allows one run at a time in a repository, and lets other processes see whether one is under way.

The operating system frees an `flock` however its holder ends. It is used directly because observers need
a shared lock that they can wait for, which the `filelock` package does not offer on the same file.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

from repository.errors import BadInput

RUN_LOCK = "run.lock"


@contextmanager
def holding(path: Path, refusal: str, wait_seconds: float = 0) -> Iterator[None]:
    """Hold an exclusive lock on the file, or raise `BadInput(refusal)` if another process has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + wait_seconds
    with path.open("ab") as file:
        while not _try_lock(file, fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                raise BadInput(refusal)
            time.sleep(0.05)
        os.utime(path)
        yield


def only_run(state: Path) -> AbstractContextManager[None]:
    """Take the run lock. It waits a second, because an observer may hold the lock for a moment."""
    refusal = "Overnight is already running in this repository. See `overnight watch`."
    return holding(state / RUN_LOCK, refusal, wait_seconds=1)


def is_running(state: Path) -> bool:
    try:
        with (state / RUN_LOCK).open("rb") as file:
            return not _try_lock(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def wait_for_run_to_end(state: Path) -> None:
    """Block until no process holds the run lock. This also notices a run that was killed."""
    with suppress(FileNotFoundError), (state / RUN_LOCK).open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)


def run_lock_taken_at(state: Path) -> float:
    """Return when the run lock was last taken, in seconds since the epoch, or 0 if it never was."""
    try:
        return (state / RUN_LOCK).stat().st_mtime
    except FileNotFoundError:
        return 0


def _try_lock(file: IO[bytes], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
