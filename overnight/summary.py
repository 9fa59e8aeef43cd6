"""What a run did. It is kept, as it goes, in `.git/overnight/runs/`."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from pydantic import BaseModel, Field

from harness.messages import Usage
from harness.trace import Event
from overnight.exits import INTERRUPTED
from overnight.format import dollars
from repository.disk import save
from repository.git import Git
from repository.snapshot import Snapshot
from repository.text import few, line


class Item(BaseModel):
    id: str
    name: str
    text: str = ""
    """The commit that landed, the reason that it failed, or the question."""


class Summary(BaseModel):
    run: str
    branch: str = ""
    """Empty, like the next three, if the run could not start."""
    model: str = ""
    sandbox: str = ""
    budget_usd: float = 0.0
    started: float = Field(default_factory=time.time)
    ended: float | None = None
    """None while it runs, or if it was killed."""
    sessions: list[str] = []
    landed: list[Item] = []
    failed: list[Item] = []
    questions: list[Item] = []
    notices: list[str] = []
    own_tests: str = ""
    """How the project's own tests do in a sandbox."""
    flakes: list[str] = []
    """The tests that passed only when they were tried again."""
    passing: int = 0
    total: int = 0
    cost_usd: float = 0.0
    cost_by_phase: dict[str, float] = {}
    tokens: Usage = Usage()
    stopped: str = ""
    status: int = 0
    all_blocked: bool = False
    """It stopped because all that remains is blocked."""

    def count(self, event: Event) -> None:
        if event.tokens:
            self.tokens += event.tokens
            self.cost_usd += event.cost_usd
            self.cost_by_phase[event.phase] = self.cost_by_phase.get(event.phase, 0) + event.cost_usd

    def keep(self, git: Git) -> None:
        """Save it, if the disk allows."""
        with suppress(OSError):
            save(git.state / "runs" / f"{self.run}.json", self.model_dump_json())

    @property
    def headline(self) -> str:
        if not self.branch:
            return "the run could not start"
        needed = ", and it needs you" if self.status not in (0, INTERRUPTED) or self.questions else ""
        return f"{len(self.landed)} landed, {self.passing} of {self.total} pass{needed}"

    def text(self) -> str:
        """In plain words that also read well as Markdown."""
        if not self.branch:
            return self.stopped
        rows = [self.stopped, f"{self.passing} of {self.total} features pass on {self.branch}."]
        if self.own_tests not in self.stopped:
            rows.append(self.own_tests)
        if self.flakes:
            rows.append(f"These tests are flaky, and passed only when tried again: {few(self.flakes, 40)}.")
        rows += _section("Landed", self.landed, lambda commit: commit[:7])
        rows += _section("Failed attempts", self.failed, line)
        rows += _section("Questions", self.questions, lambda question: line(question, 600))
        if self.questions:
            rows.append(f'Answer with: overnight answer {self.questions[0].id} "..."')
        if self.notices:
            rows += ["", *self.notices]
        return "\n".join([*rows, "", self._spent()])

    def _spent(self) -> str:
        spent = f"Spent {dollars(self.cost_usd)} of {dollars(self.budget_usd)}"
        if self.tokens.prompt:
            phases = ", ".join(f"{phase} {dollars(usd)}" for phase, usd in self.cost_by_phase.items())
            spent += f" ({phases}). Cache hit rate {self.tokens.cache_read / self.tokens.prompt:.0%}"
        return f"{spent}."


def _section(title: str, items: list[Item], words: Callable[[str], str]) -> list[str]:
    listed = [f"- {item.id} {line(item.name)}: {words(item.text)}" for item in items]
    return ["", f"{title}:", *listed] if items else []


class Reporter(Protocol):
    """How the parts of a run tell what happens."""

    summary: Summary

    def say(self, text: str) -> None:
        """Print a line now."""

    def notice(self, text: str) -> None:
        """Print a line now, and again in the summary."""

    def count(self, tip: Snapshot) -> None:
        """Update how many features pass."""

    def internal_error(self, error: BaseException) -> str:
        """Print the traceback of a bug in Overnight, and return a line about it."""
