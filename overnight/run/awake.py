"""Keeping the machine from going to sleep, where it has a way to."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress

CAFFEINATE = ("caffeinate", "-i", "-s")
INHIBIT = ("systemd-inhibit", "--what=sleep", "--who=Overnight", "--why=A run is under way")


def has_systemd() -> bool:
    """As sd_booted(3) tells it."""
    return os.path.isdir("/run/systemd/system")


@contextmanager
def awake() -> Iterator[None]:
    words = INHIBIT if has_systemd() else CAFFEINATE
    if not shutil.which(words[0]):
        yield
        return
    # Each holds for as long as `cat` runs, and that ends with its pipe, however this process ends.
    quiet = subprocess.DEVNULL
    holder = subprocess.Popen(
        [*words, "cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    )
    try:
        yield
    finally:
        with suppress(subprocess.TimeoutExpired):
            holder.communicate(timeout=1)
        holder.kill()
