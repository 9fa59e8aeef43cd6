"""The spec and its sections."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from gate.documents import text_of
from sandbox.errors import BadInput

MOST_MB = 2
NUMBERING = "0123456789.) "
HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(.+)")
FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")


def read_spec(content: bytes, name: str) -> str:
    text = unicodedata.normalize("NFC", text_of(content, name, MOST_MB)).strip()
    if not text:
        raise BadInput(f"The spec is empty: {name}. Describe what to build.")
    return text + "\n"


def key(title: str) -> str:
    """A heading as it is compared: whatever its letter case, spacing and marks."""
    return " ".join(unicodedata.normalize("NFC", title).strip("# \t").casefold().split())


@dataclass(frozen=True)
class Section:
    title: str
    line: int
    text: str


@dataclass(frozen=True)
class Spec:
    text: str

    @cached_property
    def sections(self) -> list[Section]:
        """The parts under the highest level of heading that occurs more than once."""
        rows = self.text.split("\n")
        headings: list[tuple[int, int, str]] = []
        fence = ""
        for number, row in enumerate(rows):
            if mark := FENCE.match(row):
                fence = mark[1] if not fence else "" if mark[1].startswith(fence) else fence
            elif not fence and (found := HEADING.match(row)):
                headings.append((len(found[1]), number, found[2].strip("# \t")))
        levels = [level for level, _, _ in headings]
        top = min((level for level in set(levels) if levels.count(level) > 1), default=0)
        starts = [(number, title) for level, number, title in headings if level == top]
        ends = [*(number for number, _ in starts[1:]), len(rows)]
        return [
            Section(title, start + 1, "\n".join(rows[start:end]).strip())
            for (start, title), end in zip(starts, ends, strict=False)
        ]

    def context(self, covered: Iterable[str | None]) -> str:
        """What no feature comes from: the opening, and the sections other than these."""
        rows, titles = self.text.split("\n"), {key(title) for title in set(covered) if title}
        opening = "\n".join(rows[: self.sections[0].line - 1] if self.sections else rows).strip()
        rest = (section.text for section in self.sections if key(section.title) not in titles)
        return "\n\n".join([opening, *rest]).strip()

    def find(self, name: str) -> Section | None:
        """The section that is meant: by its heading, that without its number, or a heading within it."""
        wanted = key(name)
        exact = (section for section in self.sections if key(section.title) == wanted)
        within = (
            section
            for section in self.sections
            for found in map(HEADING.match, section.text.split("\n"))
            if found and key(found[2]).lstrip(NUMBERING) == wanted.lstrip(NUMBERING)
        )
        return next(exact, None) or next(within, None)

    def under(self, title: str | None) -> str:
        """The text of the sections with this heading."""
        wanted = key(title or "")
        return "\n\n".join(section.text for section in self.sections if key(section.title) == wanted)
