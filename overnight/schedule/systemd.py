"""A systemd user timer, and the service that it starts."""

import getpass
import os
import re
from collections.abc import Mapping
from pathlib import Path

from platformdirs import user_config_path

from overnight.schedule.entry import Entry
from overnight.schedule.launch import command, is_own_file, refuse_to_replace
from overnight.schedule.tools import attempt, run
from repository.disk import save

SERVICE = """[Unit]
Description=Overnight's nightly run

[Service]
Type=exec
{environment}ExecStart={command}
# Only Overnight gets SIGTERM, so that a git command under way can finish.
KillMode=mixed
SuccessExitStatus=130
"""
TIMER = """[Unit]
Description=Overnight's nightly run

[Timer]
OnCalendar={days} *-*-* {at}:00

[Install]
WantedBy=timers.target
"""


def units(entry: Entry, variables: Mapping[str, str]) -> dict[Path, str]:
    environment = "".join(f"Environment={_quoted(f'{name}={value}')}\n" for name, value in variables.items())
    # systemd allows few characters in a program's own path, so `env` is the program.
    words = " ".join(_quoted(word.replace("$", "$$")) for word in ["/usr/bin/env", *command(entry)])
    return {
        _path(entry.name, "service"): SERVICE.format(environment=environment, command=words),
        _path(entry.name, "timer"): TIMER.format(days=entry.day_names, at=entry.at),
    }


def render(entry: Entry, variables: Mapping[str, str]) -> str:
    return "\n".join(f"# {path}\n{text}" for path, text in units(entry, variables).items())


def install(entry: Entry, variables: Mapping[str, str]) -> str | None:
    for path in _foreign(entry.name):
        refuse_to_replace(path)
    for path, text in units(entry, variables).items():
        save(path, text)
    run("systemctl", "--user", "daemon-reload")
    run("systemctl", "--user", "enable", f"{entry.name}.timer")
    run("systemctl", "--user", "restart", f"{entry.name}.timer")
    return (
        None if lingers() else "It starts only while you are logged in. `loginctl enable-linger` lifts that."
    )


def remove(name: str) -> None:
    own = [path for path in (_path(name, "timer"), _path(name, "service")) if _is_own(path)]
    if _path(name, "timer") in own:
        run("systemctl", "--user", "disable", "--now", f"{name}.timer")
    for path in own:
        path.unlink(missing_ok=True)
    attempt("systemctl", "--user", "daemon-reload")


def installed(name: str) -> bool:
    own = _is_own(_path(name, "timer"))
    return own and attempt("systemctl", "--user", "is-active", f"{name}.timer").returncode == 0


def _foreign(name: str) -> list[Path]:
    paths = (_path(name, "timer"), _path(name, "service"))
    return [path for path in paths if os.path.lexists(path) and not _is_own(path)]


def _is_own(path: Path) -> bool:
    if path.suffix == ".service":
        return is_own_file(path)
    return path.is_file() and b"Description=Overnight's nightly run" in path.read_bytes()


def lingers() -> bool:
    """Whether the user's timers also fire while they are logged out."""
    return Path("/var/lib/systemd/linger", getpass.getuser()).exists()


def _path(name: str, kind: str) -> Path:
    return user_config_path("systemd") / "user" / f"{name}.{kind}"


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w@+=:,./-]+", word, re.ASCII):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
