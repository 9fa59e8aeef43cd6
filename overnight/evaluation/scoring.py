"""Running a task's hidden tests on a clean checkout. They never enter git, and no agent is running."""

import os
import secrets
import shlex
import tempfile
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from gate import junit
from overnight.evaluation.record import Score
from overnight.evaluation.task import Task, files_in
from overnight.settings import Settings
from repository.errors import BadInput
from repository.git import Git
from repository.layout import Layout
from repository.text import clip, few
from sandbox import files
from sandbox.pool import SandboxPool
from sandbox.protocol import Sandbox

PYTEST = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")
"""All pure Python, so they work on whichever Python the project or the image has."""
NO_SETUP, NO_REPORT = "init.sh failed in a clean checkout", "the hidden tests left no report"


async def score(task: Task, git: Git, commit: str | None, settings: Settings) -> tuple[Score, str]:
    """The score, and what the commands printed."""
    commit = commit or git.empty_commit()
    tracked, modules = git.files(commit), _pytest_modules()
    options = settings.model_copy(update={"mounts": (*settings.mounts, *modules)})
    sandboxes = SandboxPool(git, options, settings.budget.setup_seconds)
    async with sandboxes, sandboxes.open(commit) as box:
        trouble = output = ""
        # The second go tells a passing failure of the network from a script that doesn't work.
        if Layout.of(tracked).setup in tracked and not (await box.setup()).ok:
            again = await box.setup()
            trouble, output = ("", "") if again.ok else (NO_SETUP, again.output)
        await _put_in(box, task, modules)
        report = f"{box.scratch}/{secrets.token_hex(8)}.xml"
        await box.run(f"export PYTHONPATH={box.scratch}/python", 30)
        done = await box.run(task.manifest.test.replace("{report}", report), settings.budget.gate_seconds)
        output += done.output + "\nThe hidden tests ran out of time." * (done.status is None)
        try:
            cases = junit.parse(await box.read(report), box.root)
        except (OSError, junit.Unreadable) as error:
            return Score(trouble=trouble or NO_REPORT), f"{output}\nThere is no report to read: {error}"
    failed = {case.id for case in cases if case.real and case.outcome != "passed"}
    passed = {case.id for case in cases if case.real} - failed
    return Score(passed=sorted(passed), failed=sorted(failed), trouble=trouble), output


async def expected_tests(task: Task, settings: Settings, parent: Path) -> list[str]:
    """The hidden tests' ids. The reference solution must pass them here, before any money is spent."""
    scratch = Path(tempfile.mkdtemp(prefix="reference-", dir=parent))
    try:
        git = task.repository(scratch / "repo", "start", "solution")
        found, output = await score(task, git, git.resolve("HEAD"), settings)
    finally:
        files.remove(scratch)
    if task.has_solution and (found.failed or not found.passed):
        what = f"fails {few(found.failed, 3)}" if found.failed else "passes no test"
        raise BadInput(
            f"In this sandbox the reference solution of {task.name} {what}, so no trial could be scored.\n"
            f"{clip(output, 2000)}"
        )
    return sorted([*found.passed, *found.failed])


async def _put_in(box: Sandbox, task: Task, modules: list[str]) -> None:
    """The hidden tests, in place of any of the agent's, and Overnight's own pytest."""
    python = f"{box.scratch}/python"
    await box.run(f"chmod -R u+rwX hidden; rm -rf hidden {python}", 60)
    await box.run(f"mkdir {python} && ln -s {shlex.join(modules)} {python}", 30)
    for name, path in files_in(task.folder / "hidden").items():
        await box.write(f"hidden/{name}", path.read_bytes())
        if os.access(path, os.X_OK):
            await box.run(f"chmod +x {shlex.quote(f'hidden/{name}')}", 30)


@cache
def _pytest_modules() -> list[str]:
    """Each one's top folders and files. Its metadata is among them, which pluggy reads its version from."""
    found = set()
    for package in map(distribution, PYTEST):
        tops = {file.parts[0] for file in package.files or ()} - {"..", "__pycache__"}
        found |= {os.path.realpath(str(package.locate_file(top))) for top in tops}
    return sorted(found)
