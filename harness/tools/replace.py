"""Replaces one span of a text, and leaves every other character as it was."""

import difflib
import re

from harness.tools.tool import ToolError
from repository.textfiles import keep_endings

LOOKALIKES = ("'‘’‚‛", '"“”„‟', "-‐‑‒–—―−", " \u00a0\u2002\u2003\u2009\u202f\u3000")
ANY_OF = {character: f"[{group}]" for group in LOOKALIKES for character in group}


def replace(text: str, old: str, new: str) -> tuple[str, int]:
    """The new text, and the line where it changed. Line endings follow the file's."""
    old, new = (each.replace("\r\n", "\n").removeprefix("\ufeff") for each in (old, new))
    if old == new:
        raise ToolError("old and new are the same, so nothing would change.")
    start, end = find_span(text, old)
    if "\n" in text[start:end]:
        new = keep_endings(text[start:end], new)
    else:
        nearest = text.find("\n", start)
        if nearest < 0:
            nearest = text.rfind("\n")
        new = keep_endings(text[max(nearest - 1, 0) : nearest + 1] if nearest >= 0 else text, new)
    return text[:start] + new + text[end:], text.count("\n", 0, start) + 1


def find_span(text: str, old: str) -> tuple[int, int]:
    """The one exact match or else, if there is none, the one that differs only in ways hard to see."""
    for loose in (False, True):
        search = re.compile(span_pattern(old, loose)).search
        first = search(text)
        if not first:
            continue
        starts = [first.start()]
        while len(starts) < 100 and (another := search(text, starts[-1] + 1)):
            starts.append(another.start())
        if len(starts) == 1:
            return first.span()
        lines = ", ".join(str(text.count("\n", 0, start) + 1) for start in starts[:10])
        count = "100 or more" if len(starts) == 100 else len(starts)
        raise ToolError(f"old matches {count} places (lines {lines}). Add context until it matches one.")
    raise ToolError(
        f"old was not found.{closest_line_hint(text, old)} Read the file, and copy the text exactly."
    )


def span_pattern(old: str, loose: bool) -> str:
    """A regex for `old`. A `loose` one also allows trailing blanks, and typographic quotes and dashes."""
    # The lookbehinds keep a match from starting inside a line ending or its trailing blanks.
    if not loose:
        lookbehind = r"(?<!\r)" if old.startswith("\n") else ""
        return lookbehind + r"\r?\n".join(map(re.escape, old.split("\n")))
    *lines, last = old.split("\n")
    lines = [*(line.rstrip(" \t") for line in lines), last]
    parts = ["".join(ANY_OF.get(each) or re.escape(each) for each in line) for line in lines]
    lookbehind = "" if parts[0] else r"(?<![ \t\r])"
    return lookbehind + r"[ \t]*\r?\n".join(parts)


def closest_line_hint(text: str, old: str) -> str:
    """A sentence that names the file's line that is most like the first unmatched line of `old`."""
    lines = text.replace("\r\n", "\n").split("\n")[:5000]
    missing = next((line for line in old.split("\n") if line.strip() and line not in text), "")
    close = difflib.get_close_matches(missing, lines, n=1, cutoff=0.75) if 0 < len(missing) < 300 else []
    return f" Line {lines.index(close[0]) + 1} is close: {close[0]!r}." if close else ""
