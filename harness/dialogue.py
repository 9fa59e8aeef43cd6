"""Makes an agent's requests within its budget, and starts a new context when one is full or fails."""

import time

from harness.budget import SessionBudget
from harness.context import PROMPTS, has_replies, is_full, working_state
from harness.journal import Context, Journal, TurnResult
from harness.messages import Conversation, Prompt, Reply, RequestFailure
from harness.model import Model, RequestControl
from harness.tracer import Tracer

LONGEST_WAIT_SECONDS = 8 * 3600


class Dialogue:
    def __init__(self, model: Model, journal: Journal, budget: SessionBudget, tracer: Tracer) -> None:
        self.model = model
        self.journal = journal
        self.budget = budget
        self.tracer = tracer

    async def step(self) -> TurnResult | None:
        """Ask for the next reply or, if the context is full, for a summary to start a new one from."""
        journal = self.journal
        if not journal.context or journal.context.model != self.model.name:
            self._new_context()
        elif is_full(journal.conversation, self.model):
            return await self._summarise()
        elif not journal.turn.asked:
            self.say(journal.turn.task.prompt)
        answer = await self._ask(journal.conversation)
        if isinstance(answer, RequestFailure):
            return self._recover(answer)
        journal.add(reply=answer)
        return None

    def say(self, text: str) -> None:
        self.journal.add(prompt=Prompt(blocks=[text], effort=self.journal.turn.task.effort))

    def fall_back(self, otherwise: TurnResult) -> TurnResult | None:
        if not (fallback := self.model.fallback):
            return otherwise
        self.model = fallback
        self._new_context()
        return None

    async def _ask(self, conversation: Conversation) -> Reply | RequestFailure:
        """Every request to a model passes through here, so this is where the caps are enforced."""
        budget, began = self.budget, time.time()
        worked = budget.spend.seconds

        def within_budget() -> bool:
            return not (budget.run_budget.exhausted() or budget.reached_cap())

        def on_wait(why: str, seconds: float) -> None:
            budget.rewind(worked)
            budget.excuse(seconds)
            self.tracer.add("wait", text=why, seconds=seconds, at=time.time())

        def charge(answer: Reply | RequestFailure) -> None:
            nonlocal began
            budget.charge(self.journal.turn.task.phase, answer)
            self.tracer.answer(answer, time.time() - began)
            began = time.time()

        until = min(budget.run_budget.deadline, began + LONGEST_WAIT_SECONDS)
        answer = await self.model.reply(conversation, RequestControl(until, within_budget, on_wait, charge))
        charge(answer)
        if isinstance(answer, RequestFailure):
            budget.rewind(worked)
        return answer

    def _recover(self, fault: RequestFailure) -> TurnResult | None:
        if fault.kind == "account":
            return TurnResult(kind="fatal", text=fault.message)
        if why := self.budget.run_budget.exhausted():
            return TurnResult(kind="paused", text=why)
        if cap := self.budget.reached_cap():
            if self.budget.shares(steps=0)[cap] >= 1:
                return TurnResult(kind="limit", text=f"The limit of {cap} was reached.")
            # The provider's failures made the difference, so the session keeps its attempt.
            text = f"Requests that failed were paid for, and used up the limit of {cap}. {fault.message}"
            return TurnResult(kind="fault", text=text)
        # A history that the provider rejects would be rejected on every later night too.
        first_rejection = fault.kind == "rejected" and self.journal.turn.count("rejected") == 1
        if (fault.kind == "overflow" or first_rejection) and has_replies(self.journal.conversation):
            self._new_context()
            return None
        text = fault.message
        if fault.kind == "overflow":
            text = (
                f"The context of {self.model.name} can't hold even the briefing and the task. "
                f"Give it a larger one, or choose another model. {text}"
            )
        return self.fall_back(TurnResult(kind="fault", text=text))

    async def _summarise(self) -> TurnResult | None:
        """This request is not written to the journal, so a crash during it leaves the old context whole."""
        old = self.journal.conversation
        effort = next(entry.effort for entry in reversed(old.entries) if isinstance(entry, Prompt))
        request = Prompt(blocks=[(PROMPTS / "summarise.md").read_text("utf-8")], effort=effort)
        answer = await self._ask(old.model_copy(update={"entries": [*old.entries, request]}))
        if isinstance(answer, RequestFailure):
            return self._recover(answer)
        self._new_context(answer.text.strip() if answer.stop == "end" else "")
        return None

    def _new_context(self, summary: str = "") -> None:
        journal, task, old = self.journal, self.journal.turn.task, self.journal.context
        briefing = [block for block in journal.setup.briefing if block.strip()]
        state = working_state(journal, summary, self.model)
        blocks = [*briefing, *filter(None, [state]), task.prompt]
        journal.add(
            context=Context(model=self.model.name, summary=summary or (old.summary if old else "")),
            prompt=Prompt(blocks=blocks, effort=task.effort, shared=1 if briefing else 0),
        )
        if old:
            self.tracer.add("note", text=f"A new context starts, with {self.model.name}.", result=state)
