"""A repository's schedule. Overnight keeps its own record of it, whichever scheduler starts the run."""

import hashlib
import json
import os
import re
import shlex
import sys
from dataclasses import asdict, dataclass
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Self

from platformdirs import user_log_path, user_state_path

from overnight.schedule.when import DAYS
from repository.disk import save


@dataclass(frozen=True)
class ScheduleEntry:
    root: str
    """The repository's folder."""
    at: str
    """The local time of the start, as HH:MM."""
    days: list[int]
    """Monday is 0."""
    options: list[str]
    """The options for `overnight run`."""
    scheduler: str

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            return cls(**json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def write(self) -> None:
        save(record_path(Path(self.root)), json.dumps(asdict(self)))

    @property
    def name(self) -> str:
        return entry_name(Path(self.root))

    @property
    def clock(self) -> time:
        return time.fromisoformat(self.at)

    @property
    def day_names(self) -> str:
        return ",".join(DAYS[day][:3].title() for day in self.days)

    @property
    def description(self) -> str:
        days = "daily" if len(self.days) == len(DAYS) else f"on {self.day_names}"
        return f"{shlex.join(['overnight', 'run', *self.options])}, at {self.at} {days}"

    def command(self, subcommand: str = "start") -> list[str]:
        """Return the command that the scheduler runs."""
        return overnight_command("schedule", subcommand, "--at", self.at, "-C", self.root, *self.options)

    def start_after(self, now: datetime) -> datetime:
        starts = (datetime.combine(now.date() + timedelta(days=ahead), self.clock) for ahead in range(8))
        return next(start for start in starts if start > now and start.weekday() in self.days)

    def next_start(self) -> datetime:
        """Return the next start from now, in local time with its offset."""
        return self.start_after(datetime.now()).astimezone()


def next_run(root: Path) -> datetime | None:
    """Return when the next run starts, or None if the repository has no schedule."""
    entry = ScheduleEntry.read(record_path(root.resolve()))
    return entry.next_start() if entry else None


def overnight_command(*arguments: str) -> list[str]:
    # With -P, Python imports nothing from the folder that it starts in.
    return [sys.executable, "-P", "-m", "overnight", *arguments]


def logs_folder(root: Path) -> Path:
    """The logs are outside the repository, so that a run can log that its repository is gone."""
    return user_log_path("overnight") / entry_name(root)


def records_folder() -> Path:
    return user_state_path("overnight") / "schedules"


def entry_name(root: Path) -> str:
    """Return the scheduler's name for this repository's entry. The name never needs quoting."""
    slug = "-".join(re.findall("[a-z0-9]+", root.name.lower()))[:30].rstrip("-")
    return "-".join(filter(None, ["overnight", slug, hashlib.sha256(os.fsencode(root)).hexdigest()[:8]]))


def record_path(root: Path) -> Path:
    return records_folder() / f"{entry_name(root)}.json"
