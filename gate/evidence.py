"""Gathering evidence in a fresh sandbox. Nothing is decided here."""

import shlex
import time
from collections.abc import Iterable, Sequence

from gate.checks import Checks
from gate.judge import Demand, Demands, Evidence, not_passed
from gate.project import Project
from gate.runner import Runner
from gate.source import declared_tests
from gate.testing import TestRun, run_canary, run_suite, run_tests
from sandbox.protocol import Sandbox

RETRIES = 2


def demands_of(project: Project, ids: Iterable[str]) -> dict[str, Demand]:
    """These features' checks, each with the tests that its proof names."""
    files = project.files
    return {
        path: Demand(feature=id, runner=_pattern(project.checks, path), tests=check.tests)
        for id in ids
        for path, check in project.proofs[id].checks.items()
        if path in files
    }


def fresh(source: Project, path: str, id: str, checks: Checks) -> Demand:
    """A check whose tests are yet to be learned."""
    return Demand(feature=id, runner=_pattern(checks, path), declared=declared_tests(path, source.text(path)))


def _pattern(checks: Checks, path: str) -> str:
    runner = checks.runner_for(path)
    return runner.pattern if runner else ""


class Bench:
    """A clean checkout, and the time that is left to test it in."""

    def __init__(self, box: Sandbox, checks: Checks, seconds: float) -> None:
        self.box = box
        self.checks = checks
        self.seconds = seconds
        self.deadline = 0.0

    @property
    def left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.01)

    async def prepare(self, *, insist: bool = True) -> str | None:
        """Run `init.sh` and start the services. What they printed, if that failed.

        Unless it insists, a service that does not start is no failure.
        """
        result = await self.box.setup()
        if result.ok and self.checks.services:
            served = await self.box.serve(self.checks.services)
            result = served if insist else result
        self.deadline = time.monotonic() + self.seconds
        ending = "timed out" if result.status is None else f"exit status {result.status}"
        return None if result.ok else f"{result.output}\n[{ending}]"

    async def test(self, runner: Runner, files: Sequence[str]) -> TestRun:
        return await run_tests(self.box, runner, files, self.left)

    async def gather(self, demands: Demands) -> Evidence:
        found = Evidence(unready=await self.prepare())
        if found.unready is not None:
            return found
        found.modified_by_setup = await self.box.changed()
        for runner in {runner.pattern: runner for runner in reversed(self.checks.runners)}.values():
            await self._checks(runner, demands, found)
        found.modified_by_tests = await self.box.changed()
        if demands.suite is not None and self.checks.suite:
            await self._suite(self.checks.suite, demands.suite, found)
        for command in demands.lint:
            found.lint[command] = await self._lint(command, demands.records)
        return found

    async def _lint(self, command: str, records: Sequence[str]) -> str | None:
        result = await self.box.run(f"(\n{command}\n)", self.left)
        if not result.ok and any(record in result.output for record in records):
            # No agent can mend Overnight's own files, so the linter gets to see them empty.
            blank = 'for file; do case $file in *.json) echo "{""}";; esac > "$file"; done'
            files = f"find {shlex.join(records)} -type f -exec bash -c {shlex.quote(blank)} - {{}} +"
            result = await self.box.run(f"{files} 2>/dev/null; (\n{command}\n)", self.left)
        return None if result.ok else result.output

    async def _checks(self, runner: Runner, demands: Demands, found: Evidence) -> None:
        ours = {path: demand for path, demand in demands.checks.items() if demand.runner == runner.pattern}
        files = sorted(ours)
        if not files:
            return
        for path in files:
            if ours[path].tests is None:
                found.alone[path] = await self.test(runner, [path])
        only = found.alone.get(files[0]) if len(files) == 1 else None
        first = run = only or await self.test(runner, files)
        earlier = {p: d.tests for p, d in ours.items() if d.tests and d.feature not in demands.claimed}
        for _ in range(RETRIES):
            suspects = [path for path, tests in earlier.items() if not_passed(tests, run)]
            if not suspects or run.status is None or not all(alone.green for alone in found.alone.values()):
                break
            # Passing apart is not enough: a new check may have spoilt what an earlier one relies on.
            again = await self.test(runner, suspects)
            if again.green:
                run = again if suspects == files else await self.test(runner, files)
        found.together[runner.pattern] = run
        if run.green:
            found.flakes += [test for tests in earlier.values() for test in not_passed(tests, first)]
        found.canaries[runner.pattern], _ = await run_canary(self.box, runner, self.left)

    async def _suite(self, command: str, green: list[str], found: Evidence) -> None:
        found.suite = await run_suite(self.box, command, self.left)
        if lost := not_passed(green, found.suite):
            again = await run_suite(self.box, command, self.left)
            recovered = [test for test in lost if again.tests.get(test) == "passed"]
            found.suite.tests.update(dict.fromkeys(recovered, "passed"))
            found.flakes += recovered
