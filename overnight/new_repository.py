"""Finds or creates the repository for `init`. If `init` fails, only what it created is removed."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from overnight.locks import is_running
from repository.git import Git


@contextmanager
def open_repository(folder: Path) -> Iterator[Git]:
    """Yield the folder's repository. A newly created one is removed at the end, unless it was used."""
    git = Git.find(folder) if folder.exists() else None
    # A folder in which the enclosing repository tracks nothing is a project of its own.
    if git and (git.root == folder.resolve() or Git(folder, git.common)("ls-files")):
        yield git
        return
    git = Git(folder.resolve(), folder.resolve() / ".git")
    with ExitStack() as undo:
        for path in reversed([git.root, *git.root.parents]):
            if not path.exists():
                path.mkdir()
                undo.callback(_remove_if_empty, path)
        is_new = not os.path.lexists(git.common)
        git("init", "--quiet", "--initial-branch", git.ask("config", "init.defaultBranch") or "main")
        if is_new:
            undo.callback(_remove_if_unused, git, _contents(git))
        yield git


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _remove_if_unused(git: Git, original_contents: dict[Path, bytes]) -> None:
    """Remove `.git`, unless it gained a commit, staged file, remote or hook, or another `init` runs in it."""
    with suppress(OSError):
        if _contents(git) == original_contents and not is_running(git.state):
            shutil.rmtree(git.common)


def _contents(git: Git) -> dict[Path, bytes]:
    """Read the files in `.git`, except Overnight's state and the objects, which other files refer to."""
    tops = [path for path in git.common.iterdir() if path not in (git.state, git.common / "objects")]
    return {path: path.read_bytes() for top in tops for path in (top, *top.rglob("*")) if path.is_file()}
