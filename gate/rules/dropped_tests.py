"""Each test that ran without the feature also runs with it."""

from gate.evidence import Evidence, Violation, not_passed
from gate.fail_first import FailFirst
from gate.rules.rule import ComparisonRule
from gate.submission import ON_EARLIER_COMMIT, SubmissionDiff
from gate.testing import TestRun
from repository.text import few


class NoTestDropped(ComparisonRule):
    async def compare(
        self, diff: SubmissionDiff, evidence: Evidence, fail_first: FailFirst
    ) -> list[Violation]:
        violations = []
        for path, (control, before) in (await fail_first.runs(diff)).items():
            now = evidence.checks.alone.get(path)
            if now and control != ON_EARLIER_COMMIT and (lost := _dropped(before, now)):
                text = f"{path}: {few(lost)} ran on {control}, but not now. Undo what drops or renames them."
                violations.append(Violation(text=text))
        return violations


def _dropped(before: TestRun, now: TestRun) -> list[str]:
    # A group whose set-up fails is reported as one test, and otherwise as its members.
    groups = {test.rpartition(" > ")[0] + " > " for test in now.tests}
    ran = [
        test
        for test, result in before.tests.items()
        if result != "skipped" and not any(group.startswith(f"{test} > ") for group in groups)
    ]
    return not_passed(ran, now)
