"""What a run did. It is kept, as it goes, in `.git/overnight/runs/`."""

import time

from pydantic import BaseModel, Field

from gate.text import line
from harness.messages import Usage
from harness.trace import Event


class Item(BaseModel):
    id: str
    name: str
    text: str = ""
    """The commit that landed, the reason that it failed, or the question."""


class Summary(BaseModel):
    run: str
    branch: str
    model: str
    sandbox: str
    budget_usd: float
    started: float = Field(default_factory=time.time)
    ended: float | None = None
    """None while it runs, or if it was killed."""
    sessions: list[str] = []
    landed: list[Item] = []
    failed: list[Item] = []
    questions: list[Item] = []
    notices: list[str] = []
    passing: int = 0
    total: int = 0
    cost_usd: float = 0.0
    cost_by_phase: dict[str, float] = {}
    tokens: Usage = Usage()
    stopped: str = ""
    status: int = 0

    def count(self, event: Event) -> None:
        if event.tokens:
            self.tokens += event.tokens
            self.cost_usd += event.cost_usd
            self.cost_by_phase[event.phase] = self.cost_by_phase.get(event.phase, 0) + event.cost_usd

    def text(self) -> str:
        """In plain words that also read well as Markdown."""
        rows = [self.stopped, f"{self.passing} of {self.total} features pass on {self.branch}."]
        for title, items, width in (
            ("Landed", self.landed, 7),
            ("Failed attempts", self.failed, 200),
            ("Questions", self.questions, 600),
        ):
            words = (item.text[:width] if title == "Landed" else line(item.text, width) for item in items)
            listed = [
                f"- {item.id} {line(item.name)}: {text}" for item, text in zip(items, words, strict=True)
            ]
            rows += ["", f"{title}:", *listed] if items else []
        if self.questions:
            rows.append(f'Answer with: overnight answer {self.questions[0].id} "..."')
        rows += ["", *self.notices] if self.notices else []
        spent = f"Spent ${self.cost_usd:.2f} of ${self.budget_usd:.2f}"
        if self.tokens.prompt:
            phases = ", ".join(f"{phase} ${usd:.2f}" for phase, usd in self.cost_by_phase.items())
            spent += f" ({phases}). Cache hit rate {self.tokens.cache_read / self.tokens.prompt:.0%}"
        return "\n".join([*rows, "", f"{spent}."])
