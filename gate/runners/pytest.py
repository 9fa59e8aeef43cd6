"""pytest. docs/runners.md says why each option is there."""

import ast
import re
from collections.abc import Iterator

from gate.runners.preset import JUnitReport, Preset, ReportCase

FILE_CASE_SUMMARIES = ("collection failure", "collection skipped", "internal error")
Function = ast.FunctionDef | ast.AsyncFunctionDef


class Pytest(Preset):
    name = "pytest"
    files = "checks/**/test_*.py"
    test = (
        "python -m pytest -q --rootdir=. --continue-on-collection-errors --maxfail=0"
        " --import-mode=importlib -o junit_family=xunit1 --junitxml={report} {files}"
    )
    canary_path = "checks/test_{token}.py"
    canary_source = "def test_{token}():\n    assert 1 + 1 == 3\n"
    advice = (
        "Shared fixtures go in conftest.py, and import a neighbour as `from .helpers import x`. "
        "A conftest.py must load before the feature exists, so import product code inside its fixtures. "
        "Parameters enter a test's id: no random values, times or temporary paths. No skip or xfail."
    )

    support_paths = re.compile(r"(^|/)(conftest\.py|\.?pytest\.(ini|toml))$")
    shadow_paths = re.compile(r"(_?pytest(\.py|/__(init|main)__\.py)|(site|user)customize\.py)$")
    result_hooks = re.compile(
        r"\bpytest_(runtest_(makereport|logreport|call|protocol)|pyfunc_call|runtestloop)\b"
    )
    implicit_fixtures = ("conftest.py",)

    def read_case(self, case: ReportCase, report: JUnitReport) -> None:
        if case.summary in FILE_CASE_SUMMARIES:
            case.real = False
        if case.summary == "collection failure":
            # The cause is on the last line.
            case.summary = case.detail.rpartition("\n")[2].removeprefix("E ").strip()

    def deselected_tests(self, output: str) -> bool:
        return re.search(r"\b\d+ deselected\b", output) is not None

    def declared_tests(self, path: str, source: str) -> list[str]:
        return [test.name for test in _test_functions(path, source)]

    def asserts_nothing(self, path: str, source: str) -> bool:
        tests = list(_test_functions(path, source))
        return bool(tests) and all(map(_does_nothing, tests))


def _test_functions(path: str, source: str) -> Iterator[Function]:
    if not path.endswith(".py"):
        return
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    members = [member for node in module.body if isinstance(node, ast.ClassDef) for member in node.body]
    for node in (*module.body, *members):
        if isinstance(node, Function) and node.name.startswith("test") and not _is_fixture(node):
            yield node


def _is_fixture(function: Function) -> bool:
    return any("fixture" in ast.unparse(decorator) for decorator in function.decorator_list)


def _does_nothing(test: Function) -> bool:
    actions = (ast.Name, ast.Import, ast.ImportFrom, ast.Raise)
    return not any(isinstance(node, actions) for statement in test.body for node in ast.walk(statement))
