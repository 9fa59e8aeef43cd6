"""A commit of Overnight's: its message, and the records that go with the code."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from repository.features import Feature
from repository.filters import refuse_filtered_records
from repository.git import TreeEntry
from repository.progress import ProgressEntry
from repository.snapshot import Snapshot
from repository.text import line, plain

LONG_LINE = 80
# Lines that git, a forge or a `git log --grep` would take for more than words.
LOOKALIKE = re.compile(
    r"^(?=---|# -+ >8|(feature|attempted|session|model|effort|checks|cost-usd|amends|garden|[\w-]+-by)\s*:)",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass
class Change:
    """What one commit does to a project."""

    subject: str
    body: str = ""
    trailers: Sequence[tuple[str, str]] = ()
    notes: Sequence[ProgressEntry] = ()
    """Appended to the progress file."""
    features: Sequence[Feature] | None = None
    """The whole new list, if it changes."""
    files: Mapping[str, TreeEntry | str | None] = field(default_factory=dict)

    def message(self) -> str:
        body = LOOKALIKE.sub("  ", wrapped(plain(self.body).strip()))
        trailers = "\n".join(f"{key}: {line(value, 1000)}" for key, value in self.trailers)
        return "\n\n".join(filter(None, [line(self.subject), body, trailers])) + "\n"

    def written_on(self, project: Snapshot) -> str:
        files, layout = dict(self.files), project.layout
        if self.features is not None:
            files[layout.features] = project.listed.with_features(self.features).text()
        if self.notes:
            earlier = project.text(layout.progress).rstrip("\n")
            files[layout.progress] = (earlier and f"{earlier}\n\n") + "".join(
                map(ProgressEntry.render, self.notes)
            )
        records = [
            path for path, new in files.items() if new and (isinstance(new, str) or layout.is_protected(path))
        ]
        refuse_filtered_records(project, records)
        return project.git.edit(project.commit, files)


def wrapped(body: str) -> str:
    """With long lines of prose folded, as `git log` doesn't. Code and indented lines stay as they are."""
    rows, fenced = [], False
    for row in body.split("\n"):
        fenced ^= row.startswith("```")
        if fenced or len(row) <= LONG_LINE or row[0].isspace():
            rows.append(row)
        else:
            indent = "  " * row.startswith("- ")
            rows += textwrap.wrap(
                row, 72, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
            )
    return "\n".join(rows)


def replacing(project: Snapshot, *features: Feature) -> list[Feature]:
    """The project's list, with these in place of the features that have their ids."""
    return list((project.features | {feature.id: feature for feature in features}).values())
