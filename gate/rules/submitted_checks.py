"""A feature comes with a check that can be frozen and can fail, and a chore changes something."""

from collections.abc import Iterator

from gate.rules.rule import DiffRule, MergedDiff
from gate.runners.registry import asserts_nothing
from gate.submission import AffectedCheck, SubmissionDiff
from repository.text import few


class SubmittedChecksUsable(DiffRule):
    def inspect(self, diff: MergedDiff) -> Iterator[str]:
        for submitted in diff.submissions:
            id, submission = submitted.id, submitted.submission
            if submission.feature.kind == "chore":
                if not submitted.changes and id not in diff.tip.proofs:
                    yield "Nothing has changed. Do the chore, or call give_up if there is nothing to do."
            elif not any(check.feature == id and _can_prove(check) for check in submitted.affected_checks):
                yield f"{id} has no check that was seen to fail. Restore {few(submission.planned) or 'one'}."
            for check in submitted.affected_checks:
                if problem := _problem(check, submitted, diff):
                    yield f"{check.path} {problem}"


def _can_prove(check: AffectedCheck) -> bool:
    return check.must_fail or (check.before is not None and check.before.seen_to_fail is not None)


def _problem(check: AffectedCheck, submitted: SubmissionDiff, diff: MergedDiff) -> str | None:
    merged = diff.changes.get(check.path, diff.tip.files.get(check.path))
    if merged != check.entry or diff.tip.owners.get(check.path, submitted.id) != check.feature:
        return "was changed by other work meanwhile. Reconcile the two."
    if not check.entry.is_file:
        return "is a link, which can't be frozen. Make it a plain file."
    if check.must_fail and asserts_nothing(check.path, submitted.text(check.path)):
        return "asserts nothing about the product. Make it test the test case."
    return None
