"""The report as one HTML page, which loads nothing and runs no script but its own."""

import base64
import secrets
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

from overnight import format as words
from overnight.reports import phrases
from overnight.reports.graph import places
from overnight.reports.history import diffs
from overnight.reports.report import Report
from overnight.reports.report_data import ReportData
from repository.text import clip, line, plain

ASSETS = Path(__file__).with_name("assets")
DIFF_CHARACTERS, ALL_DIFFS_CHARACTERS = 60_000, 12_000_000
PICTURES_EACH, ALL_PICTURES_BYTES = 3, 12_000_000


def page(data: ReportData, report: Report) -> str:
    environment = Environment(
        loader=FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    nonce, outliers = secrets.token_hex(16), defaultdict(list)
    for outlier in report.measures.outliers:
        outliers[outlier.id].append(outlier)
    html = environment.get_template("page.html").render(
        dict(report),
        words=words,
        phrases=phrases,
        made=datetime.now(UTC),
        nonce=nonce,
        names={story.id: story.name for story in report.features},
        outliers=outliers,
        diffs=_diffs(data, report),
        pictures=_pictures(data, report),
        data=_chart_data(data, report),
        style=Markup((ASSETS / "page.css").read_text("utf-8")),
        script=Markup((ASSETS / "page.js").read_text("utf-8")),
    )
    # The library goes in last: its source holds control characters that have to stay.
    return plain(html).replace("<!-- charts -->", f'<script nonce="{nonce}">{get_plotlyjs()}</script>', 1)


def _diffs(data: ReportData, report: Report) -> dict[str, str]:
    landed = {c.commit: None for story in report.features for c in story.commits if "Feature" in c.trailers}
    size = min(DIFF_CHARACTERS, ALL_DIFFS_CHARACTERS // (len(landed) or 1))
    return {commit: clip(patch, size) for commit, patch in diffs(data.tip, list(landed)).items()}


def _pictures(data: ReportData, report: Report) -> dict[str, list[str]]:
    """The last pictures that each feature's agents looked at, as data URLs. The newest get the room."""
    owners = {session: story.id for story in report.features for session in story.sessions}
    folder = data.git.traces
    paths = [*folder.glob("*.png"), *folder.glob("*.jpeg")]
    found: dict[str, list[str]] = defaultdict(list)
    room = ALL_PICTURES_BYTES
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime):
        id = owners.get(path.stem.rpartition("-")[0])
        if id and len(found[id]) < PICTURES_EACH and path.stat().st_size <= room:
            content = path.read_bytes()
            room -= len(content)
            found[id].insert(0, f"data:image/{path.suffix[1:]};base64,{base64.b64encode(content).decode()}")
    return found


def _chart_data(data: ReportData, report: Report) -> dict[str, Any]:
    spots = places(data.features)
    costly = {outlier.id for outlier in report.measures.outliers if outlier.measure == "cost_usd"}
    return {
        "burnUp": [(point.at.timestamp(), point.passing) for point in report.burn_up],
        "phases": report.measures.cost_by_phase,
        "lanes": [lane.model_dump() for lane in report.timeline],
        "features": [
            {
                "id": story.id,
                "name": line(story.name, 80),
                "state": story.state,
                "needs": story.depends_on,
                "place": spots[story.id],
                "cost": story.cost_usd,
                "outlier": story.id in costly,
            }
            for story in report.features
        ],
    }
