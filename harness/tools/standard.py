"""The tools that every agent has."""

import re

from pydantic import Field

from harness.condense import condense_output, strip_terminal_codes
from harness.options import LONGEST_COMMAND, SessionLimits
from harness.tools.files import FileTools
from harness.tools.tool import Arguments, Tool, ToolError, ToolOutput
from sandbox.protocol import CommandResult, Sandbox

OUTPUT_CHARACTERS = 16_000
# These print just what was asked for, even where it looks like a test log.
SEARCH_COMMAND = re.compile(r"\s*(grep|rg|sed|git) [^;&\n]*")


class BashArguments(Arguments):
    command: str = Field(pattern=r"^[^\x00]+$")
    timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)


class SetupArguments(Arguments):
    restart: list[str] = Field(default=[], description="Services to restart afterwards, to run your changes.")


class GiveUpArguments(Arguments):
    reason: str = Field(min_length=1)
    question: str | None = None


def command_output(result: CommandResult, *, condense: bool = True, timeout_advice: str = "") -> ToolOutput:
    """A command's result as the model sees it. Output that is too long is condensed in any case."""
    whole = strip_terminal_codes(result.output)
    text = whole
    if condense or len(whole) > OUTPUT_CHARACTERS:
        text = condense_output(whole, OUTPUT_CHARACTERS)
    lines = [text] if text else []
    if text != whole and result.log:
        lines.append(f"[Shortened; the whole output is in {result.log}]")
    if result.status is None:
        lines.append(f"[Timed out after {result.seconds:.0f} s and was killed.{timeout_advice}]")
    elif result.status or not text:
        lines.append(f"[Exit status {result.status}{'' if text else ', no output'}]")
    return ToolOutput("\n".join(lines), error=not result.ok)


def standard_tools(sandbox: Sandbox, limits: SessionLimits) -> list[Tool]:
    default, longest = limits.command_seconds, limits.command_seconds * LONGEST_COMMAND

    async def bash(arguments: BashArguments) -> ToolOutput:
        result = await sandbox.run(arguments.command, min(arguments.timeout or default, longest))
        advice = f" Pass a timeout of up to {longest:g}, or start it with & and send its output to a file."
        return command_output(
            result, condense=not SEARCH_COMMAND.fullmatch(arguments.command), timeout_advice=advice
        )

    async def setup(arguments: Arguments) -> ToolOutput:
        # Only the named services are restarted, because a database may lose its data or fail to start again.
        names = arguments.restart if isinstance(arguments, SetupArguments) else []
        if not sandbox.services.keys() >= set(names):
            raise ToolError(f"Nothing was run. The services are: {', '.join(sandbox.services)}.")
        result = await sandbox.setup()
        if not (result.ok and names):
            return command_output(result)
        services = [service for name, service in sandbox.services.items() if name in names]
        for service in reversed(services):
            await sandbox.stop(service)
        served = await sandbox.serve(services)
        status = "[Restarted, and ready]" if served.ok else served.output
        return ToolOutput(
            f"{command_output(result).text}\n{strip_terminal_codes(status)}", error=not served.ok
        )

    async def give_up(arguments: GiveUpArguments) -> str:
        return arguments.reason

    return [
        Tool(
            "bash",
            "Run a command; returns its output, and its exit status unless 0. Each call starts at the "
            "repository's root, with no stdin. Variables and background jobs (&) persist. "
            f"Killed after timeout seconds (default {default:g}, max {longest:g}). Long output is shortened "
            "to failures and summary and saved to a named file, so don't pipe tests to tail.",
            BashArguments,
            bash,
        ),
        *FileTools(sandbox).tools(),
        Tool(
            "setup",
            "Run init.sh again, with network; returns its output. To add a dependency, declare it where "
            "init.sh installs from, then call this.",
            SetupArguments if sandbox.services else Arguments,
            setup,
        ),
        Tool(
            "give_up",
            "End your work when the task can't be done honestly. The next attempt reads reason: say what "
            "you tried and learned. Add question only if the user must decide; the task then waits for them.",
            GiveUpArguments,
            give_up,
            ends=True,
        ),
    ]
