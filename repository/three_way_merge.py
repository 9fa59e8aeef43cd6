"""Combining Overnight's landed work with what a person has committed meanwhile.

This never stops at a conflict. Records are merged by their meaning, and in code the person's lines win:
the audit that follows reopens each feature that lost something, and its check guides the repair.
"""

import tempfile
from pathlib import Path

from repository.documents import ModelT
from repository.features import Feature, FeatureList, find_list_problem, next_id
from repository.git import Git, TreeEntry
from repository.snapshot import Snapshot


def merge_trees(git: Git, base: str, person: str, work: str) -> tuple[str, list[str]]:
    """Return the tree with both sides' changes since `base`, and the files where the person's lines won."""
    tree, conflicts = git.merge(base, person, work)
    sides = old, theirs, ours = [Snapshot.at(git, commit) for commit in (base, person, work)]
    layout = ours.layout
    overruled = [path for path in conflicts if not layout.is_record(path)]
    resolved: dict[str, TreeEntry | str | None] = {path: _merge_file(git, path, *sides) for path in overruled}
    resolved |= {path: ours.files.get(path) for path in conflicts if path not in overruled}
    if layout.spec in conflicts:
        resolved[layout.spec] = _merge_file(git, layout.spec, *sides)
    if layout.progress in conflicts:
        old_text, their_text, our_text = (side.text(layout.progress) for side in sides)
        added = our_text.removeprefix(old_text)
        resolved[layout.progress] = their_text if added in their_text else their_text + added
    # Entries of the list look so much alike that a clean merge by lines can put a change in the wrong one.
    lists = [side.records.get(layout.features) for side in sides]
    if len(set(lists)) == 3 and all(lists[1:]):
        earlier = old.listed if lists[0] else FeatureList(features=[])
        resolved[layout.features] = merge_lists(earlier, theirs.listed, ours.listed).text()
    return git.edit(tree, resolved), overruled


def merge_lists(old: FeatureList, person: FeatureList, work: FeatureList) -> FeatureList:
    """Merge field by field. Where both sides changed a field, the person wins. Deleted features stay so."""
    before, ours = _by_id(old), _by_id(work)
    theirs = _renumbered(before, _by_id(person), ours)
    reordered = [id for id in theirs if id in before] != [id for id in before if id in theirs]
    merged: dict[str, Feature] = {}
    order = theirs | ours if reordered or theirs.keys() - before.keys() else ours | theirs
    for id in order:
        if id in theirs and id in ours:
            # Where both sides added the feature, ours wins, unless only theirs has been built.
            older = ours[id] if theirs[id].passes and not ours[id].passes else theirs[id]
            merged[id] = _merge_fields(before.get(id, older), theirs[id], ours[id])
        elif id not in before:
            merged[id] = theirs.get(id) or ours[id]
    features = [f.but(depends_on=[id for id in f.depends_on if id in merged]) for f in merged.values()]
    if find_list_problem(features):
        # Each side added half of a cycle.
        needs = {id: [each for each in theirs[id].depends_on if each in merged] for id in theirs}
        features = [f.but(depends_on=needs.get(f.id, f.depends_on)) for f in features]
    return _merge_fields(old, person, work).with_features(features)


def _by_id(listed: FeatureList) -> dict[str, Feature]:
    return {feature.id: feature for feature in listed.features}


def _merge_fields(old: ModelT, person: ModelT, work: ModelT) -> ModelT:
    before, theirs = dict(old), dict(person)
    return person.model_copy(update={key: new for key, new in work if theirs.get(key) == before.get(key)})


def _renumbered(
    before: dict[str, Feature], theirs: dict[str, Feature], ours: dict[str, Feature]
) -> dict[str, Feature]:
    """Give the person's new feature another id where Overnight has used the same one for another feature.

    Overnight's keeps the id, because proofs and commits already name it.
    """
    added = {id.lower(): feature for id, feature in ours.items() if id not in before}
    new: dict[str, str] = {}
    fresh = next_id([*before, *theirs, *ours])
    for id, feature in theirs.items():
        same_id = added.get(id.lower())
        if same_id and (same_id.name == feature.name or same_id.fingerprint == feature.fingerprint):
            new[id] = same_id.id
        elif same_id:
            new[id], fresh = fresh, next_id([fresh])
    renamed = (
        f.but(id=new.get(f.id, f.id), depends_on=[new.get(id, id) for id in f.depends_on])
        for f in theirs.values()
    )
    return {feature.id: feature for feature in renamed}


def _merge_file(git: Git, path: str, old: Snapshot, theirs: Snapshot, ours: Snapshot) -> TreeEntry | None:
    """Return the person's file, with those of our changes that don't touch their lines."""
    entries = [side.files.get(path) for side in (theirs, old, ours)]
    if not all(entry and entry.is_file for entry in entries):
        return entries[0]
    with tempfile.TemporaryDirectory() as folder:
        copies = [Path(folder, name) for name in ("person", "base", "work")]
        for copy, content in zip(copies, git.blobs(entry.id for entry in entries if entry), strict=True):
            copy.write_bytes(content or b"")
        done = git.attempt("merge-file", "--ours", "--stdout", *map(str, copies))
    if done.returncode or not entries[0]:
        return entries[0]
    return TreeEntry(entries[0].mode, git.store(done.stdout).id)
