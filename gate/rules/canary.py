"""Each runner still reports a failing test as failed. The canary is a test that always fails."""

from collections.abc import Iterator

from gate.checks import Runner
from gate.environment import GateSandbox, OutOfTime
from gate.evidence import Cause, Evidence, GatePlan, Violation
from gate.rules.rule import SandboxRule
from gate.testing import run_canary

TRIES = 2


class CanaryFails(SandboxRule[dict[str, bool]]):
    about_tests = True

    async def run(self, sandbox: GateSandbox, plan: GatePlan, evidence: Evidence) -> dict[str, bool]:
        """By runner, whether it caught the canary. A runner that gave no report already has a violation."""
        return {
            pattern: await catches_canary(sandbox, sandbox.checks.by_pattern[pattern])
            for pattern, run in sorted(evidence.checks.together.items())
            if run.reported
        }

    def judge(self, observed: dict[str, bool], plan: GatePlan) -> Iterator[Violation]:
        for pattern, caught in observed.items():
            if not caught:
                yield Violation(
                    text=f"The runner of {pattern} no longer reports a failing test as failed. Undo whatever "
                    "hooks, replaces or filters it: look at fixtures, plugins, its settings and `init.sh`.",
                    cause=Cause.NO_RESULT,
                )


async def catches_canary(sandbox: GateSandbox, runner: Runner) -> bool:
    for _ in range(TRIES):
        caught, run = await run_canary(sandbox.box, runner, sandbox.seconds_left)
        if run.status is None:
            raise OutOfTime(f"the canary of {runner.pattern}", run.output)
        if caught:
            return True
    return False
