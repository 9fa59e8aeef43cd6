"""AGENTS.md stays short, and its links lead to files that exist."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from gate.rules.rule import DiffRule, MergedDiff
from repository.git import TreeEntry
from repository.layout import MAP
from repository.snapshot import Snapshot
from repository.text import few

MAP_LINES = 100
LINK = re.compile(r"\]\((?![a-z]+:|#)<?([^)#\s>]+)")


class AgentsMdShortAndLinked(DiffRule):
    def inspect(self, diff: MergedDiff) -> Iterator[str]:
        return agents_md_problems(diff.tip, diff.merged, diff.changes)


def agents_md_problems(
    tip: Snapshot, merged: Snapshot, changes: Mapping[str, TreeEntry | None]
) -> Iterator[str]:
    """What these changes make worse. A file that was already too long, or had dead links, may stay so."""
    if MAP not in changes and all(changes.values()):
        return
    before, after = (len(snapshot.text(MAP).splitlines()) for snapshot in (tip, merged))
    if after > max(before, MAP_LINES):
        yield f"{MAP} has {after} lines, and the limit is {MAP_LINES}. Move details to ai/conventions/."
    if dead := sorted(dead_links(merged) - dead_links(tip)):
        yield f"{MAP} links to what does not exist: {few(dead)}. Mend or remove those links."


def dead_links(snapshot: Snapshot) -> set[str]:
    targets = {posixpath.normpath(unquote(link)).lstrip("/") for link in LINK.findall(snapshot.text(MAP))}
    folders = {f"{target}/" for target in targets - {"."} if target not in snapshot.files}
    return {folder[:-1] for folder in folders if not any(path.startswith(folder) for path in snapshot.files)}
