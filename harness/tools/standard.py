"""The tools that every agent has."""

import re

from pydantic import Field

from harness.condense import condense_output, plain
from harness.options import LONGEST_COMMAND, Limits
from harness.tools.files import Files
from harness.tools.tool import Arguments, Output, Tool, ToolError
from sandbox.protocol import CommandResult, Sandbox

OUTPUT_CHARACTERS = 16_000
# These print just what was asked for, even where it looks like a test log.
SEARCH = re.compile(r"\s*(grep|rg|sed|git) [^;&\n]*")


class Bash(Arguments):
    command: str = Field(pattern=r"^[^\x00]+$")
    timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)


class Setup(Arguments):
    restart: list[str] = Field(default=[], description="Services to restart afterwards, to run your changes.")


class GiveUp(Arguments):
    reason: str = Field(min_length=1)
    question: str | None = None


def report(result: CommandResult, *, thin: bool = True, late: str = "") -> Output:
    """A command's result as the model sees it. `late` is advice for one that ran out of time."""
    whole = plain(result.output)
    text = condense_output(whole, OUTPUT_CHARACTERS) if thin or len(whole) > OUTPUT_CHARACTERS else whole
    lines = [text] if text else []
    if text != whole and result.log:
        lines.append(f"[Shortened; the whole output is in {result.log}]")
    if result.status is None:
        lines.append(f"[Timed out after {result.seconds:.0f} s and was killed.{late}]")
    elif result.status or not text:
        lines.append(f"[Exit status {result.status}{'' if text else ', no output'}]")
    return Output("\n".join(lines), error=not result.ok)


def standard_tools(box: Sandbox, limits: Limits) -> list[Tool]:
    usual, longest = limits.command_seconds, limits.command_seconds * LONGEST_COMMAND

    async def bash(given: Bash) -> Output:
        result = await box.run(given.command, min(given.timeout or usual, longest))
        late = f" Pass a timeout of up to {longest:g}, or start it with & and send its output to a file."
        return report(result, thin=not SEARCH.fullmatch(given.command), late=late)

    async def setup(given: Arguments) -> Output:
        # Only those that are named: a database may lose its data, or refuse to start on it again.
        names = given.restart if isinstance(given, Setup) else []
        if not box.services.keys() >= set(names):
            raise ToolError(f"Nothing was run. The services are: {', '.join(box.services)}.")
        result = await box.setup()
        if not (result.ok and names):
            return report(result)
        services = [service for name, service in box.services.items() if name in names]
        for service in reversed(services):
            await box.stop(service)
        served = await box.serve(services)
        news = "[Restarted, and ready]" if served.ok else served.output
        return Output(f"{report(result).text}\n{plain(news)}", error=not served.ok)

    async def give_up(given: GiveUp) -> str:
        return given.reason

    return [
        Tool(
            "bash",
            "Run a command; returns its output, and its exit status unless 0. Each call starts at the "
            "repository's root, with no stdin. Variables and background jobs (&) persist. "
            f"Killed after timeout seconds (default {usual:g}, max {longest:g}). Long output is shortened "
            "to failures and summary and saved to a named file, so don't pipe tests to tail.",
            Bash,
            bash,
        ),
        *Files(box).tools(),
        Tool(
            "setup",
            "Run init.sh again, with network; returns its output. To add a dependency, declare it where "
            "init.sh installs from, then call this.",
            Setup if box.services else Arguments,
            setup,
        ),
        Tool(
            "give_up",
            "End your work when the task can't be done honestly. The next attempt reads reason: say what "
            "you tried and learned. Add question only if the user must decide; the task then waits for them.",
            GiveUp,
            give_up,
            ends=True,
        ),
    ]
