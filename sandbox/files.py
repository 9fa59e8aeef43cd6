"""Inspecting and removing files that an agent may have left in any state. No link is ever followed."""

import os
import stat
import time
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

LONGEST_TICK_SECONDS = 2
FOLDER = 0
"""The fingerprint of every folder."""
StatCache = dict[str, int]
"""Maps a relative path to its fingerprint, which is a number that changes whenever the file does."""


class Scan(NamedTuple):
    """How a folder differs from its stat cache."""

    changed: list[str]
    """Known paths that have another fingerprint now. A file may have become a folder, or the reverse."""
    missing: list[str]
    """Known paths that are gone."""
    unknown: list[str]
    """Paths that are not in the stat cache. The contents of an unknown folder are not listed."""


def _fingerprint(status: os.stat_result) -> int:
    if stat.S_ISDIR(status.st_mode):
        return FOLDER
    # Every write, rename, link and chmod updates ctime, and no program can set it back.
    return status.st_ctime_ns + status.st_ino + (status.st_size << 20)


def fingerprints(root: str, paths: Iterable[str]) -> StatCache:
    """Return the fingerprints of these files, once any further change is sure to alter them."""
    found, newest = {}, 0
    for path in paths:
        status = os.lstat(f"{root}/{path}")
        found[path], newest = _fingerprint(status), max(newest, status.st_ctime_ns)
    # File times advance in clock ticks, and on some file systems in seconds. Wait for the next one.
    deadline = time.monotonic() + LONGEST_TICK_SECONDS
    while found and _now(root) <= newest and time.monotonic() < deadline:
        time.sleep(0.001)
    return found


def _now(folder: str) -> int:
    """Return the time that this folder's file system would give to a change made now."""
    os.chmod(folder, stat.S_IMODE(os.lstat(folder).st_mode))
    return os.lstat(folder).st_ctime_ns


def scan(root: str, known: Mapping[str, int], skip: Container[str] = (), *, reset: bool = False) -> Scan:
    """Compare a folder with its stat cache. `reset` also gives known folders their ordinary permissions."""
    changed, unknown, folders = [], [], [""]
    found = []
    for prefix in folders:
        descriptor = open_folder(f"{root}/{prefix}", reset=reset)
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
                if _fingerprint(status) != expected:
                    changed.append(path)
                elif expected == FOLDER:
                    folders.append(path + "/")
        finally:
            os.close(descriptor)
    missing = sorted(known.keys() - found) if len(found) < len(known) else []
    return Scan(changed, missing, unknown)


def open_folder(folder: str, *, reset: bool = False) -> int:
    """Open a folder, after taking back the owner's rights to it."""
    mode = stat.S_IMODE(os.lstat(folder).st_mode)
    wanted = 0o755 if reset else mode | 0o700
    if mode != wanted:
        os.chmod(folder, wanted)
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY)


def children(folder: str) -> list[str]:
    os.close(open_folder(folder))
    return os.listdir(folder)


def is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def walk(root: str) -> list[str]:
    """Return every path below a folder, parents first."""
    paths = children(root)
    for path in paths:
        if is_folder(f"{root}/{path}"):
            paths += [f"{path}/{name}" for name in children(f"{root}/{path}")]
    return paths


def remove(path: str | os.PathLike[str]) -> None:
    """Remove whatever is at this path, whatever its permissions and depth."""
    path = os.fspath(path)
    if not is_folder(path):
        if os.path.lexists(path):
            os.unlink(path)
        return
    # One descriptor moves down and up, so that neither path length nor recursion limits the depth.
    here = open_folder(path)
    # Each entry has the name of a folder on the way down, and the names that are still in it.
    stack: list[tuple[str, list[str]]] = [("", os.listdir(here))]
    try:
        while stack[-1][1] or len(stack) > 1:
            remaining = stack[-1][1]
            if not remaining:
                here = _change_folder(here, "..")
                os.rmdir(stack.pop()[0], dir_fd=here)
                continue
            name = remaining.pop()
            if stat.S_ISDIR(os.lstat(name, dir_fd=here).st_mode):
                os.chmod(name, 0o700, dir_fd=here)
                here = _change_folder(here, name)
                stack.append((name, os.listdir(here)))
            else:
                os.unlink(name, dir_fd=here)
    finally:
        os.close(here)
    os.rmdir(path)


def _change_folder(here: int, name: str) -> int:
    there = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=here)
    os.close(here)
    return there


def empty(folder: str | os.PathLike[str]) -> None:
    """Make sure that this folder exists and holds nothing."""
    os.makedirs(folder, exist_ok=True)
    os.close(open_folder(os.fspath(folder), reset=True))
    for name in os.listdir(folder):
        remove(f"{folder}/{name}")


def parents(paths: Iterable[str]) -> set[str]:
    """Return all folders above these relative paths."""
    found: set[str] = set()
    for path in paths:
        parent = path.rpartition("/")[0]
        while parent and parent not in found:
            found.add(parent)
            parent = parent.rpartition("/")[0]
    return found
