"""One line of the user's crontab, known by the comment at its end."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from overnight.awake import has_systemd, permission_advice
from overnight.schedule.entry import Entry
from overnight.schedule.launch import command, starts_overnight
from overnight.schedule.tools import attempt, run
from repository.errors import BadInput, InfrastructureError

LONGEST_COMMAND = 990
"""Vixie cron refuses or cuts one of 1,000 bytes."""


def fields(hour: int, minute: int, days: list[int]) -> str:
    numbers = "*" if len(days) == 7 else ",".join(map(str, sorted((day + 1) % 7 for day in days)))
    return f"{minute} {hour} * * {numbers}"


def render(entry: Entry, variables: Mapping[str, str]) -> str:
    words = ["/usr/bin/env", *(f"{name}={value}" for name, value in variables.items()), *command(entry)]
    text = f"{' '.join(map(_quoted, words))} # {entry.name}"
    if (size := len(os.fsencode(text))) > LONGEST_COMMAND:
        raise BadInput(
            f"cron takes commands of up to {LONGEST_COMMAND} bytes, and this one has {size}. "
            "Add it again with a shorter PATH, or with your variables' settings in your own file."
        )
    return f"{fields(entry.clock.hour, entry.clock.minute, entry.days)} {text}\n"


def install(entry: Entry, variables: Mapping[str, str]) -> str | None:
    run("crontab", "-", input=_others(_table(), entry.name) + render(entry, variables))
    if not _daemon_runs():
        return "No cron daemon seems to be running. Start it, as with `sudo service cron start`."
    if has_systemd() and os.getuid():
        return f"By default, a run that cron starts may not keep this machine awake. {permission_advice()}"
    return None


def remove(name: str) -> None:
    if installed(name):
        run("crontab", "-", input=_others(_table(), name))


def installed(name: str) -> bool:
    return any(_is_entry(row, name) for row in _table().split("\n"))


def _table() -> str:
    done = attempt("crontab", "-l")
    # To take any other failure for an empty table would wipe the user's entries.
    if done.returncode and not re.search("no crontab for|can't open .* No such file", done.stderr):
        raise InfrastructureError(f"`crontab -l` failed: {done.stderr.strip()}")
    return done.stdout


def _others(table: str, name: str) -> str:
    rows = table.removesuffix("\n").split("\n") if table else []
    return "".join(f"{row}\n" for row in rows if not _is_entry(row, name))


def _is_entry(row: str, name: str) -> bool:
    """A line that the user has commented out, or that runs something else, is theirs."""
    return row.rstrip().endswith(f" # {name}") and starts_overnight(row) and not row.lstrip().startswith("#")


def _quoted(word: str) -> str:
    """For cron and then the shell. cron ends a command at `%`, and its versions differ on backslashes.

    So both stand outside quotes, escaped as the shell wants it: it means the same whether cron takes the
    escape of `%` away or not. A backslash is left to printf.
    """
    if re.fullmatch(r"[\w@+=:,./-]+", word, re.ASCII):
        return word
    special = {"%": "'\\%'", "'": "'\"'\"'", "\\": "'\"$(printf '\\134')\"'"}
    return f"'{''.join(special.get(character, character) for character in word)}'"


def _daemon_runs() -> bool:
    names = set()
    for path in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            names.add(path.read_bytes().strip())
    return not names or bool(names & {b"cron", b"crond"})
