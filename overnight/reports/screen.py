"""The terminal. All that is shown passes through `plain`, and none of it is read as markup."""

import textwrap
from typing import IO

from rich.console import Console
from rich.text import Text

from repository.text import plain

Part = str | tuple[str, str]
"""Words, or words and their style."""
WIDEST = 120


def console(file: IO[str] | None = None) -> Console:
    return Console(file=file, markup=False, emoji=False, highlight=False)


def styled(*parts: Part) -> Text:
    return Text.assemble(*(plain(p) if isinstance(p, str) else (plain(p[0]), p[1]) for p in parts))


def bar(done: int, total: int, width: int) -> list[Part]:
    filled = width * done // total if total else 0
    return [("█" * filled, "green"), ("░" * (width - filled), "dim")]


class Screen:
    def __init__(self) -> None:
        self.console = console()
        self.width = min(self.console.width, WIDEST)

    def row(self, *parts: Part, indent: int = 0) -> None:
        """One line, cut to fit."""
        text = styled(" " * indent, *parts)
        text.plain = text.plain.replace("\n", " ").replace("\t", " ")
        text.truncate(self.width, overflow="ellipsis")
        self.console.print(text, soft_wrap=True)

    def heading(self, title: str, *more: Part, style: str = "bold") -> None:
        self.console.print()
        self.row((title, style), *more)

    def prose(self, text: str, style: str = "", *, indent: int = 2, most: int = 0, rest: str = "") -> None:
        """Wrapped, and at `most` so many lines. If that cuts it, `rest` says where to read on."""
        width = max(self.width - indent, 20)
        rows = [row for part in plain(text).strip().split("\n") for row in textwrap.wrap(part, width) or [""]]
        if most and len(rows := [row for row in rows if row]) > most:
            rows = [*rows[: most - 1], rows[most - 1][: width - 2 - len(rest)] + f" …{rest}"]
        self.verbatim("\n".join(rows), style, indent=indent)

    def verbatim(self, text: str, style: str = "", *, indent: int = 2) -> None:
        """Code and output keep their lines."""
        if text := plain(text).rstrip():
            self.console.print(Text(textwrap.indent(text, " " * indent), style), soft_wrap=True)

    def problems(self, problems: list[str]) -> None:
        for problem in problems:
            self.prose(problem, "red", indent=0)
        if problems:
            self.console.print()
