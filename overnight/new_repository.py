"""The repository for `init`. If `init` fails, only what it made for itself is removed."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from overnight.locks import is_running
from repository.git import Git


@contextmanager
def open_repository(folder: Path) -> Iterator[Git]:
    """The folder's repository. One that has to be made is removed again, unless anybody has used it."""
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


def _remove_if_unused(git: Git, at_first: dict[Path, bytes]) -> None:
    """A commit, a staged file, a remote or a hook is a use, and so is another `init` that is under way."""
    with suppress(OSError):
        if _contents(git) == at_first and not is_running(git.state):
            shutil.rmtree(git.common)


def _contents(git: Git) -> dict[Path, bytes]:
    """The files in `.git`, except Overnight's state and the objects, whose use shows in other files."""
    tops = [path for path in git.common.iterdir() if path not in (git.state, git.common / "objects")]
    return {path: path.read_bytes() for top in tops for path in (top, *top.rglob("*")) if path.is_file()}
