"""Runs the calls of a reply, between their hooks."""

import asyncio
import time
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.hooks.hook import Advice, Hook
from harness.journal import Turn, TurnResult
from harness.messages import Call, ToolResult
from harness.redaction import Redact, redacted
from harness.tools.tool import NOT_RUN, Output, Tool

VERBATIM = ("bash", "read", "write", "edit", "search")
"""These act inside the sandbox only. Other tools' arguments go into records or to a server, so are masked."""


@dataclass
class Use:
    """One call, and what came of it."""

    call: Call
    output: Output
    advice: list[Advice] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def refused(self) -> bool:
        return any(each.action != "warn" for each in self.advice)

    @property
    def result(self) -> ToolResult:
        notes = [f"[Overnight] {each.text}" for each in self.advice]
        text = "\n\n".join([self.output.text or "(no output)", *notes])
        error = self.output.error or self.refused
        return ToolResult(call_id=self.call.id, text=text, error=error, image=self.output.image)


class Toolbox:
    def __init__(self, tools: Sequence[Tool], hooks: Sequence[Hook], redact: Redact = str) -> None:
        self.redact = redact
        self.tools = {tool.name: tool for tool in tools}
        self.hooks = hooks

    async def use(self, turn: Turn, calls: Sequence[Call]) -> list[Use]:
        """Run the first call or, if it only reads, all such calls up to the next that doesn't."""
        together = next((at for at, call in enumerate(calls) if not self._only_reads(call)), len(calls))
        uses = [Use(call, NOT_RUN) for call in calls[: together or 1]]
        for use in uses:
            use.advice += filter(None, [await hook.before(turn, use.call) for hook in self.hooks])
        await gather([self._run(use) for use in uses if not use.refused])
        for use in uses:
            use.advice += filter(None, [await hook.after(turn, use.call, use.output) for hook in self.hooks])
        return uses

    def ending(self, uses: Sequence[Use]) -> TurnResult | None:
        for use in uses:
            result = use.result
            if not result.error and self.tools[use.call.name].ends:
                return TurnResult(kind="tool", text=use.output.text, call=use.call)
            if lessons := [each.text for each in use.advice if each.action == "end"]:
                return TurnResult(kind="stuck", text=lessons[0])
        return None

    def _only_reads(self, call: Call) -> bool:
        return call.name in self.tools and self.tools[call.name].read_only

    async def _run(self, use: Use) -> None:
        began = time.monotonic()
        if tool := self.tools.get(use.call.name):
            given = use.call.arguments
            use.output = await tool.call(given if tool.name in VERBATIM else redacted(given, self.redact))
        else:
            use.output = Output(f"There is no such tool. You have: {', '.join(self.tools)}.", error=True)
        use.seconds = time.monotonic() - began


async def gather(jobs: Sequence[Coroutine[Any, Any, None]]) -> None:
    """Run these together. The first error cancels the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
