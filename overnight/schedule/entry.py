"""A repository's schedule, and the record of it that is kept beside the scheduler's own."""

import hashlib
import json
import os
import re
import shlex
from dataclasses import asdict, dataclass
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Self

from platformdirs import user_state_path

from repository.disk import save

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


@dataclass(frozen=True)
class Entry:
    root: str
    at: str
    """HH:MM, by the local clock."""
    days: list[int]
    """Monday is 0."""
    options: list[str]
    """Those of `overnight run`."""
    scheduler: str

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            return cls(**json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def write(self) -> None:
        save(record_of(Path(self.root)), json.dumps(asdict(self)))

    @property
    def name(self) -> str:
        return name_of(Path(self.root))

    @property
    def clock(self) -> time:
        return time.fromisoformat(self.at)

    @property
    def day_names(self) -> str:
        return ",".join(DAYS[day][:3].title() for day in self.days)

    @property
    def words(self) -> str:
        days = "daily" if len(self.days) == len(DAYS) else f"on {self.day_names}"
        return f"{shlex.join(['overnight', 'run', *self.options])}, at {self.at} {days}"

    def after(self, now: datetime) -> datetime:
        """The next start."""
        starts = (datetime.combine(now.date() + timedelta(days=ahead), self.clock) for ahead in range(8))
        return next(start for start in starts if start > now and start.weekday() in self.days)

    def due(self) -> datetime:
        """The next start from now, in local time with its offset."""
        return self.after(datetime.now()).astimezone()


def next_run(root: Path) -> datetime | None:
    """None if the repository has no schedule. Asking starts no process."""
    entry = Entry.read(record_of(root.resolve()))
    return entry.due() if entry else None


def folder() -> Path:
    return user_state_path("overnight") / "schedules"


def name_of(root: Path) -> str:
    """What the scheduler calls this repository's entry. It needs no quoting anywhere."""
    words = "-".join(re.findall("[a-z0-9]+", root.name.lower()))[:30].rstrip("-")
    return "-".join(filter(None, ["overnight", words, hashlib.sha256(os.fsencode(root)).hexdigest()[:8]]))


def record_of(root: Path) -> Path:
    return folder() / f"{name_of(root)}.json"
