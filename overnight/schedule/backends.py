"""The system schedulers: cron, systemd and launchd. Each replaces and removes only what Overnight wrote."""

import getpass
import os
import plistlib
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, Protocol

from platformdirs import user_config_path

from overnight.awake import has_systemd, permission_advice
from overnight.schedule.entry import ScheduleEntry
from repository.disk import save
from repository.errors import BadInput, InfrastructureError

COMMAND_TIMEOUT_SECONDS = 60
START_COMMAND = re.compile(r"(?:\s|</?string>)+".join(["-m", "overnight", "schedule", "start", "--at"]))
"""Matches the command that Overnight writes into an entry, in each scheduler's format."""
MAX_CRON_BYTES = 990
"""Vixie cron refuses or cuts a command of 1,000 bytes."""
MACOS_PROTECTED_FOLDERS = ("Desktop", "Documents", "Downloads", "Library/Mobile Documents")
"""macOS asks the user before a background program may read these folders."""
SYSTEMD_SERVICE = """[Unit]
Description=Overnight's nightly run

[Service]
Type=exec
{environment}ExecStart={command}
# Only Overnight gets SIGTERM, so that a git command under way can finish.
KillMode=mixed
SuccessExitStatus=130
"""
SYSTEMD_TIMER = """[Unit]
Description=Overnight's nightly run

[Timer]
OnCalendar={days} *-*-* {at}:00

[Install]
WantedBy=timers.target
"""


class SystemScheduler(Protocol):
    def render(self, entry: ScheduleEntry, variables: Mapping[str, str]) -> str:
        """Return the text that `install` would write."""

    def install(self, entry: ScheduleEntry, variables: Mapping[str, str]) -> str | None:
        """Add or replace the entry. Return advice for the user, if there is any."""

    def remove(self, name: str) -> None: ...

    def installed(self, name: str) -> bool: ...


class Cron:
    """One line of the user's crontab, which ends with the entry's name as a comment."""

    def render(self, entry: ScheduleEntry, variables: Mapping[str, str]) -> str:
        arguments = [
            "/usr/bin/env",
            *(f"{name}={value}" for name, value in variables.items()),
            *entry.command(),
        ]
        text = f"{' '.join(map(_quote_for_cron, arguments))} # {entry.name}"
        if (size := len(os.fsencode(text))) > MAX_CRON_BYTES:
            raise BadInput(
                f"cron takes commands of up to {MAX_CRON_BYTES} bytes, and this one has {size}. "
                "Add it again with a shorter PATH, or with your variables' settings in your own file."
            )
        return f"{cron_time(entry.clock.hour, entry.clock.minute, entry.days)} {text}\n"

    def install(self, entry: ScheduleEntry, variables: Mapping[str, str]) -> str | None:
        _check_call(
            "crontab", "-", input=self._without(self._table(), entry.name) + self.render(entry, variables)
        )
        if not _cron_is_running():
            return "No cron daemon seems to be running. Start it, as with `sudo service cron start`."
        if has_systemd() and os.getuid():
            return (
                f"By default, a run that cron starts may not keep this machine awake. {permission_advice()}"
            )
        return None

    def remove(self, name: str) -> None:
        if self.installed(name):
            _check_call("crontab", "-", input=self._without(self._table(), name))

    def installed(self, name: str) -> bool:
        return any(self._is_entry(row, name) for row in self._table().split("\n"))

    def _table(self) -> str:
        done = _call("crontab", "-l")
        # Treating any other failure as an empty crontab would wipe the user's entries.
        if done.returncode and not re.search("no crontab for|can't open .* No such file", done.stderr):
            raise InfrastructureError(f"`crontab -l` failed: {done.stderr.strip()}")
        return done.stdout

    def _without(self, table: str, name: str) -> str:
        rows = table.removesuffix("\n").split("\n") if table else []
        return "".join(f"{row}\n" for row in rows if not self._is_entry(row, name))

    def _is_entry(self, row: str, name: str) -> bool:
        """A line that the user has commented out, or that runs another command, belongs to the user."""
        return (
            row.rstrip().endswith(f" # {name}")
            and _starts_overnight(row)
            and not row.lstrip().startswith("#")
        )


class Systemd:
    """A systemd user timer, and the service that it starts."""

    def render(self, entry: ScheduleEntry, variables: Mapping[str, str]) -> str:
        return "\n".join(f"# {path}\n{text}" for path, text in self._units(entry, variables).items())

    def install(self, entry: ScheduleEntry, variables: Mapping[str, str]) -> str | None:
        for path in self._foreign_files(entry.name):
            _refuse_to_replace(path)
        for path, text in self._units(entry, variables).items():
            save(path, text)
        _check_call("systemctl", "--user", "daemon-reload")
        _check_call("systemctl", "--user", "enable", f"{entry.name}.timer")
        _check_call("systemctl", "--user", "restart", f"{entry.name}.timer")
        if lingers():
            return None
        return "It starts only while you are logged in. `loginctl enable-linger` lifts that."

    def remove(self, name: str) -> None:
        own = [
            path for path in (self._path(name, "timer"), self._path(name, "service")) if self._is_own(path)
        ]
        if self._path(name, "timer") in own:
            _check_call("systemctl", "--user", "disable", "--now", f"{name}.timer")
        for path in own:
            path.unlink(missing_ok=True)
        _call("systemctl", "--user", "daemon-reload")

    def installed(self, name: str) -> bool:
        own = self._is_own(self._path(name, "timer"))
        return own and _call("systemctl", "--user", "is-active", f"{name}.timer").returncode == 0

    def _foreign_files(self, name: str) -> list[Path]:
        paths = (self._path(name, "timer"), self._path(name, "service"))
        return [path for path in paths if os.path.lexists(path) and not self._is_own(path)]

    def _is_own(self, path: Path) -> bool:
        if path.suffix == ".service":
            return _is_own_file(path)
        return path.is_file() and b"Description=Overnight's nightly run" in path.read_bytes()

    def _units(self, entry: ScheduleEntry, variables: Mapping[str, str]) -> dict[Path, str]:
        environment = "".join(
            f"Environment={_quote_for_systemd(f'{name}={value}')}\n" for name, value in variables.items()
        )
        # systemd allows few characters in a program's own path, so `env` is the program.
        arguments = " ".join(
            _quote_for_systemd(word.replace("$", "$$")) for word in ["/usr/bin/env", *entry.command()]
        )
        return {
            self._path(entry.name, "service"): SYSTEMD_SERVICE.format(
                environment=environment, command=arguments
            ),
            self._path(entry.name, "timer"): SYSTEMD_TIMER.format(days=entry.day_names, at=entry.at),
        }

    def _path(self, name: str, kind: str) -> Path:
        return user_config_path("systemd") / "user" / f"{name}.{kind}"


class Launchd:
    """A launchd agent, on macOS."""

    def render(self, entry: ScheduleEntry, variables: Mapping[str, str]) -> str:
        clock = {"Hour": entry.clock.hour, "Minute": entry.clock.minute}
        agent = {
            "Label": entry.name,
            "ProgramArguments": entry.command(),
            "EnvironmentVariables": dict(variables),
            "StartCalendarInterval": [{"Weekday": (day + 1) % 7, **clock} for day in entry.days],
        }
        return plistlib.dumps(agent).decode()

    def install(self, entry: ScheduleEntry, variables: Mapping[str, str]) -> str | None:
        if self._is_foreign(entry.name):
            _refuse_to_replace(self._path(entry.name))
        self.remove(entry.name)
        save(self._path(entry.name), self.render(entry, variables))
        _check_call("launchctl", "bootstrap", self._domain(), str(self._path(entry.name)))
        protected = [
            name for name in MACOS_PROTECTED_FOLDERS if Path(entry.root).is_relative_to(Path.home() / name)
        ]
        if not protected:
            return None
        return (
            f"macOS asks before a background program reads ~/{protected[0]}, and at night nobody answers. "
            "Move the repository out of there, or give Overnight's Python Full Disk Access."
        )

    def remove(self, name: str) -> None:
        if self._is_foreign(name):
            return
        _call("launchctl", "bootout", f"{self._domain()}/{name}")
        self._path(name).unlink(missing_ok=True)

    def installed(self, name: str) -> bool:
        return (
            not self._is_foreign(name)
            and _call("launchctl", "print", f"{self._domain()}/{name}").returncode == 0
        )

    def _is_foreign(self, name: str) -> bool:
        return os.path.lexists(self._path(name)) and not _is_own_file(self._path(name))

    def _domain(self) -> str:
        return f"gui/{os.getuid()}"

    def _path(self, name: str) -> Path:
        return Path.home() / "Library/LaunchAgents" / f"{name}.plist"


SCHEDULERS: dict[str, SystemScheduler] = {"cron": Cron(), "systemd": Systemd(), "launchd": Launchd()}


def native_scheduler() -> str | None:
    """Choose this machine's scheduler. On Linux, prefer one that also fires when the user is logged out."""
    if sys.platform == "darwin":
        return "launchd"
    has_cron = shutil.which("crontab")
    prefer_systemd = has_systemd() and (lingers() or not has_cron)
    if prefer_systemd and _call("systemctl", "--user", "show-environment").returncode == 0:
        return "systemd"
    return "cron" if has_cron else None


def lingers() -> bool:
    """Whether the user's timers also fire while they are logged out."""
    return Path("/var/lib/systemd/linger", getpass.getuser()).exists()


def _cron_is_running() -> bool:
    names = set()
    for path in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            names.add(path.read_bytes().strip())
    # Without /proc there is no way to tell.
    return not names or bool(names & {b"cron", b"crond"})


def cron_time(hour: int, minute: int, days: list[int]) -> str:
    """Return the five time fields of a cron line, in which Sunday is 0."""
    numbers = "*" if len(days) == 7 else ",".join(map(str, sorted((day + 1) % 7 for day in days)))
    return f"{minute} {hour} * * {numbers}"


def _quote_for_cron(word: str) -> str:
    """Quote a word so that it passes through both cron and the shell unchanged.

    cron ends a command at `%`, so that is escaped. The escape stands outside the quotes, where the shell
    drops it if cron has not. Versions of cron differ on backslashes, so printf produces those.
    """
    if re.fullmatch(r"[\w@+=:,./-]+", word, re.ASCII):
        return word
    special = {"%": "'\\%'", "'": "'\"'\"'", "\\": "'\"$(printf '\\134')\"'"}
    return f"'{''.join(special.get(character, character) for character in word)}'"


def _quote_for_systemd(word: str) -> str:
    if re.fullmatch(r"[\w@+=:,./-]+", word, re.ASCII):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _starts_overnight(text: str) -> bool:
    return bool(START_COMMAND.search(text))


def _is_own_file(path: Path) -> bool:
    try:
        return _starts_overnight(path.read_text(errors="replace"))
    except OSError:
        return False


def _refuse_to_replace(path: Path) -> NoReturn:
    raise BadInput(
        f"{path} is in the way, and Overnight did not write it. Move it, and add the schedule again."
    )


def _call(*arguments: str, input: str = "") -> subprocess.CompletedProcess[str]:
    """Run a scheduler's command. Carriage returns and bytes that are not UTF-8 pass through unchanged."""
    env = {**os.environ, "LC_ALL": "C"}
    try:
        done = subprocess.run(
            arguments, input=os.fsencode(input), capture_output=True, env=env, timeout=COMMAND_TIMEOUT_SECONDS
        )
    except FileNotFoundError:
        raise BadInput(
            f"This machine has no `{arguments[0]}`. Install it, or choose another --scheduler."
        ) from None
    except subprocess.TimeoutExpired:
        raise InfrastructureError(
            f"`{arguments[0]}` gave no answer in {COMMAND_TIMEOUT_SECONDS} seconds."
        ) from None
    return subprocess.CompletedProcess(
        arguments, done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr)
    )


def _check_call(*arguments: str, input: str = "") -> None:
    if (done := _call(*arguments, input=input)).returncode:
        raise InfrastructureError(f"`{' '.join(arguments)}` failed: {done.stderr.strip()}")
