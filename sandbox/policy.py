"""Where a sandbox with network may connect."""

import asyncio
import socket
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from sandbox.indexes import Indexes
from sandbox.options import SandboxOptions

NAT64 = ip_network("64:ff9b::/96")
UNICAST = ip_network("2000::/3")
# Python's lists differ between releases, and Azure gives each machine's own agent a public number.
SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "168.63.129.16/32", "2001::/23", "2002::/16")))


class Refused(Exception):
    """The message becomes the reason in the proxy's status line."""


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in NAT64:
            return is_public(str(IPv4Address(int(address) & 0xFFFFFFFF)))
        if address not in UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in net for net in SPECIAL)


def is_own(address: str) -> bool:
    """Whether it is this machine's. A server's public address leads to its loopback's neighbours."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            probe.bind((address, 0))
    except OSError:
        return False
    return True


class Policy:
    def __init__(self, options: SandboxOptions, indexes: Indexes) -> None:
        self._options, self._indexes = options, indexes
        self._asking = asyncio.Lock()

    def names(self, host: str, port: int) -> bool:
        """Whether the user's settings name it, which allows it at any address."""
        if self._options.network != "none" and (host, port) in self._indexes.hosts:
            return True
        forms = (host, f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
        allowed = [pattern.lower().replace("[", "[[]") for pattern in self._options.allow_hosts]
        return any(fnmatchcase(form, pattern) for form in forms for pattern in allowed)

    @property
    def direct(self) -> str:
        """For NO_PROXY: the names that mean the sandbox itself, unless an allowed host goes by them."""
        taken = {host for host, _ in self._indexes.hosts}
        taken |= {pattern.partition(":")[0] for pattern in self._options.allow_hosts}
        return ",".join(name for name in ("localhost", "127.0.0.1", "::1") if name not in taken)

    async def addresses(self, host: str, port: int) -> list[str]:
        """What to dial, so that no second look-up can give another answer. Empty if the name is unknown."""
        if self.names(host, port):
            return await _resolve(host)
        if self._options.network == "public":
            found = await _resolve(host)
            public = [address for address in found if is_public(address) and not is_own(address)]
            if public or not found:
                return public
            if await self._is_default(host, port):
                return found
            raise Refused("it is not a public address")
        if self._options.network == "indexes" and await self._is_default(host, port):
            return await _resolve(host)
        raise Refused(f'network = "{self._options.network}"')

    async def _is_default(self, host: str, port: int) -> bool:
        async with self._asking:
            return port == 443 and (host, port) in await asyncio.to_thread(lambda: self._indexes.defaults)


async def _resolve(host: str) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        return []
    return list(dict.fromkeys(str(row[4][0]) for row in found))
