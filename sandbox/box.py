"""An open sandbox: the protocol, on top of a guest and a checkout."""

import asyncio
import errno
import os
import shlex
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from repository.errors import InfrastructureError
from repository.exclusions import Exclusion
from repository.threads import blocking
from sandbox.channel import Channel, Stream
from sandbox.checkout import Checkout
from sandbox.guest.wire import MAX_FILE_BYTES
from sandbox.options import Service
from sandbox.protocol import CommandResult

T = TypeVar("T")
READY_SECONDS = 120
STOP_SECONDS = 10
SCRIPTS = ("init.overnight.sh", "init.sh")
"""What sets a checkout up: the first that it has. A project's own `init.sh` may be for something else."""


@dataclass(frozen=True)
class Network:
    """A way out of a confined sandbox."""

    proxy: Callable[[Stream], Awaitable[None]]
    variables: Mapping[str, str]
    """They point programs at it."""


class Box:
    def __init__(
        self,
        channel: Channel,
        checkout: Checkout,
        places: Mapping[str, str],
        setup_seconds: float,
        network: Network | None,
    ) -> None:
        self.root, self.scratch, self._logs = places["repo"], places["scratch"], places["logs"]
        self._channel, self._checkout = channel, checkout
        self._setup_seconds, self._network = setup_seconds, network
        self._turn = asyncio.Lock()
        self.services: dict[str, Service] = {}

    @property
    def script(self) -> str:
        return next((name for name in SCRIPTS if os.path.lexists(f"{self._checkout.root}/{name}")), "init.sh")

    async def run(self, command: str, timeout: float) -> CommandResult:
        async with self._turn:
            return await self._command("run", command, timeout)

    async def setup(self) -> CommandResult:
        async with self._turn:
            command = f"exec bash {self.script}"
            if not self._network or self._channel.proxy:
                return await self._command("once", command, self._setup_seconds)
            words = " ".join(f"{name}={shlex.quote(text)}" for name, text in self._network.variables.items())
            self._connect()
            try:
                return await self._command("once", f"{words} {command}", self._setup_seconds)
            finally:
                self._channel.disconnect()
                self._channel.tell("network")

    async def begin(self, *, network: bool) -> None:
        """Wait until the guest answers, with its shell started."""
        if network:
            self._connect()
        await self.run(":", 30)

    def _connect(self) -> None:
        if self._network:
            self._channel.proxy = self._network.proxy
            self._channel.tell("network", "on")

    async def serve(self, services: Sequence[Service]) -> CommandResult:
        started = time.monotonic()
        self.services |= {service.name: service for service in services}
        async with self._turn:
            # In order, because a later one may need an earlier one.
            for service in services:
                await self._ask("start", service.name, _bytes(service.command))
                if failure := await self._await(service):
                    return replace(failure, seconds=time.monotonic() - started)
        return CommandResult(0, "", time.monotonic() - started)

    async def stop(self, service: Service) -> None:
        async with self._turn:
            await self._ask("stop", service.name, seconds=STOP_SECONDS)

    async def read(self, path: str) -> bytes:
        async with self._turn:
            return await self._channel.ask("read", _checked(path))

    async def write(self, path: str, content: bytes) -> None:
        if len(content) > MAX_FILE_BYTES:
            raise OSError(errno.EFBIG, f"File is larger than {MAX_FILE_BYTES >> 20} MB", path)
        async with self._turn:
            await self._channel.ask("write", _checked(path), content)

    async def snapshot(self) -> str:
        return await self._paused(self._checkout.snapshot)

    @property
    def excluded(self) -> Sequence[Exclusion]:
        return self._checkout.excluded

    async def ignored(self) -> list[str]:
        return await self._paused(self._checkout.ignored)

    async def restore(self, tree: str) -> None:
        await self._paused(lambda: self._checkout.restore(tree))

    async def changed(self) -> list[str]:
        return await self._paused(self._checkout.changed)

    async def differences(self, old: str, new: str) -> list[str]:
        with suppress(InfrastructureError):
            return list(await blocking(self._checkout.repository.changes, old, new))
        return []

    async def _paused(self, work: Callable[[], T]) -> T:
        """Work on the files from the host, while no background job can swap a folder for a link."""
        async with self._turn:
            try:
                await self._ask("pause", "on")
                return await blocking(work)
            finally:
                self._channel.tell("pause")

    async def _await(self, service: Service) -> CommandResult | None:
        """Wait until it is ready, or say why it isn't."""
        deadline = time.monotonic() + min(READY_SECONDS, self._setup_seconds)
        pause = 0.01
        while not (probe := await self._command("once", service.ready, min(30, self._setup_seconds))).ok:
            # A command that exits 0 may have left a daemon.
            status = int(await self._ask("status", service.name) or 0)
            if status or time.monotonic() > deadline:
                log = f"{self._logs}/{service.name}.log"
                end = await self._command("once", f"tail -n 40 {shlex.quote(log)} | tail -c 4000", 10)
                what = f"exited with status {status}" if status else "did not get ready in time"
                said = (
                    f"\n`{service.ready}` said:\n{probe.output[-1000:]}"
                    if probe.output and not status
                    else ""
                )
                text = f"The service {service.name} {what}. The end of {log}:\n{end.output}{said}"
                return CommandResult(status or None, text, log=log)
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.25)
        return None

    async def _command(self, kind: str, command: str, timeout: float) -> CommandResult:
        started = time.monotonic()
        status, log, output = (await self._ask(kind, str(timeout), _bytes(command), timeout)).split(b"\0", 2)
        return CommandResult(
            int(status) if status else None,
            output.decode(errors="replace"),
            time.monotonic() - started,
            os.fsdecode(log) or None,
        )

    async def _ask(self, name: str, first: str, second: bytes = b"", seconds: float = 0) -> bytes:
        try:
            return await self._channel.ask(name, first, second, seconds)
        except OSError as error:
            raise InfrastructureError(f"The sandbox failed: {error.strerror}") from error


def _bytes(command: str) -> bytes:
    """Bash can't hold a NUL. A file name that isn't UTF-8 keeps its bytes."""
    try:
        return os.fsencode(command).replace(b"\0", b"")
    except UnicodeEncodeError:
        return _bytes(command.encode(errors="replace").decode())


def _checked(path: str) -> str:
    if _bytes(path).decode(errors="surrogateescape") != path:
        raise OSError(errno.EINVAL, "No file can have this name", path)
    return path
