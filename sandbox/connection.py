"""The host's connection to a guest. The guest is not trusted, so each frame and each wait has a limit."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from repository.errors import InfrastructureError
from sandbox.guest import wire

GRACE_SECONDS = 60


@dataclass(frozen=True)
class GuestProcess:
    """The standard streams of a started guest."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    stop: Callable[[], Awaitable[str]]
    """Waits until no process is left, and returns the guest's error output. Close the writer first."""


class ProxyStream:
    """A connection that something in the sandbox made to the proxy."""

    def __init__(self, send: Callable[[bytes, bytes], None]) -> None:
        self._send = send
        self.incoming: asyncio.Queue[bytes] = asyncio.Queue(1)
        self.acknowledged = asyncio.Event()

    async def read(self) -> bytes:
        self._send(wire.ACK, b"")
        return await self.incoming.get()

    async def write(self, data: bytes) -> None:
        self.acknowledged.clear()
        self._send(wire.DATA, data)
        await self.acknowledged.wait()


class GuestConnection:
    """Carries requests to the guest, and the traffic between the sandbox and the proxy."""

    def __init__(self, process: GuestProcess) -> None:
        self.proxy: Callable[[ProxyStream], Awaitable[None]] | None = None
        """Serves the sandbox's connections. While it is None there is no network."""
        self._process = process
        self._last_request = 0
        self._answers: dict[int, asyncio.Future[tuple[bytes, bytes]]] = {}
        self._streams: dict[int, tuple[ProxyStream, asyncio.Task[None]]] = {}
        self._listening = asyncio.create_task(self._listen())
        self._stopped: asyncio.Future[str] | None = None

    def send_request(self, name: str, first: str = "", second: bytes = b"") -> int:
        """Send a request without waiting for its answer."""
        self._last_request += 1
        self._send(wire.REQUEST, self._last_request, b"\0".join((name.encode(), os.fsencode(first), second)))
        return self._last_request

    async def request(self, name: str, first: str = "", second: bytes = b"", seconds: float = 0) -> bytes:
        """Return the guest's answer, or raise the `OSError` that it met. The work may take `seconds`."""
        number = self.send_request(name, first, second)
        self._answers[number] = asyncio.get_running_loop().create_future()
        answer = self._answers[number]
        try:
            either = (answer, self._listening)
            await asyncio.wait(either, timeout=seconds + GRACE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self._send(wire.CANCEL, number)
            raise
        finally:
            del self._answers[number]
        if not answer.done():
            raise InfrastructureError(f"The sandbox stopped answering. {await self.close()}".strip())
        kind, payload = answer.result()
        if kind == wire.ERROR:
            code, _, message = payload.decode(errors="replace").partition("\0")
            raise OSError(int(code), message, first)
        return payload

    def close_network(self) -> None:
        self.proxy = None
        for _, task in self._streams.values():
            task.cancel()

    def close(self) -> asyncio.Future[str]:
        """Stop the guest and all its processes. The result is its error output."""
        if not self._stopped:
            self.close_network()
            self._listening.cancel()
            self._process.writer.transport.abort()
            self._stopped = asyncio.ensure_future(self._process.stop())
        return asyncio.shield(self._stopped)

    def _send(self, kind: bytes, number: int, payload: bytes = b"") -> None:
        if not self._process.writer.is_closing():
            self._process.writer.write(wire.frame(kind, number, payload))

    async def _listen(self) -> None:
        reader = self._process.reader
        with suppress(asyncio.IncompleteReadError, asyncio.QueueFull, ConnectionError):
            while True:
                kind, number, size = wire.HEADER.unpack(await reader.readexactly(wire.HEADER.size))
                if size > wire.MAX_FILE_BYTES:
                    return
                self._receive(kind, number, await reader.readexactly(size))

    def _receive(self, kind: bytes, number: int, payload: bytes) -> None:
        if kind in (wire.ANSWER, wire.ERROR):
            if (answer := self._answers.get(number)) and not answer.done():
                answer.set_result((kind, payload))
        elif kind == wire.OPEN:
            self._open_stream(number)
        elif number in self._streams:
            stream, task = self._streams[number]
            if kind == wire.ACK:
                stream.acknowledged.set()
            elif payload:
                stream.incoming.put_nowait(payload)
            else:
                task.cancel()

    def _open_stream(self, number: int) -> None:
        def ended(_: object = None) -> None:
            self._streams.pop(number, None)
            self._send(wire.DATA, number)

        if not self.proxy:
            ended()
            return
        stream = ProxyStream(lambda kind, payload: self._send(kind, number, payload))
        task = asyncio.ensure_future(self.proxy(stream))
        task.add_done_callback(ended)
        self._streams[number] = stream, task
