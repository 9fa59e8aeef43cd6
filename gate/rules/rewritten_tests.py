"""An edit to an existing test, snapshot or test data needs an amendment, unless it only adds to the file."""

from pathlib import PurePosixPath

from gate.additions import rewritten_data, rewritten_inline_tests, rewritten_source
from gate.checks import checks_of
from gate.evidence import Evidence, Violation
from gate.fail_first import FailFirst
from gate.rules.rule import ComparisonRule
from gate.runners.registry import PRESETS, may_hold_inline_tests
from gate.submission import SubmissionDiff
from gate.testfiles import FileKind, kind_of
from repository.git import decode
from repository.threads import in_thread

ADVICE = (
    "That changes what existing tests expect. Restore it, or call amend_check on it if your feature "
    "rightly changes that. Adding tests needs no amendment."
)


class NoTestRewritten(ComparisonRule):
    async def compare(
        self, diff: SubmissionDiff, evidence: Evidence, fail_first: FailFirst
    ) -> list[Violation]:
        return await in_thread(_violations, diff)


def _violations(diff: SubmissionDiff) -> list[Violation]:
    violations = []
    for path in diff.changes:
        if path in diff.submission.amendments or path in diff.base.owners or path in diff.unfrozen:
            continue
        problem = _rewritten(diff, path) if path in diff.base.files else _added(diff, path)
        if problem:
            violations.append(Violation(text=f"{path}: {problem}. {ADVICE}"))
    return violations


def _is_run_by_gate(diff: SubmissionDiff, path: str) -> bool:
    """Whether the tests that use this file are run with its old content, which tells more than its diff."""
    return not checks_of(diff.base).suite_nightly or PurePosixPath(path).parts[0] == "checks"


def _added(diff: SubmissionDiff, path: str) -> str | None:
    """A runner applies some new files, such as a conftest.py, to the tests that are there."""
    is_implicit = any(PurePosixPath(path).name in preset.implicit_fixtures for preset in PRESETS.values())
    if not is_implicit or _is_run_by_gate(diff, path):
        return None
    return rewritten_source(path, "", diff.text(path))


def _rewritten(diff: SubmissionDiff, path: str) -> str | None:
    checks = checks_of(diff.base)
    kind = kind_of(checks, path)
    if kind is FileKind.SETTINGS or not (kind or may_hold_inline_tests(path)):
        return None
    before, after = diff.base.files[path], diff.entry(diff.moved.get(path, path))
    if after and after.id == before.id:
        return None
    old, new = (blob or b"" for blob in diff.git.blobs([before.id, after.id if after else before.id]))
    if kind is None:
        return rewritten_inline_tests(path, decode(old), decode(new) if after else "")
    is_run = _is_run_by_gate(diff, path)
    if kind is FileKind.HELPER:
        return rewritten_source(path, decode(old), decode(new) if after else "", only_assertions=is_run)
    if after is None:
        return "it was deleted"
    if kind is FileKind.TEST:
        return rewritten_source(path, decode(old), decode(new))
    # Latin-1 keeps every difference between two binary files.
    texts = (
        blob.removeprefix(b"\xef\xbb\xbf").decode("latin-1").replace("\r\n", "\n") for blob in (old, new)
    )
    return rewritten_data(path, *texts, may_grow=kind is FileKind.DATA and is_run)
