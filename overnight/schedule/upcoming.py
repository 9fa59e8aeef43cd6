"""When a repository's next run is due. Asking starts no process."""

from datetime import datetime
from pathlib import Path

from overnight.schedule.entry import Entry, record_of


def next_run(root: Path) -> datetime | None:
    """In local time, with its offset. None if the repository has no schedule."""
    entry = Entry.read(record_of(root.resolve()))
    return entry.after(datetime.now()).astimezone() if entry else None
