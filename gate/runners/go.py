"""Go's tests, run by gotestsum. docs/runners.md says why each option is there."""

import re

from gate.runners.preset import JUnitReport, Preset, ReportCase

TEST_FUNCTION = re.compile(r"^func (Test\w+)\(\w+ \*testing\.T\)", re.MULTILINE)
RUNNABLE_FUNCTION = re.compile(r"^func\s+((?:Test|Example|Fuzz)\w*)\s*\(", re.MULTILINE)


class Go(Preset):
    name = "go"
    aliases = ("golang", "gotest", "gotestsum")
    files = "checks/**/*_test.go"
    test = (
        "names=$(sed -nE 's/^func ((Test|Example|Fuzz)[^( ]*)\\(.*/\\1/p' {files} | paste -sd'|' -) &&"
        ' GODEBUG=gotestjsonbuildtext=1 gotestsum --junitfile {report} -- -count=1 -run "^($names)$" {dirs}'
    )
    canary_path = "checks/{token}/{token}_test.go"
    canary_source = (
        'package checks\n\nimport "testing"\n\n'
        'func Test_{token}(t *testing.T) {\n\tt.Fatal("expected 3, got 2")\n}\n'
    )
    advice = (
        "Give each feature a folder of its own, such as checks/f001/login_test.go: a compile error "
        "or a panic takes its whole package with it. It needs gotestsum. No t.Skip or random subtest names."
    )

    support_paths = re.compile(r"(^|/)testdata/")

    def read_case(self, case: ReportCase, report: JUnitReport) -> None:
        # This case stands for a package that did not compile or start.
        if case.name == "TestMain" and case.outcome == "failed":
            case.real = False
            case.group = case.group or case.suites[-1]
        # Every failure has this summary.
        if case.summary == "Failed":
            case.summary = ""

    def read_single_file(self, cases: list[ReportCase], path: str, source: str) -> list[ReportCase]:
        """Go runs the file's whole package."""
        if not path.endswith("_test.go"):
            return cases
        functions = set(RUNNABLE_FUNCTION.findall(source))
        return [case for case in cases if not case.real or case.name.partition("/")[0] in functions]

    def declared_tests(self, path: str, source: str) -> list[str]:
        return TEST_FUNCTION.findall(source) if path.endswith(".go") else []

    def is_helper(self, path: str, source: str) -> bool:
        """Go has no other place for a shared fixture than a file that is named like a test."""
        return path.endswith(".go") and not self.declared_tests(path, source)

    def acts_on_other_tests(self, path: str, source: str) -> bool:
        return path.endswith(".go") and ("func TestMain(" in source or "func init(" in source)
