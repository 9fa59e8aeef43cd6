"""Which of an agent's new files belong in a snapshot."""

import os
import re
import stat
from collections.abc import Iterator

from repository.exclusions import GENERATED_MARKERS
from repository.private_git import LITTER, PrivateGit
from sandbox import files

GIT_OWN = re.compile(r"(?i)(^|[/\\])(\.git|git~1)[. ]*([:\\].*)?$")
"""Names that git refuses to store."""


def new_files(git: PrivateGit, root: str, level: list[str]) -> list[str]:
    """The files at and below these paths that are not ignored, found one level of folders at a time."""
    found = []
    while level := [
        path
        for path in level
        if path.rpartition("/")[2] not in LITTER
        and not GIT_OWN.search(path)
        and (files.is_folder(f"{root}/{path}") or is_storable(f"{root}/{path}"))
    ]:
        ignored = git.ignored(level)
        wanted, level = [path for path in level if path not in ignored], []
        for path in wanted:
            if files.is_folder(f"{root}/{path}"):
                level += [f"{path}/{name}" for name in files.children(f"{root}/{path}")]
            else:
                found.append(path)
    return found


def files_below(root: str, paths: list[str]) -> Iterator[str]:
    """The files at and below these paths, the shallowest first, without dependencies and caches."""
    queue = list(paths)
    for path in queue:
        if path.rpartition("/")[2] in LITTER or GIT_OWN.search(path):
            continue
        if files.is_folder(f"{root}/{path}"):
            names = files.children(f"{root}/{path}")
            if set(names).isdisjoint(GENERATED_MARKERS):
                queue += [f"{path}/{name}" for name in names]
        elif is_storable(f"{root}/{path}"):
            yield path


def is_storable(path: str) -> bool:
    """Whether git can store it. A file is made readable, and a pipe that git would wait on is removed."""
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError:
        return False
    if stat.S_ISREG(mode) and not mode & stat.S_IRUSR:
        os.chmod(path, mode | stat.S_IRUSR)
    if stat.S_ISFIFO(mode) and path.lower().endswith((".gitignore", ".gitattributes")):
        os.unlink(path)
    return stat.S_ISREG(mode) or (stat.S_ISLNK(mode) and not path.lower().endswith("/.gitmodules"))
