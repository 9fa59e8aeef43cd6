"""Reading timesheets."""

import re
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from pathlib import Path

from .errors import Mistake

DAY = 24 * 60


@dataclass
class Entry:
    day: date
    client: str
    project: str
    note: str
    minutes: int = 0
    expense: Decimal | None = None
    start: int | None = None  # of a time range, in minutes since the calendar began


def read(path):
    """The time entries of a timesheet, in file order."""
    return [entry for entry in read_all(path) if not entry.expense]


def read_all(path):
    """The time entries and the expenses."""
    entries, mistakes, taken = [], [], {}
    for number, line in _lines(path):
        try:
            entries.append(_entry(line))
            _take(entries[-1], number, taken)
        except ValueError as error:
            mistakes.append(f"{path}:{number}: {error}")
    if mistakes:
        raise Mistake("\n".join(mistakes))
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
    entry = Entry(date.fromisoformat(day), client.lower(), project.lower(), note)
    if re.fullmatch(r"\$\d+(\.\d\d?)?", span):
        entry.expense = Decimal(span[1:])
        if not entry.expense or not note:
            raise ValueError("an expense needs an amount and a note")
        return entry
    if found := re.fullmatch(r"(?:(\d+(?:\.\d+)?)h)?(?:(\d+)m)?", span):
        minutes = Decimal(found[1] or 0) * 60 + int(found[2] or 0)
    else:
        start, end = _range(span)
        entry.start, minutes = entry.day.toordinal() * DAY + start, (end - start) % DAY
    if not 0 < minutes <= DAY or minutes % 1:
        raise ValueError(f"not a whole number of minutes within a day: {span}")
    entry.minutes = int(minutes)
    return entry


def _take(entry, number, taken):
    """Note which line each minute of a range belongs to."""
    if entry.start is not None:
        owners = {
            taken.setdefault(minute, number) for minute in range(entry.start, entry.start + entry.minutes)
        }
        if min(owners) < number:
            raise ValueError(f"overlaps line {min(owners)}")


def _range(span):
    """The start and end, in minutes after midnight."""
    found = re.fullmatch(r"(\d?\d):(\d\d)-(\d?\d):(\d\d)", span)
    if not found:
        raise ValueError(f"not a time: {span}")
    start, end = time(int(found[1]), int(found[2])), time(int(found[3]), int(found[4]))
    return start.hour * 60 + start.minute, end.hour * 60 + end.minute
