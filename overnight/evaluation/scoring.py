"""Runs a task's hidden tests on a clean checkout, once no agent is running. The tests never enter git."""

import os
import secrets
import shlex
import tempfile
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from gate import junit
from overnight.evaluation.task import EvalTask, files_in
from overnight.evaluation.trial import TrialScore
from overnight.settings import Settings
from repository.errors import BadInput
from repository.git import Git
from repository.layout import Layout
from repository.text import clip, few
from repository.threads import in_thread
from sandbox import files
from sandbox.pool import SandboxPool
from sandbox.protocol import Sandbox

PYTEST = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")
"""The packages that pytest needs. They are pure Python, so they work with any Python in the sandbox."""
NO_SETUP = "init.sh failed in a clean checkout"
NO_REPORT = "the hidden tests left no report"


async def score(task: EvalTask, git: Git, commit: str | None, settings: Settings) -> tuple[TrialScore, str]:
    """Return the commit's score, and what the commands printed."""
    commit = commit or await in_thread(git.empty_commit)
    tracked = await in_thread(git.files, commit)
    modules = _pytest_modules()
    options = settings.model_copy(update={"mounts": (*settings.mounts, *modules)})
    sandboxes = SandboxPool(git, options, settings.budget.setup_seconds)
    async with sandboxes, sandboxes.open(commit) as sandbox:
        trouble = output = ""
        # The script gets a second try, in case the network failed only briefly.
        if Layout.of(tracked).setup in tracked and not (await sandbox.setup()).ok:
            again = await sandbox.setup()
            if not again.ok:
                trouble, output = NO_SETUP, again.output
        await _install_hidden_tests(sandbox, task, modules)
        report = f"{sandbox.scratch}/{secrets.token_hex(8)}.xml"
        await sandbox.run(f"export PYTHONPATH={sandbox.scratch}/python", 30)
        done = await sandbox.run(task.manifest.test.replace("{report}", report), settings.budget.gate_seconds)
        output += done.output
        if done.status is None:
            output += "\nThe hidden tests ran out of time."
        try:
            cases = junit.parse(await sandbox.read(report), sandbox.root)
        except (OSError, junit.Unreadable) as error:
            return TrialScore(trouble=trouble or NO_REPORT), f"{output}\nThere is no report to read: {error}"
    failed = {case.id for case in cases if case.real and case.outcome != "passed"}
    passed = {case.id for case in cases if case.real} - failed
    return TrialScore(passed=sorted(passed), failed=sorted(failed), trouble=trouble), output


async def expected_tests(task: EvalTask, settings: Settings, parent: Path) -> list[str]:
    """Return the hidden tests' ids. The reference solution must pass them, before any money is spent."""
    scratch = Path(tempfile.mkdtemp(prefix="reference-", dir=parent))
    try:
        git = await in_thread(task.create_repository, scratch / "repo", "start", "solution")
        found, output = await score(task, git, await in_thread(git.resolve, "HEAD"), settings)
    finally:
        files.remove(scratch)
    if task.has_solution and (found.failed or not found.passed):
        what = f"fails {few(found.failed, 3)}" if found.failed else "passes no test"
        raise BadInput(
            f"In this sandbox the reference solution of {task.name} {what}, so no trial could be scored.\n"
            f"{clip(output, 2000)}"
        )
    return sorted([*found.passed, *found.failed])


async def _install_hidden_tests(sandbox: Sandbox, task: EvalTask, modules: list[str]) -> None:
    """Replace any `hidden/` of the agent's with the task's, and link Overnight's own pytest."""
    python = f"{sandbox.scratch}/python"
    await sandbox.run(f"chmod -R u+rwX hidden; rm -rf hidden {python}", 60)
    await sandbox.run(f"mkdir {python} && ln -s {shlex.join(modules)} {python}", 30)
    for name, path in files_in(task.folder / "hidden").items():
        await sandbox.write(f"hidden/{name}", path.read_bytes())
        if os.access(path, os.X_OK):
            await sandbox.run(f"chmod +x {shlex.quote(f'hidden/{name}')}", 30)


@cache
def _pytest_modules() -> list[str]:
    """Return the top folders and files of pytest's packages, with the metadata that pluggy reads."""
    found = set()
    for package in map(distribution, PYTEST):
        tops = {file.parts[0] for file in package.files or ()} - {"..", "__pycache__"}
        found |= {os.path.realpath(str(package.locate_file(top))) for top in tops}
    return sorted(found)
