"""Trying what the Initializer wrote, in a clean sandbox."""

import time
from collections.abc import AsyncIterator

from gate.baseline import measure, without_suite
from gate.diff_rules import map_faults, new_lines
from gate.environment import GateSandbox
from gate.gate import Gate
from gate.testing import run_canary, run_suite
from harness.condense import condense_output
from initializer.draft import Draft
from initializer.rounds import ROUNDS
from repository.git import TreeEntry
from repository.layout import MAP
from repository.snapshot import Snapshot
from repository.text import few

LEAVE_IT = "If it lacks only product code, change nothing and end your turn: the first feature will mend it."
MEND_THE_SUITE = (
    "Only tests that pass here guard the project. Mend what you can in the setup script and `suite`: it has "
    "to run every package's tests, go on after a failure, and write one report that holds them all. If the "
    "rest is the project's own fault, change nothing and end your turn: the user is told."
)


def additions(seed: Snapshot, tree: str) -> tuple[str, list[str]]:
    """The tree with only what adds to the seed, and the paths whose edits were dropped."""
    git, layout = seed.git, seed.layout
    mended: dict[str, TreeEntry | str | None] = {}
    for path, entry in git.changes(seed.commit, tree).items():
        old = seed.files.get(path)
        if path == layout.setup:
            mended[path] = TreeEntry("100755", entry.id) if entry and entry.mode == "100644" else entry
        elif layout.is_protected(path) or (old and (not entry or entry.mode != old.mode)):
            mended[path] = old
        elif old:
            before, after = seed.text(path), git.text(tree, path) or ""
            rows = iter(after.splitlines())
            if not all(row in rows for row in before.splitlines()):
                mended[path] = f"{before.rstrip()}\n\n{after}" if path in (MAP, ".gitignore") else old
    dropped = [path for path, new in mended.items() if path != layout.setup and not isinstance(new, str)]
    return git.edit(tree, mended), dropped


async def problems(
    gate: Gate, seed: Snapshot, scaffold: Snapshot, draft: Draft, *, fussy: bool
) -> AsyncIterator[str]:
    """If `fussy`, also what is untidy, but no reason for `init` to fail."""
    checks = draft.checks
    draft.inspections += 1
    changes, setup = gate.git.changes(seed.commit, scaffold.commit), seed.layout.setup
    for problem in (*new_lines(seed, checks, changes, gate.secrets), *map_faults(seed, scaffold, changes)):
        yield problem
    if not checks.runners:
        yield "No runner is set. Call set_checks."
    if not checks.suite and (tests := [path for path in seed.files if checks.runner_for(path)]):
        yield f"The project has its own tests, such as {tests[0]}. Give set_checks their command as `suite`."
    if not changes.get(setup):
        yield f"There is no {setup}. Write it, and see that git does not ignore it."
        return
    async with gate.sandboxes.open(scaffold.commit) as box:
        bench = GateSandbox(box, checks.model_copy(update={"services": []}), gate.seconds)
        # The user's services can't be dropped, and may be the product itself. A suite needs them on the base.
        may_wait = bool(draft.chosen.get("services")) and not checks.suite
        if not (first := await box.setup()).ok:
            yield _shown(f"{setup} fails in a clean checkout.", first.output)
        elif unready := await bench.prepare():
            yield _shown(f"{setup} fails when it is run again.", unready)
        elif not (served := await box.serve(checks.services)).ok and not (
            may_wait and draft.told_of_services
        ):
            draft.told_of_services = may_wait
            advice = LEAVE_IT if may_wait else "One that needs product code is for a fixture to start."
            yield _shown(f"A service does not start. {advice}", served.output)
        elif changed := await box.changed():
            yield f"{setup} changes tracked files: {few(changed)}. It may only write ignored ones."
        else:
            made = list(gate.git.changes(scaffold.commit, await box.snapshot()))
            for exclusion in box.excluded:
                yield f"After {setup} has run: {exclusion.reason}"
            if fussy and made:
                yield f"{setup} writes {few(made)}. Ignore that or, for a lock file, call setup to add it."
            async for problem in _tried(gate, bench, seed, scaffold, draft):
                yield problem


async def _tried(
    gate: Gate, bench: GateSandbox, seed: Snapshot, scaffold: Snapshot, draft: Draft
) -> AsyncIterator[str]:
    box, checks = bench.box, bench.checks
    for runner in checks.runners:
        caught, run = await run_canary(box, runner, bench.left)
        if not caught:
            text = f"The runner of {runner.pattern} did not report its canary (a failing test) as failed."
            yield _shown(f"{text} Its command: {runner.command}", run.output)
    if problem := await _own_tests(gate, bench, scaffold, draft):
        yield problem
    for command in checks.format:
        await box.run(f"(\n{command}\n)", bench.left)
    if restyled := [path for path in await box.changed() if path in seed.files and path != seed.layout.setup]:
        yield f"`format` or `suite` rewrites files that were here before: {few(restyled)}. Narrow or drop it."
    for command in checks.lint:
        if not (result := await box.run(f"(\n{command}\n)", bench.left)).ok:
            yield _shown(f"`{command}` has to pass already, or it would block every feature.", result.output)


async def _own_tests(gate: Gate, bench: GateSandbox, scaffold: Snapshot, draft: Draft) -> str | None:
    """Measure the baseline. What only a person can mend is put to the Initializer once, and then left."""
    checks, output = bench.checks, ""
    if checks.suite:
        run = await run_suite(bench.box, checks.suite, gate.seconds)
        if run.status is not None and not run.reported and "suite" not in draft.chosen:
            return _shown("`suite` wrote no JUnit report to {report}.", run.output)
        baseline, output = measure(scaffold, checks, run, gate.seconds), run.output
        baseline.causes = list(map(gate.secrets.redact, baseline.causes))
        baseline.failures = []  # They were tried only once, so the first run tries them again.
        bench.deadline = time.monotonic() + gate.seconds
    else:
        baseline = without_suite(scaffold, checks, owned=())
    baseline.store(gate.git.state)
    figures = baseline.passed, baseline.failed, len(baseline.no_result)
    flawed = baseline.problem or baseline.failed or baseline.no_result
    if not flawed or figures in draft.baselines_shown or draft.inspections >= ROUNDS:
        return None
    draft.baselines_shown.append(figures)
    return _shown(f"{baseline.text()}\n{MEND_THE_SUITE}", output)


def _shown(text: str, output: str) -> str:
    return f"{text}\n```\n{condense_output(output.strip(), 3000)}\n```"
