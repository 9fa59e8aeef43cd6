"""The earlier checks and the suite pass with the base's snapshots, data and helpers, on the new product.

A test that passes only with the candidate's own has had its expectation changed, which needs an amendment.
"""

from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

from cachetools import LRUCache

from gate.checks import checks_of
from gate.evidence import Evidence, Violation, not_passed
from gate.fail_first import FailFirst, prepare_again
from gate.released import is_named_for
from gate.rules.required_checks import proved_checks
from gate.rules.rule import ComparisonRule
from gate.runners.registry import acts_on_other_tests
from gate.submission import SubmissionDiff
from gate.testfiles import FileKind, kind_of, tests_from
from gate.testing import TestRun, run_suite
from repository.errors import InfrastructureError
from repository.text import few
from repository.threads import in_thread


@dataclass
class _Failures:
    checks: list[str] = field(default_factory=list)
    """The paths of earlier checks."""
    suite: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


class OldTestsStillPass(ComparisonRule):
    def __init__(self) -> None:
        self._cache: LRUCache[Hashable, _Failures] = LRUCache(maxsize=64)

    async def compare(
        self, diff: SubmissionDiff, evidence: Evidence, fail_first: FailFirst
    ) -> list[Violation]:
        """It also sets `Submission.affected`, by which the proofs record the amendments."""
        amended = [path for path in diff.test_files if path in diff.amended]
        undeclared = [path for path in diff.test_files if path not in amended and path not in diff.unfrozen]
        failures = await self._failures(diff, undeclared, evidence.suite, fail_first)
        # These earlier checks pass only thanks to files that the candidate changed.
        dependent = failures.checks
        if amended and not dependent:
            dependent = (await self._failures(diff, [*undeclared, *amended], None, fail_first)).checks
        diff.submission.affected = _affected(diff, amended, dependent)
        if violation := await _passes_without_feature(diff, dependent, fail_first):
            return [violation]
        tests = [*failures.checks, *failures.suite]
        if not tests:
            return []
        text = (
            f"{few(tests)} would fail but for your changes to {few(_suspects(diff, undeclared), 30)}. "
            "That changes what they expect. Restore those files and mend the product, or call "
            "amend_check on each file that your feature rightly changes."
        )
        return [Violation(text=text, output="\n".join(filter(None, failures.outputs)))]

    async def _failures(
        self, diff: SubmissionDiff, restored: Collection[str], suite: TestRun | None, fail_first: FailFirst
    ) -> _Failures:
        """What fails twice once these files are as on the base. `suite` is its run on the candidate."""
        base, checks, candidate = diff.base, checks_of(diff.base), diff.submission.candidate
        proved = proved_checks(base, base.passing)
        earlier = {path: check for path, check in proved.items() if path not in diff.affected_paths}
        if not _suspects(diff, restored) or not (earlier or suite):
            return _Failures()
        # Where tests are compiled together, a new check that needs a restored file would fail them all.
        new_checks = [path for path in diff.affected_paths if path not in base.files]
        as_on_base = {path: base.files.get(path) for path in (*restored, *new_checks)}
        tree = await in_thread(diff.git.edit, candidate, as_on_base)
        key = tree, frozenset(earlier), frozenset(diff.amended), suite is None
        if key in self._cache:
            return self._cache[key]
        failures = _Failures()
        # The candidate is what gets set up, since its `init.sh` may need the files that are restored.
        async with fail_first.open_sandbox(base, candidate) as sandbox:
            await prepare_again(sandbox)
            await sandbox.box.restore(tree)
            for pattern, runner in checks.by_pattern.items():
                tests = {
                    path: check.tests or [] for path, check in earlier.items() if check.runner == pattern
                }
                if tests:
                    run_checks = partial(sandbox.test, runner, sorted(tests))
                    failed, output = await _failing_twice(run_checks, partial(_failed_checks, tests))
                    failures.checks += failed
                    failures.outputs.append(output)
            if suite and (command := checks.suite):
                failures.suite, output = await _failing_twice(
                    lambda: run_suite(sandbox.box, command, sandbox.seconds_left),
                    partial(_failed_in_suite, diff, suite),
                )
                failures.outputs.append(output)
        self._cache[key] = failures
        return failures


async def _passes_without_feature(
    diff: SubmissionDiff, dependent: Sequence[str], fail_first: FailFirst
) -> Violation | None:
    """No amendment and no deliberate break excuses a check that now passes before its feature landed."""
    broken = [check.path for check in diff.affected_checks if check.path in diff.submission.broken]
    for path in (*dependent, *broken):
        commit = await in_thread(diff.commit_before_feature, path)
        if commit is None:
            continue
        runs = await fail_first.run_on(diff, commit, [path])
        if _finished(runs[path]).green:
            id, files = diff.base.owners[path], few([path] if path in broken else diff.test_files)
            text = f"With your changes to {files}, {path} passes even without {id}."
            return Violation(text=f"{text} Undo them, and mend the product.", feature=id)
    return None


def _suspects(diff: SubmissionDiff, paths: Collection[str]) -> list[str]:
    """Those of these changed files that can act on an existing test. A new test file usually can't."""
    return [
        path
        for path in paths
        if path in diff.base.files
        or kind_of(checks_of(diff.base), path) is not FileKind.TEST
        or acts_on_other_tests(path, diff.text(path))
    ]


def _affected(diff: SubmissionDiff, amended: list[str], dependent: Sequence[str]) -> dict[str, list[str]]:
    """Each amended file's earlier checks. Where several were amended, their names tell which is whose."""
    shared = [path for path in amended if kind_of(checks_of(diff.base), path) is not FileKind.TEST] or amended
    affected: dict[str, list[str]] = {}
    for check, id in diff.base.owners.items():
        if id == diff.id or check in diff.affected_paths:
            continue
        files = [path for path in shared if is_named_for(path, [id, PurePosixPath(check).name])]
        if not files and check in dependent:
            files = shared
        for path in files:
            affected.setdefault(path, []).append(check)
    return affected


def _finished(run: TestRun) -> TestRun:
    if run.status is None:
        raise InfrastructureError(
            "The earlier tests timed out with their old snapshots and fixtures, so nothing is known of them. "
            "If they need more time, raise `budget.gate_seconds`."
        )
    return run


async def _failing_twice(
    run: Callable[[], Awaitable[TestRun]], failed_in: Callable[[TestRun], Sequence[str]]
) -> tuple[list[str], str]:
    """What fails in two runs, and the output."""
    first = await in_thread(failed_in, _finished(await run()))
    if not first:
        return [], ""
    again = _finished(await run())
    both = sorted(set(first).intersection(await in_thread(failed_in, again)))
    return both, again.output if both else ""


def _failed_checks(tests: dict[str, list[str]], run: TestRun) -> list[str]:
    if run.green and set(run.tests.values()) == {"passed"}:
        return []  # A newer runner may report the same tests under other ids.
    return [path for path in tests if not_passed(tests[path], run)]


def _failed_in_suite(diff: SubmissionDiff, on_candidate: TestRun, run: TestRun) -> list[str]:
    """New tests are absent from this run, so only a failure or a file that no longer loads counts."""
    if not run.reported:
        return ["the whole suite"] if on_candidate.reported else []
    failed = [test for test in run.with_status("failed") if on_candidate.tests.get(test) != "failed"]
    failed += [file for file in run.broken if file not in on_candidate.broken]
    excused = set(tests_from(diff.base, {*diff.amended, *diff.unfrozen}, failed))
    return [test for test in failed if test not in excused]
