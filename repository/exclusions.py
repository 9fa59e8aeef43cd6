"""The changes that are never committed: huge files, generated folders, and what git can't convert here."""

import posixpath
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

MB = 1_000_000
MAX_FILE_BYTES = 20 * MB
MAX_TOTAL_BYTES = 100 * MB
MAX_NEW_FILES = 250
GENERATED_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")
"""A virtual environment holds the first, and a cache or Cargo's output the second."""
IGNORE_IT = "Delete what is generated or downloaded, or add it to .gitignore and have init.sh make it."


@dataclass(frozen=True)
class Exclusion:
    paths: list[str]
    reason: str
    """It tells the agent the cause, and what to do."""
    filter: str | None = None
    """The filter through which git would store the file, if that is the cause."""


def filtered(path: str, name: str) -> Exclusion:
    reason = (
        f"{path} can't be committed: git stores it through the filter `{name}`, which Overnight never runs. "
        "Undo this change if the work can do without it. Otherwise leave it and tell the user, who has to "
        "commit it. Do not move it or change .gitattributes to get around the filter."
    )
    return Exclusion([path], reason, name)


def too_large(path: str, size: int) -> Exclusion:
    limit = f"the limit for a file in a commit is {MAX_FILE_BYTES // MB} MB"
    return Exclusion([path], f"{path} has {size / MB:,.1f} MB, and {limit}. {IGNORE_IT}")


def generated(new: list[str], deleted: int, known: Container[str]) -> Iterator[Exclusion]:
    """Find generated folders among the new files. Each deleted file allows one more, as it may have moved."""
    marked = {posixpath.dirname(path) for path in new if posixpath.basename(path) in GENERATED_MARKERS}
    for folder in sorted(marked - {""}):
        inside, new = _split(new, folder)
        if inside:
            yield Exclusion(inside, f"{folder}/ is a virtual environment or a cache. {IGNORE_IT}")
    if len(new) - deleted <= MAX_NEW_FILES:
        return
    groups = defaultdict(list)
    for path in new:
        new_folders = [folder for folder in map(str, PurePosixPath(path).parents[:-1]) if folder not in known]
        groups[min(new_folders, key=len, default=posixpath.dirname(path))].append(path)
    left = len(new) - deleted
    for group in sorted(map(sorted, groups.values()), key=len, reverse=True):
        while group and left > MAX_NEW_FILES:
            # Only the deepest folder that holds most of them is left out, so that source beside it stays.
            edge = len(group) // 10
            folder = posixpath.commonpath([posixpath.dirname(group[at]) for at in (edge, -1 - edge)])
            inside, group = _split(group, folder)
            left -= len(inside)
            limit = f"the limit for a whole commit is {MAX_NEW_FILES}"
            yield Exclusion(
                inside, f"{folder or '.'}/ has {len(inside):,} new files, and {limit}. {IGNORE_IT}"
            )


def oversized(sizes: Mapping[str, int]) -> Iterator[Exclusion]:
    """Find the files that are too large alone, and the largest ones if the rest are too large together."""
    yield from (too_large(path, size) for path, size in sizes.items() if size > MAX_FILE_BYTES)
    rest = sorted((path for path in sizes if sizes[path] <= MAX_FILE_BYTES), key=sizes.__getitem__)
    left = total = sum(sizes[path] for path in rest)
    largest = []
    while left > MAX_TOTAL_BYTES:
        largest.append(rest.pop())
        left -= sizes[largest[-1]]
    if largest:
        cause = f"The changed files have {total / MB:,.0f} MB, and the limit is {MAX_TOTAL_BYTES // MB} MB."
        yield Exclusion(largest, f"{cause} The largest is {largest[0]}. {IGNORE_IT}")


def _split(paths: list[str], folder: str) -> tuple[list[str], list[str]]:
    """Return the paths inside the folder, and the others."""
    prefix = f"{folder}/" if folder else ""
    inside = [path for path in paths if path.startswith(prefix)]
    return inside, [path for path in paths if not path.startswith(prefix)]
