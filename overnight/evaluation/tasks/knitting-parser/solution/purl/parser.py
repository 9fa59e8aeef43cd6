"""Statements, and the arithmetic of rows."""

import re

from .line import NAME, Line
from .model import Fill, Group, Pattern, PatternError, Row

MAX_STITCHES, MAX_ROWS = 2000, 5000


def parse(text: str) -> Pattern:
    reader = Reader()
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        reader.read(number, line)
    if not reader.pattern.cast_on:
        raise PatternError("order", 1, 1, "there is no cast-on")
    return reader.pattern


class Reader:
    def __init__(self):
        self.pattern, self.motifs, self.written = Pattern(), {}, []

    def read(self, number, text):
        line = Line(number, text, self.motifs)
        match word := line.expect("title|yarn|needles|cast|motif|rows?|repeat|"):
            case "title" | "yarn" | "needles":
                self.detail(line, word, text.partition(":")[2].strip())
            case "cast":
                self.cast_on(line)
            case "motif":
                self.motif(line)
            case "row" | "rows":
                self.rows(line, line.span(word == "rows"))
            case "repeat":
                self.repeat(line, line.span(line.expect("rows?") == "rows"))

    def detail(self, line, key, value):
        line.expect(":")
        if not value:
            raise line.error("syntax", f"the {key} is empty", -1)
        if self.pattern.cast_on or key in self.pattern.details:
            raise line.error("order", f"the {key} comes once, before the cast-on")
        self.pattern.details[key] = value

    def cast_on(self, line):
        line.expect("on")
        count = line.positive()
        if in_the_round := bool(line.accept("in")):
            line.expect("the")
            line.expect("round")
        line.expect("")
        if self.pattern.cast_on:
            raise line.error("order", "a second cast-on")
        if count > MAX_STITCHES:
            raise line.error("limit", f"more than {MAX_STITCHES} stitches")
        self.pattern.cast_on, self.pattern.in_the_round = count, in_the_round

    def motif(self, line):
        if (name := line.expect(NAME)) in self.motifs:
            raise line.error("order", f"{name} is already defined")
        line.expect(":")
        self.motifs[name] = Group(line.instructions())
        line.expect("")

    def rows(self, line, numbers):
        line.expect(":")
        parts, stated = line.instructions(in_row=True), None
        if line.accept(re.escape("[")):
            stated = int(line.expect("[0-9]+"))
            line.expect("sts")
            line.expect("]")
        line.expect("")
        if not self.pattern.cast_on or numbers[0] != len(self.written) + 1:
            raise line.error("order", f"row {numbers[0]} is out of order")
        for _ in numbers:
            self.work(line, parts)
        if stated not in (None, count := self.pattern.rows[-1].count):
            raise line.error("count", f"there are {count} stitches, not {stated}")

    def repeat(self, line, numbers):
        times = line.positive()
        line.expect("times?" if times == 1 else "times")
        line.expect("")
        if numbers[-1] > len(self.written):
            raise line.error("order", f"there is no row {numbers[-1]} yet")
        for _ in range(times):
            for number in numbers:
                self.work(line, self.written[number - 1])

    def work(self, line, parts):
        rows = self.pattern.rows
        number, worked = len(rows) + 1, []
        left = had = rows[-1].count if rows else self.pattern.cast_on
        for part in parts:
            if isinstance(part, Fill):
                room = left - part.leave
                if room < 0 or not part.body.uses or room % part.body.uses:
                    raise line.error("count", f"the repeat doesn't fit row {number}")
                part = Group([part.body], room // part.body.uses)
            worked.append(part)
            left -= part.uses
        if left or not had:
            raise line.error("count", f"row {number} uses {had - left} of {had} stitches")
        row = Group(worked)
        if row.makes > MAX_STITCHES or number > MAX_ROWS:
            raise line.error("limit", f"more than {MAX_STITCHES} stitches or {MAX_ROWS} rows")
        side = "RS" if number % 2 or self.pattern.in_the_round else "WS"
        rows.append(Row(number, side, row.expand(), row.makes))
        self.written.append(parts)
