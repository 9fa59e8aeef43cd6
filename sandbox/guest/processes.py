"""Finding and ending what a command started, however it detached itself."""

from __future__ import annotations

import os
import sys
import time
from _signal import SIGKILL  # type: ignore[import-not-found]

LINUX = sys.platform == "linux"
PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 4, 36


def take_charge() -> None:
    """Keep daemons below this process, and commands away from its memory and descriptors."""
    if LINUX:
        import ctypes

        for option, value in ((PR_SET_CHILD_SUBREAPER, 1), (PR_SET_DUMPABLE, 0)):
            ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def limit(count: int) -> None:
    """From Linux 5.14 this counts the user namespace's processes, and not all of the user's."""
    import resource

    release = os.uname().release.replace("-", ".").split(".")
    now, _ = resource.getrlimit(resource.RLIMIT_NPROC)
    if (int(release[0]), int(release[1])) >= (5, 14) and not 0 <= now < count:
        resource.setrlimit(resource.RLIMIT_NPROC, (count, count))


def running() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()} if LINUX else set()


def send(pid: int, signal: int) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.kill(pid, signal)
    except OSError:
        pass


def end(leader: int, spared: set[int]) -> None:
    """Kill the guest's descendants, but for those in `spared` and theirs. Without /proc: `leader`'s group."""
    if not LINUX:
        send(-leader, SIGKILL)
        return
    deadline = time.monotonic() + 5
    while (doomed := descendants(spared)) and time.monotonic() < deadline:
        for pid in doomed:
            send(pid, SIGKILL)
        time.sleep(0.001)


def family(leader: int, variable: bytes) -> list[int]:
    """What a command started: those in its session or with its `NAME=value`, and their descendants."""
    found = []
    for pid in descendants(set()):
        try:
            if os.getsid(pid) == leader:
                found.append(pid)
                continue
            with open(f"/proc/{pid}/environ", "rb") as file:
                found += [pid] * (variable in file.read().split(b"\0"))
        except OSError:
            continue
    return list({*found, *descendants(set(), found)})


def descendants(spared: set[int], ancestors: list[int] | None = None) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in running() - spared:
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
