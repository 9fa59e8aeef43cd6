"""The tools of an MCP server. Import this only when one is set: the SDK is an extra, and slow to load."""

import asyncio
import base64
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TextIO
from uuid import uuid4

import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from pydantic import RootModel

from harness.condense import truncate_middle
from harness.messages import Json
from harness.options import McpServer
from harness.tools.images import image_output
from harness.tools.standard import OUTPUT_CHARACTERS
from harness.tools.tool import Tool, ToolError, ToolOutput
from repository.errors import InfrastructureError
from sandbox.protocol import Sandbox

START_SECONDS = 120
DESCRIPTION_CHARACTERS = 2000
SHORTEST_SECRET = 8


class AnyArguments(RootModel[Json]):
    """Any JSON object. The server validates its tools' arguments itself."""


class McpConnection:
    def __init__(self, name: str, server: McpServer, sandbox: Sandbox, seconds: float) -> None:
        self.name = name
        self.server = server
        self.sandbox = sandbox
        self.seconds = seconds

    @asynccontextmanager
    async def open(self) -> AsyncIterator[list[Tool]]:
        """Connect to the server for the length of the block, and yield its tools."""
        ready: asyncio.Future[list[Tool]] = asyncio.get_running_loop().create_future()
        closing = asyncio.Event()
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            # In a task of its own, a failing server can neither cancel the agent nor wrap its errors.
            task = asyncio.create_task(self._stay_connected(log, ready, closing))
            try:
                either: list[asyncio.Future[Any]] = [ready, task]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if not ready.done():
                    log.seek(0)
                    reason = self._redact(f"{first_cause(task.exception())}\n{log.read()}").strip()
                    raise InfrastructureError(
                        f"The MCP server {self.name} did not start: {truncate_middle(reason, 1000)}"
                    )
                yield ready.result()
            finally:
                closing.set()
                if not ready.done():
                    task.cancel()
                await asyncio.gather(task, return_exceptions=True)

    async def _stay_connected(
        self, log: TextIO, ready: asyncio.Future[list[Tool]], closing: asyncio.Event
    ) -> None:
        server = self.server
        async with asyncio.timeout(START_SECONDS) as starting, AsyncExitStack() as stack:
            if server.url:
                headers = {name: value.get_secret_value() for name, value in server.headers.items()}
                http = await stack.enter_async_context(
                    httpx2.AsyncClient(headers=headers, timeout=self.seconds)
                )
                url = server.url.get_secret_value()
                transport = streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
            else:
                env = {name: value.get_secret_value() for name, value in server.env.items()}
                program, *args = server.command
                # Started in the repository, `npx` or `python -m` could run its code on the host.
                started = StdioServerParameters(command=program, args=args, env=env, cwd=Path.home())
                transport = stdio_client(started, log)
            client = await stack.enter_async_context(Client(transport))
            pages = [await client.list_tools()]
            while cursor := pages[-1].next_cursor:
                pages.append(await client.list_tools(cursor=cursor))
            listed = sorted((tool for page in pages for tool in page.tools), key=lambda tool: tool.name)
            wanted = [tool for tool in listed if any(fnmatchcase(tool.name, glob) for glob in server.tools)]
            ready.set_result([self._tool(client, tool) for tool in wanted])
            starting.reschedule(None)
            await closing.wait()

    def _tool(self, client: Client, tool: types.Tool) -> Tool:
        async def run(arguments: AnyArguments) -> ToolOutput:
            try:
                async with asyncio.timeout(self.seconds):
                    return await self._output(await client.call_tool(tool.name, arguments.root))
            except InfrastructureError:
                raise
            except Exception as error:  # A server or its transport can fail in any way.
                reason = truncate_middle(self._redact(first_cause(error)), 1000)
                raise ToolError(f"The server {self.name} failed: {reason}") from None

        name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{self.name}__{tool.name}")[:64]
        description = truncate_middle(tool.description or tool.name, DESCRIPTION_CHARACTERS)
        read_only = bool(tool.annotations and tool.annotations.read_only_hint)
        return Tool(name, description, AnyArguments, run, read_only=read_only, schema=tool.input_schema)

    async def _output(self, result: types.CallToolResult) -> ToolOutput:
        texts, image = [], None
        for part in result.content:
            match part:
                case (
                    types.TextContent(text=text)
                    | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
                ):
                    texts.append(text)
                case types.ResourceLink():
                    texts.append(f"{part.name}: {part.uri}")
                case types.ImageContent() if not image:
                    shown = await asyncio.to_thread(image_output, base64.b64decode(part.data))
                    texts.append(shown.text)
                    image = shown.image
                case _:
                    texts.append(f"[{part.type} content left out]")
        text = self._redact("\n".join(texts) or str(result.structured_content or ""))
        if len(text) > OUTPUT_CHARACTERS:
            file = f"{self.sandbox.scratch}/{self.name}-{uuid4().hex[:8]}.txt"
            await self.sandbox.write(file, text.encode(errors="replace"))
            text = f"{truncate_middle(text, OUTPUT_CHARACTERS)}\n[Shortened; the whole output is in {file}]"
        return ToolOutput(text, error=result.is_error, image=image)

    def _redact(self, text: str) -> str:
        server = self.server
        for secret in filter(None, [server.url, *server.env.values(), *server.headers.values()]):
            # A header's last word is its token.
            if len(value := secret.get_secret_value().rpartition(" ")[2]) >= SHORTEST_SECRET:
                text = text.replace(value, "[secret]")
        return text


def first_cause(error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return "it did not answer in time" if isinstance(error, TimeoutError) else str(error) or repr(error)
