"""Where each feature stands in the drawing of the graph: to the right of all that it depends on."""

import graphlib
import math
from collections import defaultdict
from collections.abc import Mapping

from repository.features import Feature


def places(features: Mapping[str, Feature]) -> dict[str, tuple[float, float]]:
    needs = {id: feature.depends_on for id, feature in features.items()}
    depth: dict[str, int] = {}
    for id in graphlib.TopologicalSorter(needs).static_order():
        depth[id] = max((depth[other] + 1 for other in needs[id]), default=0)
    layers = defaultdict(list)
    for id in features:
        layers[depth[id]].append(id)
    tallest = max(8, round(math.sqrt(len(features))))
    found: dict[str, tuple[float, float]] = {}
    x = 0
    for _, layer in sorted(layers.items()):
        # Near what it depends on, so that few lines cross.
        layer.sort(key=lambda id: sum(found[other][1] for other in needs[id]) / (len(needs[id]) or 1))
        columns = math.ceil(len(layer) / tallest)
        rows = math.ceil(len(layer) / columns)
        for number, id in enumerate(layer):
            found[id] = (x + number % columns, number // columns - (rows - 1) / 2)
        x += columns + 1
    return found
