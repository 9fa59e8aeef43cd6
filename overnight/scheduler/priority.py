"""Which features can be started, and in what order."""

import graphlib
from collections.abc import Container

from repository.features import Feature
from repository.snapshot import Snapshot


def is_ready(snapshot: Snapshot, feature: Feature) -> bool:
    passing = snapshot.passing
    return (
        feature.id not in passing and not feature.blocked and all(id in passing for id in feature.depends_on)
    )


def ready(snapshot: Snapshot) -> list[Feature]:
    """The features that can be started, in the list's order."""
    return [feature for feature in snapshot.features.values() if is_ready(snapshot, feature)]


def up_next(
    snapshot: Snapshot, saved: Container[str], *, side_by_side: bool, troubled: Container[str] = ()
) -> list[Feature]:
    """The ready features in the order in which a run starts them.

    Repairs come first. The `troubled` features, which were interrupted run after run, come last, so that they
    don't hold up the others. Of the rest, those with a `saved` job lead, since their work is paid for. Then
    it is the list's order or, when sessions run side by side, whatever unblocks the most.
    """
    features = ready(snapshot)
    weight = unblocks(snapshot) if side_by_side and len(features) > 1 else {}

    def rank(feature: Feature) -> tuple[bool, bool, bool, int]:
        id = feature.id
        return id not in snapshot.proofs, id in troubled, id not in saved, -weight.get(id, 0)

    return sorted(features, key=rank)


def unblocks(snapshot: Snapshot) -> dict[str, int]:
    """How many unfinished features wait for each feature, directly or not."""
    needs = {id: f.depends_on for id, f in snapshot.features.items() if id not in snapshot.passing}
    dependents_first = reversed(list(graphlib.TopologicalSorter(needs).static_order()))
    # Each set of waiting features is an integer with a bit for each, which keeps a long chain cheap.
    waiting: dict[str, int] = {}
    for bit, id in enumerate(dependents_first):
        for dependency in needs.get(id, ()):
            waiting[dependency] = waiting.get(dependency, 0) | waiting.get(id, 0) | 1 << bit
    return {id: bits.bit_count() for id, bits in waiting.items()}
