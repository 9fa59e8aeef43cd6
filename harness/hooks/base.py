"""The interface of a hook."""

from dataclasses import dataclass
from typing import Literal

from harness.journal import Turn
from harness.messages import Reply, ToolCall
from harness.tools.tool import ToolOutput


@dataclass(frozen=True)
class HookResult:
    """A hook's objection.

    - `warn` adds the text to the tool's result.
    - `block` keeps a call from running, marks one that ran as failed, or makes the model go on with its turn.
    - `end` ends the turn as stuck, and the text tells the next attempt why.
    """

    action: Literal["warn", "block", "end"]
    text: str


class Hook:
    """A hook returns None to allow something. It keeps its state in `turn.memo`, which survives a crash."""

    async def before(self, turn: Turn, call: ToolCall) -> HookResult | None:
        return None

    async def after(self, turn: Turn, call: ToolCall, output: ToolOutput) -> HookResult | None:
        return None

    async def stop(self, turn: Turn, reply: Reply) -> HookResult | None:
        """This is called when the model replies without a tool call, which would end its turn."""
        return None
