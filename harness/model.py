"""What the loop may ask of a model, whoever provides it."""

from collections.abc import Callable
from typing import Protocol

from harness.messages import Conversation, Fault, Reply


class Model(Protocol):
    @property
    def name(self) -> str:
        """As the user writes it: `provider:id`."""

    @property
    def window(self) -> int:
        """The most input tokens that it takes."""

    @property
    def restart_tokens(self) -> int:
        """The context size at which to restart: 70% of the window, or less where that is cheaper."""

    @property
    def fallback(self) -> "Model | None":
        """Who takes over, in a new conversation, when this one stays unavailable or refuses."""

    async def reply(
        self,
        conversation: Conversation,
        until: float,
        waiting: Callable[[str, float], None],
        cancelled: Callable[[Fault], None],
    ) -> Reply | Fault:
        """Ask, retrying no later than the time `until`. `waiting(why, seconds)` precedes each pause.

        The cost includes what failed tries were billed. If the call is cancelled, `cancelled` gets the bill.
        """
