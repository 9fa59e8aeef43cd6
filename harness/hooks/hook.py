"""The three places where the loop asks its hooks."""

from dataclasses import dataclass
from typing import Literal

from harness.journal import Turn
from harness.messages import Call, Reply
from harness.tools.tool import Output


@dataclass(frozen=True)
class Advice:
    """`warn` adds the text to a tool's result. `end` ends the turn as stuck, with the text as its lesson.

    `block` keeps a call from running, marks one that ran as failed, or makes the model go on with its turn.
    """

    action: Literal["warn", "block", "end"]
    text: str


class Hook:
    """Allows everything. What a hook must remember belongs in `turn.memo`."""

    async def before(self, turn: Turn, call: Call) -> Advice | None:
        return None

    async def after(self, turn: Turn, call: Call, output: Output) -> Advice | None:
        return None

    async def stop(self, turn: Turn, reply: Reply) -> Advice | None:
        """The model replied without a call."""
        return None
