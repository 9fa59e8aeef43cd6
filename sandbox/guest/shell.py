"""The shell that runs commands, and the collection of their output."""

from __future__ import annotations

import os

from .loop import EventLoop

LOG_FROM_BYTES = 2000
KEPT_BYTES = 499_000
"""This much is kept of the start of an output, and as much of its end."""
MAX_LOG_BYTES = 1 << 30
# The arguments are the checkout and the control folder. Descriptor 199 carries each command's exit status.
PRELUDE = b"""\
readonly __root=$1 __control=$2; set --
[[ -f $__control/variables ]] && . "$__control/variables"
__before() { builtin cd -- "$__root"; }
__after() {
  local status=$?
  builtin set +aeuvxCf +o pipefail
  builtin export -p >"$__control/variables"
  builtin echo "$status" >&199
}
readonly -f __before __after
"""
COMMAND = b'__before; builtin . "$__control/command" </dev/null &>"$__control/output" 199>&-; __after\n'


class PersistentShell:
    """A bash that runs one command after another. If it dies, the next takes its exported variables."""

    def __init__(self, loop: EventLoop, root: bytes, control: bytes) -> None:
        self.loop, self.control = loop, control
        self.status: int | None = None
        """The exit status of the last command, or None while it runs."""
        script, self._script = os.pipe()
        self._statuses, statuses = os.pipe()
        self.pid = loop.spawn([b"-s", root, control], {0: script, 199: statuses})
        # Holding the shell's ends too means that its death shows in one way only: as an ended child.
        self._descriptors = (script, self._script, self._statuses, statuses)
        loop.readers[self._statuses] = self._read
        os.write(self._script, PRELUDE)

    def start(self, command: bytes) -> tuple[int, int]:
        """Begin a command, and return both ends of a new pipe that gets its output."""
        path = self.control + b"/output"
        if os.path.lexists(path):
            os.unlink(path)
        os.mkfifo(path)
        ends = os.open(path, os.O_RDONLY | os.O_NONBLOCK), os.open(path, os.O_WRONLY)
        with open(self.control + b"/command", "wb") as file:
            file.write(command)
        self.status = None
        os.write(self._script, COMMAND)
        return ends

    def close(self) -> None:
        del self.loop.readers[self._statuses]
        for descriptor in self._descriptors:
            os.close(descriptor)

    def _read(self) -> None:
        words = os.read(self._statuses, 4096).split()
        if words and words[-1].isdigit():
            self.status = int(words[-1])


class CommandOutput:
    """Collects one command's output in bounded memory, and writes a long one to a log."""

    def __init__(self, loop: EventLoop, pipe: int, log: bytes) -> None:
        self.loop, self.pipe, self.log = loop, pipe, log
        self.start = self.end = b""
        self.size = 0
        self.file: int | None = None
        self.finished = False
        os.set_blocking(pipe, False)
        loop.readers[pipe] = self._read

    def finish(self) -> tuple[bytes, bytes]:
        """Return the log's path, if any, and the text. What background jobs write later is dropped."""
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
            pass  # On a full disk the log is lost, but the command goes on.
