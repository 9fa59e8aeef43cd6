"""Finding and ending what a command started, however it detached itself."""

from __future__ import annotations

import ctypes
import os
import resource
import sys
import time
from collections.abc import Set
from contextlib import suppress
from signal import SIGKILL

LINUX = sys.platform == "linux"
PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 4, 36


def become_supervisor() -> None:
    """Become the parent of orphaned daemons, and keep commands from reading this process's memory."""
    if LINUX:
        for option, value in ((PR_SET_CHILD_SUBREAPER, 1), (PR_SET_DUMPABLE, 0)):
            ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def limit_count(count: int) -> None:
    """Limit the number of processes. Before Linux 5.14 all of the user's would count, so none is set."""
    release = os.uname().release.replace("-", ".").split(".")
    now, _ = resource.getrlimit(resource.RLIMIT_NPROC)
    if (int(release[0]), int(release[1])) >= (5, 14) and not 0 <= now < count:
        resource.setrlimit(resource.RLIMIT_NPROC, (count, count))


def running() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()} if LINUX else set()


def send(pid: int, signal: int) -> None:
    with suppress(OSError):
        os.kill(pid, signal)


def kill_descendants(leader: int, existing: set[int]) -> None:
    """Kill the guest's descendants, except for those in `existing` and their own descendants.

    Where there is no /proc to find them by, kill the process group of `leader`.
    """
    if not LINUX:
        send(-leader, SIGKILL)
        return
    deadline = time.monotonic() + 5
    while (alive := descendants(existing)) and time.monotonic() < deadline:
        for pid in alive:
            send(pid, SIGKILL)
        time.sleep(0.001)


def started_by(leader: int, variable: bytes) -> list[int]:
    """Return the processes in the session of `leader` or with this `NAME=value`, and their descendants."""
    found = []
    for pid in descendants():
        try:
            if os.getsid(pid) == leader:
                found.append(pid)
                continue
            with open(f"/proc/{pid}/environ", "rb") as file:
                if variable in file.read().split(b"\0"):
                    found.append(pid)
        except OSError:
            continue
    return list({*found, *descendants(ancestors=found)})


def descendants(skip: Set[int] = frozenset(), ancestors: list[int] | None = None) -> list[int]:
    """Return the living descendants of the guest or of `ancestors`, without those at or below `skip`."""
    children: dict[int, list[int]] = {}
    for pid in running() - skip:
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                state, parent, _ = file.read().rpartition(b")")[2].split(None, 2)
        except (OSError, ValueError):
            continue
        if state != b"Z":
            children.setdefault(int(parent), []).append(pid)
    roots = [os.getpid()] if ancestors is None else ancestors
    found = list(roots)
    for pid in found:
        found += children.pop(pid, ())
    return found[len(roots) :]
