"""A task is a spec and hidden tests, and perhaps a starting point, a reference solution and answers."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from platformdirs import user_cache_path
from pydantic import Field, StringConstraints, field_validator

from repository.documents import parse_toml, validate
from repository.errors import BadInput
from repository.git import Git
from repository.spec import read_spec
from sandbox.options import Options

BUNDLED = Path(__file__).with_name("tasks")
IGNORED_NAMES = (".git", "__pycache__", ".pytest_cache", ".DS_Store")
NonEmptyText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class TaskAnswer(Options):
    about: list[NonEmptyText] = Field(
        min_length=1, description="Keywords. Any one of them identifies the question."
    )
    answer: NonEmptyText = Field(description="What the agent is told when it asks.")

    def matches(self, question: str) -> bool:
        return any(_folded(keyword) in _folded(question) for keyword in self.about)


class TaskManifest(Options):
    """The content of `task.toml`."""

    test: str = Field(description="Runs the hidden tests, and writes JUnit XML to `{report}`.")
    written_by: str = Field(default="", description="Who wrote the task, such as `model`.")
    answers: list[TaskAnswer] = Field(default=[], description="To the questions that the spec leaves open.")

    @field_validator("test")
    @classmethod
    def _reports(cls, test: str) -> str:
        if "{report}" not in test:
            raise ValueError("it needs {report}, the path to which it writes JUnit XML")
        return test


@dataclass(frozen=True)
class EvalTask:
    name: str
    folder: Path
    spec: str
    manifest: TaskManifest
    digest: str
    """A hash of all that decides a score. Trials are compared only where it is the same."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        spec_file, file = folder / "spec.md", folder / "task.toml"
        for path in (spec_file, file):
            if not path.is_file():
                raise BadInput(f"The task {folder} has no {path.name}.")
        if not files_in(folder / "hidden"):
            raise BadInput(f"The task {folder} has no tests in hidden/.")
        spec = read_spec(spec_file.read_bytes(), str(spec_file))
        manifest = validate(TaskManifest, parse_toml(file.read_bytes(), str(file)), str(file))
        terms = [spec, manifest.model_dump(exclude={"written_by"}), (folder / "solution").is_dir()]
        digest = hashlib.sha256(repr(terms).encode())
        for part in ("hidden", "start"):
            for name, path in files_in(folder / part).items():
                digest.update(repr((part, name, path.read_bytes().replace(b"\r\n", b"\n"))).encode())
        return cls(Path(os.path.abspath(folder)).name, folder.resolve(), spec, manifest, digest.hexdigest())

    @property
    def has_solution(self) -> bool:
        return (self.folder / "solution").is_dir()

    def create_repository(self, root: Path, *layers: str) -> Git:
        """Make a repository of these folders' files, without their history, which may hold the tests."""
        root.mkdir(parents=True)
        for layer in layers:
            if (source := self.folder / layer).is_dir():
                # Links stay links: one that leads to hidden/ must not bring its content along.
                ignore = shutil.ignore_patterns(*IGNORED_NAMES)
                shutil.copytree(source, root, symlinks=True, ignore=ignore, dirs_exist_ok=True)
        git = Git(root, root / ".git")
        git("init", "--quiet", "--initial-branch", "main", "--template=")
        for setting in ("commit.gpgsign", "core.autocrlf"):
            git("config", setting, "false")
        git("-c", f"core.excludesFile={os.devnull}", "add", "--all")
        if git("ls-files"):
            git("update-ref", "HEAD", git.commit(git("write-tree"), [], "Start"))
        return git


def files_in(folder: Path) -> dict[str, Path]:
    """Return the files under a folder, sorted, by their relative paths."""
    found = {path.relative_to(folder): path for path in sorted(folder.rglob("*")) if path.is_file()}
    return {
        name.as_posix(): path for name, path in found.items() if set(name.parts).isdisjoint(IGNORED_NAMES)
    }


def find_tasks(given: Sequence[str], here: Path) -> list[EvalTask]:
    """Each of `given` is a task's folder, a folder of tasks, or the name of a bundled task."""
    bundled = {folder.name: folder for folder in _task_folders(BUNDLED)}
    folders: list[Path] = [] if given else list(bundled.values())
    for name in given:
        if found := _task_folders(here / name):
            folders += found
        elif name.lower() in bundled:
            folders.append(bundled[name.lower()])
        else:
            raise BadInput(
                f"There is no task in {name}. Give a folder with spec.md, task.toml and hidden/, "
                f"a folder of such folders, or a bundled task: {', '.join(bundled)}."
            )
    tasks: dict[str, EvalTask] = {}
    for task in map(EvalTask.read, folders):
        if (other := tasks.setdefault(task.name.lower(), task)).folder != task.folder:
            raise BadInput(f"Two tasks are named {task.name}: {other.folder} and {task.folder}. Rename one.")
    return list(tasks.values())


def _task_folders(folder: Path) -> list[Path]:
    """Return the folder if it is a task, or else the tasks in it. Incomplete ones count, to be reported."""

    def is_task(path: Path) -> bool:
        return (path / "task.toml").exists() or (path / "hidden").is_dir()

    return [folder] if is_task(folder) else [path for path in sorted(folder.glob("*/")) if is_task(path)]


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def folders_to_hide(tasks: Sequence[EvalTask], results: Path) -> list[str]:
    """Return every folder from which an agent could learn a task's tests, solution or answers.

    The results and the sandboxes' cache are among them, as they hold other trials' work and test output.
    """
    task_folders = [BUNDLED, *(task.folder for task in tasks)]
    folders = [*task_folders, *_installed_copies(), results, user_cache_path("overnight")]
    folders += [task.folder / part for task in tasks for part in ("hidden", "solution")]
    for task_folder in task_folders:
        folders += [parent / ".git" for parent in task_folder.parents if (parent / ".git").is_dir()]
        with suppress(BadInput):
            if git := Git.find(task_folder):
                folders.append(git.common)
    real = {folder.resolve() for folder in folders}
    return sorted(str(folder) for folder in real if real.isdisjoint(folder.parents))


def _installed_copies() -> Iterator[Path]:
    """The bundled tasks of each Overnight on PATH, which need not be the one that is running."""
    for folder in os.get_exec_path():
        prefix = Path(os.path.realpath(Path(folder, "overnight"))).parent.parent
        for packages in ("lib*/python3*/*-packages", "versions/*/lib/python3*/site-packages"):
            yield from prefix.glob(f"{packages}/overnight/evaluation/tasks")
