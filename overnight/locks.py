"""One run at a time in a repository. The operating system frees a lock, however its holder ends."""

import fcntl
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from repository.errors import BadInput

RUN_LOCK = "run.lock"


@contextmanager
def holding(path: Path, refusal: str, wait_seconds: float = 0) -> Iterator[None]:
    from filelock import FileLock, Timeout

    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path, timeout=wait_seconds))
        except Timeout:
            raise BadInput(refusal) from None
        yield


def only_run(state: Path) -> AbstractContextManager[None]:
    refusal = "Overnight is already running in this repository. See `overnight watch`."
    return holding(state / RUN_LOCK, refusal, wait_seconds=1)


def is_running(state: Path) -> bool:
    """This holds the lock for microseconds, which a run that is starting waits out."""
    try:
        with (state / RUN_LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
