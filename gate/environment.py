"""Gathering evidence in a fresh sandbox. Nothing is decided here."""

import shlex
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from gate.checks import Checks, checks_of
from gate.judge import Cause, Evidence, GatePlan, RequiredCheck, Violation, not_passed
from gate.runner import Runner
from gate.source import declared_tests
from gate.testing import TestRun, run_canary, run_suite, run_tests
from repository.snapshot import Snapshot
from repository.text import few
from sandbox.protocol import Sandbox

TRIES_ALONE = 3
"""How often an earlier check has to fail alone before it counts as failing."""
RETRIES = 2
"""How often all checks, or the whole suite, are run again."""


def required_checks(project: Snapshot, ids: Iterable[str]) -> dict[str, RequiredCheck]:
    """These features' checks, each with the tests that its proof names."""
    files = project.files
    return {
        path: RequiredCheck(feature=id, runner=_pattern(checks_of(project), path), tests=check.tests)
        for id in ids
        for path, check in project.proofs[id].checks.items()
        if path in files
    }


def new_check(source: Snapshot, path: str, id: str, checks: Checks) -> RequiredCheck:
    """A check whose tests are yet to be learned."""
    return RequiredCheck(
        feature=id, runner=_pattern(checks, path), declared=declared_tests(path, source.text(path))
    )


def _pattern(checks: Checks, path: str) -> str:
    runner = checks.runner_for(path)
    return runner.pattern if runner else ""


class OutOfTime(Exception):
    def __init__(self, what: str, output: str) -> None:
        self.what = what
        self.output = output


class GateSandbox:
    """A clean checkout, and the time that is left to test it in."""

    def __init__(
        self,
        box: Sandbox,
        checks: Checks,
        seconds: float,
        on_setup_failure: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`on_setup_failure` may raise, if it finds that the fault is not this checkout's."""
        self.box = box
        self.checks = checks
        self.seconds = seconds
        self.on_setup_failure = on_setup_failure
        self.deadline = 0.0

    @property
    def left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.01)

    async def prepare(self, *, insist: bool = True) -> str | None:
        """Run `init.sh` and start the services. What they printed, if that failed.

        Unless it insists, a service that does not start is no failure.
        """
        result = await self.box.setup()
        if not result.ok and self.on_setup_failure:
            await self.on_setup_failure()
        if result.ok and self.checks.services:
            served = await self.box.serve(self.checks.services)
            result = served if insist else result
        self.deadline = time.monotonic() + self.seconds
        ending = (
            "timed out; see budget.setup_seconds" if result.status is None else f"exit status {result.status}"
        )
        return None if result.ok else f"{result.output}\n[{ending}]"

    async def test(self, runner: Runner, files: Sequence[str]) -> TestRun:
        return await run_tests(self.box, runner, files, self.left)

    async def gather(self, demands: GatePlan) -> Evidence:
        found = Evidence(unready=await self.prepare())
        if found.unready is not None:
            return found
        try:
            found.modified_by_setup = await self.box.changed()
            for runner in {runner.pattern: runner for runner in reversed(self.checks.runners)}.values():
                await self._checks(runner, demands, found)
            found.modified_by_tests = await self.box.changed()
            if demands.suite is not None and self.checks.suite:
                await self._suite(self.checks.suite, demands, found)
            for command in demands.lint:
                found.lint[command] = await self._lint(command, demands.records)
        except OutOfTime as late:
            text = (
                f"The tests timed out in {late.what}: all of them together may take "
                f"budget.gate_seconds ({self.seconds:g}). Find what hangs, or raise that setting."
            )
            found.timeout = Violation(text=text, output=late.output, cause=Cause.TIMEOUT)
        found.seconds = self.seconds - self.left
        return found

    @contextmanager
    def _extra_time(self) -> Iterator[None]:
        """A retry has a time limit of its own, so that a flake can't become a timeout."""
        left, self.deadline = self.left, time.monotonic() + self.seconds
        yield
        self.deadline = time.monotonic() + left

    async def _test_in_time(self, runner: Runner, files: Sequence[str]) -> TestRun:
        run = await self.test(runner, files)
        if run.status is None:
            raise OutOfTime(few(list(files), 3), run.output)
        return run

    async def _lint(self, command: str, records: Sequence[str]) -> str | None:
        result = await self.box.run(f"(\n{command}\n)", self.left)
        if not result.ok and any(record in result.output for record in records):
            # No agent can mend Overnight's own files, so the linter gets to see them empty.
            blank = 'for file; do case $file in *.json) echo "{""}";; esac > "$file"; done'
            files = f"find {shlex.join(records)} -type f -exec bash -c {shlex.quote(blank)} - {{}} +"
            result = await self.box.run(f"{files} 2>/dev/null; (\n{command}\n)", self.left)
        if result.status is None:
            raise OutOfTime(f"`{command}`", result.output)
        return None if result.ok else result.output

    async def _checks(self, runner: Runner, demands: GatePlan, found: Evidence) -> None:
        ours = {path: demand for path, demand in demands.checks.items() if demand.runner == runner.pattern}
        files = sorted(ours)
        if not files:
            return
        expected = {path: ours[path].tests or [] for path in files}
        earlier = [path for path in files if ours[path].feature not in demands.claimed]
        learned = [path for path in files if ours[path].tests is None]
        for path in learned:
            found.alone[path] = await self._alone(runner, path, TRIES_ALONE if path in earlier else 1)
            expected[path] = list(found.alone[path].tests)
        first = (
            found.alone[files[0]]
            if learned == files[:1] == files
            else await self._test_in_time(runner, files)
        )
        found.together[runner.pattern] = first.model_copy(update={"tests": dict(first.tests)})
        # A candidate whose own new check is red has to be mended whatever a retry would show.
        if not demands.claimed or all(found.alone[path].green for path in learned):
            suspects = [path for path in earlier if not_passed(expected[path], first)]
            with self._extra_time():
                sound = await self._retry_alone(runner, suspects, expected, bool(demands.claimed), found)
            await self._retry_together(runner, sound, expected, found)
        found.canaries[runner.pattern] = await self.canary(runner)

    async def canary(self, runner: Runner) -> bool:
        caught, run = await run_canary(self.box, runner, self.left)
        if not caught and run.status is not None:
            caught, run = await run_canary(self.box, runner, self.left)
        if run.status is None:
            raise OutOfTime(f"the canary of {runner.pattern}", run.output)
        return caught

    async def _alone(self, runner: Runner, path: str, tries: int) -> TestRun:
        """The first green run of this file, or the last of these tries."""
        run = await self._test_in_time(runner, [path])
        return run if run.green or tries == 1 else await self._alone(runner, path, tries - 1)

    async def _retry_alone(
        self,
        runner: Runner,
        suspects: list[str],
        expected: dict[str, list[str]],
        claimed: bool,
        found: Evidence,
    ) -> list[str]:
        """Those of the suspects that pass alone. Tests that only have new ids go into `expected`."""
        sound = []
        for path in suspects:
            run, tests = await self._alone(runner, path, TRIES_ALONE), expected[path]
            if not not_passed(tests, run):
                sound.append(path)
            elif _only_renamed(tests, run, every_test=claimed):
                found.renamed[path] = expected[path] = sorted(run.tests)
                sound.append(path)
            else:
                found.retried[path] = run
                if claimed:  # One failure is enough to send a candidate back.
                    return []
        return sound

    async def _retry_together(
        self, runner: Runner, sound: list[str], expected: dict[str, list[str]], found: Evidence
    ) -> None:
        """Passing alone is not enough, as a new check may have spoilt what an earlier one relies on."""
        merged = last = found.together[runner.pattern]
        found.flakes += [test for path in sound for test in not_passed(expected[path], merged)]
        demanded = {test for tests in expected.values() for test in tests}
        unexplained = _has_unexplained_error(last, demanded)
        for _ in range(RETRIES):
            if not unexplained and not any(not_passed(expected[path], merged) for path in sound):
                break
            if found.retried and not sound:
                break
            with self._extra_time():
                last = await self._test_in_time(runner, sorted(expected))
            merged.tests.update((test, result) for test, result in last.tests.items() if result == "passed")
            unexplained = _has_unexplained_error(last, demanded)
        found.order_dependent += [path for path in sound if not_passed(expected[path], merged)]
        if unexplained:
            found.runner_errors[runner.pattern] = last

    async def _suite(self, command: str, demands: GatePlan, found: Evidence) -> None:
        found.suite = merged = last = await run_suite(self.box, command, self.left)
        # A flake on the base must not pass for an old failure, or its test would guard nothing.
        failed = {test for test, result in merged.tests.items() if result == "failed"}
        wanted = sorted(failed.difference(demands.known_failures).union(demands.suite or ()))
        for _ in range(RETRIES):
            if last.status is None or not (lost := not_passed(wanted, merged)):
                break
            with self._extra_time():
                last = await run_suite(self.box, command, self.left)
            recovered = [test for test in lost if last.tests.get(test) == "passed"]
            merged.tests.update(dict.fromkeys(recovered, "passed"))
            found.flakes += recovered
        if last.status is None:
            raise OutOfTime("the project's own suite", last.output)


def _only_renamed(tests: list[str], alone: TestRun, *, every_test: bool) -> bool:
    """Whether an unchanged check still passes as many tests, under other ids, as after a runner's upgrade.

    A candidate could swap a parameter that fails for one that passes, so there every id has to be new.
    """
    complete = alone.green and not not_passed(list(alone.tests), alone) and len(alone.tests) >= len(tests)
    return complete and not (every_test and alone.tests.keys() & set(tests))


def _has_unexplained_error(run: TestRun, demanded: set[str]) -> bool:
    """Whether the run is red for some other reason than a demanded test."""
    others_fail = any(result == "failed" and test not in demanded for test, result in run.tests.items())
    return others_fail or (not run.green and not not_passed(list(demanded), run))
