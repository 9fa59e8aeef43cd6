"""Running the earlier checks and the project's suite as the base has them, against the candidate's product.

A test that passes only with the candidate's snapshots, data or helpers has had its expectation changed.
"""

from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import NamedTuple

from gate.checks import checks_of
from gate.environment import GateSandbox, required_checks
from gate.judge import not_passed
from gate.released import tests_from
from gate.submission import SubmissionDiff
from gate.testfiles import FileKind, kind_of
from gate.testing import TestRun, run_suite
from repository.cache import BoundedCache
from repository.errors import InfrastructureError
from repository.snapshot import Snapshot
from repository.text import clip

OpenBench = Callable[[Snapshot, str], AbstractAsyncContextManager[GateSandbox]]


class Failures(NamedTuple):
    checks: list[str]
    """The paths of earlier checks."""
    suite: list[str]
    output: str = ""


class OldTests:
    def __init__(self, bench: OpenBench) -> None:
        self.bench = bench
        self._failures: BoundedCache[Hashable, Failures] = BoundedCache()

    async def failures(
        self, case: SubmissionDiff, restored: Collection[str], suite: TestRun | None
    ) -> Failures:
        """What fails twice once these files are as on the base. `suite` is its run on the candidate."""
        base = case.base
        staked = {stake.path for stake in case.affected_checks}
        earlier = {path: d for path, d in required_checks(base, base.passing).items() if path not in staked}
        if not suspects(case, restored) or not (earlier or suite):
            return Failures([], [])
        # Where tests are compiled together, a new check that needs a restored file would fail them all.
        new_checks = [path for path in staked if path not in base.files]
        tree = case.git.edit(case.claim.candidate, {p: base.files.get(p) for p in (*restored, *new_checks)})
        key = tree, frozenset(earlier), frozenset(case.amended), suite is None
        if key in self._failures:
            return self._failures[key]
        checks: list[str] = []
        lost: list[str] = []
        outputs = []
        # The candidate is what gets set up, since its `init.sh` may need the files that are restored.
        async with self.bench(base, case.claim.candidate) as bench:
            await prepared(bench)
            await bench.box.restore(tree)
            for runner in checks_of(base).runners:
                if ours := {p: d.tests or [] for p, d in earlier.items() if d.runner == runner.pattern}:
                    run_them = partial(bench.test, runner, sorted(ours))
                    found, output = await _twice(run_them, partial(_failed_checks, ours))
                    checks += found
                    outputs.append(output)
            if suite and (command := checks_of(base).suite):
                run_it = partial(_run_suite, bench, command)
                lost, output = await _twice(run_it, partial(_failed_in_suite, case, suite))
                outputs.append(output)
        failures = self._failures[key] = Failures(checks, lost, "\n".join(filter(None, outputs)))
        return failures


def suspects(case: SubmissionDiff, paths: Collection[str]) -> list[str]:
    """Those of these changed files that can act on an existing test. A new test file can't."""
    base = case.base
    return [path for path in paths if path in base.files or not _is_new_test(case, path)]


def _is_new_test(case: SubmissionDiff, path: str) -> bool:
    # A Go file acts on its whole package, through `TestMain` or `init`.
    acts_on_others = path.endswith(".go") and any(
        f"func {n}(" in case.text(path) for n in ("TestMain", "init")
    )
    return kind_of(checks_of(case.base), path) is FileKind.TEST and not acts_on_others


async def prepared(bench: GateSandbox) -> None:
    """For a tree that has been set up before, so that a failure is the machine's."""
    if (output := await bench.prepare()) is not None:
        raise InfrastructureError(
            f"A sandbox could not be set up to run the earlier tests:\n{clip(output, 1500)}"
        )


def finished(run: TestRun) -> TestRun:
    if run.status is None:
        raise InfrastructureError(
            "The earlier tests timed out with their old snapshots and fixtures, so nothing is known of them. "
            "If they need more time, raise `budget.gate_seconds`."
        )
    return run


async def _run_suite(bench: GateSandbox, command: str) -> TestRun:
    return await run_suite(bench.box, command, bench.left)


async def _twice(
    run: Callable[[], Awaitable[TestRun]], failed: Callable[[TestRun], Sequence[str]]
) -> tuple[list[str], str]:
    """What fails in two runs, and the output."""
    if not (first := failed(finished(await run()))):
        return [], ""
    again = finished(await run())
    both = sorted(set(first).intersection(failed(again)))
    return both, again.output if both else ""


def _failed_checks(tests: dict[str, list[str]], run: TestRun) -> list[str]:
    if run.green and set(run.tests.values()) == {"passed"}:
        return []  # A newer runner may report the same tests under other ids.
    return [path for path in tests if not_passed(tests[path], run)]


def _failed_in_suite(case: SubmissionDiff, now: TestRun, run: TestRun) -> list[str]:
    """New tests are absent from this run, so only a failure or a file that no longer loads counts."""
    if not run.reported:
        return ["the whole suite"] if now.reported else []
    failed = [test for test, result in run.tests.items() if result == "failed" != now.tests.get(test)]
    failed += [file for file in run.broken if file not in now.broken]
    excused = set(tests_from(case.base, {*case.amended, *case.unfrozen}, failed))
    return [test for test in failed if test not in excused]
