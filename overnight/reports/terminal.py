"""Prints styled text. Control characters are removed from all of it, and none of it is read as markup."""

import textwrap
from typing import IO

from rich.console import Console
from rich.text import Text

from repository.text import plain

Fragment = str | tuple[str, str]
"""A text, or a text with its style."""
MAX_WIDTH = 120


def open_console(file: IO[str] | None = None) -> Console:
    return Console(file=file, markup=False, emoji=False, highlight=False)


def styled(*fragments: Fragment) -> Text:
    return Text.assemble(*(plain(f) if isinstance(f, str) else (plain(f[0]), f[1]) for f in fragments))


def progress_bar(done: int, total: int, width: int) -> list[Fragment]:
    filled = width * done // total if total else 0
    return [("█" * filled, "green"), ("░" * (width - filled), "dim")]


class Screen:
    def __init__(self) -> None:
        self.console = open_console()
        self.width = min(self.console.width, MAX_WIDTH)

    def row(self, *fragments: Fragment, indent: int = 0) -> None:
        """Print one line, cut to the screen's width."""
        text = styled(" " * indent, *fragments)
        text.plain = text.plain.replace("\n", " ").replace("\t", " ")
        text.truncate(self.width, overflow="ellipsis")
        self.console.print(text, soft_wrap=True)

    def heading(self, title: str, *more: Fragment, style: str = "bold") -> None:
        self.console.print()
        self.row((title, style), *more)

    def paragraph(
        self, text: str, style: str = "", *, indent: int = 2, max_lines: int = 0, hint: str = ""
    ) -> None:
        """Print wrapped text. If `max_lines` cuts it short, it ends with `hint`."""
        width = max(self.width - indent, 20)
        rows = [row for part in plain(text).strip().split("\n") for row in textwrap.wrap(part, width) or [""]]
        if max_lines:
            rows = [row for row in rows if row]
            if len(rows) > max_lines:
                rows = rows[:max_lines]
                rows[-1] = rows[-1][: width - 2 - len(hint)] + f" …{hint}"
        self.verbatim("\n".join(rows), style, indent=indent)

    def verbatim(self, text: str, style: str = "", *, indent: int = 2) -> None:
        """Print code or output without wrapping it."""
        if text := plain(text).rstrip():
            self.console.print(Text(textwrap.indent(text, " " * indent), style), soft_wrap=True)

    def problems(self, problems: list[str]) -> None:
        for problem in problems:
            self.paragraph(problem, "red", indent=0)
        if problems:
            self.console.print()
