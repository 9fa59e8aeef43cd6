"""One command's output, in bounded memory."""

from __future__ import annotations

import os

from .loop import Loop

LOG_FROM_BYTES = 2000
KEPT_BYTES = 499_000
"""Of the start, and of the end."""
MAX_LOG_BYTES = 1 << 30


class Output:
    def __init__(self, loop: Loop, pipe: int, log: bytes) -> None:
        self.loop, self.pipe, self.log = loop, pipe, log
        self.start = self.end = b""
        self.size = 0
        self.file: int | None = None
        self.finished = False
        os.set_blocking(pipe, False)
        loop.readers[pipe] = self._read

    def finish(self) -> tuple[bytes, bytes]:
        """The log's path, if there is one, and the text. What background jobs write later is dropped."""
        if self.loop.readers.get(self.pipe) == self._read:
            self._read()
        self.finished = True
        if self.file is not None:
            os.close(self.file)
        missing = self.size - len(self.start) - len(self.end)
        text = self.start + (b"\n[%d bytes left out]\n" % missing if missing else b"") + self.end
        self.start = self.end = b""
        return b"" if self.file is None else self.log, text

    def _read(self) -> None:
        try:
            data = os.read(self.pipe, 1 << 20)
        except BlockingIOError:
            return
        if not data:
            del self.loop.readers[self.pipe]
            os.close(self.pipe)
        elif not self.finished:
            self._log(data)
            self.size += len(data)
            room = KEPT_BYTES - len(self.start)
            self.start += data[:room]
            self.end = self.end[max(0, len(self.end) + len(data[room:]) - KEPT_BYTES) :]
            self.end += data[room:][-KEPT_BYTES:]

    def _log(self, data: bytes) -> None:
        try:
            if self.size <= LOG_FROM_BYTES < self.size + len(data):
                self.file = os.open(self.log, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
                data = self.start + data
            if self.file is not None and self.size < MAX_LOG_BYTES:
                os.write(self.file, data)
        except OSError:
            pass  # A full disk costs the log, and not the command.
