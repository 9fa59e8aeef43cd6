"""The spec and its sections."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from repository.documents import text_of
from repository.errors import BadInput

MOST_MB = 2
OPENING = ""
"""This title stands for the text before the first section, which is all of a spec that has none."""
NUMBERING = re.compile(r"^[\d.)]+ ")
HEADING = re.compile(r" {0,3}(#{1,6})\s(.+)")
UNDERLINE = re.compile(r" {0,3}(={2,}|-{2,})\s*$")
PARAGRAPH = re.compile(r" {0,3}(?![-*+]\s|\d+[.)]\s|[-=*_]{3})[^\s>|<]")
FENCE = re.compile(r" {0,3}(`{3,}+(?!.*`)|~{3,})")


def read_spec(content: bytes, name: str) -> str:
    text = unicodedata.normalize("NFC", text_of(content, name, MOST_MB)).strip()
    if not text:
        raise BadInput(f"The spec is empty: {name}. Describe what to build.")
    return text + "\n"


def key(title: str) -> str:
    """Normalise a heading, so that letter case, spacing and `#` marks make no difference."""
    return " ".join(unicodedata.normalize("NFC", title).casefold().split()).lstrip("# ")


def text_hash(text: str) -> str:
    """Return a short hash that line endings, wrapping and blank lines don't change."""
    return hashlib.sha256(" ".join(unicodedata.normalize("NFC", text).split()).encode()).hexdigest()[:12]


class SpecHeading(NamedTuple):
    level: int
    row: int
    height: int
    title: str


@dataclass(frozen=True)
class SpecSection:
    title: str
    line: int
    text: str
    body: str
    """The text without its heading."""


@dataclass(frozen=True)
class Spec:
    text: str

    @cached_property
    def sections(self) -> list[SpecSection]:
        """The parts under the highest level of heading that occurs more than once."""
        counts, rows = Counter(heading.level for heading in self._headings), self._rows
        top = min((level for level in counts if counts[level] > 1), default=0)
        tops = [heading for heading in self._headings if heading.level == top]
        ends = [*(heading.row for heading in tops[1:]), len(rows)]
        return [
            SpecSection(title, row + 1, "\n".join(rows[row:end]).strip(), "\n".join(rows[row + height : end]))
            for (_, row, height, title), end in zip(tops, ends, strict=False)
        ]

    @property
    def opening(self) -> str:
        return "\n".join(self._rows[: self.sections[0].line - 1] if self.sections else self._rows).strip()

    @cached_property
    def section_hashes(self) -> dict[str, str]:
        """A hash of what the opening says, and of what each heading has under it."""
        parts = {same[0].title: " ".join(section.body for section in same) for same in self._by_key.values()}
        return {title: text_hash(text) for title, text in {OPENING: self.opening, **parts}.items()}

    def context(self, covered: Iterable[str | None]) -> str:
        """Return the text that no feature comes from: the opening, and the sections that are not covered."""
        titles = {key(title) for title in set(covered) if title}
        rest = (section.text for section in self.sections if key(section.title) not in titles)
        return "\n\n".join([self.opening, *rest]).strip()

    def find(self, name: str) -> SpecSection | None:
        """Find a section by its heading, by its heading without the number, or by a heading within it."""
        same = self._by_key.get(key(name))
        return same[0] if same else self._by_any_heading.get(NUMBERING.sub("", key(name)))

    def opens_with(self, name: str) -> bool:
        """Whether this heading comes before the sections, as the spec's title does."""
        first = self.sections[0].line - 1 if self.sections else len(self._rows)
        return any(heading.row < first and key(heading.title) == key(name) for heading in self._headings)

    def under(self, title: str | None) -> str:
        """Return the text of the sections with this heading."""
        return "\n\n".join(section.text for section in self._by_key.get(key(title or ""), ()))

    @cached_property
    def _rows(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _headings(self) -> list[SpecHeading]:
        return [heading for heading in _headings(self._rows) if key(heading.title)]

    @cached_property
    def _by_key(self) -> dict[str, list[SpecSection]]:
        found: dict[str, list[SpecSection]] = {}
        for section in self.sections:
            found.setdefault(key(section.title), []).append(section)
        return found

    @cached_property
    def _by_any_heading(self) -> dict[str, SpecSection]:
        starts, section = {each.line - 1: each for each in self.sections}, None
        found = {NUMBERING.sub("", title): same[0] for title, same in reversed(self._by_key.items())}
        for heading in self._headings:
            if section := starts.get(heading.row, section):
                found.setdefault(NUMBERING.sub("", key(heading.title)), self._by_key[key(section.title)][0])
        return found


def _headings(rows: Sequence[str]) -> Iterator[SpecHeading]:
    """Yield the lines that start with `#`, or stand alone and are underlined. Fenced code is skipped."""
    fence, alone = "", True
    for number, row in enumerate(rows):
        below = rows[number + 1] if number + 1 < len(rows) else ""
        mark, marked = FENCE.match(row), None
        if fence:
            fence = "" if mark and mark[1].startswith(fence) and mark[1] == row.strip() else fence
        elif mark:
            fence = mark[1]
        elif marked := HEADING.match(row):
            words = marked[2].split()
            closed = words and not words[-1].strip("#")
            yield SpecHeading(len(marked[1]), number, 1, " ".join(words[:-1] if closed else words))
        elif alone and PARAGRAPH.match(row) and (under := UNDERLINE.match(below)):
            yield SpecHeading(1 if under[1][0] == "=" else 2, number, 2, " ".join(row.split()))
        alone = bool(marked or mark) or not row.strip()
