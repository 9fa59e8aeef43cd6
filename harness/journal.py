"""An agent's checkpoint: a line for each thing that happened, and the state that follows from them.

The state changes only by records, so reading the file again gives the state that wrote it.
"""

import os
from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from harness.budget import SessionBudget, Spend
from harness.messages import Call, Conversation, Effort, Prompt, Reply, Results, ToolResult, ToolSpec
from repository.errors import InfrastructureError


class TurnResult(BaseModel):
    """How a turn ended.

    `done`: the model ended it, and `text` is its words. `tool`: `call` ended it. `limit`: a limit of the
    session or phase. `stuck`: `text` is the lesson. `paused`: the run's money or time is gone. `fault`: the
    provider gave no reply. `fatal`: the key or the credit failed.
    """

    kind: Literal["done", "tool", "limit", "stuck", "paused", "fault", "fatal"]
    text: str = ""
    call: Call | None = None

    @property
    def resumable(self) -> bool:
        return self.kind in ("paused", "fault", "fatal")


class Setup(BaseModel):
    """What every context of an agent starts with."""

    system: str
    tools: list[ToolSpec]
    briefing: list[str]


class Context(BaseModel):
    """Opens a new conversation."""

    model: str
    summary: str = ""
    """The last working state that the model wrote."""


class Task(BaseModel):
    """Opens a turn."""

    number: int
    prompt: str
    phase: str
    effort: Effort


class Record(BaseModel):
    setup: Setup | None = None
    task: Task | None = None
    context: Context | None = None
    prompt: Prompt | None = None
    reply: Reply | None = None
    results: list[ToolResult] = []
    memo: dict[str, Any] = {}
    ending: TurnResult | None = None
    spent: Spend | None = None


@dataclass
class Turn:
    """The turn under way, as hooks see it."""

    task: Task
    steps: int = 0
    asked: bool = False
    """Whether the conversation holds the task's prompt."""
    memo: ChainMap[str, Any] = field(default_factory=lambda: ChainMap({}, {}))
    """What hooks remember, as JSON values. It lasts for the turn, through crashes and context restarts."""

    def count(self, key: str) -> int:
        """Count one more of these, and return how many that makes."""
        self.memo[key] = total = int(self.memo.get(key, 0)) + 1
        return total


def read_records(path: Path) -> Iterator[tuple[Record, int]]:
    """Each record with its size in bytes, up to the first that is torn or damaged."""
    with suppress(FileNotFoundError, ValidationError), path.open("rb") as file:
        for line in file:
            if line.endswith(b"\n"):
                yield Record.model_validate_json(line), len(line)


def count_records(path: Path) -> int:
    """How many lines were written in full, whether or not they can still be read."""
    return path.read_bytes().count(b"\n") if path.exists() else 0


def is_complete(path: Path, *, records: int, turns: int) -> bool:
    """Whether it can be read to its last full line, and has at least this many records and finished turns."""
    found = finished = 0
    for record, _ in read_records(path):
        found += 1
        if record.ending and not record.ending.resumable:
            finished += 1
    return found == count_records(path) and found >= records and finished >= turns


class Journal:
    def __init__(self, path: Path | None, setup: Setup, budget: SessionBudget) -> None:
        self.path = path
        self.budget = budget
        self.setup = setup
        self.context: Context | None = None
        self.conversation = Conversation(system="", tools=[])
        self.turn = Turn(Task(number=-1, prompt="", phase="", effort="low"))
        self.endings: dict[int, TurnResult] = {}
        self.pending: Reply | None = None
        """The last reply, until something answers it."""
        self.answers: list[ToolResult] = []
        self.done: list[tuple[Call, ToolResult]] = []
        """Every call so far, in earlier contexts too."""
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        if not (path and path.exists() and self._load(path)):
            self.add(setup=setup)

    @property
    def open_calls(self) -> list[Call]:
        return self.pending.calls[len(self.answers) :] if self.pending else []

    def add(self, **fields: Any) -> None:
        """Record this as one line, with what was spent and memoed since the last."""
        memo = self.turn.memo
        fresh, memo.maps[0] = memo.maps[0], {}
        record = Record(memo=dict(fresh), spent=self.budget.save() if self.path else None, **fields)
        self._apply(record)
        if self.path:
            try:
                with self.path.open("a", encoding="utf-8") as file:
                    file.write(record.model_dump_json(exclude_defaults=True) + "\n")
            except OSError as error:
                raise InfrastructureError(f"The checkpoint could not be written: {error}") from error

    def _load(self, path: Path) -> bool:
        """Take the records up to the first that is torn, and cut the file there."""
        whole = 0
        for record, size in read_records(path):
            self._apply(record)
            self.budget.load(record.spent or Spend())
            whole += size
        os.truncate(path, whole)
        return whole > 0

    def _apply(self, record: Record) -> None:
        self.setup = record.setup or self.setup
        self.turn.memo.maps[1].update(record.memo)
        if record.task:
            self.turn, self.pending = Turn(record.task), None
        if record.context:
            self.context = record.context
            self.conversation = Conversation(system=self.setup.system, tools=self.setup.tools)
        entries = self.conversation.entries
        if record.prompt:
            entries.append(record.prompt)
            self.turn.asked, self.pending = True, None
        if record.reply:
            entries.append(record.reply)
            self.turn.steps += 1
            self.pending = record.reply
        if record.results:
            self.done += zip(self.open_calls, record.results, strict=False)
            self.answers += record.results
            if not self.open_calls:
                entries.append(Results(results=self.answers))
                self.answers, self.pending = [], None
        if record.ending:
            self.endings[self.turn.task.number] = record.ending
