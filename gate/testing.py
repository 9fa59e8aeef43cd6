"""Runs tests in a sandbox, and gathers what they showed. It judges nothing."""

import posixpath
import re
import secrets
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import ClassVar

from pydantic import BaseModel

from gate import junit
from gate.junit import CaseStatus, ReportCase
from gate.runner import Runner
from repository.git import decode
from sandbox.protocol import CommandResult, Sandbox

CHORE_SECONDS = 30
WORST_LAST: list[CaseStatus] = ["passed", "skipped", "failed"]
CARGO_ERROR = re.compile(r"^error: could not compile (`.*?`(?: \(.*?\))?)", re.MULTILINE)
GO_TEST = re.compile(r"^func\s+((?:Test|Example|Fuzz)\w*)\s*\(", re.MULTILINE)
# The title of a Jest or Vitest test that is reported as passing without having passed.
TITLE = r"""\(\s*(['"`])((?:\\.|(?!\1)[^\\\n]){1,500})\1"""
PLACEHOLDERS = [
    re.compile(r"\b(?:test|it)(?:\.\w+){0,3}\.(?:todo|failing|fails)(?:\.\w+){0,3}" + TITLE),
    re.compile(r"\b(?:test|it)" + TITLE + r"\s*,\s*\{[^{}]{0,200}\bfails:\s*true"),
]


class TestRun(BaseModel):
    """The evidence of one process."""

    __test__: ClassVar[bool] = False

    status: int | None
    """None if it ran out of time."""
    reported: bool = False
    """A fresh report was there, and could be read."""
    tests: dict[str, CaseStatus] = {}
    """Real tests by id. An id that occurs twice has its worst outcome."""
    broken: list[str] = []
    """Files and packages that didn't load, exited early or had no tests, and cases without a name."""
    failed_to_load: bool = False
    """One of those had an import or compile error."""
    messages: dict[str, str] = {}
    """Why a test did not pass, or a file is broken."""
    output: str = ""

    @property
    def green(self) -> bool:
        sound = self.status == 0 and self.reported and not self.broken
        return sound and bool(self.tests) and "failed" not in self.tests.values()

    @property
    def has_failure(self) -> bool:
        return self.failed_to_load or "failed" in self.tests.values()


async def run_tests(box: Sandbox, runner: Runner, files: Sequence[str], timeout: float) -> TestRun:
    """Run these files in one process. A single file gives only its own tests, as far as can be told."""
    result, cases = await _run(box, runner.command, files, timeout)
    if cases and len(files) == 1:
        source = ""
        with suppress(OSError):
            source = decode(await box.read(files[0]))
        cases = _without_placeholders(_own(cases, files[0], source), source)
    return _evidence(result, cases)


async def run_suite(box: Sandbox, command: str, timeout: float) -> TestRun:
    """Run a command that picks its own tests and writes to `{report}`."""
    return _evidence(*await _run(box, command, (), timeout))


async def run_canary(box: Sandbox, runner: Runner, timeout: float) -> tuple[bool, TestRun]:
    """Whether the runner can still say no: it must report a new test that always fails as failed."""
    token = secrets.choice("abcdef") + secrets.token_hex(6)
    path, source = runner.canary(token)
    # Whatever is in the canary's way steps aside, and the outermost folder that is made for it goes with it.
    target, aside = shlex.quote(f"./{path}"), shlex.quote(f"{box.scratch}/{secrets.token_hex(8)}")
    places = [f"./{place}" for place in reversed(PurePosixPath(path).parents[:-1])]
    probe = "".join(
        f"[ -e {place} ] || [ -L {place} ] || exit {n}; "
        for n, place in enumerate(map(shlex.quote, places), 1)
    )
    missing = (await box.run(f"({probe}exit 0)", CHORE_SECONDS)).status
    made = shlex.quote(places[missing - 1]) if missing else target
    await box.run(f"mv -- {target} {aside} 2>/dev/null", CHORE_SECONDS)
    try:
        await box.write(path, source.encode())
        result, cases = await _run(box, runner.command, [path], timeout)
    except OSError as error:
        return False, TestRun(status=1, output=f"The canary could not be written: {error}")
    finally:
        await box.run(f"rm -rf -- {made}; mv -- {aside} {target} 2>/dev/null", CHORE_SECONDS)
    caught = any(
        case.real and case.outcome == "failed" and token in case.name.lower() for case in cases or ()
    )
    return caught, _evidence(result, cases)


def fill(command: str, files: Sequence[str], report: str) -> str:
    """The command with its placeholders replaced, in one pass so that no name is read as one."""
    values = {
        # A runner would read -x as an option, and pytest @x as a file of options.
        "{files}": shlex.join(f"./{file}" if file.startswith(("-", "@")) else file for file in files),
        "{dirs}": shlex.join(sorted({posixpath.dirname(f"./{file}") for file in files})),
        "{report}": shlex.quote(report),
    }
    return re.sub("{files}|{dirs}|{report}", lambda found: values[found[0]], command)


async def _run(
    box: Sandbox, command: str, files: Sequence[str], timeout: float
) -> tuple[CommandResult, list[ReportCase] | None]:
    """How the command ended, and its report's cases if it left one."""
    stem = f"{box.scratch}/{secrets.token_hex(8)}"
    script, report = f"{stem}.sh", f"{stem}.xml"
    # As a script it has a shell of its own, and is not held to the 128 KB of a single argument.
    await box.write(script, fill(command, files, report).encode(errors="surrogateescape"))
    result = await box.run(f"bash {shlex.quote(script)}", timeout)
    try:
        return result, junit.parse(await box.read(report), box.root, frozenset(files))
    except FileNotFoundError:
        return result, None
    except (OSError, junit.Unreadable) as error:
        return CommandResult(result.status, f"{result.output}\nThe report can't be read: {error}."), None
    finally:
        await box.run(f"rm -rf -- {shlex.quote(stem)}.*", CHORE_SECONDS)


def _own(cases: list[ReportCase], file: str, source: str) -> list[ReportCase]:
    """Go runs the file's whole package, and Vitest every file whose path holds this one's."""
    if file.endswith("_test.go"):
        functions = set(GO_TEST.findall(source))
        return [case for case in cases if not case.real or case.name.partition("/")[0] in functions]
    return [case for case in cases if case.group == file or file.lower() not in case.group.lower()]


def _without_placeholders(cases: list[ReportCase], source: str) -> list[ReportCase]:
    """Todos and expected failures count as skipped. Only the source tells them from passing tests."""
    titles = tuple(
        " " + re.sub(r"\\(.)", r"\1", title) for form in PLACEHOLDERS for _, title in form.findall(source)
    )
    return [
        case._replace(outcome="skipped", message="It is a todo or an expected failure.")
        if case.outcome == "passed" and f" {case.name}".endswith(titles)
        else case
        for case in cases
    ]


def _evidence(result: CommandResult, cases: list[ReportCase] | None) -> TestRun:
    output = junit.COLOUR.sub("", result.output)
    if cases is None:
        # Cargo compiles before nextest starts, so such an error leaves no report.
        targets = list(dict.fromkeys(CARGO_ERROR.findall(output))) if result.status else []
        return TestRun(status=result.status, broken=targets, failed_to_load=bool(targets), output=output)
    tests: dict[str, CaseStatus] = {}
    messages: dict[str, str] = {}
    for case in cases:
        if case.real:
            # The gate remembers many runs, with much the same tests in each.
            tests[sys.intern(case.id)] = max(case.outcome, tests.get(case.id, "passed"), key=WORST_LAST.index)
        if case.message:
            messages.setdefault(case.id, case.message)
    return TestRun(
        status=result.status,
        reported=True,
        tests=tests,
        broken=list(dict.fromkeys(case.id for case in cases if not case.real)),
        failed_to_load=any(case.failed_to_load for case in cases),
        messages=messages,
        output=output,
    )
