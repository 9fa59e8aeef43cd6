"""Overnight's own loop: ask the model, run its tool calls, and repeat until something ends the turn."""

import time
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass

from harness.backend import Agent, AgentConfig, BaseAgent, TurnResult
from harness.context import PROMPTS, has_replies, is_full, working_state
from harness.journal import ContextStart
from harness.messages import Conversation, Model, Prompt, Reply, RequestControl, RequestFailure

__all__ = ["Agent", "LoopAgent", "LoopBackend", "TurnResult"]

LONGEST_WAIT_SECONDS = 8 * 3600


@dataclass(frozen=True)
class LoopBackend:
    """The `AgentBackend` for a model that is reached through its provider's API."""

    model: Model

    @property
    def name(self) -> str:
        return self.model.name

    def open(self, config: AgentConfig) -> AbstractAsyncContextManager[Agent]:
        return nullcontext(LoopAgent(config, self.model))


class LoopAgent(BaseAgent):
    """All of its state is in the journal, so a new agent continues where an interrupted one stopped.

    Methods that return `TurnResult | None` return None when the turn goes on.
    """

    def __init__(self, config: AgentConfig, model: Model) -> None:
        super().__init__(config, model.name)
        self.model = model

    async def work(self) -> TurnResult:
        while True:
            reply = self.journal.pending_reply
            if reply and reply.calls:
                result = await self.run_tools()
            elif reply and reply.stop == "refusal":
                refused = TurnResult(kind="stuck", text=f"The model refused. {reply.text}".strip())
                result = self._switch_to_fallback(otherwise=refused)
            elif reply and reply.stop != "pause":
                result = await self.finish(reply)
            else:
                result = self.check_limits() or await self._step()
            if result:
                return result

    async def _step(self) -> TurnResult | None:
        """Ask for the next reply or, if the context is full, for a summary to start a new one from."""
        journal = self.journal
        if not journal.context or journal.context.model != self.model.name:
            self._start_context()
        elif is_full(journal.conversation, self.model):
            return await self._compact()
        elif not journal.turn.prompt_sent:
            self.add_prompt(journal.turn.task.prompt)
        answer = await self._request(journal.conversation)
        if isinstance(answer, RequestFailure):
            return self._recover(answer)
        journal.add(reply=answer)
        return None

    async def _request(self, conversation: Conversation) -> Reply | RequestFailure:
        """Get one reply, with retries. Every request passes through here, so none exceeds the budget."""
        budget = self.budget
        began = time.time()
        seconds_worked = budget.spend.seconds

        def within_budget() -> bool:
            return not (budget.run_budget.exhausted() or budget.reached_cap(count_failures=True))

        def on_wait(reason: str, seconds: float) -> None:
            budget.rewind_clock(seconds_worked)
            budget.exclude_wait(seconds)
            self.add_event("wait", text=reason, seconds=seconds, at=time.time())

        def charge(answer: Reply | RequestFailure) -> None:
            nonlocal began
            self.charge(answer, time.time() - began)
            began = time.time()

        until = min(budget.run_budget.deadline, began + LONGEST_WAIT_SECONDS)
        answer = await self.model.reply(conversation, RequestControl(until, within_budget, on_wait, charge))
        charge(answer)
        if isinstance(answer, RequestFailure):
            budget.rewind_clock(seconds_worked)
        return answer

    def _recover(self, failure: RequestFailure) -> TurnResult | None:
        """Go on in a new context or with the fallback model, if that can help. Otherwise end the turn."""
        if failure.kind == "account":
            return TurnResult(kind="fatal", text=failure.message)
        if reason := self.budget.run_budget.exhausted():
            return TurnResult(kind="paused", text=reason)
        if cap := self.budget.reached_cap(count_failures=False):
            return TurnResult(kind="limit", text=f"The limit of {cap} was reached.")
        if cap := self.budget.reached_cap(count_failures=True):
            # The cap was reached only because of the provider's failures, so no attempt is used up.
            text = f"Requests that failed were paid for, and used up the limit of {cap}. {failure.message}"
            return TurnResult(kind="fault", text=text)
        # A history that the provider rejects would be rejected in every later run too.
        first_rejection = failure.kind == "rejected" and self.journal.turn.count("rejected") == 1
        if (failure.kind == "overflow" or first_rejection) and has_replies(self.journal.conversation):
            self._start_context()
            return None
        text = failure.message
        if failure.kind == "overflow":
            text = (
                f"The context of {self.model.name} can't hold even the briefing and the task. "
                f"Give it a larger one, or choose another model. {text}"
            )
        return self._switch_to_fallback(otherwise=TurnResult(kind="fault", text=text))

    def _switch_to_fallback(self, otherwise: TurnResult) -> TurnResult | None:
        if not self.model.fallback:
            return otherwise
        self.model = self.model.fallback
        self.requested_model = self.model.name
        self._start_context()
        return None

    async def _compact(self) -> TurnResult | None:
        """Ask the model to summarise its work, and start a new context from the summary.

        The request is not written to the journal, so a crash during it leaves the old context whole.
        """
        old = self.journal.conversation
        effort = next(entry.effort for entry in reversed(old.entries) if isinstance(entry, Prompt))
        request = Prompt(blocks=[(PROMPTS / "summarise.md").read_text("utf-8")], effort=effort)
        answer = await self._request(old.model_copy(update={"entries": [*old.entries, request]}))
        if isinstance(answer, RequestFailure):
            return self._recover(answer)
        self._start_context(answer.text.strip() if answer.stop == "end" else "")
        return None

    def _start_context(self, summary: str = "") -> None:
        """Start the conversation afresh, with the briefing, the work so far and the turn's prompt."""
        journal = self.journal
        task, previous = journal.turn.task, journal.context
        briefing = [block for block in journal.setup.briefing if block.strip()]
        state = working_state(journal, summary, self.model)
        blocks = [*briefing, state, task.prompt] if state else [*briefing, task.prompt]
        if previous and not summary:
            summary = previous.summary
        journal.add(
            context=ContextStart(model=self.model.name, summary=summary),
            prompt=Prompt(blocks=blocks, effort=task.effort, shared=1 if briefing else 0),
        )
        if previous:
            self.add_event("note", text=f"A new context starts, with {self.model.name}.", result=state)
