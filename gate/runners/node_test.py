"""Node's built-in test runner."""

import re

from gate.runners.preset import JUnitReport, Preset, ReportCase

ABSOLUTE_SCRIPT = re.compile(r"(?s)(?:file:)?/.*\.[cm]?[jt]sx?")


class NodeTest(Preset):
    name = "node:test"
    aliases = ("node", "nodejs", "nodejstest")
    files = "checks/**/*.test.{js,mjs,cjs,ts,mts}"
    test = (
        "node --test --test-reporter=spec --test-reporter-destination=stdout"
        " --test-reporter=junit --test-reporter-destination={report} {files}"
    )
    canary_path = "checks/{token}.test.js"
    # Only a dynamic import works in both CommonJS and ES modules.
    canary_source = (
        'import("node:test").then(({ test }) => {\n'
        '  test("{token}", () => {\n    throw new Error("expected 3, got 2");\n  });\n});\n'
    )
    advice = (
        "The report names no files, so wrap each file's tests in a `describe` that starts with the "
        "feature's id. Never call process.exit. No skip, todo or empty `describe`."
    )

    def read_case(self, case: ReportCase, report: JUnitReport) -> None:
        if _is_from_node_24_or_later(case):
            # Node 26 names the suites in `classname`, and no longer escapes a quote twice.
            # Both are undone, so that stored proofs keep their ids.
            case.group = "test"
            case.name = case.name.replace('"', "&quot;")
            case.suites = tuple(suite.replace('"', "&quot;") for suite in case.suites)
        if case.group == "test":
            # Every case has this class, so it tells nothing. The id is then made from the suites.
            case.group = ""
            if not any(case.suites) and _stands_for_file(case, report):
                case.real = False
        # An empty `describe` is written as a passing case, but is left out of Node's own count.
        if case.outcome == "passed" and "<!-- pass 0 -->" in report.text[-500:]:
            case.real = False


def _is_from_node_24_or_later(case: ReportCase) -> bool:
    """Its cases have their file's absolute path, which other JavaScript runners give as a relative one."""
    classnames = ("test", ".".join(filter(None, case.suites)))
    return case.group in classnames and bool(ABSOLUTE_SCRIPT.fullmatch(case.file))


def _stands_for_file(case: ReportCase, report: JUnitReport) -> bool:
    """Node 24 names such a case by the end of its `file`, and Node 20 by the absolute path."""
    if case.file.endswith("/" + case.name):
        return True
    return case.name.startswith(report.root) and bool(ABSOLUTE_SCRIPT.fullmatch(case.name))
