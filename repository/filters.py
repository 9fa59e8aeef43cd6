"""Keeps Overnight from writing a path that git stores through a filter, such as git-crypt or LFS."""

from collections.abc import Collection, Iterator, Mapping

from repository.attributes import filters, is_attributes_file
from repository.errors import BadInput
from repository.exclusions import filtered
from repository.git import TreeEntry
from repository.snapshot import Snapshot
from repository.text import few


def filter_violations(
    tip: Snapshot, merged: Snapshot, changes: Mapping[str, TreeEntry | None]
) -> Iterator[str]:
    """Describe each file that would land unfiltered. The tip's rules count, as the change may remove one."""
    git = tip.git
    written = [path for path, entry in changes.items() if entry and entry.is_file]
    found = filters(git, tip.files, written)
    if any(map(is_attributes_file, changes)):
        kept = [path for path in tip.files if path not in changes]
        before, after = filters(git, tip.files, kept), filters(git, merged.files, [*kept, *written])
        if switched := [path for path in kept if before.get(path) != after.get(path)]:
            yield f"Only the user may change the filter of {few(switched)}. Undo that in .gitattributes."
        found |= {path: after[path] for path in written if path in after}
    if found:
        stored = {(tip.files[path].id, name) for path, name in filters(git, tip.files, tip.files).items()}
        for path, name in found.items():
            if (merged.files[path].id, name) not in stored:
                yield filtered(path, name).reason


def refuse_filtered_records(snapshot: Snapshot, paths: Collection[str]) -> None:
    """Raise `BadInput` if git would store one of these files of Overnight's through a filter."""
    for path, name in filters(snapshot.git, snapshot.files, paths).items():
        raise BadInput(
            f"Overnight has to write {path}, but git stores it through the filter `{name}`, which Overnight "
            f"never runs. If it may be stored as plain text, commit the line `/{path} -filter` at the end of "
            ".gitattributes."
        )
