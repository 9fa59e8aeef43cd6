"""Vitest. docs/runners.md says why each option is there."""

import re

from gate.runners.jest import TITLE, skip_placeholders
from gate.runners.preset import JUnitReport, Preset, ReportCase

FAILS_MODIFIER = re.compile(r"\b(?:test|it)(?:\.\w+){0,3}\.fails(?:\.\w+){0,3}" + TITLE)
FAILS_OPTION = re.compile(r"\b(?:test|it)" + TITLE + r"\s*,\s*\{[^{}]{0,200}\bfails:\s*true")
NO_TESTS = re.compile("No test (?:suite )?found in")


class Vitest(Preset):
    name = "vitest"
    files = "checks/**/*.test.{js,jsx,mjs,ts,tsx,mts}"
    test = "CI=1 vitest run --reporter=default --reporter=junit --outputFile.junit={report} {files}"
    canary_path = "checks/{token}.test.js"
    canary_source = (
        'import { expect, test } from "vitest";\n\ntest("{token}", () => {\n  expect(1 + 1).toBe(3);\n});\n'
    )
    advice = (
        "A file outside Vitest's own `include` does not run. Snapshots are not written, so assert "
        "values. An unhandled rejection fails the run. No .only, .skip, .todo or .fails."
    )

    support_paths = re.compile(r"(^|/)vitest\.(config|setup)\.\w+$")

    def read_case(self, case: ReportCase, report: JUnitReport) -> None:
        # The case for a whole file has the file's path as its name, its class and its suite.
        # A real test of node:test can look the same, but it has an absolute `file`.
        if case.name == case.group == case.suites[-1] and "." in case.name and not case.file.startswith("/"):
            case.real = False
        if NO_TESTS.search(case.summary + case.detail):
            case.empty = True

    def read_single_file(self, cases: list[ReportCase], path: str, source: str) -> list[ReportCase]:
        # Vitest also runs every file whose path contains this one's.
        own = [case for case in cases if case.group == path or path.lower() not in case.group.lower()]
        return skip_placeholders(own, source, FAILS_MODIFIER, FAILS_OPTION)
