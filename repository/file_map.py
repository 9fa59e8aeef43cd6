"""A repository's files in a few lines, however many there are."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable

from repository.text import line

FOLDERS = 30
NAMES = 20


def file_map(paths: Iterable[str]) -> str:
    """List each folder on one line. Where there are too many, the deepest are counted in their parents."""
    folders: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        folder, _, name = path.rpartition("/")
        folders[folder].append(name)
    for folder in list(folders):
        while (folder := posixpath.dirname(folder)) not in folders:
            folders[folder] = []
    shown = set(sorted(folders, key=lambda folder: (bool(folder), folder.count("/"), folder))[:FOLDERS])
    deeper: Counter[str] = Counter()
    for folder in folders.keys() - shown:
        parent = folder
        while parent not in shown:
            parent = posixpath.dirname(parent)
        deeper[parent] += len(folders[folder])
    rows = []
    for folder in sorted(shown):
        names = folders[folder]
        words = (
            names
            if len(names) <= NAMES
            else [*names[: NAMES // 2], "…", *names[-2:], f"({len(names)} files)"]
        )
        if deeper[folder]:
            words = [*words, f"(+{deeper[folder]} files in subfolders)"]
        if words:
            rows.append(line(f"{folder or '.'}/: {' '.join(words)}", 500))
    return "\n".join(rows)
