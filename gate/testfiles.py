"""Which files say what tests expect: tests, the code that they share, and their snapshots and data."""

import re
from enum import Enum, auto
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from gate.checks import Checks
from gate.syntax import GRAMMARS

SCRIPTS = (".sh", ".bash", ".zsh")
CODE = {
    *GRAMMARS,
    *SCRIPTS,
    *(".bats", ".rb", ".php", ".java", ".kt", ".scala", ".cs", ".swift", ".dart", ".ex", ".exs", ".lua"),
    *(".c", ".cc", ".cpp", ".h", ".hpp", ".pl", ".t", ".r", ".jl", ".hs", ".zig", ".vue", ".svelte"),
}
TEST_NAME = re.compile(r"^tests?[_.-]|[_.-](tests?|spec|cy)\.\w+$|[a-z0-9](Tests?|Spec)\.\w+$|\.(bats|t)$")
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


class FileKind(Enum):
    TEST = auto()
    HELPER = auto()
    SNAPSHOT = auto()
    """Expected output."""
    DATA = auto()
    """Input, expected output or both."""
    SETTINGS = auto()


def kind_of(checks: Checks, path: str) -> FileKind | None:
    """None for the product. It knows more test files than `Checks.is_test_side`, by their usual names."""
    file = PurePosixPath(path)
    folders, is_code = set(file.parts[:-1]), file.suffix.lower() in CODE
    if checks.runner_for(path) or (is_code and TEST_NAME.search(file.name)) or _suite_names(checks, path):
        return FileKind.TEST
    among_tests = checks.is_test_side(path) or bool(folders & TEST_FOLDERS) or _beside_suite(checks, file)
    if SETTINGS.fullmatch(file.name):
        return FileKind.SETTINGS if among_tests else None
    if is_code and "testdata" not in folders:
        # Jest, Mocha, Cargo and shell runners take each file of such a folder for a test.
        is_test = file.suffix != ".py" and not re.search(
            "(?i)helper|util|fixture|setup|support|common|mock", path
        )
        return (FileKind.TEST if is_test else FileKind.HELPER) if among_tests else None
    if SNAPSHOT.search(path) and (among_tests or file.suffix not in (".md", ".rst", ".html", ".css", ".sql")):
        return FileKind.SNAPSHOT
    return FileKind.DATA if among_tests or (folders & DATA_FOLDERS and file.suffix != ".md") else None


def _suite_globs(checks: Checks) -> list[str]:
    return [
        word.removeprefix("./") for word in re.findall(r"""[^\s;'"()=]*\*[^\s;'"()]*""", checks.suite or "")
    ]


def _suite_names(checks: Checks, path: str) -> bool:
    """Shell tests have no usual name, so only the `suite` command tells which scripts they are."""
    words = [word.removeprefix("./") for word in re.findall(r"""[^\s;'"()=]+""", checks.suite or "")]
    return path.endswith(SCRIPTS) and any(fnmatchcase(path, word) for word in words)


def _beside_suite(checks: Checks, file: PurePosixPath) -> bool:
    """Whether it is in a folder of shell tests that `suite` runs."""
    globs = (PurePosixPath(word) for word in _suite_globs(checks) if word.endswith(SCRIPTS))
    return any(glob.parent.name and glob.parent in file.parents for glob in globs)
