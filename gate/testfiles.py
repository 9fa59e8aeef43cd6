"""Which files are tests, helpers, snapshots or test data, and which file a test result comes from."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from enum import Enum, auto
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from gate.checks import Checks, checks_of
from gate.runners.registry import may_hold_inline_tests
from gate.syntax import GRAMMARS
from repository.git import decode
from repository.snapshot import Snapshot

SCRIPTS = (".sh", ".bash", ".zsh")
CODE = {
    *GRAMMARS,
    *SCRIPTS,
    *(".bats", ".rb", ".php", ".java", ".kt", ".scala", ".cs", ".swift", ".dart", ".ex", ".exs", ".lua"),
    *(".c", ".cc", ".cpp", ".h", ".hpp", ".pl", ".t", ".r", ".jl", ".hs", ".zig", ".vue", ".svelte"),
}
TEST_NAME = re.compile(r"^tests?[_.-]|[_.-](tests?|spec|cy)\.\w+$|[a-z0-9](Tests?|Spec)\.\w+$|\.(bats|t)$")
HELPER_NAME = re.compile("(?i)helper|util|fixture|setup|support|common|mock")
# Runners collect files with these names by default. `TEST_NAME` also matches `test_utils.go` and the like.
COLLECTED_NAME = re.compile(
    r"""(?x) (^|/) (
      (test_[^/]*|[^/]*_test|tests)\.py | [^/]*\.(test|spec)\.[cm]?[jt]sx? | [^/]*_test\.go
    | [^/]*_(spec|test)\.rb | [^/]*Tests?\.(java|kt|cs|php) | tests/[^/]*\.rs
    ) $"""
)
NEVER_COLLECTED = re.compile(
    r"(^|/)(node_modules|vendor|third_party|testdata|fixtures|__fixtures__|templates?)/"
)
TEST_FOLDERS = {"test", "tests", "__tests__", "__mocks__", "e2e", "testdata", "__fixtures__"}
DATA_FOLDERS = {"fixtures", "test-data", "test_data", "test-fixtures", "spec"}
SNAPSHOT = re.compile(
    r"(?i)(^|[/._-])(snapshots?|goldens?|expected)([/._-]|$)"
    r"|\.(approved|verified)\.|\.(snap|ambr|stdout|stderr)$"
)
SETTINGS = re.compile(
    r"(?i)(readme.*|\.git\w+|requirements.*|package(-lock)?\.json|[tj]sconfig.*|.*\.lock|go\.(mod|sum)"
    r"|(cargo|pyproject)\.toml|\.?pytest\.\w+|.*\.config\.\w+|makefile|dockerfile)"
)

FUNCTION = re.compile(r"\b(?:def|fn|func|function|void|fun)\s+(?:\([^()\n]*\)\s*)?(\w+)")
TITLE = re.compile(r"""\(\s*(['"`])((?:\\.|(?!\1)[^\\\n]){1,500})\1\s*,""")
ID_SEPARATOR = re.compile("::| > ")
MAX_ID_PARTS = 30


class FileKind(Enum):
    TEST = auto()
    HELPER = auto()
    SNAPSHOT = auto()
    """Expected output."""
    DATA = auto()
    """Input, expected output or both."""
    SETTINGS = auto()


def kind_of(checks: Checks, path: str) -> FileKind | None:
    """What this file is to the tests, or None for the product. A file that may be a test counts as one."""
    file = PurePosixPath(path)
    folders, is_code = set(file.parts[:-1]), file.suffix.lower() in CODE
    if checks.runner_for(path) or (is_code and TEST_NAME.search(file.name)) or _suite_names(checks, path):
        return FileKind.TEST
    among_tests = checks.is_test_side(path) or bool(folders & TEST_FOLDERS) or _beside_suite(checks, file)
    if SETTINGS.fullmatch(file.name):
        return FileKind.SETTINGS if among_tests else None
    if is_code and "testdata" not in folders:
        # Jest, Mocha, Cargo and shell runners take each file of such a folder for a test.
        is_test = file.suffix != ".py" and not HELPER_NAME.search(path)
        if not among_tests:
            return None
        return FileKind.TEST if is_test else FileKind.HELPER
    if SNAPSHOT.search(path) and (among_tests or file.suffix not in (".md", ".rst", ".html", ".css", ".sql")):
        return FileKind.SNAPSHOT
    return FileKind.DATA if among_tests or (folders & DATA_FOLDERS and file.suffix != ".md") else None


def collected_files(snapshot: Snapshot, checks: Checks) -> list[str]:
    """The test files that should each give a result, which leaves out those that may be helpers."""
    globs = [word for word in _suite_words(checks) if "*" in word and "/" in word]

    def is_collected(path: str) -> bool:
        if snapshot.layout.is_record(path) or NEVER_COLLECTED.search(path):
            return False
        if COLLECTED_NAME.search(path) or checks.runner_for(path):
            return True
        return any(fnmatchcase(path, glob) for glob in globs) and kind_of(checks, path) in (
            FileKind.TEST,
            None,
        )

    return sorted(filter(is_collected, snapshot.files))


def _suite_words(checks: Checks) -> list[str]:
    return [word.removeprefix("./") for word in re.findall(r"""[^\s;'"()=]+""", checks.suite or "")]


def _suite_names(checks: Checks, path: str) -> bool:
    """Shell tests have no usual name, so only the `suite` command tells which scripts they are."""
    return path.endswith(SCRIPTS) and any(fnmatchcase(path, word) for word in _suite_words(checks))


def _beside_suite(checks: Checks, file: PurePosixPath) -> bool:
    """Whether it is in a folder of shell tests that `suite` runs."""
    globs = (PurePosixPath(word) for word in _suite_words(checks) if "*" in word and word.endswith(SCRIPTS))
    return any(glob.parent.name and glob.parent in file.parents for glob in globs)


def may_hold_tests(checks: Checks, path: str) -> bool:
    return may_hold_inline_tests(path) or kind_of(checks, path) is FileKind.TEST


def tests_from(snapshot: Snapshot, paths: Collection[str], tests: Sequence[str]) -> list[str]:
    """Those of these tests that come from one of these files, and not from another with the same names."""
    checks = checks_of(snapshot)
    data = (FileKind.SNAPSHOT, FileKind.DATA)
    wanted = {path for path in paths if path in snapshot.files and kind_of(checks, path) not in data}
    if not wanted or not tests:
        return []
    files = [path for path in snapshot.files if path in wanted or may_hold_tests(checks, path)]
    index = SourceIndex.read(snapshot, files)
    return [test for test in tests if not wanted.isdisjoint(index.sources(test))]


def without_parameters(test: str) -> str:
    return re.sub(r"(?s)\[.*\]$", "", test)


Parts = tuple[str, ...]


class SourceIndex:
    """Finds the file that a test comes from.

    A JUnit report need not name files, so it goes by the names that each file declares, and by how much of a
    file's path the test's id contains. Both are indexed, so no lookup reads every file.
    """

    def __init__(self, files: Iterable[tuple[str, str]]) -> None:
        """It takes each file's path and text."""
        self._by_function: dict[str, set[str]] = defaultdict(set)
        self._by_title: dict[str, set[str]] = defaultdict(set)
        self._by_path: dict[Parts, set[str]] = defaultdict(set)
        """By each ending of the path without its suffix: `a/b.py` is under `(a, b)` and `(b,)`."""
        self._by_folder: dict[Parts, set[str]] = defaultdict(set)
        self._by_id_start: dict[Parts, set[str]] = defaultdict(set)
        """The same as `_by_path`, without the endings that a package could be named too."""
        self._scripts: set[str] = set()
        """The files that may be reported as one test with the file's name."""
        for path, text in files:
            self._add(path, text)

    @staticmethod
    def read(snapshot: Snapshot, paths: Sequence[str]) -> "SourceIndex":
        blobs = snapshot.git.blobs(snapshot.files[path].id for path in paths)
        return SourceIndex((path, decode(blob or b"")) for path, blob in zip(paths, blobs, strict=True))

    def _add(self, path: str, text: str) -> None:
        for function in FUNCTION.findall(text):
            self._by_function[function].add(path)
        for _, title in TITLE.findall(text):
            self._by_title[title].add(path)
        file = PurePosixPath(path)
        if file.suffix not in GRAMMARS:
            self._scripts.add(path)
        folders, stem = _split(str(file.parent)), _split(file.stem)
        for start in range(len(folders) + 1):
            ending = folders[start:]
            self._by_path[ending + stem].add(path)
            self._by_folder[ending].add(path)
            if ending or TEST_NAME.search(file.name):
                self._by_id_start[ending + stem].add(path)

    def file_of(self, test: str) -> str:
        """The file whose run gives this result, or an empty string if that can't be told."""
        return min(self._named_by(test) or self._best_matches(test), default="")

    def sources(self, test: str) -> set[str]:
        """The files that this test may come from. An inherited test is declared in one and run by another."""
        return self._named_by(test) | self._best_matches(test)

    def _named_by(self, test: str) -> set[str]:
        """The files with whose path the id starts."""
        parts = _split(test)
        for end in range(len(parts), 0, -1):
            if files := self._by_id_start.get(parts[:end]):
                return (files & self._declaring(test)) or files
        return set()

    def _best_matches(self, test: str) -> set[str]:
        """Among the files that declare the test, or else among all, those whose path best fits its id."""
        declaring = self._declaring(test)
        *groups, name = ID_SEPARATOR.split(test)
        in_groups = _spans(_split("/".join(groups) or name))
        for span in _spans(_split(test)):
            files = self._by_path.get(span, set())
            if declaring:
                files = files & declaring
            if span not in in_groups:
                files = files & self._scripts
            if files:
                return files
        for span in in_groups:
            if files := self._by_folder.get(span, set()) & declaring:
                return files
        return declaring

    def _declaring(self, test: str) -> set[str]:
        """The files that declare the test as a function or by a title. The longest match wins."""
        name = ID_SEPARATOR.split(test)[-1]
        function = re.split(r"\W", name)[0]
        by_function = self._by_function.get(function, set())
        # Jest puts the titles of the groups before the test's own. A very short ending would match by chance.
        endings = (name[space.end() :] for space in re.finditer(" (?=.{3,500}$)", name))
        title = next((each for each in (name, *endings) if each in self._by_title), None)
        if title is None or (by_function and len(function) > len(title)):
            return by_function
        if len(function) == len(title):
            return by_function | self._by_title[title]
        return self._by_title[title]


def _split(text: str) -> Parts:
    """The parts of a path or an id. Whole parts are compared, so `user` is not found in `user_admin`."""
    return tuple(filter(None, re.split(r"[./:\\]+| > ", text)))[:MAX_ID_PARTS]


def _spans(parts: Parts) -> list[Parts]:
    """Every run of neighbouring parts, the longest first."""
    count = len(parts)
    return [parts[start : start + size] for size in range(count, 0, -1) for start in range(count - size + 1)]
