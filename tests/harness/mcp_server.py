"""A small server made with the official SDK. With a port as its argument, it speaks HTTP on loopback."""

import os
import sys

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("shop")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def dump() -> str:
    return (
        f"{os.getpid()} {os.environ.get('TOKEN')} {os.environ.get('ANTHROPIC_API_KEY')}\n" + "row\n" * 50_000
    )


@server.tool()
def caller(context: Context) -> str:
    return context.request_context.request.headers["authorization"]


@server.tool()
def crash() -> str:
    os._exit(1)


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
