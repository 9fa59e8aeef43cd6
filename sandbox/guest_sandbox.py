"""The implementation of the `Sandbox` protocol, which is the same for every backend."""

import asyncio
import errno
import os
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from repository.errors import InfrastructureError
from repository.exclusions import Exclusion
from repository.threads import blocking
from sandbox.checkout import Checkout
from sandbox.connection import GuestConnection
from sandbox.guest.wire import MAX_FILE_BYTES
from sandbox.network import Proxy
from sandbox.options import Service
from sandbox.protocol import CommandResult

T = TypeVar("T")
READY_SECONDS = 120
STOP_SECONDS = 10
SETUP_SCRIPTS = ("init.overnight.sh", "init.sh")
"""The first of these that a checkout has sets it up. A project's own `init.sh` may have another purpose."""


class GuestSandbox:
    """An open sandbox. The guest runs its commands, and the host's git works on its checkout.

    `proxy` is None if the sandbox is unconfined, and so has the host's network.
    """

    def __init__(
        self,
        connection: GuestConnection,
        checkout: Checkout,
        paths: Mapping[str, str],
        setup_seconds: float,
        proxy: Proxy | None,
    ) -> None:
        self.root, self.scratch, self._logs = paths["repo"], paths["scratch"], paths["logs"]
        self._connection, self._checkout = connection, checkout
        self._setup_seconds, self._proxy = setup_seconds, proxy
        self._lock = asyncio.Lock()
        self.services: dict[str, Service] = {}

    async def run(self, command: str, timeout: float) -> CommandResult:
        async with self._lock:
            return await self._command("run", command, timeout)

    async def setup(self) -> CommandResult:
        async with self._lock:
            present = (name for name in SETUP_SCRIPTS if os.path.lexists(f"{self._checkout.root}/{name}"))
            command = f"exec bash {next(present, 'init.sh')}"
            # The sandbox may have a network already: the host's own, or the proxy for all its commands.
            if not self._proxy or self._connection.proxy:
                return await self._command("once", command, self._setup_seconds)
            assignments = " ".join(
                f"{name}={shlex.quote(text)}" for name, text in self._proxy.variables.items()
            )
            self._open_network()
            try:
                return await self._command("once", f"{assignments} {command}", self._setup_seconds)
            finally:
                self._connection.close_network()
                self._connection.send_request("network")

    async def wait_until_started(self, *, network: bool) -> None:
        """Wait until the guest has started its shell. `network` lets every command use the proxy."""
        if network:
            self._open_network()
        await self.run(":", 30)

    def _open_network(self) -> None:
        if self._proxy:
            self._connection.proxy = self._proxy.serve
            self._connection.send_request("network", "on")

    async def serve(self, services: Sequence[Service]) -> CommandResult:
        started = time.monotonic()
        self.services |= {service.name: service for service in services}
        async with self._lock:
            # In order, because a later one may need an earlier one.
            for service in services:
                await self._request("start", service.name, _encode(service.command))
                if failure := await self._wait_until_ready(service):
                    return replace(failure, seconds=time.monotonic() - started)
        return CommandResult(0, "", time.monotonic() - started)

    async def stop(self, service: Service) -> None:
        async with self._lock:
            await self._request("stop", service.name, seconds=STOP_SECONDS)

    async def read(self, path: str) -> bytes:
        async with self._lock:
            return await self._connection.request("read", _valid_path(path))

    async def write(self, path: str, content: bytes) -> None:
        if len(content) > MAX_FILE_BYTES:
            raise OSError(errno.EFBIG, f"File is larger than {MAX_FILE_BYTES >> 20} MB", path)
        async with self._lock:
            await self._connection.request("write", _valid_path(path), content)

    async def snapshot(self) -> str:
        return await self._while_paused(self._checkout.snapshot)

    @property
    def excluded(self) -> Sequence[Exclusion]:
        return self._checkout.excluded

    async def ignored(self) -> list[str]:
        return await self._while_paused(self._checkout.ignored)

    async def restore(self, tree: str) -> None:
        await self._while_paused(lambda: self._checkout.restore(tree))

    async def changed(self) -> list[str]:
        return await self._while_paused(self._checkout.changed)

    async def differences(self, old: str, new: str) -> list[str]:
        with suppress(InfrastructureError):
            return list(await blocking(self._checkout.repository.changes, old, new))
        return []

    async def _while_paused(self, work: Callable[[], T]) -> T:
        """Work on the files from the host, while no background job can swap a folder for a link."""
        async with self._lock:
            try:
                await self._request("pause", "on")
                return await blocking(work)
            finally:
                self._connection.send_request("pause")

    async def _wait_until_ready(self, service: Service) -> CommandResult | None:
        """Wait for a service. Return None once it is ready, or else a result that says why it is not."""
        deadline = time.monotonic() + min(READY_SECONDS, self._setup_seconds)
        pause = 0.01
        while not (probe := await self._command("once", service.ready, min(30, self._setup_seconds))).ok:
            # A command that exits 0 may have left a daemon.
            status = int(await self._request("status", service.name) or 0)
            if status or time.monotonic() > deadline:
                log = f"{self._logs}/{service.name}.log"
                end = await self._command("once", f"tail -n 40 {shlex.quote(log)} | tail -c 4000", 10)
                problem = f"exited with status {status}" if status else "did not get ready in time"
                text = f"The service {service.name} {problem}. The end of {log}:\n{end.output}"
                if probe.output and not status:
                    text += f"\n`{service.ready}` said:\n{probe.output[-1000:]}"
                return CommandResult(status or None, text, log=log)
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.25)
        return None

    async def _command(self, kind: str, command: str, timeout: float) -> CommandResult:
        started = time.monotonic()
        status, log, output = (await self._request(kind, str(timeout), _encode(command), timeout)).split(
            b"\0", 2
        )
        return CommandResult(
            int(status) if status else None,
            output.decode(errors="replace"),
            time.monotonic() - started,
            os.fsdecode(log) or None,
        )

    async def _request(self, name: str, first: str, second: bytes = b"", seconds: float = 0) -> bytes:
        try:
            return await self._connection.request(name, first, second, seconds)
        except OSError as error:
            raise InfrastructureError(f"The sandbox failed: {error.strerror}") from error


def _encode(command: str) -> bytes:
    """Encode text for bash, which cannot hold a NUL. A file name that is not UTF-8 keeps its bytes."""
    try:
        return os.fsencode(command).replace(b"\0", b"")
    except UnicodeEncodeError:
        return _encode(command.encode(errors="replace").decode())


def _valid_path(path: str) -> str:
    if _encode(path).decode(errors="surrogateescape") != path:
        raise OSError(errno.EINVAL, "No file can have this name", path)
    return path
