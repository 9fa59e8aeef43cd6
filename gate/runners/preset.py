"""The interface of a test runner: its default settings, and hooks for its quirks.

A project may write its own command, and its `suite` may use any runner. So every preset's hooks are applied
to every report and file, and each hook has to recognise its own runner's by their shape.
"""

import re
from dataclasses import dataclass
from typing import Literal

CaseStatus = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class JUnitReport:
    text: str
    root: str
    """The checkout's absolute path, with a slash at its end."""


@dataclass
class ReportCase:
    """One `<testcase>` of a JUnit report."""

    group: str
    """The `classname`: a module, file, package or target."""
    name: str
    outcome: CaseStatus
    suites: tuple[str, ...] = ()
    """The names of the suites around it, from the outermost. A suite without a name has an empty one."""
    file: str = ""
    printed: str = ""
    summary: str = ""
    """The `message` attribute of its failure, error or skip."""
    detail: str = ""
    """The text inside that element."""
    message: str = ""
    """The summary and the detail, shortened. It is filled in after the hooks have run."""
    real: bool = True
    """False for a case that stands for a file or package, has no name, or never reached its end."""
    empty: bool = False
    """It failed only because its file holds no test."""

    @property
    def id(self) -> str:
        return "::".join(dict.fromkeys(filter(None, (self.group, self.name)))) or "(no name)"

    @property
    def failed_to_load(self) -> bool:
        return not self.real and self.outcome == "failed" and not self.empty


class Preset:
    """A runner with well-behaved reports sets only its name, the four settings and its advice."""

    name: str = ""
    aliases: tuple[str, ...] = ()
    """Other names for it. Letter case and punctuation are ignored."""

    # These are the defaults of the settings with the same names in `[[checks.runners]]`.
    files: str = ""
    test: str = ""
    canary_path: str = ""
    canary_source: str = ""

    advice: str = (
        "Give each test a name that is unique and the same on every run. A skipped test counts as failed."
    )
    """What an agent has to know when it writes checks for this runner."""

    support_paths: re.Pattern[str] | None = None
    """It is found in the paths of the runner's settings, fixtures and snapshots."""
    shadow_paths: re.Pattern[str] | None = None
    """It matches the paths of files that would replace the runner, or run before it."""
    result_hooks: re.Pattern[str] | None = None
    """It is found in test code that can change a test's result."""
    implicit_fixtures: tuple[str, ...] = ()
    """The names of files that the runner applies to tests that do not import them."""
    inline_test_suffixes: tuple[str, ...] = ()
    """The suffixes of product files that may also hold tests."""

    def read_case(self, case: ReportCase, report: JUnitReport) -> None:
        """Correct a case in place: make its id stable, or mark it as no real test."""

    def read_single_file(self, cases: list[ReportCase], path: str, source: str) -> list[ReportCase]:
        """Correct the cases of a file that was run alone, with the help of its source."""
        return cases

    def compile_errors(self, output: str) -> list[str]:
        """The targets that did not compile, according to the output of a run that wrote no report."""
        return []

    def deselected_tests(self, output: str) -> bool:
        """Whether the output says that tests were left out of the report."""
        return False

    def declared_tests(self, path: str, source: str) -> list[str]:
        """The names of the tests in a file. Only a runner that can drop tests silently needs this."""
        return []

    def is_helper(self, path: str, source: str) -> bool:
        """Whether a file that is named like a test only holds shared code."""
        return False

    def asserts_nothing(self, path: str, source: str) -> bool:
        """Whether a file's tests do nothing, so that only a missing import could make them fail."""
        return False

    def acts_on_other_tests(self, path: str, source: str) -> bool:
        """Whether a test file can change the results of the tests in other files."""
        return False
