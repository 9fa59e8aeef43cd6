"""A subagent that can only search and read, and returns only its conclusion."""

import shlex
from collections.abc import Sequence

from pydantic import Field

from harness.backend import AgentBackend, AgentConfig
from harness.budget import SessionBudget
from harness.condense import truncate_middle
from harness.context import PROMPTS
from harness.hooks.base import Hook
from harness.tools.files import FileTools
from harness.tools.standard import command_output
from harness.tools.tool import Arguments, Tool, ToolError, ToolOutput
from harness.trace import Trace
from sandbox.protocol import Sandbox

ANSWER_CHARACTERS = 6000


class ExploreArguments(Arguments):
    question: str = Field(min_length=1)


class SearchArguments(Arguments):
    pattern: str | None = Field(default=None, pattern=r"^[^\x00]*$")
    path: str | None = Field(default=None, pattern=r"^[^\x00]*$")


def search_tool(sandbox: Sandbox, seconds: float) -> Tool:
    async def search(arguments: SearchArguments) -> str | ToolOutput:
        words = (
            ["grep", "-nIE", "--untracked", "-e", arguments.pattern]
            if arguments.pattern
            else ["ls-files", "-co"]
        )
        command = [
            "git",
            "-c",
            "core.quotePath=false",
            *words,
            "--exclude-standard",
            "--",
            arguments.path or ".",
        ]
        result = await sandbox.run(shlex.join(command), seconds)
        if not result.output and result.status is not None:
            return "No match."
        return command_output(result, condense=False)

    description = (
        "Show the lines that match pattern, an extended regex, in the files under path (a folder "
        "or a glob; default all). With no pattern, list those files. What git ignores is left out."
    )
    return Tool("search", description, SearchArguments, search, read_only=True)


def explore_tool(
    sandbox: Sandbox, backend: AgentBackend, hooks: Sequence[Hook], budget: SessionBudget, trace: Trace
) -> Tool:
    async def explore(arguments: ExploreArguments) -> str:
        config = AgentConfig(
            system=(PROMPTS / "explore.md").read_text("utf-8"),
            briefing=[],
            # It gets its own FileTools, because its caller has not seen the files that it reads.
            tools=[search_tool(sandbox, budget.limits.command_seconds), FileTools(sandbox).read_tool()],
            hooks=hooks,
            budget=budget,
            trace=trace,
        )
        async with backend.open(config) as explorer:
            result = await explorer.turn(
                0, f"# Explore\n\n{arguments.question}", phase="explore", effort="medium"
            )
        if result.kind != "done":
            raise ToolError(f"The explorer gave no answer, so look for yourself. {result.text}")
        return truncate_middle(result.text, ANSWER_CHARACTERS)

    description = (
        "Ask a read-only assistant a question about the repository, and get only its conclusion. For "
        "questions that take many files to answer. It can't see this conversation. Several run together."
    )
    return Tool("explore", description, ExploreArguments, explore, read_only=True)
