"""The guest's event loop, which waits for descriptors, for children to end and for frames from the host."""

from __future__ import annotations

import os
import select
import signal
from collections.abc import Callable

from .wire import CHUNK_BYTES, HEADER, frame

NICENESS = 5
"""Busy commands yield to the user's own programs, and to the guest that watches them."""


class EventLoop:
    def __init__(self, receive: Callable[[bytes, int, bytes], None]) -> None:
        self.receive = receive
        self.readers: dict[int, Callable[[], None]] = {0: self._read}
        self.writers: dict[int, Callable[[], None]] = {}
        self.children: dict[int, int | None] = {}
        """The exit status of each process that the guest started; None while it runs."""
        self._incoming = bytearray()
        self._wakeup_reader, wakeup_writer = os.pipe()
        os.set_blocking(wakeup_writer, False)
        self.readers[self._wakeup_reader] = self._reap
        signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # The first process gets only the signals that it handles, so now `pkill python` can't end it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def poll(self, timeout: float | None) -> None:
        """Wait until a descriptor is ready, and call the handlers of all that are."""
        readable, writable, _ = select.select(list(self.readers), list(self.writers), [], timeout)
        for ready, handlers in ((readable, self.readers), (writable, self.writers)):
            for descriptor in ready:
                if descriptor in handlers:
                    handlers[descriptor]()

    def send(self, kind: bytes, number: int, payload: bytes = b"") -> None:
        rest = memoryview(frame(kind, number, payload))
        try:
            while rest:
                rest = rest[os.write(1, rest) :]
        except ConnectionError:
            raise SystemExit from None

    def spawn(self, arguments: list[bytes], descriptors: dict[int, int]) -> int:
        """Start bash in a session of its own. Standard streams that aren't given are /dev/null.

        It forks, because conda's and uv's Pythons are built without `posix_spawn`'s `setsid`.
        """
        reader, writer = os.pipe()
        with open(reader, "rb", 0) as failure:
            try:
                pid = os.fork()
                if pid == 0:
                    try:
                        _exec_bash(arguments, descriptors)
                    except OSError as error:
                        os.write(writer, b"%d" % (error.errno or 0))
                    finally:
                        os._exit(127)
            finally:
                os.close(writer)
            if code := failure.read():
                raise OSError(int(code), f"bash did not start: {os.strerror(int(code))}")
        self.children[pid] = None
        return pid

    def _read(self) -> None:
        try:
            data = os.read(0, CHUNK_BYTES)
        except ConnectionError:
            data = b""
        if not data:
            raise SystemExit
        self._incoming += data
        while len(self._incoming) >= HEADER.size:
            kind, number, size = HEADER.unpack_from(self._incoming)
            end = HEADER.size + size
            if len(self._incoming) < end:
                break
            payload = bytes(self._incoming[HEADER.size : end])
            del self._incoming[:end]
            self.receive(kind, number, payload)

    def _reap(self) -> None:
        os.read(self._wakeup_reader, 4096)
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid in self.children:
                self.children[pid] = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else status >> 8


def _exec_bash(arguments: list[bytes], descriptors: dict[int, int]) -> None:
    os.setsid()
    os.nice(NICENESS)
    null = os.open(os.devnull, os.O_RDWR)
    for new, old in {0: null, 1: null, 2: null, **descriptors}.items():
        os.dup2(old, new)
        os.set_inheritable(new, True)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvp("bash", [b"bash", b"--noprofile", b"--norc", *arguments])
