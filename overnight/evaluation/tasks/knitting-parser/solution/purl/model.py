"""Stitches, instructions and patterns."""

from dataclasses import dataclass, field

COUNTABLE = ("k", "p", "sl", "bo")


class PatternError(ValueError):
    def __init__(self, kind: str, line: int, column: int, message: str):
        super().__init__(f"line {line}, column {column}: {message}")
        self.kind, self.line, self.column = kind, line, column


@dataclass
class Stitch:
    name: str
    uses: int
    makes: int
    symbol: str

    def expand(self) -> list[str]:
        return [self.name]


STITCHES = {
    stitch.name: stitch
    for stitch in (
        Stitch("k", 1, 1, "."),
        Stitch("p", 1, 1, "-"),
        Stitch("sl", 1, 1, "v"),
        Stitch("yo", 0, 1, "o"),
        Stitch("kfb", 1, 2, "Y"),
        Stitch("k2tog", 2, 1, "/"),
        Stitch("ssk", 2, 1, "\\"),
        Stitch("cdd", 3, 1, "^"),
        Stitch("bo", 1, 0, "x"),
    )
}


class Group:
    """Knows its size without being expanded, so that a huge one costs nothing."""

    def __init__(self, parts: "list[Stitch | Group]", times: int = 1):
        self.parts, self.times = parts, times
        self.uses = times * sum(part.uses for part in parts)
        self.makes = times * sum(part.makes for part in parts)

    def expand(self) -> list[str]:
        return [name for part in self.parts for name in part.expand()] * self.times if self.times else []


@dataclass
class Fill:
    """Repeats its body until `leave` stitches are left."""

    body: Stitch | Group
    leave: int


@dataclass
class Row:
    number: int
    side: str
    stitches: list[str]
    count: int


@dataclass
class Pattern:
    cast_on: int = 0
    in_the_round: bool = False
    details: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
