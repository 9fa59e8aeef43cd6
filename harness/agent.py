"""The loop: ask the model, run its calls, and go on until something ends the turn."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.budget import Meter
from harness.context import PROMPTS, has_replies, is_full, working_state
from harness.hooks.coach import Coach
from harness.hooks.hook import Advice, Hook
from harness.journal import Context, Ending, Journal, Setup, Task
from harness.messages import Conversation, Effort, Fault, Prompt, Reply
from harness.model import Model
from harness.toolbox import Toolbox, Use
from harness.tools.tool import NOT_RUN, Output, Tool
from harness.trace import Kind, Trace

__all__ = ["Agent", "Ending"]

LONGEST_WAIT_SECONDS = 8 * 3600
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
        meter: Meter,
        trace: Trace,
        journal: Path | None = None,
    ) -> None:
        setup = Setup(system=system, tools=[tool.spec for tool in tools], briefing=list(briefing))
        self.model = model
        self.meter = meter
        self.trace = trace
        self.journal = Journal(journal, setup, meter)
        self.toolbox = Toolbox(tools, [Coach(meter), *hooks])
        self._news = [NEW_SHELL] if self.journal.done or self.journal.open_calls else []
        self._phase_span = self._reply_span = trace.session

    @property
    def model_name(self) -> str:
        """Who is answering, or last did."""
        return self.journal.context.model if self.journal.context else self.model.name

    async def turn(self, number: int, prompt: str, *, phase: str, effort: Effort) -> Ending:
        """Begin this turn, or go on with it if it has begun, or say how it ended if it has."""
        journal = self.journal
        current = number == journal.turn.task.number
        if (ending := journal.endings.get(number)) and not (current and ending.resumable):
            return ending
        self._close_calls()
        if not current:
            journal.add(task=Task(number=number, prompt=prompt, phase=phase, effort=effort))
        self._phase_span = self._reply_span = self._log("phase", parent=self.trace.session, text=prompt)
        try:
            async with self.meter.working() as alarm:
                ending = await self._loop()
        except TimeoutError:
            if not alarm.expired():
                raise
            self._close_calls()
            ending = self._limit() or Ending(kind="paused", text="The run's time is up.")
        journal.add(ending=ending)
        return ending

    async def _loop(self) -> Ending:
        while True:
            reply = self.journal.pending
            if reply and reply.calls:
                ending = await self._use_tools()
            elif reply and reply.stop == "refusal":
                ending = self._fall_back(
                    Ending(kind="stuck", text=f"The model refused. {reply.text}".strip())
                )
            elif reply and reply.stop != "pause":
                ending = await self._stop(reply)
            else:
                ending = self._limit() or await self._step()
            if ending:
                return ending

    def _limit(self) -> Ending | None:
        for limit, share in self.meter.shares(self.journal.turn.steps).items():
            if share >= 1:
                return Ending(kind="limit", text=f"The limit of {limit} was reached.")
        why = self.meter.purse.exhausted()
        return Ending(kind="paused", text=why) if why else None

    async def _step(self) -> Ending | None:
        """Make one request: for the next reply or, in a full context, for the state to restart from."""
        journal, task = self.journal, self.journal.turn.task
        if not journal.context or journal.context.model != self.model.name:
            self._new_context()
        elif is_full(journal.conversation, self.model):
            self._new_context(await self._summary())
            return None
        elif not journal.turn.asked:
            self._say(task.prompt)
        answer = await self._ask(journal.conversation)
        if isinstance(answer, Fault):
            return self._recover(answer)
        journal.add(reply=answer)
        return None

    async def _ask(self, conversation: Conversation) -> Reply | Fault:
        def waiting(why: str, seconds: float) -> None:
            self.meter.excuse(seconds)
            self._log("wait", text=why, seconds=seconds, at=time.time())

        began = time.time()
        until = min(self.meter.purse.deadline, began + LONGEST_WAIT_SECONDS)
        answer = await self.model.reply(conversation, until, waiting)
        turn = self.journal.turn
        self.meter.charge(turn.task.phase, answer.usage, answer.cost_usd, steps=isinstance(answer, Reply))
        bill = {"tokens": answer.usage, "cost_usd": answer.cost_usd, "seconds": time.time() - began}
        if isinstance(answer, Reply):
            said = {"thought": answer.thought, "text": answer.text, "step": turn.steps + 1}
            self._reply_span = self._log("reply", **said, **bill)
        elif answer.cost_usd:
            self._log("reply", text=answer.message, failed=True, **bill)
        else:
            self._log("note", text=answer.message, failed=True)
        return answer

    async def _use_tools(self) -> Ending | None:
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

    def _answer(self, uses: list[Use], ending: Ending | None = None) -> None:
        uses[0].advice += self._news
        self._news = []
        results = [use.result for use in uses]
        self.journal.add(results=results, ending=ending)
        for use, result in zip(uses, results, strict=True):
            images = [self.trace.keep(result.image)] if result.image else []
            shown = {"result": result.text, "failed": result.error, "images": images}
            self._log("tool", parent=self._reply_span, call=use.call, seconds=use.seconds, **shown)

    async def _stop(self, reply: Reply) -> Ending | None:
        for hook in self.toolbox.hooks:
            if advice := await hook.stop(self.journal.turn, reply):
                self._log("note", text=advice.text)
                if advice.action == "end":
                    return Ending(kind="stuck", text=advice.text)
                if advice.action == "block":
                    self._say(f"[Overnight] {advice.text}")
                    return None
        return Ending(kind="done", text=reply.text)

    def _say(self, text: str) -> None:
        self.journal.add(prompt=Prompt(blocks=[text], effort=self.journal.turn.task.effort))

    def _recover(self, fault: Fault) -> Ending | None:
        if fault.kind == "account":
            return Ending(kind="fatal", text=fault.message)
        if why := self.meter.purse.exhausted():
            return Ending(kind="paused", text=why)
        # A history that the provider rejects would be rejected on every later night too.
        mendable = fault.kind == "overflow" or (
            fault.kind == "rejected" and self.journal.turn.count("rejected") == 1
        )
        if mendable and has_replies(self.journal.conversation):
            self._new_context()
            return None
        too_small = (
            f"The context of {self.model.name} can't hold even the briefing and the task. "
            "Give it a larger one, or choose another model. "
        )
        return self._fall_back(
            Ending(kind="fault", text=too_small * (fault.kind == "overflow") + fault.message)
        )

    def _fall_back(self, otherwise: Ending) -> Ending | None:
        if not (fallback := self.model.fallback):
            return otherwise
        self.model = fallback
        self._new_context()
        return None

    async def _summary(self) -> str:
        """The model's account of its working state, or nothing if it gives none."""
        conversation = self.journal.conversation
        effort = next(each.effort for each in reversed(conversation.entries) if isinstance(each, Prompt))
        request = Prompt(blocks=[(PROMPTS / "summarise.md").read_text("utf-8")], effort=effort)
        answer = await self._ask(
            conversation.model_copy(update={"entries": [*conversation.entries, request]})
        )
        return answer.text.strip() if isinstance(answer, Reply) and answer.stop == "end" else ""

    def _new_context(self, summary: str = "") -> None:
        journal, task = self.journal, self.journal.turn.task
        old, briefing = journal.context, [block for block in journal.setup.briefing if block.strip()]
        worked = journal.done or any(each.kind == "done" for each in journal.endings.values())
        state = [working_state(journal, summary, self.model)] if worked else []
        journal.add(
            context=Context(model=self.model.name, summary=summary or (old.summary if old else "")),
            prompt=Prompt(
                blocks=[*briefing, *state, task.prompt], effort=task.effort, shared=len(briefing[:1])
            ),
        )
        if old:
            self._log("note", text=f"A new context starts, with {self.model.name}.", result="".join(state))

    def _log(self, kind: Kind, **fields: Any) -> str:
        turn = self.journal.turn
        place = {"parent": self._phase_span, "phase": turn.task.phase, "effort": turn.task.effort}
        return self.trace.add(kind, **{**place, "step": turn.steps, "model": self.model.name, **fields})
