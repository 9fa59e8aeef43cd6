"""What both kinds of the Initializer's session do: turns, until code finds nothing more to mend."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from harness.agent import Agent, TurnResult
from harness.messages import Effort
from harness.templates import prompts_beside

ROUNDS = 3
WHOLE_SPEC = 60_000
"""Characters. A longer spec is read in parts."""
prompt = prompts_beside(__file__)
Inspection = Callable[[], Awaitable[tuple[list[str], str]]]
"""Gives the problems of the work so far, and the paths whose edits were dropped."""


@dataclass(frozen=True)
class PlanningFailure:
    reason: str
    ending: TurnResult | None = None
    """How the model's turn ended, if that is what failed."""


async def rounds(
    agent: Agent, task: str, inspect: Inspection, *, phase: str, effort: Effort, goal: str
) -> str | PlanningFailure:
    """The model's first summary, once an inspection finds no problem."""
    summary = ""
    for number in range(ROUNDS):
        ending = await agent.turn(number, task, phase=phase, effort=effort)
        if ending.kind != "done":
            return _failure(ending)
        summary = summary or ending.text
        found, dropped = await inspect()
        if not found:
            return summary
        task = prompt("mend", heading=phase, problems=found, dropped=dropped)
    return PlanningFailure("\n".join([f"After {ROUNDS} rounds the model had not {goal}:", *found]))


def _failure(ending: TurnResult) -> PlanningFailure:
    if ending.call and isinstance(said := ending.call.arguments, dict):
        question = f"\nIts question: {said['question']}" if said.get("question") else ""
        return PlanningFailure(f"The model gave up: {said['reason']}{question}", ending)
    return PlanningFailure(ending.text, ending)
