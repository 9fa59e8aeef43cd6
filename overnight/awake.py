"""Keeps the machine from going to sleep, through systemd-inhibit or caffeinate."""

import getpass
import logging
import os
import select
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from repository.text import line

logger = logging.getLogger(__name__)

CAFFEINATE = ("caffeinate", "-i", "-s")
INHIBIT = ("systemd-inhibit", "--who=Overnight", "--why=A run is under way")
TIMEOUT_SECONDS = 30
POLKIT_RULE = (
    'polkit.addRule(function (action, subject) { if (subject.user == "%s" && '
    'action.id == "org.freedesktop.login1.inhibit-block-sleep") return polkit.Result.YES; });'
)


def has_systemd() -> bool:
    """Whether the machine runs systemd. This is the test that sd_booted(3) makes."""
    return os.path.isdir("/run/systemd/system")


def permission_advice() -> str:
    """Say how to allow blocking sleep. By default, polkit refuses that to cron and SSH sessions."""
    rule = shlex.quote(POLKIT_RULE % getpass.getuser())
    return f"To allow it, run: echo {rule} | sudo tee /etc/polkit-1/rules.d/50-overnight.rules"


@contextmanager
def awake(warn: Callable[[str], None] = logger.warning) -> Iterator[None]:
    """Keep the machine awake during the block. If it refuses, call `warn` and go on."""
    with ExitStack() as stack:
        if has_systemd():
            if refusal := stack.enter_context(_inhibit_sleep([*INHIBIT, "--what=sleep"])):
                # Anyone may take this weaker lock. It stops logind's own idle action, but not a desktop's.
                stack.enter_context(_inhibit_sleep([*INHIBIT, "--what=idle"]))
                warn(f"The machine may go to sleep during this run ({refusal}). {permission_advice()}")
        elif refusal := stack.enter_context(_inhibit_sleep(CAFFEINATE)):
            warn(f"The machine may go to sleep during this run ({refusal}).")
        yield


@contextmanager
def _inhibit_sleep(command: Sequence[str]) -> Iterator[str | None]:
    """Run a program that blocks sleep, if it is installed. Yield the reason if it refuses."""
    if not shutil.which(command[0]):
        yield None
        return
    # The program blocks sleep while `cat` runs. `cat` ends when its pipe closes, even if we are killed.
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        [*command, "cat"], bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    )
    try:
        yield _refusal(process, command[0])
    finally:
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=1)
        process.kill()


def _refusal(process: subprocess.Popen[bytes], name: str) -> str | None:
    """Return why the program refused, or None. `cat` starts only on success, so its echo proves that."""
    assert process.stdin and process.stdout and process.stderr
    with suppress(BrokenPipeError):
        process.stdin.write(b"\n")
    if not select.select([process.stdout], [], [], TIMEOUT_SECONDS)[0]:
        return f"{name} gave no answer"
    if process.stdout.read(1):
        return None
    return f"{name}: {line(process.stderr.read(1000).decode(errors='replace'), 200) or 'it failed'}"
