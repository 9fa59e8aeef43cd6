"""Which feature is next."""

import graphlib

from repository.features import Feature
from repository.snapshot import Snapshot


def ready(project: Snapshot, *, side_by_side: bool) -> list[Feature]:
    """The features that can be started, best first.

    Repairs come first. Then it is the list's order or, with several jobs, what unblocks the most.
    """
    passing = project.passing
    open = [
        feature
        for feature in project.features.values()
        if feature.id not in passing
        and not feature.blocked
        and all(id in passing for id in feature.depends_on)
    ]
    weight = unblocks(project) if side_by_side and len(open) > 1 else {}
    return sorted(open, key=lambda feature: (feature.id not in project.proofs, -weight.get(feature.id, 0)))


def unblocks(project: Snapshot) -> dict[str, int]:
    """How many unfinished features wait for each, directly or not."""
    needs = {id: f.depends_on for id, f in project.features.items() if id not in project.passing}
    waiting: dict[str, int] = {}
    for bit, id in enumerate(reversed(list(graphlib.TopologicalSorter(needs).static_order()))):
        for dependency in needs.get(id, ()):
            waiting[dependency] = waiting.get(dependency, 0) | waiting.get(id, 0) | 1 << bit
    return {id: bits.bit_count() for id, bits in waiting.items()}
