"""A hook that tells an agent when a limit is near, or when its reply could not be used."""

import re

from harness.budget import SessionBudget
from harness.hooks.base import Hook, HookResult
from harness.journal import Turn
from harness.messages import Reply, ToolCall
from harness.tools.tool import ToolOutput

NEAR_LIMIT = 0.8
USELESS_IN_A_ROW = 3
PRINTED_CALL = re.compile(
    r"""^[ \t]*(
        <tool_call> | <function[=_] | <invoke\ name= | <\|(tool_call|python_tag) | \[TOOL_CALLS]
    ) | \A\s*(```\w*\s*)? \[? \s* \{\s* "(name|tool)" \s*:\s* "[\w.-]+" \s*,\s* "(arguments|parameters|input)"
    """,
    re.MULTILINE | re.VERBOSE,
)


class Reminders(Hook):
    def __init__(self, budget: SessionBudget) -> None:
        self.budget = budget

    async def after(self, turn: Turn, call: ToolCall, output: ToolOutput) -> HookResult | None:
        if turn.memo.get("useless"):
            turn.memo["useless"] = 0
        for limit, share in self.budget.shares(turn.steps).items():
            if share >= NEAR_LIMIT and turn.count(f"near {limit}") == 1:
                used = f"You have used {share:.0%} of the limit of {limit}."
                return HookResult("warn", f"{used} Finish what matters most, and end your turn.")
        return None

    async def stop(self, turn: Turn, reply: Reply) -> HookResult | None:
        if reply.stop == "length":
            correction = (
                "Your reply was cut at the output limit, and no call in it ran. Go on in smaller steps."
            )
            reason = "The model's replies kept running past the output limit. Write large files in parts."
        elif not reply.text.strip():
            correction = (
                "Your reply was empty. Go on with the task, or end your turn with the words it asks for."
            )
            reason = "The model kept sending empty replies."
        elif PRINTED_CALL.search(reply.text):
            correction = "You wrote a tool call as text, so it did not run. Make it a real call."
            reason = (
                "The model kept printing tool calls as text. "
                "Its server's chat template or tool parser is probably wrong, or it can't call tools."
            )
        else:
            return None
        if turn.count("useless") < USELESS_IN_A_ROW:
            return HookResult("block", correction)
        return HookResult("end", reason)
