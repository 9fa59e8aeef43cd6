"""The HTTP proxy that is a sandbox's only way out. A connection is checked once, and stays with its host."""

import asyncio
import os
import re
from base64 import b64encode
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from sandbox.channel import Stream
from sandbox.guest.wire import CHUNK_BYTES, PROXY_PORT
from sandbox.policy import Policy, Refused

MAX_HEAD_BYTES = 64 << 10
CONNECT_SECONDS = 10
HOP_HEADERS = (b"host:", b"connection:", b"proxy-", b"keep-alive:")


class Request(NamedTuple):
    host: str
    port: int
    tunnel: bool
    method: str
    path: str
    headers: bytes

    def head(self, upstream: SplitResult | None) -> bytes:
        """What to send on: to the host itself, or to the user's own proxy."""
        authority = f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
        if not self.tunnel:
            authority = authority.removesuffix(":80")
        target = authority if self.tunnel else f"http://{authority}{self.path}" if upstream else self.path
        lines = [f"{self.method} {target} HTTP/1.1", f"Host: {authority}"]
        lines += [] if self.tunnel else ["Connection: close"]
        if upstream and upstream.username:
            secret = unquote(f"{upstream.username}:{upstream.password or ''}")
            lines.append(f"Proxy-Authorization: Basic {b64encode(secret.encode()).decode()}")
        return "\r\n".join([*lines, ""]).encode() + self.headers + b"\r\n"


def parse(head: bytes) -> Request:
    """Raises ValueError for what is no request to a proxy."""
    line, *headers = head.split(b"\r\n")
    if not (match := re.fullmatch(rb"([A-Z]+) ([!-~]+) HTTP/1\.[01]", line)):
        raise ValueError
    method, target = match[1].decode(), match[2].decode()
    tunnel = method == "CONNECT"
    url = urlsplit(f"http://{target}" if tunnel else target)
    host = (url.hostname or "").rstrip(".")
    if url.scheme != "http" or not re.fullmatch(r"[\w.:-]+", host):
        raise ValueError
    kept = b"".join(header + b"\r\n" for header in headers if not header.lower().startswith(HOP_HEADERS))
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    return Request(host, url.port or 80, tunnel, method, path, b"" if tunnel else kept)


class Proxy:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        address = f"http://127.0.0.1:{PROXY_PORT}"
        lower = {"http_proxy": address, "https_proxy": address, "no_proxy": policy.direct}
        self.variables = lower | {name.upper(): text for name, text in lower.items()}
        self.variables["NODE_USE_ENV_PROXY"] = "1"

    async def __call__(self, client: Stream) -> None:
        received = b""
        while b"\r\n\r\n" not in received and len(received) < MAX_HEAD_BYTES:
            received += await client.read()
        try:
            head, rest = received.split(b"\r\n\r\n", 1)
            request = parse(head)
        except ValueError:
            return await _reject(client, 400, "Not a request for a proxy")
        place = f"{request.host}:{request.port}"
        try:
            upstream = _upstream(request)
            reader, writer = await self._dial(request, upstream)
        except Refused as why:
            return await _reject(client, 403, f"Overnight refuses {place}: {why} (see allow_hosts)")
        except (OSError, ValueError):
            return await _reject(client, 502, f"Overnight could not reach {place}")
        sending = None
        try:
            if request.tunnel and not upstream:
                await client.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                writer.write(request.head(upstream))
            writer.write(rest)
            sending = asyncio.create_task(_send(client, writer))
            with suppress(OSError):
                while data := await reader.read(CHUNK_BYTES):
                    await client.write(data)
        finally:
            if sending:
                sending.cancel()
            writer.transport.abort()
        return None

    async def _dial(
        self, request: Request, upstream: SplitResult | None
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        addresses = await self._policy.addresses(request.host, request.port)
        # Behind a company's proxy, outside names may be unknown here. Then that proxy decides.
        if upstream:
            secure = upstream.scheme == "https"
            port = upstream.port or (443 if secure else 80)
            opening = asyncio.open_connection(upstream.hostname, port, ssl=secure or None, limit=CHUNK_BYTES)
            return await asyncio.wait_for(opening, CONNECT_SECONDS)
        for address in addresses:
            with suppress(OSError):
                opening = asyncio.open_connection(address, request.port, limit=CHUNK_BYTES)
                return await asyncio.wait_for(opening, CONNECT_SECONDS)
        raise ConnectionError


def _upstream(request: Request) -> SplitResult | None:
    name = "https_proxy" if request.tunnel else "http_proxy"
    if not (address := os.environ.get(name) or os.environ.get(name.upper())):
        return None
    from urllib.request import proxy_bypass

    if proxy_bypass(f"{request.host}:{request.port}"):
        return None
    return urlsplit(address if "://" in address else f"http://{address}")


async def _send(client: Stream, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while True:
            writer.write(await client.read())
            await writer.drain()


async def _reject(client: Stream, status: int, reason: str) -> None:
    head = f"HTTP/1.1 {status} {reason}\r\nConnection: close\r\nContent-Length: {len(reason) + 1}"
    await client.write(f"{head}\r\n\r\n{reason}\n".encode())
