"""All that the report holds, as data."""

import re
import shlex

from pydantic import BaseModel

from overnight.reports.measures import Measures, Point, burn_up, measures
from overnight.reports.report_data import ReportData
from overnight.reports.status import Status, status
from overnight.reports.story import Story, stories
from overnight.reports.timeline import Lane, timeline
from repository.layout import MAP
from repository.text import clip

ABOUT_STARTING = re.compile(r"\b(run|running|start|starting|started|usage|commands)\b", re.IGNORECASE)
SECTION = re.compile(r"^#+ +(.+)\n((?:```(?s:.*?)\n```|(?!#+ ).*\n?)*)", re.MULTILINE)


class Start(BaseModel):
    commands: list[str]
    """They get the branch and set it up."""
    source: str | None = None
    text: str = ""
    """What the project's own docs say about running it."""


class Report(BaseModel):
    status: Status
    measures: Measures
    burn_up: list[Point]
    timeline: list[Lane]
    start: Start
    features: list[Story]


def report(data: ReportData) -> Report:
    now, told = status(data), stories(data, list(data.features.values()))
    lanes = timeline(data, now.last_night)
    now.problems = data.problems
    return Report(
        status=now,
        measures=measures(data, told),
        burn_up=burn_up(data),
        timeline=lanes,
        start=_start(data),
        features=told,
    )


def _start(data: ReportData) -> Start:
    tip = data.tip
    commands = [f"git switch {shlex.quote(data.workspace.branch)}", f"bash {tip.layout.setup}"]
    for source in (MAP, "README.md"):
        for heading, text in SECTION.findall(tip.text(source)[:100_000]):
            if ABOUT_STARTING.search(heading) and text.strip():
                words = re.sub(r"^```.*\n?", "", text, flags=re.MULTILINE).strip()
                return Start(commands=commands, source=source, text=clip(words, 3000))
    whole = tip.text(MAP).strip()
    return Start(commands=commands, source=MAP if whole else None, text=clip(whole, 3000))
