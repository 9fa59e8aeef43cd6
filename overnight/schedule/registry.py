"""Adding, listing and removing schedules, with whichever scheduler the machine has."""

import getpass
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from overnight.awake import has_systemd
from overnight.schedule import cron, launchd, systemd
from overnight.schedule.entry import Entry, folder, name_of, record_of
from overnight.schedule.launch import command
from overnight.schedule.tools import attempt
from repository.errors import BadInput, InfrastructureError

CHECK_SECONDS = 300


class SystemScheduler(Protocol):
    def render(self, entry: Entry, variables: Mapping[str, str]) -> str: ...

    def install(self, entry: Entry, variables: Mapping[str, str]) -> str | None:
        """Add or replace. Returns what the user should know, if anything."""

    def remove(self, name: str) -> None: ...

    def installed(self, name: str) -> bool: ...


SCHEDULERS: dict[str, SystemScheduler] = {"cron": cron, "systemd": systemd, "launchd": launchd}


def native_scheduler() -> str | None:
    """On Linux, the one that also fires for a user who is logged out."""
    if sys.platform == "darwin":
        return "launchd"
    has_cron = shutil.which("crontab")
    suits = has_systemd() and (systemd.lingers() or not has_cron)
    if suits and attempt("systemctl", "--user", "show-environment").returncode == 0:
        return "systemd"
    return "cron" if has_cron else None


def add(entry: Entry, variables: Mapping[str, str]) -> str | None:
    earlier, scheduler = Entry.read(record_of(Path(entry.root))), SCHEDULERS[entry.scheduler]
    advice = scheduler.install(entry, variables)
    if earlier and earlier.scheduler != entry.scheduler:
        SCHEDULERS[earlier.scheduler].remove(entry.name)
    entry.write()
    return advice


def remove(root: Path) -> bool:
    """False if there was none. An entry that was printed and then installed by hand has no record."""
    entry, name = Entry.read(record_of(root)), name_of(root)
    kind = entry.scheduler if entry else native_scheduler()
    if not kind or not (entry or SCHEDULERS[kind].installed(name)):
        return False
    SCHEDULERS[kind].remove(name)
    record_of(root).unlink(missing_ok=True)
    return True


def entries() -> list[Entry]:
    return [entry for path in sorted(folder().glob("*.json")) if (entry := Entry.read(path))]


def rehearse(entry: Entry, variables: Mapping[str, str]) -> str:
    """Open all that a run needs, with no more than the scheduler will give it. Returns the run's banner."""
    bare = {"HOME": str(Path.home()), "LOGNAME": getpass.getuser(), "SHELL": "/bin/sh", **variables}
    try:
        done = subprocess.run(
            command(entry, "check"),
            env=bare,
            cwd="/",
            input="",
            capture_output=True,
            text=True,
            errors="replace",
            timeout=CHECK_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InfrastructureError(
            f"No sandbox opened in {CHECK_SECONDS} seconds. Try `overnight doctor`."
        ) from None
    if done.returncode:
        reason = done.stderr.strip().removeprefix("overnight: ")
        raise BadInput(f"Nothing was scheduled, since the run would fail: {reason}")
    return done.stdout.strip()
