"""Running a program on the host with a time limit."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path


def run_process(
    command: Sequence[str],
    *,
    timeout: float,
    input: bytes = b"",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    capture_output: bool = True,
) -> subprocess.CompletedProcess[bytes]:
    """Like `subprocess.run`, but a timeout or an interrupt also kills whatever the program has started.

    It raises `subprocess.TimeoutExpired`, or `OSError` if the program does not start.
    """
    output = subprocess.PIPE if capture_output else None
    with subprocess.Popen(
        command, cwd=cwd, env=env, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
    ) as process:
        try:
            out, err = process.communicate(input, timeout)
        except BaseException:
            kill_group(process)
            raise
    return subprocess.CompletedProcess(command, process.returncode, out or b"", err or b"")


def kill_group(process: "subprocess.Popen[bytes]") -> None:
    """Kill a process that has a session of its own, and its children."""
    # macOS raises PermissionError for a group in which every process has already ended.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
