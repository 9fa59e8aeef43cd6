"""Killing processes that take too much memory or disk. It needs no cgroups, which few users may create.

It counts memory that is in use. A limit on address space would break Node, Go, the JVM and Chromium.
"""

from __future__ import annotations

import os
import time
from signal import SIGKILL

from . import processes

INTERVAL_SECONDS = 0.1
DISK_RESERVE_BYTES = 1 << 30
OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
"""The files that count a container's kills for lack of memory, under cgroup v2 and v1."""


class ResourceLimits:
    def __init__(self, memory: int, root: bytes, control: bytes) -> None:
        self.memory, self.root = memory, root
        self.confined = os.getpid() == 1
        # Only in a confined sandbox are these folders its own.
        folders = (b"/dev/shm", b"/dev", control) if self.confined else ()
        self.tmpfs = list({os.stat(folder).st_dev: folder for folder in folders}.values())
        self._next_check = 0.0
        self.messages: list[str] = []
        """What was killed and why, for the output of a command."""
        self.killed_during_command = False
        self._oom_kills = 0
        self._free = self._free_disk()
        self._written: dict[int, int] = {}

    def begin_command(self) -> None:
        self.killed_during_command = False
        self._measure_disk()

    def _measure_disk(self) -> None:
        self._free = self._free_disk()
        self._written = self._writes()

    def enforce(self) -> None:
        """Check memory and disk, unless that was done a moment ago."""
        if processes.LINUX and time.monotonic() >= self._next_check:
            started = time.process_time()
            self._enforce_memory()
            self._enforce_disk()
            # With thousands of processes, looking must still take only a small share of a core.
            pause = 30 * (time.process_time() - started)
            self._next_check = time.monotonic() + min(1, max(INTERVAL_SECONDS, pause))

    def report_kernel_kills(self) -> None:
        """Report the processes that the kernel has killed. In a container it may act before the guest."""
        count = sum(_numbers(path, b"oom_kill ") for path in OOM_COUNTERS) if self.confined else 0
        if count > self._oom_kills:
            self._out_of_memory("a process was killed")
        self._oom_kills = count

    def _enforce_memory(self) -> None:
        files = sum((s.f_blocks - s.f_bfree) * s.f_frsize for s in map(os.statvfs, self.tmpfs))
        pids = processes.descendants()
        # This is quick to read, but counts a page once for each process that shares it.
        rough = {pid: _memory_bytes(pid, "status", b"RssAnon:", b"RssShmem:", b"VmSwap:") for pid in pids}
        if files + sum(rough.values()) <= self.memory:
            return
        private, shared = {}, {}
        for pid in pids:
            private[pid] = _memory_bytes(pid, "smaps_rollup", b"Pss_Anon:", b"SwapPss:") or rough[pid]
            shared[pid] = _memory_bytes(pid, "smaps_rollup", b"Pss_Shmem:")
        # Shared memory is mostly those same files, mapped.
        excess = sum(private.values()) + max(files, sum(shared.values())) - self.memory
        if excess <= 0:
            return
        if files > sum(private.values()):
            processes.kill_descendants(0, set())
            self._empty_tmpfs()
            self._out_of_memory("its processes were killed and /dev/shm was emptied")
            return
        for pid in sorted(pids, key=lambda pid: private[pid] + shared[pid], reverse=True):
            name = _read(f"/proc/{pid}/comm").decode(errors="replace").strip()
            processes.send(pid, SIGKILL)
            self._out_of_memory(f"`{name}` was killed")
            excess -= private[pid] + shared[pid]
            if excess <= 0:
                return

    def _enforce_disk(self) -> None:
        """Leave Overnight room to save its work. A disk that is nearly full already keeps half its room."""
        free = self._free_disk()
        if free >= min(DISK_RESERVE_BYTES, self._free // 2):
            return
        written = sum(max(0, size - self._written.get(pid, 0)) for pid, size in self._writes().items())
        # If something else is filling the disk, killing these processes would not help.
        if written >= (self._free - free) // 4:
            processes.kill_descendants(0, set())
            self._report(
                f"The sandbox was filling the disk, which has {free >> 20} MB left, so its processes were "
                "killed. Delete the large files that they wrote."
            )
            self._measure_disk()

    def _writes(self) -> dict[int, int]:
        """The bytes that each process has written, with those of its children that have ended."""
        return {pid: _numbers(f"/proc/{pid}/io", b"wchar:") for pid in processes.descendants()}

    def _free_disk(self) -> int:
        try:
            status = os.statvfs(self.root)
        except OSError:
            return 0
        return status.f_bavail * status.f_frsize

    def _empty_tmpfs(self) -> None:
        for top in self.tmpfs:
            for folder, _, names in os.walk(top):
                for path in (os.path.join(folder, name) for name in names):
                    try:
                        if not os.path.islink(path) and os.path.isfile(path):
                            os.unlink(path)
                    except OSError:
                        continue

    def _out_of_memory(self, result: str) -> None:
        self._report(
            f"The sandbox used more than its {self.memory / 2**30:g} GB of memory, so {result}. "
            "Use less memory, or raise the setting `memory_gb`."
        )

    def _report(self, message: str) -> None:
        self.killed_during_command = True
        if message not in self.messages:
            self.messages = [*self.messages[-4:], message]


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", 0) as file:
            return file.read()
    except OSError:
        return b""


def _numbers(path: str, *names: bytes) -> int:
    """The sum of the values with these names, in a file with a name and a value on each line."""
    return sum(int(line.split()[1]) for line in _read(path).split(b"\n") if line.startswith(names))


def _memory_bytes(pid: int, file: str, *names: bytes) -> int:
    """Return the sum of these values of a process in bytes. The kernel gives them in kilobytes."""
    return _numbers(f"/proc/{pid}/{file}", *names) << 10
