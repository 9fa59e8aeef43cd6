"""Which files hold a project's tests, and from which file each result of its suite comes.

A JUnit report need not name files, so results are matched to them by the words in their ids.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from fnmatch import filter as matching
from pathlib import PurePosixPath

from gate.checks import Checks
from repository.snapshot import Snapshot

TEST_FILE = re.compile(
    r"""(?x) (^|/) (
      (test_[^/]*|[^/]*_test|tests)\.py | [^/]*\.(test|spec)\.[cm]?[jt]sx? | [^/]*_test\.go
    | [^/]*_(spec|test)\.rb | [^/]*Tests?\.(java|kt|cs|php) | tests/[^/]*\.rs
    ) $"""
)
NOT_RUN = re.compile(r"(^|/)(node_modules|vendor|third_party|testdata|fixtures|__fixtures__|templates?)/")
SHELL_GLOB = re.compile(r"(?<![\w./*-])(?:\./)?([\w./-]*/[\w.-]*\*[\w./*-]*)")
NAMED_TEST = re.compile(r"""\b(?:def|func|fn|void|fun)\s+(\w+)|\(\s*(['"`])(.+?)\2\s*,""")


def list_test_files(project: Snapshot, checks: Checks) -> list[str]:
    """The files that are named like tests, that a runner matches, or that `suite` names by a glob."""
    paths = [path for path in project.files if not project.layout.is_record(path)]
    found = {path for path in paths if TEST_FILE.search(path) or checks.runner_for(path)}
    for pattern in SHELL_GLOB.findall(checks.suite or ""):
        found.update(matching(paths, pattern))
    return sorted(path for path in found if not NOT_RUN.search(path))


def locate_tests(project: Snapshot, files: Collection[str], tests: Iterable[str]) -> dict[str, str]:
    """The file of each test, or an empty string where that can't be told."""
    by_stem: dict[str, list[str]] = defaultdict(list)
    by_name: dict[str, set[str]] = defaultdict(set)
    for path, content in zip(files, project.git.blobs(project.files[p].id for p in files), strict=True):
        by_stem[PurePosixPath(path).name.partition(".")[0]].append(path)
        with suppress(UnicodeDecodeError):
            for function, _, title in NAMED_TEST.findall((content or b"").decode()):
                by_name[function or title].add(path)

    def locate(test: str) -> str:
        words = set(re.split(r"[\s./:>]+", test))
        declaring = next((by_name[name] for name in _names(test) if name in by_name), set())
        candidates = [path for word in words for path in by_stem.get(word, ())] or declaring

        def likeness(path: str) -> tuple[bool, int, str]:
            return path in declaring, len(words.intersection(re.split("[./]", path))), path

        return max(candidates, key=likeness, default="")

    return {test: locate(test) for test in tests}


def without_parameters(test: str) -> str:
    return re.sub(r"(?s)\[.*\]$", "", test)


def _names(test: str) -> list[str]:
    """What the test may be called in its source: a title, or a function without its subtest."""
    last = re.split("::| > ", without_parameters(test))[-1]
    return [last, last.partition("/")[0]]
