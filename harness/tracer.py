"""Puts an agent's doings in the trace: replies under their phase, and tools under their reply."""

from typing import Any

from harness.journal import Journal
from harness.messages import Call, Reply, RequestFailure, ToolResult
from harness.trace import Kind, Trace


class Tracer:
    def __init__(self, trace: Trace, journal: Journal) -> None:
        self.trace = trace
        self.journal = journal
        self._phase = self._reply = trace.session

    def add(self, kind: Kind, **fields: Any) -> str:
        turn, context = self.journal.turn, self.journal.context
        place = {"parent": self._phase, "phase": turn.task.phase, "effort": turn.task.effort}
        model = context.model if context else ""
        return self.trace.add(kind, **{**place, "step": turn.steps, "model": model, **fields})

    def phase(self, model: str) -> None:
        prompt = self.journal.turn.task.prompt
        self._phase = self._reply = self.add("phase", parent=self.trace.session, text=prompt, model=model)

    def answer(self, answer: Reply | RequestFailure, seconds: float) -> None:
        bill = {"tokens": answer.usage, "cost_usd": answer.cost_usd, "seconds": seconds}
        if isinstance(answer, Reply):
            step = self.journal.turn.steps + 1
            self._reply = self.add("reply", step=step, thought=answer.thought, text=answer.text, **bill)
        elif answer.cost_usd or answer.usage.prompt:
            self.add("reply", text=answer.message, failed=True, **bill)
        else:
            self.add("note", text=answer.message, failed=True)

    def tool(self, call: Call, result: ToolResult, seconds: float) -> None:
        images = [self.trace.keep(result.image)] if result.image else []
        shown = {"result": result.text, "failed": result.error, "images": images}
        self.add("tool", parent=self._reply, call=call, seconds=seconds, **shown)
