"""Validates the scaffold that the Initializer wrote, by committing it and trying it in a clean sandbox."""

import time

from gate.baseline import measure, without_suite
from gate.environment import GateSandbox
from gate.gate import Gate
from gate.rules.agents_md import agents_md_problems
from gate.rules.registry import file_problems
from gate.testing import run_canary, run_suite
from harness.condense import condense_output
from initializer.draft import Draft
from initializer.rounds import ROUNDS, RoundFeedback
from repository.filters import filter_violations
from repository.git import TreeEntry, decode
from repository.layout import MAP
from repository.snapshot import Snapshot
from repository.text import few
from repository.textfiles import is_utf8, rewrite
from repository.threads import in_thread
from sandbox.protocol import Sandbox

USER_SERVICE_ADVICE = (
    "If it lacks only product code, change nothing and end your turn: the first feature will mend it."
)
OWN_SERVICE_ADVICE = "One that needs product code is for a fixture to start."
SUITE_ADVICE = (
    "Only tests that pass here guard the project. Mend what you can in the setup script and `suite`: it has "
    "to run every package's tests, go on after a failure, and write one report that holds them all. If the "
    "rest is the project's own fault, change nothing and end your turn: the user is told."
)


class ScaffoldValidator:
    """Finds the scaffold's problems after each round.

    Some problems are no reason for `init` to fail, because the model may be unable to mend them. It is told
    of those only once.
    """

    def __init__(self, gate: Gate, seed: Snapshot, draft: Draft) -> None:
        self.gate = gate
        self.seed = seed
        self.draft = draft
        self.scaffold = seed
        """The commit that was validated last."""
        self._validations = 0
        self._reported_user_services = False
        self._reported_baselines: list[tuple[int, int, int]] = []

    async def validate(self, workspace: Sandbox) -> RoundFeedback:
        """Commit the files in the model's sandbox, after undoing the edits that it may not make."""
        tree, dropped = await in_thread(keep_only_additions, self.seed, await workspace.snapshot())
        if workspace.excluded:
            return RoundFeedback([exclusion.reason for exclusion in workspace.excluded], dropped)
        tree = await in_thread(keep_text_formats, self.seed, tree)
        await workspace.restore(tree)
        commit = await in_thread(self.gate.git.commit, tree, [self.seed.commit], "The scaffold")
        self.scaffold = Snapshot(self.gate.git, commit)
        self._validations += 1

        problems, has_setup = await in_thread(self._read_scaffold)
        if has_setup:
            async with self.gate.sandboxes.open(commit) as sandbox:
                problems += await self._try_scaffold(sandbox)
        return RoundFeedback([*self.draft.problems(), *problems], dropped)

    def _read_scaffold(self) -> tuple[list[str], bool]:
        """The problems that show without running anything, and whether there is a setup script to run."""
        seed, scaffold, checks = self.seed, self.scaffold, self.draft.checks
        changes = self.gate.git.changes(seed.commit, scaffold.commit)
        problems = [
            *filter_violations(seed, scaffold, changes),
            *file_problems(seed, checks, changes, self.gate.secrets),
            *agents_md_problems(seed, scaffold, changes),
        ]
        if not checks.runners:
            problems.append("No runner is set. Call set_checks.")
        if not checks.suite and (tests := [path for path in seed.files if checks.runner_for(path)]):
            problems.append(
                f"The project has its own tests, such as {tests[0]}. "
                "Give set_checks their command as `suite`."
            )
        has_setup = changes.get(seed.layout.setup) is not None
        if not has_setup:
            problems.append(
                f"There is no {seed.layout.setup}. Write it, and see that git does not ignore it."
            )
        return problems, has_setup

    async def _try_scaffold(self, sandbox: Sandbox) -> list[str]:
        setup = self.seed.layout.setup
        checks = self.draft.checks.model_copy(update={"services": []})
        environment = GateSandbox(sandbox, checks, self.gate.seconds)
        first_run = await sandbox.setup()
        if not first_run.ok:
            return [_with_output(f"{setup} fails in a clean checkout.", first_run.output)]
        if output := await environment.prepare():
            return [_with_output(f"{setup} fails when it is run again.", output)]
        if problem := await self._start_services(sandbox):
            return [problem]
        if changed := await sandbox.changed():
            return [f"{setup} changes tracked files: {few(changed)}. It may only write ignored ones."]

        created = await in_thread(self.gate.git.changes, self.scaffold.commit, await sandbox.snapshot())
        problems = [f"After {setup} has run: {exclusion.reason}" for exclusion in sandbox.excluded]
        if created and self._validations == 1:
            problems.append(
                f"{setup} writes {few(list(created))}. Ignore that or, for a lock file, call setup to add it."
            )
        return problems + await self._try_checks(sandbox, environment)

    async def _start_services(self, sandbox: Sandbox) -> str | None:
        checks = self.draft.checks
        result = await sandbox.serve(checks.services)
        if result.ok:
            return None
        # The model can't drop the user's services, and one of them may be the product that is yet to be
        # built. So they need not start yet, unless the project's own tests depend on them.
        may_start_later = bool(self.draft.user_checks.get("services")) and not checks.suite
        if may_start_later and self._reported_user_services:
            return None
        self._reported_user_services = may_start_later
        advice = USER_SERVICE_ADVICE if may_start_later else OWN_SERVICE_ADVICE
        return _with_output(f"A service does not start. {advice}", result.output)

    async def _try_checks(self, sandbox: Sandbox, environment: GateSandbox) -> list[str]:
        """Try each runner, the project's own tests, the formatters and the linters."""
        seed, checks = self.seed, self.draft.checks
        problems = []
        for runner in checks.runners:
            caught, run = await run_canary(sandbox, runner, environment.seconds_left)
            if not caught:
                text = f"The runner of {runner.pattern} did not report its canary (a failing test) as failed."
                problems.append(_with_output(f"{text} Its command: {runner.command}", run.output))
        if problem := await self._measure_baseline(sandbox, environment):
            problems.append(problem)
        for command in checks.format:
            await sandbox.run(f"(\n{command}\n)", environment.seconds_left)
        changed = await sandbox.changed()
        if rewritten := [path for path in changed if path in seed.files and path != seed.layout.setup]:
            problems.append(
                f"`format` or `suite` rewrites files that were here before: {few(rewritten)}. "
                "Narrow or drop it."
            )
        for command in checks.lint:
            result = await sandbox.run(f"(\n{command}\n)", environment.seconds_left)
            if not result.ok:
                text = f"`{command}` has to pass already, or it would block every feature."
                problems.append(_with_output(text, result.output))
        return problems

    async def _measure_baseline(self, sandbox: Sandbox, environment: GateSandbox) -> str | None:
        """Run the project's own tests and store the result. Ask the model once to improve a poor one."""
        gate, checks = self.gate, environment.checks
        output = ""
        if checks.suite:
            run = await run_suite(sandbox, checks.suite, gate.seconds)
            output = run.output
            if run.status is not None and not run.reported and "suite" not in self.draft.user_checks:
                return _with_output("`suite` wrote no JUnit report to {report}.", output)
            baseline = await in_thread(measure, self.scaffold, checks, run, gate.seconds)
            baseline.causes = [gate.secrets.redact(cause) for cause in baseline.causes]
            baseline.failures = []  # They were tried only once, so the first run tries them again.
            environment.deadline = time.monotonic() + gate.seconds
        else:
            baseline = await in_thread(without_suite, self.scaffold, checks, owned=())
        baseline.store(gate.git.state)

        counts = (baseline.passed, baseline.failed, len(baseline.no_result))
        is_poor = baseline.problem or baseline.failed or baseline.no_result
        if not is_poor or counts in self._reported_baselines or self._validations >= ROUNDS:
            return None
        self._reported_baselines.append(counts)
        return _with_output(f"{baseline.text()}\n{SUITE_ADVICE}", output)


def keep_only_additions(seed: Snapshot, tree: str) -> tuple[str, list[str]]:
    """Undo each change to the seed but new files and added lines. Return the tree, and the paths undone."""
    git, layout = seed.git, seed.layout
    corrections: dict[str, TreeEntry | str | None] = {}
    dropped = []
    for path, new in git.changes(seed.commit, tree).items():
        old = seed.files.get(path)
        if path == layout.setup:
            if new and new.mode == "100644":
                corrections[path] = TreeEntry("100755", new.id)
        elif layout.is_protected(path) or (old and (not new or new.mode != old.mode)):
            corrections[path] = old
            dropped.append(path)
        elif old:
            before, after = seed.text(path), git.text(tree, path) or ""
            if _only_adds_lines(before, after):
                continue
            if path in (MAP, ".gitignore"):
                corrections[path] = f"{before.rstrip()}\n\n{after}"
            else:
                corrections[path] = old
                dropped.append(path)
    return git.edit(tree, corrections), dropped


def keep_text_formats(seed: Snapshot, tree: str) -> str:
    """The tree in which each edited text file has the BOM and the line endings that it has in the seed."""
    git = seed.git
    corrections = {}
    for path, entry in git.changes(seed.commit, tree).items():
        if not (entry and entry.mode.startswith("100") and path in seed.files):
            continue
        old, new = (content or b"" for content in git.blobs([seed.files[path].id, entry.id]))
        if is_utf8(new) and (corrected := rewrite(old, decode(new))) != new:
            corrections[path] = TreeEntry(entry.mode, git.store(corrected).id)
    return git.edit(tree, corrections)


def _only_adds_lines(before: str, after: str) -> bool:
    # Each search goes on from the previous match, so the old lines must keep their order.
    remaining = iter(after.splitlines())
    return all(line in remaining for line in before.splitlines())


def _with_output(text: str, output: str) -> str:
    return f"{text}\n```\n{condense_output(output.strip(), 3000)}\n```"
