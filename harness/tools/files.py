"""The tools that read and change files."""

import asyncio
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydantic import Field

from harness.condense import clip
from harness.tools.images import is_image, show
from harness.tools.replace import find, replace
from harness.tools.syntax import syntax_error
from harness.tools.tool import Arguments, Output, Tool, ToolError
from repository.git import decode
from repository.textfiles import is_utf8, rewrite
from sandbox.protocol import Sandbox

WINDOW_LINES = 1000
WINDOW_CHARACTERS = 30_000
WIDEST_LINE = 2000


class AtPath(Arguments):
    path: str = Field(pattern=r"^[^\x00]+$")


class Read(AtPath):
    offset: int | None = Field(default=None, ge=0)
    limit: int | None = Field(default=None, gt=0)


class Write(AtPath):
    content: str


class Edit(AtPath):
    old: str = Field(min_length=1)
    new: str


@contextmanager
def explained(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise ToolError(f"There is no file {path}. Paths start at the repository's root.") from None
    except IsADirectoryError:
        raise ToolError(f"{path} is a folder. Name a file in it.") from None
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror or error}") from None


def not_utf8(path: str) -> ToolError:
    return ToolError(
        f"{path} is not UTF-8 text, and this change would corrupt it, so nothing was written. "
        "Change it with bash in its own encoding, for example through iconv."
    )


def is_ascii_edit(text: str, given: Edit) -> bool:
    """Whether the edit is safe in any encoding that extends ASCII."""
    if "\0" in text or not (given.old + given.new).isascii():
        return False
    start, end = find(text, given.old.replace("\r\n", "\n"))
    # In Shift-JIS and GBK, the second byte of a character can look like an ASCII one.
    return text[max(start - 1, 0) : end].isascii()


def window(text: str, first: int, count: int) -> str:
    """Numbered lines, and where to go on."""
    lines = text.removesuffix("\n").split("\n")
    if first > len(lines):
        raise ToolError(f"The file has only {len(lines)} lines.")
    shown, size = [], 0
    for number, line in enumerate(lines[first - 1 : first - 1 + count], first):
        shown.append(f"{number}\t{clip(line, WIDEST_LINE)}")
        if (size := size + len(shown[-1])) > WINDOW_CHARACTERS:
            break
    if (following := first + len(shown)) <= len(lines):
        shown.append(f"[The file has {len(lines)} lines. Go on with offset {following}.]")
    return "\n".join(shown)


class Files:
    def __init__(self, box: Sandbox) -> None:
        self.box = box
        self.seen: dict[str, int] = {}
        """A hash of each file that was read, as the agent last knew it."""

    def tools(self) -> list[Tool]:
        return [
            self.reader(),
            Tool(
                "write",
                "Create or overwrite a file, making its folders. Reports syntax errors.",
                Write,
                self.write,
            ),
            Tool(
                "edit",
                "Replace old with new in a file. old must match exactly once: copy it without line numbers, "
                "with enough context. Refused if the file changed since you read it. Reports syntax errors.",
                Edit,
                self.edit,
            ),
        ]

    def reader(self) -> Tool:
        description = (
            f"Show a text file's numbered lines, from line offset (default 1), at most limit "
            f"(default {WINDOW_LINES}); or show an image. Several reads in one reply run together."
        )
        return Tool("read", description, Read, self.read, read_only=True)

    async def read(self, given: Read) -> str | Output:
        with explained(given.path):
            content = await self.box.read(given.path)
        if is_image(content):
            return await asyncio.to_thread(show, content)
        if b"\0" in content[:8000]:
            raise ToolError(
                f"{given.path} is binary or UTF-16 ({len(content):,} bytes). Inspect it with bash."
            )
        self.seen[self._key(given.path)] = hash(content)
        if not content:
            return "[The file is empty.]"
        return window(decode(content), given.offset or 1, given.limit or WINDOW_LINES)

    async def write(self, given: Write) -> str:
        old = b""
        with explained(given.path), suppress(FileNotFoundError):
            old = await self.box.read(given.path)
        if not is_utf8(old):
            raise not_utf8(given.path)
        content = rewrite(old, given.content)
        receipt = f"Wrote {len(content):,} bytes to {given.path}."
        if content != given.content.encode(errors="replace"):
            receipt += " The file's line endings and BOM were kept. Only bash can change those."
        return await self._save(given.path, content, receipt)

    async def edit(self, given: Edit) -> str:
        with explained(given.path):
            content = await self.box.read(given.path)
        if self.seen.get(self._key(given.path), hash(content)) != hash(content):
            raise ToolError(f"{given.path} has changed since you read it. Call read on it again, then edit.")
        # Bytes that aren't UTF-8 pass through unharmed.
        text = content.decode(errors="surrogateescape")
        if not is_utf8(content) and not is_ascii_edit(text, given):
            raise not_utf8(given.path)
        text, line = replace(text, given.old, given.new)
        content = text.encode(errors="surrogateescape")
        return await self._save(given.path, content, f"Edited {given.path} at line {line}.")

    async def _save(self, path: str, content: bytes, receipt: str) -> str:
        with explained(path):
            await self.box.write(path, content)
        if (key := self._key(path)) in self.seen:
            self.seen[key] = hash(content)
        fault = await syntax_error(self.box, path, content)
        return f"{receipt}\nIt has a syntax error: {fault}" if fault else receipt

    def _key(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.box.root, path))
