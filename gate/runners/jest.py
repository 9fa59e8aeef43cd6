"""Jest, with the jest-junit reporter. docs/runners.md says why each option is there."""

import re
from dataclasses import replace

from gate.runners.preset import JUnitReport, Preset, ReportCase

FILE_CASE_NAMES = ("Test suite failed to run", "Test execution failure")
TITLE = r"""\(\s*(['"`])((?:\\.|(?!\1)[^\\\n]){1,500})\1"""
PLACEHOLDER = re.compile(r"\b(?:test|it)(?:\.\w+){0,3}\.(?:todo|failing)(?:\.\w+){0,3}" + TITLE)


class Jest(Preset):
    name = "jest"
    files = "checks/**/*.test.{js,jsx,ts,tsx}"
    test = (
        "JEST_JUNIT_OUTPUT_FILE={report} JEST_JUNIT_CLASSNAME='{filepath}'"
        " JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true"
        " jest --ci --reporters=default --reporters=jest-junit --runTestsByPath {files}"
    )
    canary_path = "checks/{token}.test.js"
    canary_source = 'test("{token}", () => {\n  expect(1 + 1).toBe(3);\n});\n'
    advice = (
        "It needs the jest-junit package, and `roots` and `testMatch` must cover the checks. "
        "Snapshots are not written, so assert values. No .only, .skip, .todo or .failing."
    )

    support_paths = re.compile(r"(^|/)(__(tests|mocks|snapshots)__/|jest\.(config|setup)\.\w+$)")

    def read_case(self, case: ReportCase, report: JUnitReport) -> None:
        if case.outcome != "failed":
            return
        if case.name.startswith(FILE_CASE_NAMES):
            case.real = False
        if case.group.startswith(FILE_CASE_NAMES):
            case.real = False
            case.group = ""
        if "must contain at least one test" in case.summary + case.detail:
            case.empty = True

    def read_single_file(self, cases: list[ReportCase], path: str, source: str) -> list[ReportCase]:
        return skip_placeholders(cases, source, PLACEHOLDER)


def skip_placeholders(cases: list[ReportCase], source: str, *patterns: re.Pattern[str]) -> list[ReportCase]:
    """Count todos and expected failures as skipped. Only the source tells them from passing tests."""
    titles = tuple(
        " " + re.sub(r"\\(.)", r"\1", title) for pattern in patterns for _, title in pattern.findall(source)
    )
    return [
        replace(case, outcome="skipped", message="It is a todo or an expected failure.")
        if case.outcome == "passed" and f" {case.name}".endswith(titles)
        else case
        for case in cases
    ]
