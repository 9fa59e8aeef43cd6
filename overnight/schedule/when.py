"""Parses times and days as people type them."""

import re
from datetime import datetime, time, timedelta

from repository.errors import BadInput

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
NAMED_RANGES = {"daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun"}


def parse_clock(text: str) -> time:
    try:
        return datetime.strptime(text.strip(), "%H:%M").time()
    except ValueError:
        raise BadInput(f"{text!r} is not a time. Write it as HH:MM, such as 01:00.") from None


def next_time(clock: time) -> float:
    """Return the timestamp at which the local clock next shows this time."""
    now = datetime.now()
    today = datetime.combine(now.date(), clock)
    return (today if today > now else today + timedelta(days=1)).timestamp()


def parse_days(text: str) -> list[int]:
    """Parse names and ranges into numbers, with Monday as 0. A range may wrap around, as in `fri-mon`."""
    days: set[int] = set()
    for part in re.split(r"[,\s]+", re.sub(r"\s*[-–]\s*", "-", text.lower()).strip(", \t")):
        first, dash, last = NAMED_RANGES.get(part, part).partition("-")
        start, end = _day(first, text), _day(last if dash else first, text)
        days.update((start + ahead) % 7 for ahead in range((end - start) % 7 + 1))
    return sorted(days)


def _day(name: str, text: str) -> int:
    for number, day in enumerate(DAYS):
        if len(name) >= 2 and day.startswith(name):
            return number
    raise BadInput(f"{text!r} names no days. Write them as mon-fri, or as sat,sun.")


def too_late(at: time, until: time, now: datetime) -> bool:
    """Whether `now` is outside the hours of the run. A machine that was asleep fires its timers late."""
    # A timer may fire a moment early.
    start = datetime.combine(now.date(), at) - timedelta(seconds=30)
    day = timedelta(days=1)
    return (now - start) % day >= (datetime.combine(now.date(), until) - start) % day
