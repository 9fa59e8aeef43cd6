"""The interface between the agent loop and a model, whoever provides it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from harness.messages import Conversation, Reply, RequestFailure


@dataclass(frozen=True)
class RequestControl:
    """How a caller limits and follows the tries that it takes to get one reply."""

    until: float
    """No wait goes past this time, in seconds since the epoch."""
    within_budget: Callable[[], bool]
    """Asked right before each try. If it says no, nothing more is sent."""
    on_wait: Callable[[str, float], None]
    """Told the reason and the seconds before each wait."""
    on_charge: Callable[[RequestFailure], None]
    """Told at once of each try that used tokens and gave no reply, even if it was cancelled."""


class Model(Protocol):
    @property
    def name(self) -> str:
        """The name as the user writes it, which is `provider:id`."""

    @property
    def window(self) -> int:
        """The most input tokens that it takes."""

    @property
    def restart_tokens(self) -> int:
        """The context size at which to restart: 70% of the window, or less where that is cheaper."""

    @property
    def fallback(self) -> "Model | None":
        """The model that takes over, in a new conversation, when this one stays unavailable or refuses."""

    async def reply(self, conversation: Conversation, control: RequestControl) -> Reply | RequestFailure:
        """Ask, with retries. What failed tries cost goes to `control.on_charge`, and is not in the answer."""
