"""Every check passes: each new one alone, and all of them together with those of the earlier features."""

from collections.abc import Iterable, Iterator

from gate.checks import Checks, Runner, checks_of
from gate.environment import GateSandbox
from gate.evidence import (
    Cause,
    CheckResults,
    Evidence,
    GatePlan,
    RequiredCheck,
    Violation,
    not_passed,
    why_not_passed,
)
from gate.rules.rule import SandboxRule
from gate.runners.registry import PRESETS, declared_tests
from gate.testing import TestRun
from repository.snapshot import Snapshot
from repository.text import few

TRIES_ALONE = 3
"""How often an earlier check has to fail alone before it counts as failing."""
RETRIES_TOGETHER = 2


def proved_checks(snapshot: Snapshot, ids: Iterable[str]) -> dict[str, RequiredCheck]:
    """These features' checks, each with the tests that its proof names."""
    return {
        path: RequiredCheck(feature=id, runner=_pattern(checks_of(snapshot), path), tests=check.tests)
        for id in ids
        for path, check in snapshot.proofs[id].checks.items()
        if path in snapshot.files
    }


def new_check(path: str, source: str, id: str, checks: Checks) -> RequiredCheck:
    """A check whose tests are yet to be learned."""
    return RequiredCheck(feature=id, runner=_pattern(checks, path), declared=declared_tests(path, source))


def _pattern(checks: Checks, path: str) -> str:
    runner = checks.runner_for(path)
    return runner.pattern if runner else ""


class RequiredChecksPass(SandboxRule[CheckResults]):
    about_tests = True

    async def run(self, sandbox: GateSandbox, plan: GatePlan, evidence: Evidence) -> CheckResults:
        for runner in sandbox.checks.by_pattern.values():
            await _RunnerChecks(sandbox, runner, plan, evidence).run()
        return evidence.checks

    def judge(self, observed: CheckResults, plan: GatePlan) -> Iterator[Violation]:
        explained = set()
        for path, check in plan.checks.items():
            if violation := _judge_check(path, observed, plan):
                explained.add(check.runner)
                yield violation
        for runner, run in observed.runner_errors.items():
            if runner not in explained:
                text = f"Every check passed, yet their runner ended with {run.ending}. Mend the error below."
                yield Violation(text=text, output=run.output, cause=Cause.NO_RESULT)


class _RunnerChecks:
    """Runs the checks of one runner, and tries again those that may be flaky."""

    def __init__(self, sandbox: GateSandbox, runner: Runner, plan: GatePlan, evidence: Evidence) -> None:
        self.sandbox = sandbox
        self.runner = runner
        self.submitted = plan.submitted
        self.evidence = evidence
        self.results = evidence.checks
        self.checks = {path: check for path, check in plan.checks.items() if check.runner == runner.pattern}
        self.files = sorted(self.checks)
        self.expected = {path: self.checks[path].tests or [] for path in self.files}
        """The ids of the tests that have to pass in each file."""

    async def run(self) -> None:
        if not self.files:
            return
        earlier = [path for path in self.files if self.checks[path].feature not in self.submitted]
        new = [path for path in self.files if self.checks[path].tests is None]
        for path in new:
            self.results.alone[path] = await self._run_alone(path, TRIES_ALONE if path in earlier else 1)
            self.expected[path] = list(self.results.alone[path].tests)
        if len(self.files) == 1 and new:
            first = self.results.alone[new[0]]
        else:
            first = await self.sandbox.test_in_time(self.runner, self.files)
        together = self.results.together[self.runner.pattern] = first.model_copy(deep=True)
        if self.submitted and not all(self.results.alone[path].green for path in new):
            return  # The candidate has to be mended whatever a retry would show.
        suspects = [path for path in earlier if not_passed(self.expected[path], together)]
        with self.sandbox.extra_time():
            passing_alone = await self._retry_alone(suspects)
        await self._retry_together(together, passing_alone)

    async def _run_alone(self, path: str, tries: int) -> TestRun:
        """The first green run of this file, or the last of these tries."""
        for _ in range(tries):
            run = await self.sandbox.test_in_time(self.runner, [path])
            if run.green:
                break
        return run

    async def _retry_alone(self, suspects: list[str]) -> list[str]:
        """Those of the suspects that pass alone."""
        passing = []
        for path in suspects:
            run = await self._run_alone(path, TRIES_ALONE)
            if not not_passed(self.expected[path], run):
                passing.append(path)
            elif self._only_renamed(self.expected[path], run):
                self.results.renamed[path] = self.expected[path] = sorted(run.tests)
                passing.append(path)
            else:
                self.results.failed_alone[path] = run
                if self.submitted:
                    return []  # One failure is enough to send a candidate back.
        return passing

    def _only_renamed(self, tests: list[str], alone: TestRun) -> bool:
        """Whether an unchanged check still passes as many tests under other ids, as after an upgrade."""
        if not alone.green or not_passed(list(alone.tests), alone) or len(alone.tests) < len(tests):
            return False
        # A candidate could swap a parameter that fails for one that passes, so there every id has to be new.
        return not self.submitted or alone.tests.keys().isdisjoint(tests)

    async def _retry_together(self, merged: TestRun, passing_alone: list[str]) -> None:
        """Passing alone is not enough, as a new check may have spoilt what an earlier one relies on."""

        def still_failing() -> list[str]:
            return [path for path in passing_alone if not_passed(self.expected[path], merged)]

        for path in passing_alone:
            self.evidence.flakes += not_passed(self.expected[path], merged)
        last, unexplained = merged, self._has_unexplained_error(merged)
        nothing_to_gain = bool(self.results.failed_alone) and not passing_alone
        for _ in range(RETRIES_TOGETHER):
            if nothing_to_gain or not (unexplained or still_failing()):
                break
            with self.sandbox.extra_time():
                last = await self.sandbox.test_in_time(self.runner, self.files)
            merged.tests.update(dict.fromkeys(last.with_status("passed"), "passed"))
            unexplained = self._has_unexplained_error(last)
        self.results.order_dependent += still_failing()
        if unexplained:
            self.results.runner_errors[self.runner.pattern] = last

    def _has_unexplained_error(self, run: TestRun) -> bool:
        """Whether the run failed for some other reason than a required test."""
        required = {test for tests in self.expected.values() for test in tests}
        if not required.issuperset(run.with_status("failed")):
            return True
        return not run.green and not not_passed(list(required), run)


def _judge_check(path: str, results: CheckResults, plan: GatePlan) -> Violation | None:
    check = plan.checks[path]
    id, tests = check.feature, results.renamed.get(path, check.tests)
    if not check.runner:
        text = f"{path}: no runner in overnight.toml matches it."
        return Violation(text=text, feature=id, cause=Cause.NO_RESULT)
    passes_alone = tests is None or path in results.order_dependent
    if tests is None:
        alone = results.alone.get(path, TestRun(status=None))
        if problem := _problem_alone(check, alone):
            # Once there is a report, an edited check that proves nothing is as bad as one that fails.
            cause = Cause.FAILED if alone.reported or alone.failed_to_load else Cause.NO_RESULT
            return Violation(text=f"{path}: {problem}", feature=id, output=alone.output, cause=cause)
        tests = list(alone.tests)
    if path in results.order_dependent and (not plan.submitted or path in plan.order_dependent):
        return None
    run = results.failed_alone.get(path) or results.together.get(check.runner)
    if tests and not not_passed(tests, run):
        return None
    text = f"{path} ({id}): {why_not_passed(tests, run)}"
    if passes_alone:
        text += " It passes alone, so look for state shared with other checks, or test names that vary."
    cause = Cause.FAILED if run and run.has_failure else Cause.NO_RESULT
    return Violation(text=text, feature=id, output=run.output if run else "", cause=cause)


def _problem_alone(check: RequiredCheck, run: TestRun) -> str | None:
    if not run.reported or not_passed(list(run.tests), run):
        return why_not_passed(list(run.tests), run)
    if not run.tests or run.broken:
        return "it did not load, holds no test, or exited before its tests ended."
    absent = [name for name in check.declared if not any(name in test for test in run.tests)]
    # Where no declared name shows in any id, the runner names its tests in some other way.
    some_absent = 0 < len(absent) < len(check.declared)
    if some_absent or any(preset.deselected_tests(run.output) for preset in PRESETS.values()):
        return f"{few(absent) or 'some of its tests'} did not run. Undo whatever deselects them."
    return None if run.green else f"its tests passed, yet the runner ended with {run.ending}."
