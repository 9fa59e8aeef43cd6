"""`progress.txt`: an entry for each session and each other change to the list, newest last.

2027-01-02T03:14:00Z F001 landed: Log in
    The text, indented so that no words of a model can start an entry.
    = {"sessions": ["..."], "cost_usd": 0.31}
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from repository.text import line, plain

EntryKind = Literal["landed", "failed", "asked", "reopened", "proved", "planned", "steered", "merged"]
ENTRY = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ) (\S+) (\w+): (.*)((?:\n(?: .*)?$)*)", re.MULTILINE)
STATS_PREFIX = "    = "


class SessionStats(BaseModel):
    """What an attempt took, kept here so that a plain clone can report on it."""

    sessions: list[str] = []
    cost_usd: float = 0.0
    cost_by_phase: dict[str, float] = {}
    seconds: float = 0.0
    steps: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    red_gates: int = 0
    regressions: int = 0
    """The number of red gates in which it had broken an earlier feature."""
    rejections: int = 0
    flakes: list[str] = []

    def __add__(self, other: "SessionStats") -> "SessionStats":
        ours, theirs = self.cost_by_phase, other.cost_by_phase
        by_phase = {phase: round(ours.get(phase, 0) + theirs.get(phase, 0), 6) for phase in ours | theirs}
        sums = {name: value + getattr(other, name) for name, value in self if name != "cost_by_phase"}
        return SessionStats(**sums, cost_by_phase=by_phase)


class ProgressEntry(BaseModel):
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    feature: str = "-"
    what: EntryKind
    title: str
    text: str = ""
    figures: SessionStats | None = None

    def render(self) -> str:
        head = f"{self.at:%Y-%m-%dT%H:%M:%SZ} {self.feature} {self.what}: {line(self.title)}"
        rows = plain(self.text).strip().splitlines()
        lines = [head]
        for row in rows:
            # One more space keeps a line of the text from being read as the statistics.
            indent = "     " if row.startswith("=") else "    "
            lines.append(f"{indent}{row}".rstrip())
        if self.figures:
            lines.append(STATS_PREFIX + self.figures.model_dump_json(exclude_defaults=True))
        return "\n".join(lines) + "\n\n"


def read_progress(progress: str, feature: str | None = None) -> Iterator[ProgressEntry]:
    """Yield all entries, or those of one feature. Text that a person added or damaged is skipped."""
    for start in re.finditer(rf"^\S+ {re.escape(feature) if feature else '.'}", progress, re.MULTILINE):
        if not (found := ENTRY.match(progress, start.start())) or feature not in (None, found[2]):
            continue
        at, id, what, title, body = found.groups()
        words, _, stats_json = body.partition(f"\n{STATS_PREFIX}")
        text = "\n".join(row.removeprefix("    ") for row in words.split("\n")).strip()
        try:
            stats = SessionStats.model_validate_json(stats_json.partition("\n")[0]) if stats_json else None
            yield ProgressEntry.model_validate(
                {"at": at, "feature": id, "what": what, "title": title, "text": text, "figures": stats}
            )
        except ValidationError:
            continue
