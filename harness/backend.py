"""The interface between a session and whoever does its work, and the part that all backends share.

A backend opens conversations. Overnight's own loop, in `harness/agent.py`, is one. A new backend
subclasses `BaseAgent`, which gives it the tools, hooks, limits, trace and journal, and writes `work`.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from harness.budget import SessionBudget
from harness.hooks.base import Hook, HookResult
from harness.hooks.reminders import Reminders
from harness.journal import AgentSetup, Journal, TurnResult, TurnTask
from harness.messages import Effort, Prompt, Reply, RequestFailure
from harness.toolbox import Toolbox, ToolExecution
from harness.tools.tool import NOT_RUN, Tool, ToolOutput
from harness.trace import EventKind, Trace
from repository.errors import InfrastructureError

__all__ = ["Agent", "AgentBackend", "AgentConfig", "BaseAgent", "TurnResult"]

CUT_SHORT = ToolOutput(
    "This call was cut short, and was not repeated. It may have run in full, in part or not at all: "
    "check before you repeat it.",
    error=True,
)
NEW_SHELL = HookResult(
    "warn", "Overnight was restarted. The shell is new: variables and background jobs are gone."
)


class Agent(Protocol):
    """One open conversation."""

    @property
    def model_name(self) -> str:
        """The model that is answering, or that answered last."""

    async def turn(self, number: int, prompt: str, *, phase: str, effort: Effort) -> TurnResult:
        """Take the turn with this number.

        A turn that was interrupted is continued. A turn that has finished returns its result again.
        """


@dataclass(frozen=True, kw_only=True)
class AgentConfig:
    """What a backend needs to open a conversation."""

    system: str
    briefing: Sequence[str]
    """The texts that the model reads before its first prompt."""
    tools: Sequence[Tool]
    hooks: Sequence[Hook]
    budget: SessionBudget
    """The limits. The backend reports its usage here too."""
    trace: Trace
    journal: Path | None = None
    """Where the conversation is saved. If the file exists, the conversation is resumed from it."""


class AgentBackend(Protocol):
    @property
    def name(self) -> str:
        """The name of its model, as the user writes it."""

    def open(self, config: AgentConfig) -> AbstractAsyncContextManager[Agent]:
        """Start or resume a conversation. Whatever it needs to run is stopped when the block ends."""


class BaseAgent(ABC):
    """An `Agent` that lacks only a way to get replies from a model."""

    def __init__(self, config: AgentConfig, model_name: str) -> None:
        self.budget = config.budget
        self.trace = config.trace
        self.redact = config.trace.redaction.known
        setup = AgentSetup(
            system=config.system,
            tools=[tool.spec for tool in config.tools],
            briefing=[self.redact(text) for text in config.briefing],
        )
        self.journal = Journal(config.journal, setup, self.budget)
        self.toolbox = Toolbox(config.tools, [Reminders(self.budget), *config.hooks], self.redact)
        self.requested_model = model_name
        """The model that the next request goes to."""
        self._shell_was_lost = bool(self.journal.finished_calls or self.journal.open_calls)
        self._phase_span = self._reply_span = self.trace.session

    @property
    def model_name(self) -> str:
        return self.journal.context.model if self.journal.context else self.requested_model

    @abstractmethod
    async def work(self) -> TurnResult:
        """Carry the turn in `self.journal.turn` to its end, from the point that the journal has reached.

        Call `check_limits` before each request, and pass each reply to `charge` and to the journal.
        Answer a reply with `run_tools` if it has calls, and with `finish` if it has none.
        This is cancelled when the time is up.
        """

    async def turn(self, number: int, prompt: str, *, phase: str, effort: Effort) -> TurnResult:
        journal = self.journal
        has_begun = number == journal.turn.task.number
        earlier = journal.turn_results.get(number)
        if earlier and not (has_begun and earlier.resumable):
            return earlier
        self._close_open_calls()
        if not has_begun:
            journal.add(task=TurnTask(number=number, prompt=self.redact(prompt), phase=phase, effort=effort))
        self._phase_span = self._reply_span = self.add_event(
            "phase", parent=self.trace.session, text=journal.turn.task.prompt, model=self.requested_model
        )
        try:
            async with self.budget.timed() as timeout:
                result = await self.work()
        except TimeoutError:
            if not timeout.expired():
                raise
            self._close_open_calls()
            result = self.check_limits() or TurnResult(kind="paused", text="The run's time is up.")
        except asyncio.CancelledError:
            with suppress(InfrastructureError):
                journal.add()  # An empty record saves what was spent since the last one.
            raise
        journal.add(ending=result)
        return result

    def check_limits(self) -> TurnResult | None:
        """How the turn ends if a limit allows no further request, or None if it may go on."""
        for limit, share in self.budget.shares(self.journal.turn.steps).items():
            if share >= 1:
                return TurnResult(kind="limit", text=f"The limit of {limit} was reached.")
        reason = self.budget.run_budget.exhausted()
        return TurnResult(kind="paused", text=reason) if reason else None

    def add_prompt(self, text: str) -> None:
        self.journal.add(prompt=Prompt(blocks=[text], effort=self.journal.turn.task.effort))

    def charge(self, answer: Reply | RequestFailure, seconds: float) -> None:
        """Report a request's usage to the budget and the trace."""
        turn = self.journal.turn
        self.budget.charge(turn.task.phase, answer)
        usage = {"tokens": answer.usage, "cost_usd": answer.cost_usd, "seconds": seconds}
        if isinstance(answer, Reply):
            self._reply_span = self.add_event(
                "reply", step=turn.steps + 1, thought=answer.thought, text=answer.text, **usage
            )
        elif answer.cost_usd or answer.usage.prompt:
            self.add_event("reply", text=answer.message, failed=True, **usage)
        else:
            self.add_event("note", text=answer.message, failed=True)

    async def run_tools(self) -> TurnResult | None:
        """Run the last reply's calls and add their results to the journal. One of them may end the turn."""
        while calls := self.journal.open_calls:
            executions = await self.toolbox.run_next(self.journal.turn, calls)
            if result := self.toolbox.turn_result(executions):
                skipped = [ToolExecution(call, NOT_RUN) for call in calls[len(executions) :]]
                self._record_results(executions + skipped, result)
                return result
            self._record_results(executions)
        return None

    async def finish(self, reply: Reply) -> TurnResult | None:
        """End the turn with this reply, unless a hook objects. Then its objection is the next prompt."""
        for hook in self.toolbox.hooks:
            if objection := await hook.stop(self.journal.turn, reply):
                self.add_event("note", text=objection.text)
                if objection.action == "end":
                    return TurnResult(kind="stuck", text=objection.text)
                if objection.action == "block":
                    self.add_prompt(f"[Overnight] {self.redact(objection.text)}")
                    return None
        return TurnResult(kind="done", text=reply.text)

    def add_event(self, kind: EventKind, **fields: Any) -> str:
        """Add an event to the trace, under the current phase, and return its span."""
        turn, context = self.journal.turn, self.journal.context
        defaults: dict[str, Any] = {
            "parent": self._phase_span,
            "phase": turn.task.phase,
            "effort": turn.task.effort,
            "step": turn.steps,
            "model": context.model if context else "",
        }
        return self.trace.add(kind, **(defaults | fields))

    def _close_open_calls(self) -> None:
        """Give a result to each call that a crash or the time limit left without one."""
        if calls := self.journal.open_calls:
            self._record_results(
                [ToolExecution(calls[0], CUT_SHORT), *(ToolExecution(call, NOT_RUN) for call in calls[1:])]
            )

    def _record_results(self, executions: list[ToolExecution], turn_result: TurnResult | None = None) -> None:
        if self._shell_was_lost:
            executions[0].hook_results.append(NEW_SHELL)
            self._shell_was_lost = False
        results = [execution.result for execution in executions]
        for result in results:
            result.text = self.redact(result.text)
        self.journal.add(results=results, ending=turn_result)
        for execution, result in zip(executions, results, strict=True):
            self.add_event(
                "tool",
                parent=self._reply_span,
                call=execution.call,
                seconds=execution.seconds,
                result=result.text,
                failed=result.error,
                images=[self.trace.save_image(result.image)] if result.image else [],
            )
