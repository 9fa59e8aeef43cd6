"""A subagent that can only search and read, and returns only its conclusion."""

import shlex
from collections.abc import Sequence

from pydantic import Field

from harness.backend import AgentBackend, AgentConfig
from harness.budget import SessionBudget
from harness.condense import clip
from harness.context import PROMPTS
from harness.hooks.hook import Hook
from harness.tools.files import Files
from harness.tools.standard import report
from harness.tools.tool import Arguments, Output, Tool, ToolError
from harness.trace import Trace
from sandbox.protocol import Sandbox

ANSWER_CHARACTERS = 6000


class Question(Arguments):
    question: str = Field(min_length=1)


class Search(Arguments):
    pattern: str | None = Field(default=None, pattern=r"^[^\x00]*$")
    path: str | None = Field(default=None, pattern=r"^[^\x00]*$")


def search_tool(box: Sandbox, seconds: float) -> Tool:
    async def search(given: Search) -> str | Output:
        words = ["grep", "-nIE", "--untracked", "-e", given.pattern] if given.pattern else ["ls-files", "-co"]
        command = ["git", "-c", "core.quotePath=false", *words, "--exclude-standard", "--", given.path or "."]
        result = await box.run(shlex.join(command), seconds)
        return report(result, thin=False) if result.output or result.status is None else "No match."

    description = (
        "Show the lines that match pattern, an extended regex, in the files under path (a folder "
        "or a glob; default all). With no pattern, list those files. What git ignores is left out."
    )
    return Tool("search", description, Search, search, read_only=True)


def explore_tool(
    box: Sandbox, backend: AgentBackend, hooks: Sequence[Hook], budget: SessionBudget, trace: Trace
) -> Tool:
    async def explore(given: Question) -> str:
        config = AgentConfig(
            system=(PROMPTS / "explore.md").read_text("utf-8"),
            briefing=[],
            # Files of its own: what the explorer read, its caller has not.
            tools=[search_tool(box, budget.limits.command_seconds), Files(box).reader()],
            hooks=hooks,
            budget=budget,
            trace=trace,
        )
        async with backend.open(config) as explorer:
            ending = await explorer.turn(
                0, f"# Explore\n\n{given.question}", phase="explore", effort="medium"
            )
        if ending.kind != "done":
            raise ToolError(f"The explorer gave no answer, so look for yourself. {ending.text}")
        return clip(ending.text, ANSWER_CHARACTERS)

    description = (
        "Ask a read-only assistant a question about the repository, and get only its conclusion. For "
        "questions that take many files to answer. It can't see this conversation. Several run together."
    )
    return Tool("explore", description, Question, explore, read_only=True)
