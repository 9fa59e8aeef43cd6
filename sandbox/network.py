"""The HTTP proxy that is a confined sandbox's only way out, and the policy on where it may connect.

A connection is checked once, when it is made, and then stays with that host.
"""

import asyncio
import os
import re
import socket
from base64 import b64encode
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass

from sandbox.connection import ProxyStream
from sandbox.guest.wire import CHUNK_BYTES, PROXY_PORT
from sandbox.indexes import PackageIndexes
from sandbox.options import SandboxOptions

MAX_HEAD_BYTES = 64 << 10
CONNECT_SECONDS = 10
HOP_HEADERS = (b"host:", b"connection:", b"proxy-", b"keep-alive:")
NAT64 = ip_network("64:ff9b::/96")
UNICAST = ip_network("2000::/3")
# Python's lists differ between releases, and Azure gives each machine's own agent a public number.
NOT_PUBLIC = tuple(map(ip_network, ("192.0.0.0/24", "168.63.129.16/32", "2001::/23", "2002::/16")))


class ConnectionDenied(Exception):
    """The policy forbids a connection. The message becomes the reason in the proxy's status line."""


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in NAT64:
            return is_public(str(IPv4Address(int(address) & 0xFFFFFFFF)))
        if address not in UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in net for net in NOT_PUBLIC)


def is_own(address: str) -> bool:
    """Tell whether this is an address of this machine. Even a public one leads to its local services."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            probe.bind((address, 0))
    except OSError:
        return False
    return True


class NetworkPolicy:
    def __init__(self, options: SandboxOptions, indexes: PackageIndexes) -> None:
        self._options, self._indexes = options, indexes
        self._defaults_lock = asyncio.Lock()

    def _is_configured(self, host: str, port: int) -> bool:
        """Tell whether the user's settings name this host. If so, it is allowed at any address."""
        if self._options.network != "none" and (host, port) in self._indexes.hosts:
            return True
        forms = (host, f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
        allowed = [pattern.lower().replace("[", "[[]") for pattern in self._options.allow_hosts]
        return any(fnmatchcase(form, pattern) for form in forms for pattern in allowed)

    @property
    def no_proxy(self) -> str:
        """The value of NO_PROXY: the names for the sandbox itself, unless an allowed host has one of them."""
        taken = {host for host, _ in self._indexes.hosts}
        taken |= {pattern.partition(":")[0] for pattern in self._options.allow_hosts}
        return ",".join(name for name in ("localhost", "127.0.0.1", "::1") if name not in taken)

    async def addresses(self, host: str, port: int) -> list[str]:
        """Return the allowed addresses of a host, or raise `ConnectionDenied`. An unknown host has none.

        The proxy connects to these addresses, because a second look-up could give another answer.
        """
        if self._is_configured(host, port):
            return await _resolve(host)
        if self._options.network == "public":
            found = await _resolve(host)
            public = [address for address in found if is_public(address) and not is_own(address)]
            if public or not found:
                return public
            if await self._is_default_index(host, port):
                return found
            raise ConnectionDenied("it is not a public address")
        if self._options.network == "indexes" and await self._is_default_index(host, port):
            return await _resolve(host)
        raise ConnectionDenied(f'network = "{self._options.network}"')

    async def _is_default_index(self, host: str, port: int) -> bool:
        async with self._defaults_lock:
            return port == 443 and (host, port) in await asyncio.to_thread(lambda: self._indexes.defaults)


async def _resolve(host: str) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        return []
    return list(dict.fromkeys(str(row[4][0]) for row in found))


class ProxyRequest(NamedTuple):
    host: str
    port: int
    tunnel: bool
    method: str
    path: str
    headers: bytes

    def head(self, upstream: SplitResult | None) -> bytes:
        """Return the request line and headers to forward, to the host or to the user's `upstream` proxy."""
        authority = f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
        if self.tunnel:
            lines = [f"{self.method} {authority} HTTP/1.1", f"Host: {authority}"]
        else:
            authority = authority.removesuffix(":80")
            target = f"http://{authority}{self.path}" if upstream else self.path
            lines = [f"{self.method} {target} HTTP/1.1", f"Host: {authority}", "Connection: close"]
        if upstream and upstream.username:
            secret = unquote(f"{upstream.username}:{upstream.password or ''}")
            lines.append(f"Proxy-Authorization: Basic {b64encode(secret.encode()).decode()}")
        return "\r\n".join([*lines, ""]).encode() + self.headers + b"\r\n"


def parse_request(head: bytes) -> ProxyRequest:
    """Parse a request line and its headers. Raise `ValueError` if they are not a request for a proxy."""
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
    return ProxyRequest(host, url.port or 80, tunnel, method, path, b"" if tunnel else kept)


class Proxy:
    def __init__(self, policy: NetworkPolicy) -> None:
        self._policy = policy
        address = f"http://127.0.0.1:{PROXY_PORT}"
        lower = {"http_proxy": address, "https_proxy": address, "no_proxy": policy.no_proxy}
        self.variables = lower | {name.upper(): text for name, text in lower.items()}
        """The environment variables that point programs at the proxy."""
        self.variables["NODE_USE_ENV_PROXY"] = "1"

    async def serve(self, client: ProxyStream) -> None:
        """Handle one connection from a sandbox, until either side closes it."""
        received = b""
        while b"\r\n\r\n" not in received and len(received) < MAX_HEAD_BYTES:
            received += await client.read()
        try:
            head, rest = received.split(b"\r\n\r\n", 1)
            request = parse_request(head)
        except ValueError:
            await _reject(client, 400, "Not a request for a proxy")
            return
        destination = f"{request.host}:{request.port}"
        try:
            upstream = _upstream(request)
            reader, writer = await self._connect(request, upstream)
        except ConnectionDenied as reason:
            await _reject(client, 403, f"Overnight refuses {destination}: {reason} (see allow_hosts)")
            return
        except (OSError, ValueError):
            await _reject(client, 502, f"Overnight could not reach {destination}")
            return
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

    async def _connect(
        self, request: ProxyRequest, upstream: SplitResult | None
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


def _upstream(request: ProxyRequest) -> SplitResult | None:
    """Return the user's own proxy for this request, if there is one."""
    name = "https_proxy" if request.tunnel else "http_proxy"
    if not (address := os.environ.get(name) or os.environ.get(name.upper())):
        return None
    if proxy_bypass(f"{request.host}:{request.port}"):
        return None
    return urlsplit(address if "://" in address else f"http://{address}")


async def _send(client: ProxyStream, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while True:
            writer.write(await client.read())
            await writer.drain()


async def _reject(client: ProxyStream, status: int, reason: str) -> None:
    head = f"HTTP/1.1 {status} {reason}\r\nConnection: close\r\nContent-Length: {len(reason) + 1}"
    await client.write(f"{head}\r\n\r\n{reason}\n".encode())
