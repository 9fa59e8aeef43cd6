"""A change that Overnight commits: its message, its files, and its record in `ai/.modify/ID.md`."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from repository.features import Feature
from repository.git import TreeEntry
from repository.progress import ProgressEntry
from repository.snapshot import Snapshot
from repository.text import line, plain

LONG_LINE = 80
# git or a forge would read such a line as a trailer or as the end of the message, so it is indented.
SPECIAL_LINE = re.compile(
    r"^(?=---|# -+ >8|(feature|attempted|session|model|effort|checks|cost-usd|amends|garden|[\w-]+-by)\s*:)",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass
class Change:
    """What one commit does. `Branch.commit` writes it."""

    subject: str
    body: str = ""
    trailers: Sequence[tuple[str, str]] = ()
    notes: Sequence[ProgressEntry] = ()
    """These are appended to the progress file."""
    features: Sequence[Feature] | None = None
    """The whole new list, if it changes."""
    files: Mapping[str, TreeEntry | str | None] = field(default_factory=dict)
    """The new entry or text for each path. None deletes the file."""

    def message(self) -> str:
        body = SPECIAL_LINE.sub("  ", wrapped(plain(self.body).strip()))
        trailers = "\n".join(f"{key}: {line(value, 1000)}" for key, value in self.trailers)
        return "\n\n".join(filter(None, [line(self.subject), body, trailers])) + "\n"


def wrapped(body: str) -> str:
    """Wrap long lines of prose, which `git log` does not do. Code and indented lines stay as they are."""
    rows, fenced = [], False
    for row in body.split("\n"):
        if row.startswith("```"):
            fenced = not fenced
        if fenced or len(row) <= LONG_LINE or row[0].isspace():
            rows.append(row)
        else:
            indent = "  " if row.startswith("- ") else ""
            rows += textwrap.wrap(
                row, 72, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
            )
    return "\n".join(rows)


def replacing(snapshot: Snapshot, *features: Feature) -> list[Feature]:
    """Return the feature list, with these in place of the features that have their ids."""
    return list((snapshot.features | {feature.id: feature for feature in features}).values())


class ChangeHeading(StrEnum):
    """The sections of `ai/.modify/ID.md`, which tell what each landing of a feature changed."""

    CHANGED = "What changed"
    """The record of each landing starts with this section."""
    FILES = "Files"
    AMENDED = "Amended checks"
    REJECTED = "Rejected in review"
    REVIEW = "Review"


HEADING = re.compile(rf"^## ({'|'.join(ChangeHeading)})$", re.MULTILINE)


def write_sections(sections: Mapping[ChangeHeading, str]) -> str:
    return "\n\n".join(f"## {heading}\n\n{text}" for heading, text in sections.items() if text)


def read_sections(record: str) -> list[tuple[ChangeHeading, str]]:
    _, *parts = HEADING.split(record)
    return [
        (ChangeHeading(heading), text.strip()) for heading, text in zip(parts[::2], parts[1::2], strict=True)
    ]
