"""Looking at and removing files that an agent may have left in any state. No link is ever followed."""

import os
import stat
import threading
import time
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

LONGEST_TICK_SECONDS = 2
FOLDER = 0
"""The mark of every folder."""
Marks = dict[str, int]
"""By relative path, a number that changes whenever the file does."""
ONE_SURVEY = threading.Lock()
"""Two at once would pass Python's own lock back and forth at each file, and take three times as long."""


class Survey(NamedTuple):
    changed: list[str]
    """Known paths that are not as they were marked, and maybe of another kind."""
    missing: list[str]
    unknown: list[str]
    """Without what is inside them."""


def mark(status: os.stat_result) -> int:
    # No program can set ctime, and every write, rename, link and chmod does.
    if stat.S_ISDIR(status.st_mode):
        return FOLDER
    return status.st_ctime_ns + status.st_ino + (status.st_size << 20)


def marks(root: str, paths: Iterable[str]) -> Marks:
    """Mark these files, so that even a change made at once afterwards shows."""
    marked, newest = {}, 0
    for path in paths:
        status = os.lstat(f"{root}/{path}")
        marked[path], newest = mark(status), max(newest, status.st_ctime_ns)
    # File times move in clock ticks, and on some file systems in seconds.
    deadline = time.monotonic() + LONGEST_TICK_SECONDS
    while newest and _now(root) <= newest and time.monotonic() < deadline:
        time.sleep(0.001)
    return marked


def _now(folder: str) -> int:
    """The time that its file system gives a change."""
    os.chmod(folder, stat.S_IMODE(os.lstat(folder).st_mode))
    return os.lstat(folder).st_ctime_ns


def survey(root: str, known: Mapping[str, int], skip: Container[str] = (), *, reset: bool = False) -> Survey:
    """Compare a folder with its marks. `reset` gives known folders their ordinary permissions again."""
    with ONE_SURVEY:
        return _survey(root, known, skip, reset)


def _survey(root: str, known: Mapping[str, int], skip: Container[str], reset: bool) -> Survey:
    changed, unknown, folders = [], [], [""]
    found = []
    for prefix in folders:
        descriptor = enter(f"{root}/{prefix}", reset=reset)
        try:
            for name in os.listdir(descriptor):
                path = prefix + name
                expected = known.get(path)
                if expected is None:
                    if path not in skip:
                        unknown.append(path)
                    continue
                try:
                    status = os.lstat(name, dir_fd=descriptor)
                except FileNotFoundError:
                    continue
                found.append(path)
                if mark(status) != expected:
                    changed.append(path)
                elif expected == FOLDER:
                    folders.append(path + "/")
        finally:
            os.close(descriptor)
    missing = sorted(known.keys() - found) if len(found) < len(known) else []
    return Survey(changed, missing, unknown)


def enter(folder: str, *, reset: bool = False) -> int:
    """Open a folder, after taking back the owner's rights to it."""
    mode = stat.S_IMODE(os.lstat(folder).st_mode)
    wanted = 0o755 if reset else mode | 0o700
    if mode != wanted:
        os.chmod(folder, wanted)
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY)


def children(folder: str) -> list[str]:
    os.close(enter(folder))
    return os.listdir(folder)


def is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def walk(root: str) -> list[str]:
    """Every path below a folder, parents first."""
    paths = children(root)
    for path in paths:
        if is_folder(f"{root}/{path}"):
            paths += [f"{path}/{name}" for name in children(f"{root}/{path}")]
    return paths


def remove(path: str | os.PathLike[str]) -> None:
    """Remove whatever is there, however locked or deep."""
    path = os.fspath(path)
    if not is_folder(path):
        if os.path.lexists(path):
            os.unlink(path)
        return
    # One descriptor moves down and up, so that neither path length nor recursion limits the depth.
    here = enter(path)
    trail: list[tuple[str, list[str]]] = [("", os.listdir(here))]
    try:
        while trail[-1][1] or len(trail) > 1:
            if not trail[-1][1]:
                here = _move(here, "..")
                os.rmdir(trail.pop()[0], dir_fd=here)
            elif stat.S_ISDIR(os.lstat(name := trail[-1][1].pop(), dir_fd=here).st_mode):
                os.chmod(name, 0o700, dir_fd=here)
                here = _move(here, name)
                trail.append((name, os.listdir(here)))
            else:
                os.unlink(name, dir_fd=here)
    finally:
        os.close(here)
    os.rmdir(path)


def _move(here: int, name: str) -> int:
    there = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=here)
    os.close(here)
    return there


def empty(folder: str | os.PathLike[str]) -> None:
    """Make sure that this folder exists and holds nothing."""
    os.makedirs(folder, exist_ok=True)
    os.close(enter(os.fspath(folder), reset=True))
    for name in os.listdir(folder):
        remove(f"{folder}/{name}")


def parents(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in found:
            found.add(path)
    return found
