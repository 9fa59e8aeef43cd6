"""The words and signs of one line, and the grammar of instructions."""

import re

from .model import COUNTABLE, STITCHES, Fill, Group, PatternError

POSITIVE = "0*[1-9][0-9]*"
NAME = "[a-z][a-z0-9]*"


class Line:
    def __init__(self, number: int, text: str, motifs: dict[str, Group]):
        code = text.partition("//")[0].rstrip()
        self.number, self.motifs, self.at = number, motifs, 0
        self.tokens = [(found[0].lower(), found.start() + 1) for found in re.finditer(r"\w+|\S", code)]
        self.tokens.append(("", len(code) + 1))

    def error(self, kind, message, at=0):
        return PatternError(kind, self.number, self.tokens[at][1], message)

    def peek(self, pattern):
        return re.fullmatch(pattern, self.tokens[self.at][0])

    def accept(self, pattern):
        if found := self.peek(pattern):
            self.at += 1
        return found

    def expect(self, pattern):
        if found := self.accept(pattern):
            return found[0]
        raise self.error("syntax", f"unexpected {self.tokens[self.at][0] or 'end of line'}", self.at)

    def positive(self):
        return int(self.expect(POSITIVE))

    def span(self, plural):
        first = self.positive()
        if not plural:
            return range(first, first + 1)
        self.expect("-")
        if (last := self.positive()) <= first:
            raise self.error("order", "a range must run upwards")
        return range(first, last + 1)

    def instructions(self, in_row=False):
        parts = [self._instruction(in_row)]
        while self.accept(","):
            parts.append(self._instruction(in_row))
        return parts

    def _instruction(self, in_row):
        start = self.at
        if in_row and self.accept(r"\*"):
            body = Group(self.instructions())
            self.expect(r"\*")
            return self._fill(body)
        if self.accept(r"\("):
            parts = self.instructions()
            self.expect(r"\)")
            return Group(parts, int(self.expect("x" + POSITIVE)[1:]))
        if self.accept("@"):
            if (name := self.expect(NAME)) not in self.motifs:
                raise self.error("name", f"unknown motif {name}", start)
            return self.motifs[name]
        word = self.expect(r"[^\W\d]\w*")
        if word in STITCHES:
            return self._fill(STITCHES[word]) if in_row and self.peek("to") else STITCHES[word]
        if counted := re.fullmatch(f"({'|'.join(COUNTABLE)})({POSITIVE})", word):
            return Group([STITCHES[counted[1]]], int(counted[2]))
        raise self.error("name", f"unknown stitch {word}", start)

    def _fill(self, body):
        self.expect("to")
        return Fill(body, self.positive() if self.expect("end|last") == "last" else 0)
