"""Adds, lists and removes schedules, and keeps Overnight's records in step with the system scheduler."""

from collections.abc import Mapping
from pathlib import Path

from overnight.schedule.backends import SCHEDULERS, native_scheduler
from overnight.schedule.entry import ScheduleEntry, entry_name, record_path, records_folder


def add(entry: ScheduleEntry, variables: Mapping[str, str]) -> str | None:
    """Install the entry in place of any earlier one. Return advice for the user, if there is any."""
    earlier = ScheduleEntry.read(record_path(Path(entry.root)))
    advice = SCHEDULERS[entry.scheduler].install(entry, variables)
    if earlier and earlier.scheduler != entry.scheduler:
        SCHEDULERS[earlier.scheduler].remove(entry.name)
    entry.write()
    return advice


def remove(root: Path) -> bool:
    """Remove the repository's schedule. Return False if it had none."""
    entry, name = ScheduleEntry.read(record_path(root)), entry_name(root)
    # An entry that was printed and then installed by hand has no record.
    kind = entry.scheduler if entry else native_scheduler()
    if not kind or not (entry or SCHEDULERS[kind].installed(name)):
        return False
    SCHEDULERS[kind].remove(name)
    record_path(root).unlink(missing_ok=True)
    return True


def entries() -> list[ScheduleEntry]:
    return [entry for path in sorted(records_folder().glob("*.json")) if (entry := ScheduleEntry.read(path))]
