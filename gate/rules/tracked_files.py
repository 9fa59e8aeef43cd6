"""Neither `init.sh` nor the checks change a tracked file, so what was tested is what is committed."""

from collections.abc import Iterator

from gate.environment import GateSandbox
from gate.evidence import Evidence, GatePlan, Violation
from gate.rules.rule import SandboxRule
from repository.text import few


class SetupChangesNoTrackedFile(SandboxRule[list[str]]):
    about_tests = True

    async def run(self, sandbox: GateSandbox, plan: GatePlan, evidence: Evidence) -> list[str]:
        return await sandbox.box.changed()

    def judge(self, observed: list[str], plan: GatePlan) -> Iterator[Violation]:
        if observed:
            text = f"`init.sh` changes tracked files: {few(observed)}. Delete and ignore what it makes."
            yield Violation(text=text)


class ChecksChangeNoTrackedFile(SandboxRule[list[str]]):
    about_tests = True

    async def run(self, sandbox: GateSandbox, plan: GatePlan, evidence: Evidence) -> list[str]:
        if evidence.observations[SetupChangesNoTrackedFile]:
            return []  # The checks' changes can't be told from those of `init.sh`.
        return await sandbox.box.changed()

    def judge(self, observed: list[str], plan: GatePlan) -> Iterator[Violation]:
        if observed:
            text = f"Running the checks changes tracked files: {few(observed)}. Use temporary files."
            yield Violation(text=text)
