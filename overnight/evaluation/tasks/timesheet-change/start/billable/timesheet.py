"""Reading timesheets."""

import re
from dataclasses import dataclass
from datetime import date, time
from pathlib import Path

from .errors import Mistake


@dataclass
class Entry:
    day: date
    client: str
    project: str
    minutes: int
    note: str


def read(path):
    """The entries of a timesheet, in file order."""
    entries = []
    for number, line in _lines(path):
        try:
            entries.append(_entry(line))
        except ValueError as error:
            raise Mistake(f"{path}:{number}: {error}") from None
    return entries


def in_month(entries, month):
    return [entry for entry in entries if month in (None, f"{entry.day:%Y-%m}")]


def _lines(path):
    try:
        text = Path(path).read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise Mistake(f"{path}: {error}") from None
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            yield number, line.strip()


def _entry(line):
    found = re.fullmatch(r"(\S+)\s+(\S+)\s+([^\s/]+)/([^\s/]+)(?:\s+(.*))?", line)
    if not found:
        raise ValueError("expected a date, a time and client/project")
    day, span, client, project, note = found.groups("")
    start, end = _range(span)
    return Entry(date.fromisoformat(day), client, project, end - start, note)


def _range(span):
    """The start and end, in minutes after midnight."""
    found = re.fullmatch(r"(\d?\d):(\d\d)-(\d?\d):(\d\d)", span)
    if not found:
        raise ValueError(f"not a time: {span}")
    start, end = time(int(found[1]), int(found[2])), time(int(found[3]), int(found[4]))
    return start.hour * 60 + start.minute, end.hour * 60 + end.minute
