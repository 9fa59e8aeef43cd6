"""Keeping the machine from going to sleep, where it has a way to."""

import getpass
import os
import select
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from overnight.reports.live import warn
from repository.text import line

CAFFEINATE = ("caffeinate", "-i", "-s")
INHIBIT = ("systemd-inhibit", "--who=Overnight", "--why=A run is under way")
ANSWER_SECONDS = 30
POLKIT_RULE = (
    'polkit.addRule(function (action, subject) { if (subject.user == "%s" && '
    'action.id == "org.freedesktop.login1.inhibit-block-sleep") return polkit.Result.YES; });'
)


def has_systemd() -> bool:
    """As sd_booted(3) tells it."""
    return os.path.isdir("/run/systemd/system")


def permission_advice() -> str:
    """By default, polkit lets only a local login session block sleep. cron and SSH have none."""
    rule = shlex.quote(POLKIT_RULE % getpass.getuser())
    return f"To allow it, run: echo {rule} | sudo tee /etc/polkit-1/rules.d/50-overnight.rules"


@contextmanager
def awake(tell: Callable[[str], None] = warn) -> Iterator[None]:
    """`tell` is called if the machine refuses to stay awake."""
    with ExitStack() as stack:
        if has_systemd():
            if refusal := stack.enter_context(_holding([*INHIBIT, "--what=sleep"])):
                # Anyone may take this weaker lock. It stops logind's own idle action, but not a desktop's.
                stack.enter_context(_holding([*INHIBIT, "--what=idle"]))
                tell(f"The machine may go to sleep during this run ({refusal}). {permission_advice()}")
        elif refusal := stack.enter_context(_holding(CAFFEINATE)):
            tell(f"The machine may go to sleep during this run ({refusal}).")
        yield


@contextmanager
def _holding(words: Sequence[str]) -> Iterator[str | None]:
    """Run a program that holds a lock, if it is installed. Gives the reason if it refuses."""
    if not shutil.which(words[0]):
        yield None
        return
    # Each holds for as long as `cat` runs, and that ends with its pipe, however this process ends.
    pipe = subprocess.PIPE
    holder = subprocess.Popen(
        [*words, "cat"], bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    )
    try:
        yield _refusal(holder, words[0])
    finally:
        with suppress(subprocess.TimeoutExpired):
            holder.communicate(timeout=1)
        holder.kill()


def _refusal(holder: subprocess.Popen[bytes], name: str) -> str | None:
    """`cat` starts only once the lock is held, so its echo shows that."""
    assert holder.stdin and holder.stdout and holder.stderr
    with suppress(BrokenPipeError):
        holder.stdin.write(b"\n")
    if not select.select([holder.stdout], [], [], ANSWER_SECONDS)[0]:
        return f"{name} gave no answer"
    if holder.stdout.read(1):
        return None
    return f"{name}: {line(holder.stderr.read(1000).decode(errors='replace'), 200) or 'it failed'}"
