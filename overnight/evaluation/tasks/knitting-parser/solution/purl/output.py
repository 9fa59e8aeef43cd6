"""Patterns as charts and as plain text."""

from itertools import groupby

from .model import COUNTABLE, STITCHES, Pattern
from .parser import parse

FROM_BEHIND = {"k": "p", "p": "k"}


def chart(pattern: Pattern) -> str:
    width, lines = len(str(len(pattern.rows))), []
    for row in reversed(pattern.rows):
        seen = row.stitches[::-1] if row.side == "RS" else [FROM_BEHIND.get(s, s) for s in row.stitches]
        lines.append(f"{row.number:>{width}} {''.join(STITCHES[name].symbol for name in seen)}\n")
    return "".join(lines)


def tidy(text: str) -> str:
    pattern = parse(text)
    details = pattern.details
    lines = [f"{key.title()}: {details[key]}" for key in ("title", "yarn", "needles") if key in details]
    lines.append(f"Cast on {pattern.cast_on}" + (" in the round" if pattern.in_the_round else ""))
    for row in pattern.rows:
        words = []
        for name, run in groupby(row.stitches):
            length = len(list(run))
            words += [f"{name}{length}"] if name in COUNTABLE else [name] * length
        lines.append(f"Row {row.number}: {', '.join(words)} [{row.count} sts]")
    return "\n".join(lines) + "\n"
