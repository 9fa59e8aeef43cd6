"""A port on the sandbox's own loopback, whose connections travel to Overnight's proxy as frames."""

from __future__ import annotations

import os
import socket

from .loop import EventLoop
from .wire import ACK, CHUNK_BYTES, DATA, OPEN, PROXY_PORT

MAX_CONNECTIONS = 512


class ProxyRelay:
    def __init__(self, loop: EventLoop) -> None:
        self.loop = loop
        self.connections: dict[int, socket.socket] = {}
        self.count = 0
        self.listener: socket.socket | None = None

    def open(self) -> None:
        self.listener = listener = socket.socket()
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", PROXY_PORT))
        listener.listen(MAX_CONNECTIONS)
        listener.setblocking(False)
        self.loop.readers[listener.fileno()] = lambda: self._accept(listener)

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
            self.loop.readers[self.connections[number].fileno()] = lambda: self._read(number)
        elif payload:
            self._write(number, payload)
        else:
            self._drop(number)

    def _accept(self, listener: socket.socket) -> None:
        try:
            connection, _ = listener.accept()
        except OSError:
            return
        if len(self.connections) >= MAX_CONNECTIONS:
            connection.close()
            return
        connection.setblocking(False)
        self.count += 1
        self.connections[self.count] = connection
        self.loop.send(OPEN, self.count)

    def _read(self, number: int) -> None:
        descriptor = self.connections[number].fileno()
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
        descriptor = self.connections[number].fileno()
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
        with self.connections.pop(number) as connection:
            self.loop.readers.pop(connection.fileno(), None)
            self.loop.writers.pop(connection.fileno(), None)
        self.loop.send(DATA, number)
