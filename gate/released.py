"""Which tests of the project's own suite a change may remove or rename."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from gate.checks import checks_of
from gate.syntax import GRAMMARS
from gate.testfiles import FileKind, kind_of
from gate.testing import TestRun
from repository.git import TreeEntry, decode
from repository.layout import CHANGES
from repository.snapshot import Snapshot

FUNCTION = re.compile(r"\b(?:def|fn|func|function|void|fun)\s+(?:\([^()\n]*\)\s*)?(\w+)")
TITLE = re.compile(r"""\(\s*(['"`])(.{3,500}?)\1\s*,""")
SEPARATOR = re.compile("::| > ")
NO_FIT = (0, False, 0)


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
    open = {*amended, *(path for path in moved(base, changes) if _is_test(base, path))}
    open.update(unfrozen(base, test_files, id) if test_files else ())
    return tests_from(base, open.intersection(existing), tests)


def released_by_landing(before: Snapshot, after: Snapshot, id: str, tests: Sequence[str]) -> list[str]:
    """The same for a feature's commit, whose amendments are in its proof or are changes to frozen checks."""
    proof, changes = after.stored_proofs.get(id), before.git.changes(before.commit, after.commit)
    return released(before, changes, id, [*(proof.amended if proof else ()), *before.owners], tests)


def excused(released: Iterable[str], run: TestRun | None) -> set[str]:
    """The released tests that are gone from this run. One that is still there has to pass, also if moved."""
    if not run or not run.reported or run.failed_to_load:
        return set()
    failing = {_name(test) for test, result in run.tests.items() if result == "failed"}
    failing -= {_name(test) for test, result in run.tests.items() if result == "passed"}
    return {test for test in released if test not in run.tests and _name(test) not in failing}


def _name(test: str) -> str:
    return SEPARATOR.split(test)[-1]


def unfrozen(base: Snapshot, paths: Iterable[str], id: str) -> set[str]:
    """Those of these files that are the feature's own old checks, or bear the id of a dropped feature."""
    stored = base.stored_proofs.get(id)
    landed = (PurePosixPath(path).stem for path in base.git.listing(base.commit, CHANGES))
    dropped = "|".join(re.escape(each) for each in landed if each not in base.features and len(each) > 2)
    return {
        path
        for path in paths
        if (stored and path in stored.checks)
        or (
            dropped
            and path not in base.owners
            and re.search(rf"(?i)(?<![a-z0-9])({dropped})(?![a-z0-9])", path)
        )
    }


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


def tests_from(base: Snapshot, paths: Collection[str], tests: Sequence[str]) -> list[str]:
    """The tests whose ids fit one of these files, and fit no other test file better."""
    ours = _sources(
        base,
        [path for path in paths if kind_of(checks_of(base), path) not in (FileKind.SNAPSHOT, FileKind.DATA)],
    )
    fits = {test: max((source.fit(test) for source in ours), default=NO_FIT) for test in tests}
    fits = {test: fit for test, fit in fits.items() if fit != NO_FIT}
    if not fits:
        return []
    others = _sources(base, [path for path in base.files if path not in paths and _is_test(base, path)])
    return [test for test, fit in fits.items() if all(other.fit(test) <= fit for other in others)]


def _is_test(base: Snapshot, path: str) -> bool:
    return path.endswith(".rs") or kind_of(checks_of(base), path) is FileKind.TEST


class _Source:
    def __init__(self, path: str, text: str) -> None:
        file = PurePosixPath(path)
        self.stem = _joined(file.stem)
        self.is_one_test = file.suffix not in GRAMMARS
        """A script may be reported as one test with the file's name."""
        self.folders = [_joined("/".join(file.parts[start:-1])) for start in range(len(file.parts) - 1)]
        self.functions = set(FUNCTION.findall(text))
        self.titles = tuple(f" {title}" for _, title in TITLE.findall(text))

    def fit(self, test: str) -> tuple[int, bool, int]:
        """The length of the test's name if the file declares it, and how much of the path the id holds."""
        *groups, name = SEPARATOR.split(test)
        id = _joined(test if self.is_one_test or not groups else "/".join(groups))
        function = re.split(r"\W", name)[0]
        declared = len(function) if function in self.functions else 0
        if f" {name}".endswith(self.titles):
            declared = max(len(title) for title in self.titles if f" {name}".endswith(title))
        if not (declared or self.stem in id):
            return NO_FIT
        ending = self.stem[1:] if self.stem in id else ""
        return declared, bool(ending), sum(folders + ending in id for folders in self.folders)


def _joined(text: str) -> str:
    """With one separator between and around its parts, so that `user` is not found in `user_admin`."""
    return "/" + re.sub(r"[./:\\]+| > ", "/", text) + "/"


def _sources(base: Snapshot, paths: Iterable[str]) -> list[_Source]:
    known = [path for path in paths if path in base.files]
    blobs = base.git.blobs(base.files[path].id for path in known)
    return [_Source(path, decode(blob or b"")) for path, blob in zip(known, blobs, strict=True)]
