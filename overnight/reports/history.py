"""Overnight's commits, by their trailers."""

import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from pydantic import BaseModel

from repository.git import decode
from repository.layout import FOLDERS
from repository.snapshot import Snapshot

BATCH = 250
FORMAT = "%H%n%cI%n%s%n%(trailers:only,unfold)"
# As wildcards in a pathspec, these would double the time that git takes.
GENERATED = re.compile(
    r"(\ndiff --git .*(?:\.lock|-lock\.json|-lock\.yaml|/go\.sum|\.min\.js))(?:\n(?!diff --git ).*)+"
)


class Commit(BaseModel):
    commit: str
    at: datetime
    subject: str
    trailers: dict[str, list[str]]


def commits_by_feature(tip: Snapshot) -> dict[str, list[Commit]]:
    """The commits that landed, attempted or amended each feature, oldest first."""
    options = ("-z", "--reverse", f"--format={FORMAT}")
    found = defaultdict(list)
    for record in filter(None, tip.git("log", *options, tip.commit, "--").split("\0")):
        commit, at, subject, *rows = record.split("\n")
        trailers: dict[str, list[str]] = {}
        for key, _, value in (row.partition(": ") for row in rows if row):
            trailers.setdefault(key, []).append(value)
        if ids := {id for key in ("Feature", "Attempted", "Amends") for id in trailers.get(key, ())}:
            made = Commit(commit=commit, at=datetime.fromisoformat(at), subject=subject, trailers=trailers)
            for id in ids:
                found[id].append(made)
    return found


def diffs(tip: Snapshot, commits: Sequence[str]) -> dict[str, str]:
    """Each commit's patch, without Overnight's records and the text of generated or large files."""
    left_out = (*FOLDERS, tip.layout.features, tip.layout.progress)

    def patches(start: int) -> bytes:
        return tip.git.output(
            *("-c", "core.bigFileThreshold=256k", "diff-tree", "--stdin", "-r", "-p", "-M"),
            *("--no-ext-diff", "--no-textconv", "--", *(f":!{path}" for path in left_out)),
            input="".join(f"{commit}\n" for commit in commits[start : start + BATCH]).encode(),
        )

    with ThreadPoolExecutor(4) as pool:
        output = b"".join(pool.map(patches, range(0, len(commits), BATCH)))
    # Every line of a patch has a prefix, so none can pass for the id that comes before each patch.
    _, *parts = re.split(r"\n([0-9a-f]{40,64})(?=\n)", "\n" + decode(output))
    return {
        commit: GENERATED.sub(r"\1", patch).strip("\n")
        for commit, patch in zip(parts[::2], parts[1::2], strict=True)
    }
