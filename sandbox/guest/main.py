"""The requests that the guest answers, one at a time."""

from __future__ import annotations

import errno
import os
import stat
import sys
import time
from collections.abc import Callable
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

from . import processes
from .limits import INTERVAL_SECONDS, ResourceLimits
from .loop import EventLoop
from .relay import ProxyRelay
from .shell import CommandOutput, PersistentShell
from .wire import ANSWER, CANCEL, ERROR, MAX_FILE_BYTES, REQUEST

SERVICE_VARIABLE = b"SANDBOX_SERVICE=%s"
"""Every process of a service inherits this variable, so that even its daemons can be found."""
STOP_SECONDS = 5


class Guest:
    """Serves requests. The request NAME goes to the method `do_NAME`, which gets its two fields."""

    def __init__(self, root: bytes, logs: bytes, control: bytes, memory: int) -> None:
        self.root, self.logs, self.control = root, logs, control
        self.limits = ResourceLimits(memory, root, control)
        self.loop = EventLoop(self._receive)
        self.relay = ProxyRelay(self.loop)
        self.shell: PersistentShell | None = None
        self.services: dict[bytes, int] = {}
        self.requests: list[tuple[int, bytes]] = []
        self.current = self.cancelled = 0

    def serve(self) -> None:
        while True:
            while not self.requests:
                self._poll(INTERVAL_SECONDS)
            self.current, request = self.requests.pop(0)
            name, *fields = request.split(b"\0", 2)
            try:
                self.loop.send(ANSWER, self.current, getattr(self, "do_" + name.decode())(*fields) or b"")
            except OSError as error:
                self.loop.send(
                    ERROR, self.current, b"%d\0%s" % (error.errno or 0, str(error.strerror).encode())
                )

    def do_run(self, seconds: bytes, command: bytes) -> bytes:
        """Run a command in the persistent shell. If time runs out, kill the shell and what it started."""
        if self.shell and self.loop.children[self.shell.pid] is not None:
            self.shell.close()
            self.shell = None
        shell = self.shell = self.shell or PersistentShell(self.loop, self.root, self.control)
        existing = processes.running() - {shell.pid}
        self.limits.begin_command()
        pipe = shell.start(command)

        def status() -> int | None:
            return self.loop.children[shell.pid] if shell.status is None else shell.status

        output = self._wait(pipe[0], status, float(seconds))
        ended = status()
        if ended is None:
            processes.kill_descendants(shell.pid, existing)
            shell.close()
            self.shell = None
        os.close(pipe[1])
        return self._result(ended, output)

    def do_once(self, seconds: bytes, command: bytes) -> bytes:
        """Run a command in a shell of its own, and leave no process of it.

        This is how dependencies are installed. With `CI` set, pnpm and Yarn would not update a lock file.
        """
        existing = processes.running()
        self.limits.begin_command()
        pipe = os.pipe()
        pid = self.loop.spawn([b"-c", b"unset CI; " + command], {1: pipe[1], 2: pipe[1]})
        output = self._wait(pipe[0], lambda: self.loop.children[pid], float(seconds))
        processes.kill_descendants(pid, existing)
        os.close(pipe[1])
        return self._result(self.loop.children.pop(pid), output)

    def do_start(self, name: bytes, command: bytes) -> None:
        """Start a service, unless it is running."""
        if name not in self.services or self.loop.children[self.services[name]] is not None:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK
            log = os.open(b"%s/%s.log" % (self.logs, name), flags, 0o644)
            # Python would otherwise hold back what the log is to show.
            script = b"export PYTHONUNBUFFERED=1 %s; %s" % (SERVICE_VARIABLE % name, command)
            self.services[name] = self.loop.spawn([b"-c", script], {1: log, 2: log})
            os.close(log)

    def do_stop(self, name: bytes, _: bytes) -> None:
        """End a service and all that it started, with SIGKILL if SIGTERM is not enough."""
        if (leader := self.services.pop(name, None)) is None:
            return
        for signal in (SIGTERM, SIGKILL):
            deadline = time.monotonic() + STOP_SECONDS
            signalled: set[int] = set()
            while time.monotonic() < deadline:
                alive = set(processes.started_by(leader, SERVICE_VARIABLE % name))
                if not alive and self.loop.children[leader] is not None:
                    return
                # Without /proc, only its group can be reached.
                targets = alive if processes.LINUX else {-leader}
                for pid in targets - signalled:
                    processes.send(pid, signal)
                signalled |= targets
                self.loop.poll(0.01)

    def do_status(self, name: bytes, _: bytes) -> bytes:
        status = self.loop.children[self.services[name]]
        return b"" if status is None else b"%d" % status

    def do_read(self, path: bytes, _: bytes) -> bytes:
        with open(_open_regular_file(path, os.O_RDONLY), "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise OSError(errno.EFBIG, f"File is larger than {MAX_FILE_BYTES >> 20} MB")
            return file.read()

    def do_write(self, path: bytes, content: bytes) -> None:
        if (parent := os.path.dirname(path)) and not os.path.exists(parent):
            os.makedirs(parent)
        with open(_open_regular_file(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), "wb") as file:
            file.write(content)

    def do_network(self, wanted: bytes, _: bytes) -> None:
        self.relay.close()
        if wanted:
            self.relay.open()

    def do_pause(self, wanted: bytes, _: bytes) -> None:
        """Stop all other processes of a confined sandbox, or let them continue."""
        # Only for a namespace's first process does -1 mean "this sandbox".
        if os.getpid() == 1:
            processes.send(-1, SIGSTOP if wanted else SIGCONT)

    def _wait(self, pipe: int, status: Callable[[], int | None], seconds: float) -> CommandOutput:
        output = CommandOutput(self.loop, pipe, b"%s/output.%d.log" % (self.logs, self.current))
        deadline = time.monotonic() + seconds
        while status() is None and self.cancelled < self.current and time.monotonic() < deadline:
            self._poll(min(INTERVAL_SECONDS, max(0, deadline - time.monotonic())))
        return output

    def _poll(self, seconds: float) -> None:
        self.limits.enforce()
        self.loop.poll(seconds)

    def _result(self, status: int | None, output: CommandOutput) -> bytes:
        log, text = output.finish()
        self.limits.report_kernel_kills()
        # A kill between commands is reported with the next one that fails, as callers parse good output.
        if status != 0 or self.limits.killed_during_command:
            text += "".join(f"\n[{message}]\n" for message in self.limits.messages).encode()
            self.limits.messages = []
        return b"\0".join((b"" if status is None else b"%d" % status, log, text))

    def _receive(self, kind: bytes, number: int, payload: bytes) -> None:
        if kind == REQUEST:
            self.requests.append((number, payload))
        elif kind == CANCEL:
            self.cancelled = number
        else:
            self.relay.receive(kind, number, payload)


def _open_regular_file(path: bytes, flags: int) -> int:
    """Open a regular file. A pipe or a device could block for ever."""
    descriptor = os.open(path, flags | os.O_NONBLOCK, 0o666)
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISREG(mode):
        return descriptor
    os.close(descriptor)
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, "Is a directory")
    raise OSError(errno.EINVAL, "Not a regular file")


def main() -> None:
    root, logs, control, memory, *process_limit = map(os.fsencode, sys.argv[2:])
    if process_limit:
        processes.limit_count(int(process_limit[0]))
    os.chdir(root)
    os.umask(0o022)
    processes.become_supervisor()
    guest = Guest(root, logs, control, int(memory))
    try:
        guest.serve()
    except SystemExit:
        pass
    finally:
        # In a confined sandbox, the kernel kills all other processes when the first one ends.
        if os.getpid() != 1:
            for leader in guest.loop.children:
                processes.kill_descendants(leader, set())
                if processes.LINUX:  # There, one call finds all descendants.
                    break
    os._exit(0)
