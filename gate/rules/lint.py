"""Each `lint` command passes. What it says about Overnight's own records does not count."""

import shlex
from collections.abc import Iterator, Sequence

from gate.environment import GateSandbox
from gate.evidence import Evidence, GatePlan, Violation
from gate.rules.rule import SandboxRule
from sandbox.protocol import CommandResult

EMPTY_EACH_FILE = 'for file; do case $file in *.json) echo "{""}";; esac > "$file"; done'


class LintPasses(SandboxRule[dict[str, CommandResult]]):
    async def run(self, sandbox: GateSandbox, plan: GatePlan, evidence: Evidence) -> dict[str, CommandResult]:
        records = plan.layout.record_paths
        return {command: await _lint(sandbox, command, records) for command in sandbox.checks.lint}

    def judge(self, observed: dict[str, CommandResult], plan: GatePlan) -> Iterator[Violation]:
        for command, result in observed.items():
            if not result.ok:
                names_a_check = any(path in result.output for path in plan.checks)
                advice = " To mend a frozen check, call amend_check on it first." if names_a_check else ""
                yield Violation(text=f"`{command}` fails.{advice}", output=result.output)


async def _lint(sandbox: GateSandbox, command: str, records: Sequence[str]) -> CommandResult:
    result = await sandbox.run(command)
    if result.ok or not any(record in result.output for record in records):
        return result
    # No agent can mend Overnight's own files, so the linter is run again with those files emptied.
    await sandbox.run(
        f"find {shlex.join(records)} -type f -exec bash -c {shlex.quote(EMPTY_EACH_FILE)} - {{}} +"
    )
    return await sandbox.run(command)
