"""A fresh sandbox in which the gate runs things, with a time limit for all of them together."""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager

from gate.checks import Checks, Runner
from gate.testing import TestRun, run_tests
from repository.text import few
from sandbox.protocol import CommandResult, Sandbox


class OutOfTime(Exception):
    """The time limit ran out during `what`."""

    def __init__(self, what: str, output: str) -> None:
        self.what = what
        self.output = output


class GateSandbox:
    """A clean checkout, and the time that is left to test it in."""

    def __init__(
        self,
        sandbox: Sandbox,
        checks: Checks,
        seconds: float,
        on_setup_failure: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`on_setup_failure` may raise, if it finds that this checkout is not to blame."""
        self.box = sandbox
        self.checks = checks
        self.seconds = seconds
        self.on_setup_failure = on_setup_failure
        self.deadline = 0.0

    @property
    def seconds_left(self) -> float:
        """The seconds until the deadline."""
        return max(self.deadline - time.monotonic(), 0.01)

    async def prepare(self, *, require_services: bool = True) -> str | None:
        """Run `init.sh`, start the services and start the clock. Returns the output if that failed."""
        result = await self.box.setup()
        if not result.ok and self.on_setup_failure:
            await self.on_setup_failure()
        if result.ok and self.checks.services:
            served = await self.box.serve(self.checks.services)
            if require_services:
                result = served
        self.deadline = time.monotonic() + self.seconds
        if result.ok:
            return None
        if result.status is None:
            return f"{result.output}\n[timed out; see budget.setup_seconds]"
        return f"{result.output}\n[exit status {result.status}]"

    async def run(self, command: str) -> CommandResult:
        """Run a command in a subshell. Raises `OutOfTime` if it outlasts the deadline."""
        result = await self.box.run(f"(\n{command}\n)", self.seconds_left)
        if result.status is None:
            raise OutOfTime(f"`{command}`", result.output)
        return result

    async def test(self, runner: Runner, files: Sequence[str]) -> TestRun:
        """Run these test files. If they outlast the deadline, the run has no status."""
        return await run_tests(self.box, runner, files, self.seconds_left)

    async def test_in_time(self, runner: Runner, files: Sequence[str]) -> TestRun:
        """Run these test files. Raises `OutOfTime` if they outlast the deadline."""
        run = await self.test(runner, files)
        if run.status is None:
            raise OutOfTime(few(list(files), 3), run.output)
        return run

    @contextmanager
    def extra_time(self) -> Iterator[None]:
        """Give a retry a time limit of its own, so that a flake can't become a timeout."""
        left = self.seconds_left
        self.deadline = time.monotonic() + self.seconds
        yield
        self.deadline = time.monotonic() + left
