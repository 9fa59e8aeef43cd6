"""The loop: ask the model, run its calls, and go on until something ends the turn."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.budget import SessionBudget
from harness.dialogue import Dialogue
from harness.hooks.hook import Advice, Hook
from harness.hooks.reminders import Reminders
from harness.journal import Journal, Setup, Task, TurnResult
from harness.messages import Effort, Reply
from harness.model import Model
from harness.toolbox import Toolbox, Use
from harness.tools.tool import NOT_RUN, Output, Tool
from harness.trace import Trace
from harness.tracer import Tracer
from repository.errors import InfrastructureError

__all__ = ["Agent", "TurnResult"]

CUT_SHORT = Output(
    "This call was cut short, and was not repeated. It may have run in full, in part or not at all: "
    "check before you repeat it.",
    error=True,
)
NEW_SHELL = Advice(
    "warn", "Overnight was restarted. The shell is new: variables and background jobs are gone."
)


class Agent:
    """One conversation, in turns. With a `journal`, a new Agent carries on where the last one stopped."""

    def __init__(
        self,
        *,
        model: Model,
        system: str,
        briefing: Sequence[str],
        tools: Sequence[Tool],
        hooks: Sequence[Hook],
        budget: SessionBudget,
        trace: Trace,
        journal: Path | None = None,
    ) -> None:
        self.redact = trace.redaction.known
        setup = Setup(
            system=system, tools=[tool.spec for tool in tools], briefing=[*map(self.redact, briefing)]
        )
        self.budget = budget
        self.journal = Journal(journal, setup, budget)
        self.tracer = Tracer(trace, self.journal)
        self.dialogue = Dialogue(model, self.journal, budget, self.tracer)
        self.toolbox = Toolbox(tools, [Reminders(budget), *hooks], self.redact)
        self._news = [NEW_SHELL] if self.journal.done or self.journal.open_calls else []

    @property
    def model_name(self) -> str:
        """Who is answering, or last did."""
        return self.journal.context.model if self.journal.context else self.dialogue.model.name

    async def turn(self, number: int, prompt: str, *, phase: str, effort: Effort) -> TurnResult:
        """Begin this turn, or go on with it if it has begun, or say how it ended if it has."""
        journal = self.journal
        current = number == journal.turn.task.number
        if (ending := journal.endings.get(number)) and not (current and ending.resumable):
            return ending
        self._close_calls()
        if not current:
            journal.add(task=Task(number=number, prompt=self.redact(prompt), phase=phase, effort=effort))
        self.tracer.phase(self.dialogue.model.name)
        try:
            async with self.budget.working() as alarm:
                ending = await self._loop()
        except TimeoutError:
            if not alarm.expired():
                raise
            self._close_calls()
            ending = self._limit() or TurnResult(kind="paused", text="The run's time is up.")
        except asyncio.CancelledError:
            with suppress(InfrastructureError):
                journal.add()  # what was spent since the last record, for the session that resumes
            raise
        journal.add(ending=ending)
        return ending

    async def _loop(self) -> TurnResult:
        while True:
            reply = self.journal.pending
            if reply and reply.calls:
                ending = await self._use_tools()
            elif reply and reply.stop == "refusal":
                ending = self.dialogue.fall_back(
                    TurnResult(kind="stuck", text=f"The model refused. {reply.text}".strip())
                )
            elif reply and reply.stop != "pause":
                ending = await self._stop(reply)
            else:
                ending = self._limit() or await self.dialogue.step()
            if ending:
                return ending

    def _limit(self) -> TurnResult | None:
        for limit, share in self.budget.shares(self.journal.turn.steps).items():
            if share >= 1:
                return TurnResult(kind="limit", text=f"The limit of {limit} was reached.")
        why = self.budget.run_budget.exhausted()
        return TurnResult(kind="paused", text=why) if why else None

    async def _use_tools(self) -> TurnResult | None:
        calls = self.journal.open_calls
        uses = await self.toolbox.use(self.journal.turn, calls)
        if ending := self.toolbox.ending(uses):
            uses += [Use(call, NOT_RUN) for call in calls[len(uses) :]]
        self._answer(uses, ending)
        return ending

    def _close_calls(self) -> None:
        """Answer the calls that a crash or the time limit left open."""
        if calls := self.journal.open_calls:
            self._answer([Use(calls[0], CUT_SHORT), *(Use(call, NOT_RUN) for call in calls[1:])])

    def _answer(self, uses: list[Use], ending: TurnResult | None = None) -> None:
        uses[0].advice += self._news
        self._news = []
        results = [use.result for use in uses]
        for result in results:
            result.text = self.redact(result.text)
        self.journal.add(results=results, ending=ending)
        for use, result in zip(uses, results, strict=True):
            self.tracer.tool(use.call, result, use.seconds)

    async def _stop(self, reply: Reply) -> TurnResult | None:
        for hook in self.toolbox.hooks:
            if advice := await hook.stop(self.journal.turn, reply):
                self.tracer.add("note", text=advice.text)
                if advice.action == "end":
                    return TurnResult(kind="stuck", text=advice.text)
                if advice.action == "block":
                    self.dialogue.say(f"[Overnight] {self.redact(advice.text)}")
                    return None
        return TurnResult(kind="done", text=reply.text)
