"""Combining Overnight's landed work with what a person has committed meanwhile.

This never stops at a conflict. Records are merged by their meaning, and in code the person's lines win:
the audit that follows reopens each feature that lost something, and its check guides the repair.
"""

import tempfile
from pathlib import Path

from gate.features import Feature, flaw
from gate.project import Project
from sandbox.git import Entry, Git


def combine(git: Git, base: str, person: str, work: str) -> tuple[str, list[str]]:
    """The tree with both sides' changes since `base`, and the files in which the person's lines won."""
    tree, conflicts = git.merge(base, person, work)
    sides = _, theirs, ours = [Project.at(git, commit) for commit in (base, person, work)]
    layout = ours.layout
    overruled = [path for path in conflicts if not layout.is_record(path)]
    mended: dict[str, Entry | str | None] = {path: _lines(git, path, *sides) for path in overruled}
    mended |= {path: ours.files.get(path) for path in conflicts if path not in overruled}
    if layout.spec in conflicts:
        mended[layout.spec] = _lines(git, layout.spec, *sides)
    if layout.progress in conflicts:
        had, has, added = (side.text(layout.progress) for side in sides)
        added = added.removeprefix(had)
        mended[layout.progress] = has if added in has else has + added
    # Entries of the list look so much alike that a clean merge by lines can put a change in the wrong one.
    if len({side.records.get(layout.features) for side in sides} - {None}) == 3:
        mended[layout.features] = theirs.listed.with_features(_features(*sides)).text()
    return git.edit(tree, mended), overruled


def _features(old: Project, theirs: Project, ours: Project) -> list[Feature]:
    merged = []
    for id, feature in theirs.features.items():
        if id in old.features and id not in ours.features:
            continue
        if id in old.features:
            before, person, work = (dict(side.features[id]) for side in (old, theirs, ours))
            feature = feature.but(**{key: work[key] for key in work if person.get(key) == before.get(key)})
        merged.append(feature)
    merged += [f for id, f in ours.features.items() if id not in old.features and id not in theirs.features]
    ids = {feature.id for feature in merged}
    merged = [feature.but(depends_on=[id for id in feature.depends_on if id in ids]) for feature in merged]
    return list(theirs.features.values()) if flaw(merged) else merged


def _lines(git: Git, path: str, old: Project, theirs: Project, ours: Project) -> Entry | None:
    """The person's file, with those of our changes that don't touch their lines."""
    entries = [side.files.get(path) for side in (theirs, old, ours)]
    if not all(entry and entry.mode.startswith("100") for entry in entries):
        return entries[0]
    with tempfile.TemporaryDirectory() as folder:
        copies = [Path(folder, name) for name in ("person", "base", "work")]
        for copy, content in zip(copies, git.blobs(entry.id for entry in entries if entry), strict=True):
            copy.write_bytes(content or b"")
        done = git.attempt("merge-file", "--ours", "--stdout", *map(str, copies))
    if done.returncode or not entries[0]:
        return entries[0]
    return Entry(entries[0].mode, git.store(done.stdout).id)
