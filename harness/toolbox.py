"""Runs an agent's tool calls, with the hooks before and after each."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from harness.hooks.base import Hook, HookResult
from harness.journal import Turn, TurnResult
from harness.messages import ToolCall, ToolResult
from harness.redaction import Redact, redacted
from harness.tools.tool import NOT_RUN, Tool, ToolOutput

SANDBOX_TOOLS = ("bash", "read", "write", "edit", "search")
"""These get their arguments unchanged. Other tools store theirs or send them out, so secrets are masked."""


@dataclass
class ToolExecution:
    """One call, its output, and what the hooks said about it."""

    call: ToolCall
    output: ToolOutput
    hook_results: list[HookResult] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def blocked(self) -> bool:
        return any(each.action != "warn" for each in self.hook_results)

    @property
    def result(self) -> ToolResult:
        """What the model is told."""
        notes = [f"[Overnight] {each.text}" for each in self.hook_results]
        text = "\n\n".join([self.output.text or "(no output)", *notes])
        error = self.output.error or self.blocked
        return ToolResult(call_id=self.call.id, text=text, error=error, image=self.output.image)


class Toolbox:
    def __init__(self, tools: Sequence[Tool], hooks: Sequence[Hook], redact: Redact = str) -> None:
        self.redact = redact
        self.tools = {tool.name: tool for tool in tools}
        self.hooks = hooks

    async def run_next(self, turn: Turn, calls: Sequence[ToolCall]) -> list[ToolExecution]:
        """Run the first of these calls. If it is read-only, those that follow and are too run with it."""
        batch = list(takewhile(self._is_read_only, calls)) or calls[:1]
        executions = [ToolExecution(call, NOT_RUN) for call in batch]
        for execution in executions:
            for hook in self.hooks:
                if objection := await hook.before(turn, execution.call):
                    execution.hook_results.append(objection)
        try:
            async with asyncio.TaskGroup() as group:
                for execution in executions:
                    if not execution.blocked:
                        group.create_task(self._run(execution))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None  # Callers catch errors by their own types.
        for execution in executions:
            for hook in self.hooks:
                if objection := await hook.after(turn, execution.call, execution.output):
                    execution.hook_results.append(objection)
        return executions

    def turn_result(self, executions: Sequence[ToolExecution]) -> TurnResult | None:
        """How the turn ends, if one of these calls or a hook ends it."""
        for execution in executions:
            if not execution.result.error and self.tools[execution.call.name].ends:
                return TurnResult(kind="tool", text=execution.output.text, call=execution.call)
            for objection in execution.hook_results:
                if objection.action == "end":
                    return TurnResult(kind="stuck", text=objection.text)
        return None

    def _is_read_only(self, call: ToolCall) -> bool:
        return call.name in self.tools and self.tools[call.name].read_only

    async def _run(self, execution: ToolExecution) -> None:
        began = time.monotonic()
        if tool := self.tools.get(execution.call.name):
            arguments = execution.call.arguments
            if tool.name not in SANDBOX_TOOLS:
                arguments = redacted(arguments, self.redact)
            execution.output = await tool.call(arguments)
        else:
            names = ", ".join(self.tools)
            execution.output = ToolOutput(f"There is no such tool. You have: {names}.", error=True)
        execution.seconds = time.monotonic() - began
