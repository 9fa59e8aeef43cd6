"""Quality, time and cost, from the figures in the progress file."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from overnight.reports.nights import began
from overnight.reports.report_data import ReportData
from overnight.reports.story import Story

OUTLIER_TIMES, FEWEST_TO_COMPARE = 2, 4
NOTICEABLE = {"cost_usd": 0.01, "seconds": 60, "steps": 5}
"""Twice next to nothing is no outlier."""


class Spread(BaseModel):
    p50: float
    p95: float


class Outlier(BaseModel):
    id: str
    measure: str
    value: float
    times: float
    """Of the median."""


class Point(BaseModel):
    at: datetime
    passing: int


class Measures(BaseModel):
    first_try_rate: float | None
    red_gates: int
    regressions: int
    rejections: int
    flakes: dict[str, int]
    cache_hit_rate: float | None
    per_feature: dict[str, Spread]
    """Cost, time and steps of the features that pass, their failed attempts included."""
    cost_by_phase: dict[str, float]
    outliers: list[Outlier]


def measures(data: ReportData, stories: Sequence[Story]) -> Measures:
    figures = [note.figures for note in data.notes if note.figures]
    tries = [note for note in data.attempts() if note.what != "asked"]
    first = {note.feature: note.what for note in reversed(tries)}
    prompt = sum(each.prompt_tokens for each in figures)
    by_phase: dict[str, float] = {}
    for phase, usd in (pair for each in figures for pair in each.cost_by_phase.items()):
        by_phase[phase] = by_phase.get(phase, 0) + usd
    built = [story for story in stories if story.state == "passing" and story.steps]
    spreads = {name: _spread([getattr(story, name) for story in built]) for name in NOTICEABLE if built}
    return Measures(
        first_try_rate=list(first.values()).count("landed") / len(first) if first else None,
        red_gates=sum(each.red_gates for each in figures),
        regressions=sum(each.regressions for each in figures),
        rejections=sum(each.rejections for each in figures),
        flakes=dict(Counter(test for each in figures for test in each.flakes).most_common()),
        cache_hit_rate=sum(each.cached_tokens for each in figures) / prompt if prompt else None,
        per_feature=spreads,
        cost_by_phase={phase: round(usd, 4) for phase, usd in by_phase.items()},
        outliers=_outliers(stories, spreads) if len(built) >= FEWEST_TO_COMPARE else [],
    )


def _spread(values: list[float]) -> Spread:
    """By nearest rank, so each figure is one that a feature really had."""
    values.sort()
    p50, p95 = (values[math.ceil(share * len(values)) - 1] for share in (0.5, 0.95))
    return Spread(p50=p50, p95=p95)


def _outliers(stories: Sequence[Story], spreads: dict[str, Spread]) -> list[Outlier]:
    found = [
        Outlier(id=story.id, measure=name, value=value, times=round(value / usual.p50, 1))
        for name, usual in spreads.items()
        for story in stories
        if usual.p50 and (value := getattr(story, name)) >= max(OUTLIER_TIMES * usual.p50, NOTICEABLE[name])
    ]
    return sorted(found, key=lambda outlier: -outlier.times)


def burn_up(data: ReportData) -> list[Point]:
    """How many of today's features passed, at each change."""
    passing: set[str] = set()
    points = [Point(at=began(note), passing=0) for note in data.notes[:1]]
    for note in data.notes:
        if note.feature in data.features and note.what in ("landed", "proved", "reopened"):
            passing.discard(note.feature) if note.what == "reopened" else passing.add(note.feature)
            points.append(Point(at=note.at, passing=len(passing)))
    # A person's edit reopens a feature without an entry.
    if points and len(passing) != len(data.tip.passing):
        points.append(Point(at=data.notes[-1].at, passing=len(data.tip.passing)))
    return points
