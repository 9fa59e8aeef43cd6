"""The edits to existing tests, snapshots and test data that take an amendment. It reads only the diff."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from gate.additions import rewritten_data, rewritten_inline_tests, rewritten_source
from gate.checks import checks_of
from gate.judge import Violation
from gate.submission import SubmissionDiff
from gate.testfiles import FileKind, kind_of
from repository.git import decode

ADVICE = (
    "That changes what existing tests expect. Restore it, or call amend_check on it if your feature "
    "rightly changes that. Adding tests needs no amendment."
)


def rewrite_faults(case: SubmissionDiff) -> Iterator[Violation]:
    base = case.base
    for path in case.changes:
        exempt = path in case.claim.amendments or path in base.owners or path in case.unfrozen
        if not exempt and (what := (_rewritten if path in base.files else _added)(case, path)):
            yield Violation(text=f"{path}: {what}. {ADVICE}")


def _is_run_by_gate(case: SubmissionDiff, path: str) -> bool:
    """Whether the gate runs the tests that use this file with its old content, which is the surer test."""
    return not checks_of(case.base).suite_nightly or PurePosixPath(path).parts[0] == "checks"


def _added(case: SubmissionDiff, path: str) -> str | None:
    """pytest applies a new conftest.py to the tests that are there."""
    if PurePosixPath(path).name != "conftest.py" or _is_run_by_gate(case, path):
        return None
    return rewritten_source(path, "", case.text(path))


def _rewritten(case: SubmissionDiff, path: str) -> str | None:
    checks = checks_of(case.base)
    kind = kind_of(checks, path)
    if kind is FileKind.SETTINGS or not (kind or path.endswith(".rs")):
        return None
    before, after = case.base.files[path], case.entry(case.moved.get(path, path))
    if after and after.id == before.id:
        return None
    old, new = (blob or b"" for blob in case.git.blobs([before.id, after.id if after else before.id]))
    if kind is None:
        return rewritten_inline_tests(path, decode(old), decode(new) if after else "")
    is_run = _is_run_by_gate(case, path)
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
