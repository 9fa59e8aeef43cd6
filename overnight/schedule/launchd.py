"""A launchd agent, on macOS."""

import os
import plistlib
from collections.abc import Mapping
from pathlib import Path

from overnight.schedule.entry import Entry
from overnight.schedule.launch import command, is_own_file, refuse_to_replace
from overnight.schedule.tools import attempt, run
from repository.disk import save

GUARDED = ("Desktop", "Documents", "Downloads", "Library/Mobile Documents")
"""The folders for which macOS asks a person before a background program may read them."""


def render(entry: Entry, variables: Mapping[str, str]) -> str:
    clock = {"Hour": entry.clock.hour, "Minute": entry.clock.minute}
    agent = {
        "Label": entry.name,
        "ProgramArguments": command(entry),
        "EnvironmentVariables": dict(variables),
        "StartCalendarInterval": [{"Weekday": (day + 1) % 7, **clock} for day in entry.days],
    }
    return plistlib.dumps(agent).decode()


def install(entry: Entry, variables: Mapping[str, str]) -> str | None:
    if _is_foreign(entry.name):
        refuse_to_replace(_path(entry.name))
    remove(entry.name)
    save(_path(entry.name), render(entry, variables))
    run("launchctl", "bootstrap", _domain(), str(_path(entry.name)))
    guarded = [name for name in GUARDED if Path(entry.root).is_relative_to(Path.home() / name)]
    if not guarded:
        return None
    return (
        f"macOS asks before a background program reads ~/{guarded[0]}, and at night nobody answers. "
        "Move the repository out of there, or give Overnight's Python Full Disk Access."
    )


def remove(name: str) -> None:
    if _is_foreign(name):
        return
    attempt("launchctl", "bootout", f"{_domain()}/{name}")
    _path(name).unlink(missing_ok=True)


def installed(name: str) -> bool:
    return not _is_foreign(name) and attempt("launchctl", "print", f"{_domain()}/{name}").returncode == 0


def _is_foreign(name: str) -> bool:
    return os.path.lexists(_path(name)) and not is_own_file(_path(name))


def _domain() -> str:
    return f"gui/{os.getuid()}"


def _path(name: str) -> Path:
    return Path.home() / "Library/LaunchAgents" / f"{name}.plist"
