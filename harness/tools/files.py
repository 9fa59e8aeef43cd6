"""The tools that read and change files."""

import asyncio
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydantic import Field

from harness.condense import truncate_middle
from harness.tools.images import image_output, is_image
from harness.tools.replace import find_span, replace
from harness.tools.syntax import syntax_error
from harness.tools.tool import Arguments, Tool, ToolError, ToolOutput
from repository.git import decode
from repository.textfiles import is_utf8, rewrite
from sandbox.protocol import Sandbox

READ_LINES = 1000
READ_CHARACTERS = 30_000
WIDEST_LINE = 2000


class PathArguments(Arguments):
    path: str = Field(pattern=r"^[^\x00]+$")


class ReadArguments(PathArguments):
    offset: int | None = Field(default=None, ge=0)
    limit: int | None = Field(default=None, gt=0)


class WriteArguments(PathArguments):
    content: str


class EditArguments(PathArguments):
    old: str = Field(min_length=1)
    new: str


@contextmanager
def file_errors_explained(path: str) -> Iterator[None]:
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


def is_ascii_edit(text: str, arguments: EditArguments) -> bool:
    """Whether the edit is safe in any encoding that extends ASCII."""
    if "\0" in text or not (arguments.old + arguments.new).isascii():
        return False
    start, end = find_span(text, arguments.old.replace("\r\n", "\n"))
    # In Shift-JIS and GBK, the second byte of a character can look like an ASCII one.
    return text[max(start - 1, 0) : end].isascii()


def numbered_lines(text: str, first: int, count: int) -> str:
    """These lines with their numbers, and the offset of the next line if there is one."""
    lines = text.removesuffix("\n").split("\n")
    if first > len(lines):
        raise ToolError(f"The file has only {len(lines)} lines.")
    shown, size = [], 0
    for number, line in enumerate(lines[first - 1 : first - 1 + count], first):
        shown.append(f"{number}\t{truncate_middle(line, WIDEST_LINE)}")
        size += len(shown[-1])
        if size > READ_CHARACTERS:
            break
    if (following := first + len(shown)) <= len(lines):
        shown.append(f"[The file has {len(lines)} lines. Go on with offset {following}.]")
    return "\n".join(shown)


class FileTools:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.seen: dict[str, int] = {}
        """A hash of each file that was read, as the agent last knew it."""

    def tools(self) -> list[Tool]:
        return [
            self.read_tool(),
            Tool(
                "write",
                "Create or overwrite a file, making its folders. Reports syntax errors.",
                WriteArguments,
                self.write,
            ),
            Tool(
                "edit",
                "Replace old with new in a file. old must match exactly once: copy it without line numbers, "
                "with enough context. Refused if the file changed since you read it. Reports syntax errors.",
                EditArguments,
                self.edit,
            ),
        ]

    def read_tool(self) -> Tool:
        description = (
            f"Show a text file's numbered lines, from line offset (default 1), at most limit "
            f"(default {READ_LINES}); or show an image. Several reads in one reply run together."
        )
        return Tool("read", description, ReadArguments, self.read, read_only=True)

    async def read(self, arguments: ReadArguments) -> str | ToolOutput:
        with file_errors_explained(arguments.path):
            content = await self.sandbox.read(arguments.path)
        if is_image(content):
            return await asyncio.to_thread(image_output, content)
        if b"\0" in content[:8000]:
            raise ToolError(
                f"{arguments.path} is binary or UTF-16 ({len(content):,} bytes). Inspect it with bash."
            )
        self.seen[self._key(arguments.path)] = hash(content)
        if not content:
            return "[The file is empty.]"
        return numbered_lines(decode(content), arguments.offset or 1, arguments.limit or READ_LINES)

    async def write(self, arguments: WriteArguments) -> str:
        old = b""
        with file_errors_explained(arguments.path), suppress(FileNotFoundError):
            old = await self.sandbox.read(arguments.path)
        if not is_utf8(old):
            raise not_utf8(arguments.path)
        content = rewrite(old, arguments.content)
        message = f"Wrote {len(content):,} bytes to {arguments.path}."
        if content != arguments.content.encode(errors="replace"):
            message += " The file's line endings and BOM were kept. Only bash can change those."
        return await self._save(arguments.path, content, message)

    async def edit(self, arguments: EditArguments) -> str:
        with file_errors_explained(arguments.path):
            content = await self.sandbox.read(arguments.path)
        if self.seen.get(self._key(arguments.path), hash(content)) != hash(content):
            raise ToolError(
                f"{arguments.path} has changed since you read it. Call read on it again, then edit."
            )
        # Bytes that aren't UTF-8 pass through unharmed.
        text = content.decode(errors="surrogateescape")
        if not is_utf8(content) and not is_ascii_edit(text, arguments):
            raise not_utf8(arguments.path)
        text, line = replace(text, arguments.old, arguments.new)
        content = text.encode(errors="surrogateescape")
        return await self._save(arguments.path, content, f"Edited {arguments.path} at line {line}.")

    async def _save(self, path: str, content: bytes, message: str) -> str:
        with file_errors_explained(path):
            await self.sandbox.write(path, content)
        if (key := self._key(path)) in self.seen:
            self.seen[key] = hash(content)
        error = await syntax_error(self.sandbox, path, content)
        return f"{message}\nIt has a syntax error: {error}" if error else message

    def _key(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.sandbox.root, path))
