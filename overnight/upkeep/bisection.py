"""Finding the commit at which tests of the project's own suite stopped passing."""

from dataclasses import dataclass

from gate.errors import MissingEvidence
from gate.gate import Gate, setup_failure
from gate.judge import GatePlan, not_passed
from gate.testing import TestRun
from repository.snapshot import Snapshot


@dataclass(frozen=True)
class Breakage:
    before: Snapshot
    culprit: Snapshot
    tests: list[str]
    run: TestRun


class Suite:
    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self._runs: dict[str, TestRun] = {}

    async def lost(self, project: Snapshot, tests: list[str]) -> tuple[list[str], TestRun]:
        """Those of these tests that don't pass there, even when tried again, and the suite's run."""
        if project.content not in self._runs:
            evidence = await self.gate.gather(project, GatePlan(checks={}, suite=tests))
            if evidence.timeout:
                raise MissingEvidence(evidence.timeout.text, evidence.timeout.output)
            if not (ran := evidence.suite):
                raise setup_failure(project, evidence.unready or "")
            self._runs[project.content] = ran
        run = self._runs[project.content]
        return sorted(not_passed(tests, run)), run

    async def bisect(self, commits: list[Snapshot], tests: list[str]) -> Breakage:
        """All these tests pass on the first commit, and some don't on the last."""
        good, bad = 0, len(commits) - 1
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (good, middle) if (await self.lost(commits[middle], tests))[0] else (middle, bad)
        return Breakage(commits[good], commits[bad], *await self.lost(commits[bad], tests))
