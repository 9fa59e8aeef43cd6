"""Writing new text over a file, in the encoding and with the line endings that the file has."""

import codecs
import difflib
import re

BOM = "\ufeff"
UTF16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
ENDING = re.compile(r"(\r?\n)")


def is_utf8(content: bytes) -> bool:
    """Whether this is UTF-8 text. A NUL is valid UTF-8, but it shows a binary, UTF-16 or UTF-32 file."""
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return b"\0" not in content


def encoding_of(content: bytes) -> str:
    """Return the encoding that a BOM declares, or else UTF-8. Nothing is guessed."""
    return UTF16.get(content[:2], "utf-8")


def rewrite(old: bytes, new: str) -> bytes:
    """Encode `new` for a file that held `old`. Unchanged lines keep their bytes.

    If the encoding is unknown, changed lines are written in ASCII with escapes, so that two never mix.
    """
    encoding = encoding_of(old)
    text = old.decode(encoding, "surrogateescape" if encoding == "utf-8" else "replace")
    if not text:
        return new.encode(errors="replace")
    bom = BOM if text.startswith(BOM) else ""
    text, new = text.removeprefix(BOM), new.removeprefix(BOM)
    if encoding != "utf-8" or is_utf8(old):
        return (bom + keep_endings(text, new)).encode(encoding, "replace")
    originals = {
        line.decode(errors="replace"): line.decode(errors="surrogateescape")
        for line in re.split(rb"\r?\n", old.removeprefix(codecs.BOM_UTF8))
    }
    lines = (
        originals.get(line) or line.encode("ascii", "backslashreplace").decode()
        for line in ENDING.split(new)[::2]
    )
    return (bom + keep_endings(text, "\n".join(lines))).encode(errors="surrogateescape")


def keep_endings(old: str, new: str) -> str:
    """Give `new` the line endings of `old`. Where those are mixed, a new line ends as its neighbour does."""
    parts = ENDING.split(old)
    before, endings, after = parts[::2], parts[1::2], ENDING.split(new)[::2]
    if not endings:
        return "\r".join(after) if "\r" in old else new
    if len(set(endings)) == 1:
        return endings[0].join(after)
    sources = _source_lines(before, after)
    ended = (line + endings[min(at, len(endings) - 1)] for line, at in zip(after[:-1], sources, strict=False))
    return "".join(ended) + after[-1]


def _source_lines(before: list[str], after: list[str]) -> list[int]:
    """For each line of `after`, the index of the line of `before` that it repeats, replaces or follows."""
    # difflib is slow on long texts, and overlooks frequent lines, so it gets only the part that differs.
    shortest = min(len(before), len(after))
    head = next((n for n in range(shortest) if before[n] != after[n]), shortest)
    tail = next((n for n in range(shortest - head) if before[-1 - n] != after[-1 - n]), shortest - head)
    matcher = difflib.SequenceMatcher(
        None, before[head : len(before) - tail], after[head : len(after) - tail]
    )
    sources = list(range(head))
    for _, start, end, first, last in matcher.get_opcodes():
        sources += (max(head + min(start + n, end - 1), 0) for n in range(last - first))
    return [*sources, *range(len(before) - tail, len(before))]
