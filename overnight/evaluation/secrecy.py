"""Every folder from which an agent could learn a task's tests, solution or answers."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from overnight.evaluation.task import BUNDLED, Task
from repository.errors import BadInput
from repository.git import Git


def to_hide(tasks: Sequence[Task], results: Path) -> list[str]:
    """The results and the sandboxes' cache are among them: they hold other trials' work and test output."""
    homes = [BUNDLED, *(task.folder for task in tasks)]
    folders = [*homes, *_installed_copies(), results, user_cache_path("overnight")]
    folders += [task.folder / part for task in tasks for part in ("hidden", "solution")]
    for home in homes:
        folders += [parent / ".git" for parent in home.parents if (parent / ".git").is_dir()]
        with suppress(BadInput):
            folders += [git.common] if (git := Git.find(home)) else []
    real = {folder.resolve() for folder in folders}
    return sorted(str(folder) for folder in real if real.isdisjoint(folder.parents))


def _installed_copies() -> Iterator[Path]:
    """The bundled tasks of each Overnight on PATH, which need not be the one that is running."""
    for folder in os.get_exec_path():
        prefix = Path(os.path.realpath(Path(folder, "overnight"))).parent.parent
        for packages in ("lib*/python3*/*-packages", "versions/*/lib/python3*/site-packages"):
            yield from prefix.glob(f"{packages}/overnight/evaluation/tasks")
