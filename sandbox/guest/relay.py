"""A port on the sandbox's own loopback, whose connections travel to Overnight's proxy as frames."""

from __future__ import annotations

import _socket
import os

from .loop import Loop
from .wire import ACK, CHUNK_BYTES, DATA, OPEN, PROXY_PORT

MAX_CONNECTIONS = 512


class Relay:
    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.connections: dict[int, int] = {}
        self.count = 0
        self.listener: _socket.socket | None = None

    def open(self) -> None:
        self.listener = listener = _socket.socket()
        listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", PROXY_PORT))
        listener.listen(MAX_CONNECTIONS)
        listener.setblocking(False)
        self.loop.readers[listener.fileno()] = self._accept

    def close(self) -> None:
        if self.listener:
            self.loop.readers.pop(self.listener.fileno(), None)
            self.listener.close()
        self.listener = None
        for number in list(self.connections):
            self._drop(number)

    def receive(self, kind: bytes, number: int, payload: bytes) -> None:
        if number not in self.connections:
            return
        if kind == ACK:
            self.loop.readers[self.connections[number]] = lambda: self._read(number)
        elif payload:
            self._write(number, payload)
        else:
            self._drop(number)

    def _accept(self) -> None:
        try:
            descriptor, _ = self.listener._accept()  # type: ignore[union-attr]
        except OSError:
            return
        if len(self.connections) >= MAX_CONNECTIONS:
            os.close(descriptor)
            return
        os.set_blocking(descriptor, False)
        self.count += 1
        self.connections[self.count] = descriptor
        self.loop.send(OPEN, self.count)

    def _read(self, number: int) -> None:
        descriptor = self.connections[number]
        try:
            data = os.read(descriptor, CHUNK_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        del self.loop.readers[descriptor]
        if data:
            self.loop.send(DATA, number, data)
        else:
            self._drop(number)

    def _write(self, number: int, data: bytes) -> None:
        descriptor = self.connections[number]
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            pass
        except OSError:
            self._drop(number)
            return
        if data:
            self.loop.writers[descriptor] = lambda: self._write(number, data)
        else:
            self.loop.writers.pop(descriptor, None)
            self.loop.send(ACK, number)

    def _drop(self, number: int) -> None:
        descriptor = self.connections.pop(number)
        self.loop.readers.pop(descriptor, None)
        self.loop.writers.pop(descriptor, None)
        os.close(descriptor)
        self.loop.send(DATA, number)
