"""Renders the report as one HTML page, which loads nothing and runs no script but its own."""

import base64
import graphlib
import math
import re
import secrets
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

from overnight import format
from overnight.reports.data import ReportData, sessions_of
from overnight.reports.report import ProjectReport
from repository.features import Feature
from repository.git import decode
from repository.layout import is_lock_file
from repository.snapshot import Snapshot
from repository.text import clip, line, plain

ASSETS = Path(__file__).with_name("assets")
MAX_DIFF_CHARACTERS, MAX_TOTAL_DIFF_CHARACTERS = 60_000, 12_000_000
MAX_PICTURES_PER_FEATURE, MAX_TOTAL_PICTURE_BYTES = 3, 12_000_000


def render_page(data: ReportData, report: ProjectReport) -> str:
    environment = Environment(
        loader=FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    nonce = secrets.token_hex(16)
    outliers = defaultdict(list)
    for outlier in report.measures.outliers:
        outliers[outlier.id].append(outlier)
    html = environment.get_template("page.html").render(
        dict(report),
        format=format,
        made=datetime.now(UTC),
        nonce=nonce,
        names={feature.id: feature.name for feature in report.features},
        outliers=outliers,
        diffs=_diffs(data, report),
        pictures=_pictures(data, report),
        data=_chart_data(data, report),
        style=Markup((ASSETS / "page.css").read_text("utf-8")),
        script=Markup((ASSETS / "page.js").read_text("utf-8")),
    )
    # Plotly is inserted last, because its source holds control characters that `plain` would remove.
    return plain(html).replace("<!-- charts -->", f'<script nonce="{nonce}">{get_plotlyjs()}</script>', 1)


def _diffs(data: ReportData, report: ProjectReport) -> dict[str, str]:
    """Return the patch of each commit that landed a feature, cut so that the page stays small."""
    commits = (commit for feature in report.features for commit in feature.commits)
    landed = list(dict.fromkeys(each.commit for each in commits if "Feature" in each.trailers))
    size = min(MAX_DIFF_CHARACTERS, MAX_TOTAL_DIFF_CHARACTERS // max(len(landed), 1))
    return {commit: clip(patch, size) for commit, patch in _patches(data.tip, landed).items()}


def _patches(tip: Snapshot, commits: list[str]) -> dict[str, str]:
    """Return each commit's patch, without Overnight's records or the text of generated and large files."""
    output = tip.git.output(
        *("-c", "core.bigFileThreshold=256k", "diff-tree", "--stdin", "-r", "-p", "-M"),
        *("--no-ext-diff", "--no-textconv", "--", *(f":!{path}" for path in tip.layout.record_paths)),
        input="".join(f"{commit}\n" for commit in commits).encode(),
    )
    # A line with only a commit id precedes each patch. The patch's own lines all have a prefix.
    _, *parts = re.split(r"\n([0-9a-f]{40,64})(?=\n)", "\n" + decode(output))
    return {
        commit: without_generated_text(patch).strip("\n")
        for commit, patch in zip(parts[::2], parts[1::2], strict=True)
    }


def without_generated_text(patch: str) -> str:
    """Keep only the heading of each lock file and minified script in a patch."""
    kept = []
    for file_diff in re.split(r"\n(?=diff --git )", patch):
        heading = file_diff.partition("\n")[0]
        path = heading.rpartition(" b/")[2]
        kept.append(heading if is_lock_file(path) or path.endswith(".min.js") else file_diff)
    return "\n".join(kept)


def _pictures(data: ReportData, report: ProjectReport) -> dict[str, list[str]]:
    """Return the last pictures that each feature's agents saw, as data URLs. The newest are kept first."""
    owners = {session: each.id for each in report.features for session in sessions_of(each.history)}
    folder = data.git.traces
    paths = [*folder.glob("*.png"), *folder.glob("*.jpeg")]
    pictures: dict[str, list[str]] = defaultdict(list)
    bytes_left = MAX_TOTAL_PICTURE_BYTES
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime):
        id = owners.get(path.stem.rpartition("-")[0])
        if id and len(pictures[id]) < MAX_PICTURES_PER_FEATURE and path.stat().st_size <= bytes_left:
            content = path.read_bytes()
            bytes_left -= len(content)
            pictures[id].insert(
                0, f"data:image/{path.suffix[1:]};base64,{base64.b64encode(content).decode()}"
            )
    return pictures


def _chart_data(data: ReportData, report: ProjectReport) -> dict[str, Any]:
    positions = graph_layout(data.features)
    costly = {outlier.id for outlier in report.measures.outliers if outlier.measure == "cost_usd"}
    return {
        "burnUp": [(point.at.timestamp(), point.passing) for point in report.burn_up],
        "phases": report.measures.cost_by_phase,
        "lanes": [row.model_dump() for row in report.timeline],
        "features": [
            {
                "id": feature.id,
                "name": line(feature.name, 80),
                "state": feature.state,
                "needs": feature.depends_on,
                "place": positions[feature.id],
                "cost": feature.cost_usd,
                "outlier": feature.id in costly,
            }
            for feature in report.features
        ],
    }


def graph_layout(features: Mapping[str, Feature]) -> dict[str, tuple[float, float]]:
    """Give each feature a position in the graph, to the right of all that it depends on."""
    needs = {id: feature.depends_on for id, feature in features.items()}
    depth: dict[str, int] = {}
    for id in graphlib.TopologicalSorter(needs).static_order():
        depth[id] = max((depth[other] + 1 for other in needs[id]), default=0)
    layers = defaultdict(list)
    for id in features:
        layers[depth[id]].append(id)
    max_rows = max(8, round(math.sqrt(len(features))))
    positions: dict[str, tuple[float, float]] = {}
    x = 0
    for _, layer in sorted(layers.items()):
        # Each feature is placed near its dependencies, so that few lines cross.
        layer.sort(key=lambda id: sum(positions[other][1] for other in needs[id]) / (len(needs[id]) or 1))
        columns = math.ceil(len(layer) / max_rows)
        rows = math.ceil(len(layer) / columns)
        for number, id in enumerate(layer):
            positions[id] = (x + number % columns, number // columns - (rows - 1) / 2)
        x += columns + 1
    return positions
