"""Starts a scheduled run with its output in a log, and tries an entry out before it is installed."""

import getpass
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from overnight.schedule.entry import ScheduleEntry, logs_folder, overnight_command
from overnight.schedule.when import parse_clock, too_late
from repository.errors import BadInput, InfrastructureError

LOG_RETENTION_DAYS = 30
DRY_RUN_TIMEOUT_SECONDS = 300


def start(root: Path, at: str, until: str | None, options: list[str]) -> None:
    """Replace this process with `overnight run`, whose output goes to today's log."""
    now = datetime.now()
    try:
        _log_to(logs_folder(root) / f"{now:%Y-%m-%d}.log")
        os.write(1, f"== {now:%Y-%m-%d %H:%M:%S}\n".encode())
    except OSError as error:
        print(f"overnight: there is no log tonight: {error}", file=sys.stderr)
    if until and too_late(parse_clock(at), parse_clock(until), now):
        print(f"Skipped: the machine was not awake between {at} and {until}.")
        return
    os.execv(sys.executable, overnight_command("run", "-C", str(root), *options))


def _log_to(path: Path) -> None:
    """Send standard output and standard error to this file, and delete the logs that have expired."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for old in path.parent.glob("????-??-??.log"):
        if _is_own_log(old) and old.stat().st_mtime < time.time() - LOG_RETENTION_DAYS * 86400:
            old.unlink()
    log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for stream in (1, 2):
        os.dup2(log, stream)


def _is_own_log(path: Path) -> bool:
    """Each of Overnight's logs starts with the date that is also its name."""
    heading = os.fsencode(f"== {path.stem} ")
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(heading)) == heading


def dry_run(entry: ScheduleEntry, variables: Mapping[str, str]) -> str:
    """Run `schedule check` with only the variables that the scheduler will set, and return its output."""
    environment = {"HOME": str(Path.home()), "LOGNAME": getpass.getuser(), "SHELL": "/bin/sh", **variables}
    try:
        done = subprocess.run(
            entry.command("check"),
            env=environment,
            cwd="/",
            input="",
            capture_output=True,
            text=True,
            errors="replace",
            timeout=DRY_RUN_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InfrastructureError(
            f"No sandbox opened in {DRY_RUN_TIMEOUT_SECONDS} seconds. Try `overnight doctor`."
        ) from None
    if done.returncode:
        reason = done.stderr.strip().removeprefix("overnight: ")
        raise BadInput(f"Nothing was scheduled, since the run would fail: {reason}")
    return done.stdout.strip()
