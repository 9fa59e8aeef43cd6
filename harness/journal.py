"""An agent's journal, from which its conversation is resumed. It is an append-only file of records.

The agent's state changes only when a record is applied, so reading the file again restores that state.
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
from harness.messages import Conversation, Effort, Prompt, Reply, Results, ToolCall, ToolResult, ToolSpec
from repository.errors import InfrastructureError


class TurnResult(BaseModel):
    """How a turn ended.

    - `done`: The model ended it, and `text` is its last message.
    - `tool`: The tool call in `call` ended it.
    - `limit`: A limit of the session or of the phase was reached.
    - `stuck`: The model could not go on, and `text` says why.
    - `paused`: The run's money or time is used up.
    - `fault`: The provider gave no reply.
    - `fatal`: The provider refused the key, or the credit is used up.
    """

    kind: Literal["done", "tool", "limit", "stuck", "paused", "fault", "fatal"]
    text: str = ""
    call: ToolCall | None = None

    @property
    def resumable(self) -> bool:
        return self.kind in ("paused", "fault", "fatal")


class AgentSetup(BaseModel):
    """What every context of an agent starts with."""

    system: str
    tools: list[ToolSpec]
    briefing: list[str]


class ContextStart(BaseModel):
    """Marks the point at which the conversation starts afresh."""

    model: str
    summary: str = ""
    """The last working state that the model wrote."""


class TurnTask(BaseModel):
    """What the agent is asked to do in one turn."""

    number: int
    prompt: str
    phase: str
    effort: Effort


class JournalRecord(BaseModel):
    """One line of the journal. Its fields take effect together, or not at all."""

    setup: AgentSetup | None = None
    task: TurnTask | None = None
    context: ContextStart | None = None
    prompt: Prompt | None = None
    reply: Reply | None = None
    results: list[ToolResult] = []
    memo: dict[str, Any] = {}
    ending: TurnResult | None = None
    spent: Spend | None = None


@dataclass
class Turn:
    """The state of the current turn."""

    task: TurnTask
    steps: int = 0
    prompt_sent: bool = False
    """Whether the conversation holds the task's prompt."""
    memo: ChainMap[str, Any] = field(default_factory=lambda: ChainMap({}, {}))
    """What hooks remember, as JSON values. It lasts for the turn, through crashes and context restarts."""

    def count(self, key: str) -> int:
        """Count one more of these, and return how many that makes."""
        self.memo[key] = total = int(self.memo.get(key, 0)) + 1
        return total


def read_records(path: Path) -> Iterator[tuple[JournalRecord, int]]:
    """Each record with its size in bytes, up to the first that is incomplete or damaged."""
    with suppress(FileNotFoundError, ValidationError), path.open("rb") as file:
        for line in file:
            if line.endswith(b"\n"):
                yield JournalRecord.model_validate_json(line), len(line)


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
    def __init__(self, path: Path | None, setup: AgentSetup, budget: SessionBudget) -> None:
        self.path = path
        self.budget = budget
        self.setup = setup
        self.context: ContextStart | None = None
        self.conversation = Conversation(system="", tools=[])
        self.turn = Turn(TurnTask(number=-1, prompt="", phase="", effort="low"))
        self.turn_results: dict[int, TurnResult] = {}
        self.pending_reply: Reply | None = None
        """The last reply, until tool results or a prompt follow it."""
        self.partial_results: list[ToolResult] = []
        """The results that the pending reply's calls have so far."""
        self.finished_calls: list[tuple[ToolCall, ToolResult]] = []
        """Every call so far with its result, including those of earlier contexts."""
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        if not (path and path.exists() and self._load(path)):
            self.add(setup=setup)

    @property
    def open_calls(self) -> list[ToolCall]:
        """The calls of the pending reply that have no result yet."""
        return self.pending_reply.calls[len(self.partial_results) :] if self.pending_reply else []

    def add(self, **fields: Any) -> None:
        """Append a record with these fields, and with the spending and memo changes since the last one."""
        memo = self.turn.memo
        # The memo's first map holds its unsaved changes, and the second holds the saved ones.
        changes, memo.maps[0] = memo.maps[0], {}
        record = JournalRecord(memo=dict(changes), spent=self.budget.save() if self.path else None, **fields)
        self._apply(record)
        if self.path:
            try:
                with self.path.open("a", encoding="utf-8") as file:
                    file.write(record.model_dump_json(exclude_defaults=True) + "\n")
            except OSError as error:
                raise InfrastructureError(f"The checkpoint could not be written: {error}") from error

    def _load(self, path: Path) -> bool:
        """Apply the readable records and cut the file after them. Return whether there were any."""
        valid_bytes = 0
        for record, size in read_records(path):
            self._apply(record)
            self.budget.load(record.spent or Spend())
            valid_bytes += size
        os.truncate(path, valid_bytes)
        return valid_bytes > 0

    def _apply(self, record: JournalRecord) -> None:
        self.setup = record.setup or self.setup
        self.turn.memo.maps[1].update(record.memo)
        if record.task:
            self.turn, self.pending_reply = Turn(record.task), None
        if record.context:
            self.context = record.context
            self.conversation = Conversation(system=self.setup.system, tools=self.setup.tools)
        entries = self.conversation.entries
        if record.prompt:
            entries.append(record.prompt)
            self.turn.prompt_sent, self.pending_reply = True, None
        if record.reply:
            entries.append(record.reply)
            self.turn.steps += 1
            self.pending_reply = record.reply
        if record.results:
            self.finished_calls += zip(self.open_calls, record.results, strict=False)
            self.partial_results += record.results
            if not self.open_calls:
                entries.append(Results(results=self.partial_results))
                self.partial_results, self.pending_reply = [], None
        if record.ending:
            self.turn_results[self.turn.task.number] = record.ending
