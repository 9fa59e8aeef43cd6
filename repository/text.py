"""Making text from users and models safe and short enough for a commit, a record or a terminal."""

import re

ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Remove terminal escapes and other control characters. Tabs and line feeds stay."""
    return CONTROLS.sub("", ESCAPES.sub("", text))


def line(text: str, width: int = 200) -> str:
    """Return the text as one line of at most this width."""
    words = " ".join(plain(text).split())
    return words if len(words) <= width else words[: width - 1] + "…"


def clip(text: str, size: int) -> str:
    """Shorten the text to about this many characters, keeping its start and its end."""
    if len(text) <= size:
        return text
    return f"{text[: size // 3]}\n[… {len(text) - size:,} characters left out …]\n{text[size // 3 - size :]}"


def few(names: list[str], most: int = 8) -> str:
    """Join the first few names, and count the others."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
