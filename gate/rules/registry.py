"""The list of the gate's rules, and the loops that apply them."""

from collections.abc import Iterator, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

from gate.checks import Checks, checks_of
from gate.environment import GateSandbox, OutOfTime
from gate.evidence import Cause, Evidence, GatePlan, Violation
from gate.leaks import has_secret_name, written_files
from gate.rules.rule import ComparisonRule, DiffRule, MergedDiff, SandboxRule, TipDiff
from gate.submission import SubmissionDiff
from repository.git import TreeEntry
from repository.secrets import Secrets
from repository.snapshot import Snapshot

# To add a rule, subclass one of the kinds in rule.py in a new file, and name the class here.
# The rules of each kind are applied in this order.
RULE_CLASSES = (
    # These read the diff.
    "gate.rules.protected_files:ProtectedFilesUntouched",
    "gate.rules.runner_tampering:RunnerNotTamperedWith",
    "gate.rules.submitted_checks:SubmittedChecksUsable",
    "gate.rules.large_files:NoLargeFiles",
    "gate.rules.secrets:NoSecrets",
    "gate.rules.conflict_markers:NoConflictMarkers",
    "gate.rules.sandbox_paths:NoSandboxPaths",
    "gate.rules.git_filters:GitFiltersRespected",
    "gate.rules.agents_md:AgentsMdShortAndLinked",
    "gate.rules.skills:SkillsValid",
    # These run in one clean checkout of the candidate.
    "gate.rules.tracked_files:SetupChangesNoTrackedFile",
    "gate.rules.required_checks:RequiredChecksPass",
    "gate.rules.canary:CanaryFails",
    "gate.rules.tracked_files:ChecksChangeNoTrackedFile",
    "gate.rules.suite:SuiteStillPasses",
    "gate.rules.lint:LintPasses",
    # These compare the candidate's tests with those of older commits.
    "gate.rules.dropped_tests:NoTestDropped",
    "gate.rules.rewritten_tests:NoTestRewritten",
    "gate.rules.old_tests:OldTestsStillPass",
)


class Rules:
    """One instance of each rule."""

    def __init__(self) -> None:
        rules = [resolve_name(name)() for name in RULE_CLASSES]
        self.on_diff = [rule for rule in rules if isinstance(rule, DiffRule)]
        self.in_sandbox = [rule for rule in rules if isinstance(rule, SandboxRule)]
        self.comparisons = [rule for rule in rules if isinstance(rule, ComparisonRule)]

    def inspect(
        self, tip: Snapshot, submissions: Sequence[SubmissionDiff], merged: Snapshot, secrets: Secrets
    ) -> list[Violation]:
        """Apply the rules that read the diff."""
        changes = tip.git.changes(tip.commit, merged.commit)
        diff = MergedDiff(tip, changes, checks_of(tip), secrets, merged, submissions)
        problems = [problem for rule in self.on_diff for problem in rule.inspect(diff)]
        problems += self.inspect_files(diff)
        return [Violation(text=problem) for problem in problems]

    def inspect_files(self, diff: TipDiff) -> Iterator[str]:
        for file in written_files(diff.tip, diff.changes):
            # Any other message about this file would repeat the secret.
            if has_secret_name(diff.tip, file.path, diff.secrets):
                name = diff.secrets.redact(file.path)
                yield f"The name of {name} holds a secret. Rename or remove the file."
                continue
            for rule in self.on_diff:
                yield from rule.inspect_file(file, diff)

    async def run(self, sandbox: GateSandbox, plan: GatePlan) -> Evidence:
        """Set the sandbox up, and let each rule observe it."""
        evidence = Evidence(setup_error=await sandbox.prepare())
        if evidence.setup_error is not None:
            return evidence
        try:
            for rule in self._planned(plan):
                evidence.observations[type(rule)] = await rule.run(sandbox, plan, evidence)
        except OutOfTime as error:
            text = (
                f"The tests timed out in {error.what}: all of them together may take "
                f"budget.gate_seconds ({sandbox.seconds:g}). Find what hangs, or raise that setting."
            )
            evidence.timeout = Violation(text=text, output=error.output, cause=Cause.TIMEOUT)
        evidence.seconds = sandbox.seconds - sandbox.seconds_left
        return evidence

    def judge(self, plan: GatePlan, evidence: Evidence) -> list[Violation]:
        """What is wrong, as a pure function of what was planned and what was observed."""
        if evidence.setup_error is not None:
            text = "A clean checkout could not be set up. Only committed files exist there: mend `init.sh`."
            return [Violation(text=text, output=evidence.setup_error, cause=Cause.SETUP)]
        if evidence.timeout:
            return [evidence.timeout]
        return [
            violation
            for rule in self._planned(plan)
            for violation in rule.judge(evidence.observations[type(rule)], plan)
        ]

    def _planned(self, plan: GatePlan) -> list[SandboxRule[Any]]:
        return [rule for rule in self.in_sandbox if rule.about_tests or not plan.tests_only]


def file_problems(
    tip: Snapshot, checks: Checks, changes: Mapping[str, TreeEntry | None], secrets: Secrets
) -> Iterator[str]:
    """The problems in the text of added and edited files, for changes that are no submission."""
    return Rules().inspect_files(TipDiff(tip, changes, checks, secrets))
