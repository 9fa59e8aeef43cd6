"""Which tests of the project's own suite a change may remove or rename. Such tests are called released."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from gate.checks import checks_of
from gate.testfiles import ID_SEPARATOR, FileKind, kind_of, may_hold_tests, tests_from
from gate.testing import TestRun
from repository.git import TreeEntry
from repository.layout import CHANGES
from repository.snapshot import Snapshot


def released(
    base: Snapshot,
    changes: Mapping[str, TreeEntry | None],
    id: str,
    amended: Iterable[str],
    tests: Sequence[str],
) -> list[str]:
    """Those of these tests that feature `id` may have removed or renamed by these changes to `base`.

    They come from a file that it amended or moved, or from a check that is no longer frozen.
    """
    existing = [path for path in changes if path in base.files]
    test_files = [path for path in existing if kind_of(checks_of(base), path) is FileKind.TEST]
    moved_tests = [path for path in moved(base, changes) if may_hold_tests(checks_of(base), path)]
    editable = {*amended, *moved_tests, *unfrozen(base, test_files, id)}
    return tests_from(base, editable.intersection(existing), tests)


def released_by_landing(before: Snapshot, after: Snapshot, id: str, tests: Sequence[str]) -> list[str]:
    """The same for a feature's commit, whose amendments are in its proof or are changes to frozen checks."""
    proof, changes = after.stored_proofs.get(id), before.git.changes(before.commit, after.commit)
    return released(before, changes, id, [*(proof.amended if proof else ()), *before.owners], tests)


def excused(released: Iterable[str], run: TestRun | None) -> set[str]:
    """The released tests that are gone from this run. One that is still there has to pass, also if moved."""
    if not run or not run.reported or run.failed_to_load:
        return set()
    failing = set(map(_name, run.with_status("failed"))) - set(map(_name, run.with_status("passed")))
    return {test for test in released if test not in run.tests and _name(test) not in failing}


def _name(test: str) -> str:
    return ID_SEPARATOR.split(test)[-1]


def unfrozen(base: Snapshot, paths: Sequence[str], id: str) -> set[str]:
    """Those of these files that are the feature's own old checks, or are named for a dropped feature."""
    if not paths:
        return set()
    proof = base.stored_proofs.get(id)
    landed = (PurePosixPath(path).stem for path in base.files if path.startswith(f"{CHANGES}/"))
    dropped = [each for each in landed if each not in base.features and len(each) > 2]
    own = {path for path in paths if proof and path in proof.checks}
    return own | {path for path in paths if path not in base.owners and is_named_for(path, dropped)}


def is_named_for(path: str, names: Iterable[str]) -> bool:
    """Whether the path has one of these names in it as a whole word, in any letter case."""
    return any(re.search(rf"(?i)(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", path) for name in names)


def moved(base: Snapshot, changes: Mapping[str, TreeEntry | None]) -> dict[str, str]:
    """The new path of each deleted file: a new file of the same kind with its content, or else its name."""
    checks, files = checks_of(base), base.files
    added = [(path, entry) for path, entry in changes.items() if entry and path not in files]
    by_content = {(entry.id, *_type(base, path)): path for path, entry in added}
    by_name = {(PurePosixPath(path).name, kind_of(checks, path)): path for path, _ in added}
    found = {
        path: by_content.get((files[path].id, *_type(base, path)))
        or by_name.get((PurePosixPath(path).name, kind_of(checks, path)))
        for path, entry in changes.items()
        if entry is None and path in files
    }
    return {old: new for old, new in found.items() if new}


def _type(base: Snapshot, path: str) -> tuple[FileKind | None, str]:
    return kind_of(checks_of(base), path), PurePosixPath(path).suffix
