"""Each test of the project's own suite that passed on the base still passes."""

from collections.abc import Iterator

from gate.environment import GateSandbox, OutOfTime
from gate.evidence import Cause, Evidence, GatePlan, Violation, not_passed, why_not_passed
from gate.released import excused
from gate.rules.rule import SandboxRule
from gate.testing import TestRun, run_suite

RETRIES = 2
"""How often the whole suite is run again. It can't be run in parts."""


class SuiteStillPasses(SandboxRule[TestRun | None]):
    about_tests = True

    async def run(self, sandbox: GateSandbox, plan: GatePlan, evidence: Evidence) -> TestRun | None:
        """The suite's first run, in which a test that passed in a retry counts as passed."""
        command = sandbox.checks.suite
        if plan.suite is None or not command:
            return None
        evidence.suite = merged = last = await run_suite(sandbox.box, command, sandbox.seconds_left)
        # New failures are tried again too. A flake that was taken for a failing test would guard nothing.
        new_failures = set(merged.with_status("failed")).difference(plan.known_failures)
        wanted = sorted(new_failures.union(plan.suite))
        for _ in range(RETRIES):
            lost = not_passed(wanted, merged)
            if last.status is None or not lost:
                break
            with sandbox.extra_time():
                last = await run_suite(sandbox.box, command, sandbox.seconds_left)
            recovered = [test for test in lost if last.tests.get(test) == "passed"]
            merged.tests.update(dict.fromkeys(recovered, "passed"))
            evidence.flakes += recovered
        if last.status is None:
            raise OutOfTime("the project's own suite", last.output)
        return merged

    def judge(self, observed: TestRun | None, plan: GatePlan) -> Iterator[Violation]:
        if lost := lost_from_suite(plan, observed):
            # The suite's own output may be full of failures that the base has too.
            messages = observed.messages if observed else {}
            failures = "\n\n".join(f"{test}\n{messages[test]}" for test in lost if test in messages)
            yield Violation(
                text=f"The project's own suite passed these before: {why_not_passed(lost, observed)} "
                "Mend the product. Only if one rightly has to change, call amend_check on its file.",
                output=failures or (observed.output if observed else ""),
                cause=Cause.FAILED,
            )


def lost_from_suite(plan: GatePlan, run: TestRun | None) -> list[str]:
    gone = excused(plan.released, run)
    return [test for test in not_passed(plan.suite or [], run) if test not in gone]
