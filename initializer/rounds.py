"""The loop that initializing and replanning share: the model works, code validates, and the model mends."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from harness.backend import Agent, TurnResult
from harness.messages import Effort
from harness.templates import prompts_beside
from repository.text import few

ROUNDS = 3
SPEC_CHARACTERS = 60_000
"""A spec up to this size is shown in the briefing. The model reads a longer one in parts."""
MAP_CHARACTERS = 10_000
prompt = prompts_beside(__file__)


@dataclass(frozen=True)
class PlanningFailure:
    reason: str
    ending: TurnResult | None = None
    """How the model's turn ended, if that is what failed."""


@dataclass(frozen=True)
class RoundFeedback:
    """What the model is told about its work so far."""

    problems: list[str]
    dropped: list[str] = field(default_factory=list)
    """The paths whose edits were undone."""


async def run_rounds(
    agent: Agent,
    task: str,
    validate: Callable[[], Awaitable[RoundFeedback]],
    *,
    phase: str,
    effort: Effort,
    goal: str,
) -> str | PlanningFailure:
    """Let the model work until `validate` finds no problem, and return the first summary that it wrote."""
    summary = ""
    for number in range(ROUNDS):
        result = await agent.turn(number, task, phase=phase, effort=effort)
        if result.kind != "done":
            return _failure(result)
        summary = summary or result.text
        feedback = await validate()
        if not feedback.problems:
            return summary
        task = prompt("mend", heading=phase, problems=feedback.problems, dropped=few(feedback.dropped))
    heading = f"After {ROUNDS} rounds the model had not {goal}:"
    return PlanningFailure("\n".join([heading, *feedback.problems]))


def _failure(result: TurnResult) -> PlanningFailure:
    if not (result.call and isinstance(result.call.arguments, dict)):
        return PlanningFailure(result.text, result)
    # The only tool here that ends a turn is `give_up`.
    arguments = result.call.arguments
    reason = f"The model gave up: {arguments['reason']}"
    if arguments.get("question"):
        reason += f"\nIts question: {arguments['question']}"
    return PlanningFailure(reason, result)
