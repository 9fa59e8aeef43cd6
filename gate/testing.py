"""Running a test command in a sandbox, and reading its report. Nothing is judged here."""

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
from gate.checks import Runner
from gate.runners.preset import CaseStatus, ReportCase
from gate.runners.registry import PRESETS
from repository.git import decode
from sandbox.protocol import CommandResult, Sandbox

HOUSEKEEPING_SECONDS = 30
WORST_LAST: list[CaseStatus] = ["passed", "skipped", "failed"]


class TestRun(BaseModel):
    """The result of one run of a test command."""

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
        ended_well = self.status == 0 and self.reported and not self.broken
        return ended_well and bool(self.tests) and "failed" not in self.tests.values()

    @property
    def has_failure(self) -> bool:
        return self.failed_to_load or "failed" in self.tests.values()

    @property
    def ending(self) -> str:
        """How the command ended, in words that follow "ended with"."""
        return "a timeout" if self.status is None else f"status {self.status}"

    def with_status(self, status: CaseStatus) -> list[str]:
        return [test for test, result in self.tests.items() if result == status]


async def run_tests(sandbox: Sandbox, runner: Runner, files: Sequence[str], timeout: float) -> TestRun:
    """Run these files in one process. A single file gives only its own tests, as far as can be told."""
    result, cases = await _run(sandbox, runner.command, files, timeout)
    if cases and len(files) == 1:
        source = ""
        with suppress(OSError):
            source = decode(await sandbox.read(files[0]))
        for preset in PRESETS.values():
            cases = preset.read_single_file(cases, files[0], source)
    return _test_run(result, cases)


async def run_suite(sandbox: Sandbox, command: str, timeout: float) -> TestRun:
    """Run a command that picks its own tests and writes to `{report}`."""
    return _test_run(*await _run(sandbox, command, (), timeout))


async def run_canary(sandbox: Sandbox, runner: Runner, timeout: float) -> tuple[bool, TestRun]:
    """Whether the runner reports the canary, a new test that always fails, as failed, and the run."""
    token = secrets.choice("abcdef") + secrets.token_hex(6)
    path, source = runner.canary(token)
    # A file at the canary's path is moved away and put back. Folders made for the canary are removed.
    target, aside = shlex.quote(f"./{path}"), shlex.quote(f"{sandbox.scratch}/{secrets.token_hex(8)}")
    folders = [f"./{folder}" for folder in reversed(PurePosixPath(path).parents[:-1])]
    # The probe's exit status is the position of the outermost folder that does not exist yet.
    probe = "".join(
        f"[ -e {folder} ] || [ -L {folder} ] || exit {n}; "
        for n, folder in enumerate(map(shlex.quote, folders), 1)
    )
    missing = (await sandbox.run(f"({probe}exit 0)", HOUSEKEEPING_SECONDS)).status
    made = shlex.quote(folders[missing - 1]) if missing else target
    await sandbox.run(f"mv -- {target} {aside} 2>/dev/null", HOUSEKEEPING_SECONDS)
    try:
        await sandbox.write(path, source.encode())
        result, cases = await _run(sandbox, runner.command, [path], timeout)
    except OSError as error:
        return False, TestRun(status=1, output=f"The canary could not be written: {error}")
    finally:
        await sandbox.run(f"rm -rf -- {made}; mv -- {aside} {target} 2>/dev/null", HOUSEKEEPING_SECONDS)
    caught = any(
        case.real and case.outcome == "failed" and token in case.name.lower() for case in cases or ()
    )
    return caught, _test_run(result, cases)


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
    sandbox: Sandbox, command: str, files: Sequence[str], timeout: float
) -> tuple[CommandResult, list[ReportCase] | None]:
    """How the command ended, and its report's cases if it left one."""
    stem = f"{sandbox.scratch}/{secrets.token_hex(8)}"
    script, report = f"{stem}.sh", f"{stem}.xml"
    # As a script it has a shell of its own, and is not held to the 128 KB of a single argument.
    await sandbox.write(script, fill(command, files, report).encode(errors="surrogateescape"))
    result = await sandbox.run(f"bash {shlex.quote(script)}", timeout)
    try:
        return result, junit.parse(await sandbox.read(report), sandbox.root, frozenset(files))
    except FileNotFoundError:
        return result, None
    except (OSError, junit.Unreadable) as error:
        return CommandResult(result.status, f"{result.output}\nThe report can't be read: {error}."), None
    finally:
        await sandbox.run(f"rm -rf -- {shlex.quote(stem)}.*", HOUSEKEEPING_SECONDS)


def _test_run(result: CommandResult, cases: list[ReportCase] | None) -> TestRun:
    output = junit.COLOUR.sub("", result.output)
    if cases is None:
        targets = []
        if result.status:
            targets = [target for preset in PRESETS.values() for target in preset.compile_errors(output)]
        return TestRun(status=result.status, broken=targets, failed_to_load=bool(targets), output=output)
    tests: dict[str, CaseStatus] = {}
    messages: dict[str, str] = {}
    for case in cases:
        if case.real:
            # The gate caches many runs with much the same tests, so their ids are shared.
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
