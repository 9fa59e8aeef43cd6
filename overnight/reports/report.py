"""Computes what `overnight report` shows: metrics, a burn-up chart, a timeline, and how to run it all."""

import math
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from harness.trace import Event
from overnight.reports.data import ReportData, sessions_of, started_at
from overnight.reports.show import FeatureReport, feature_reports
from overnight.reports.status import ProjectStatus, project_status
from repository.layout import MAP
from repository.text import clip

OUTLIER_RATIO, MIN_FEATURES_FOR_OUTLIERS = 2, 4
OUTLIER_MINIMUMS = {"cost_usd": 0.01, "seconds": 60, "steps": 5}
"""The metrics of a feature, each with the value below which it is never an outlier."""
RUNNING_HEADING = re.compile(r"\b(run|running|start|starting|started|usage|commands)\b", re.IGNORECASE)
MARKDOWN_SECTION = re.compile(r"^#+ +(.+)\n((?:```(?s:.*?)\n```|(?!#+ ).*\n?)*)", re.MULTILINE)


class Percentiles(BaseModel):
    p50: float
    p95: float


class Outlier(BaseModel):
    id: str
    measure: str
    value: float
    times: float
    """The value divided by the median."""


class ProjectMetrics(BaseModel):
    first_try_rate: float | None
    red_gates: int
    regressions: int
    rejections: int
    flakes: dict[str, int]
    cache_hit_rate: float | None
    per_feature: dict[str, Percentiles]
    """The cost, time and steps of the features that pass, including their failed attempts."""
    cost_by_phase: dict[str, float]
    outliers: list[Outlier]


class BurnUpPoint(BaseModel):
    at: datetime
    passing: int


class PhaseSpan(BaseModel):
    phase: str
    start: float
    end: float
    cost_usd: float = 0.0


class SessionTimeline(BaseModel):
    session: str
    id: str
    outcome: str
    spans: list[PhaseSpan]


class GettingStarted(BaseModel):
    commands: list[str]
    """The commands that check out the branch and set it up."""
    source: str | None = None
    text: str = ""
    """What the file `source` says about running the project."""


class ProjectReport(BaseModel):
    """What `report --json` prints. docs/morning.md describes each field."""

    status: ProjectStatus
    measures: ProjectMetrics
    burn_up: list[BurnUpPoint]
    timeline: list[SessionTimeline]
    start: GettingStarted
    features: list[FeatureReport]


def build_report(data: ReportData) -> ProjectReport:
    features = feature_reports(data, list(data.features.values()))
    # The timeline comes before the status, which lists the damaged traces that it finds.
    timeline = _timeline(data)
    return ProjectReport(
        status=project_status(data),
        measures=_metrics(data, features),
        burn_up=_burn_up(data),
        timeline=timeline,
        start=_getting_started(data),
        features=features,
    )


def _metrics(data: ReportData, features: Sequence[FeatureReport]) -> ProjectMetrics:
    stats = [entry.figures for entry in data.entries if entry.figures]
    first_results = {entry.feature: entry.what for entry in reversed(data.attempts) if entry.what != "asked"}
    landed_at_once = list(first_results.values()).count("landed")
    prompt_tokens = sum(each.prompt_tokens for each in stats)
    by_phase: dict[str, float] = defaultdict(float)
    for each in stats:
        for phase, usd in each.cost_by_phase.items():
            by_phase[phase] += usd
    built = [feature for feature in features if feature.state == "passing" and feature.steps]
    per_feature = {name: percentiles([getattr(f, name) for f in built]) for name in OUTLIER_MINIMUMS if built}
    return ProjectMetrics(
        first_try_rate=landed_at_once / len(first_results) if first_results else None,
        red_gates=sum(each.red_gates for each in stats),
        regressions=sum(each.regressions for each in stats),
        rejections=sum(each.rejections for each in stats),
        flakes=dict(Counter(test for each in stats for test in each.flakes).most_common()),
        cache_hit_rate=sum(each.cached_tokens for each in stats) / prompt_tokens if prompt_tokens else None,
        per_feature=per_feature,
        cost_by_phase={phase: round(usd, 4) for phase, usd in by_phase.items()},
        outliers=_outliers(features, per_feature) if len(built) >= MIN_FEATURES_FOR_OUTLIERS else [],
    )


def percentiles(values: list[float]) -> Percentiles:
    """Use the nearest rank, so that each result is a value that a feature really had."""
    ordered = sorted(values)
    p50, p95 = (ordered[math.ceil(share * len(ordered)) - 1] for share in (0.5, 0.95))
    return Percentiles(p50=p50, p95=p95)


def _outliers(features: Sequence[FeatureReport], per_feature: dict[str, Percentiles]) -> list[Outlier]:
    outliers = []
    for name, usual in per_feature.items():
        threshold = max(OUTLIER_RATIO * usual.p50, OUTLIER_MINIMUMS[name])
        for feature in features:
            value = getattr(feature, name)
            if usual.p50 and value >= threshold:
                times = round(value / usual.p50, 1)
                outliers.append(Outlier(id=feature.id, measure=name, value=value, times=times))
    return sorted(outliers, key=lambda outlier: -outlier.times)


def _burn_up(data: ReportData) -> list[BurnUpPoint]:
    """Count how many of the features that are on the list now passed after each change."""
    if not data.entries:
        return []
    passing: set[str] = set()
    points = [BurnUpPoint(at=started_at(data.entries[0]), passing=0)]
    for entry in data.entries:
        if entry.feature in data.features and entry.what in ("landed", "proved", "reopened"):
            if entry.what == "reopened":
                passing.discard(entry.feature)
            else:
                passing.add(entry.feature)
            points.append(BurnUpPoint(at=entry.at, passing=len(passing)))
    # A user's edit can reopen a feature without an entry in the progress file.
    if len(passing) != len(data.tip.passing):
        points.append(BurnUpPoint(at=data.entries[-1].at, passing=len(data.tip.passing)))
    return points


def _timeline(data: ReportData) -> list[SessionTimeline]:
    """List the last run's sessions. If it had none, list those of the run before it."""
    run = data.last_run
    if run and run.sessions:
        start, sessions = run.started.timestamp(), run.sessions
        entries = [entry for entry in data.attempts if entry.at >= run.started]
    else:
        start, sessions, entries = 0, [], data.recent_attempts
    outcomes = {session: entry.what for entry in entries for session in sessions_of([entry])}
    rows = []
    for session in dict.fromkeys([*sessions, *outcomes]):
        # The trace of a resumed session also holds events from earlier runs.
        if events := [event for event in data.events(session) if event.at >= start]:
            outcome, spans = outcomes.get(session, "unfinished"), phase_spans(events)
            rows.append(SessionTimeline(session=session, id=events[0].feature, outcome=outcome, spans=spans))
    # A session without a trace in this clone is drawn as one span.
    traced = {row.session for row in rows}
    for entry in entries:
        stats = entry.figures
        if stats and stats.sessions and traced.isdisjoint(stats.sessions):
            began, ended = started_at(entry).timestamp(), entry.at.timestamp()
            spans = [PhaseSpan(phase="Session", start=began, end=ended, cost_usd=stats.cost_usd)]
            rows.append(
                SessionTimeline(session=stats.sessions[-1], id=entry.feature, outcome=entry.what, spans=spans)
            )
    return sorted(rows, key=lambda row: row.spans[0].start)


def phase_spans(events: Sequence[Event]) -> list[PhaseSpan]:
    """Merge consecutive events of one phase into a span. A span lasts until the next one begins."""
    spans: list[PhaseSpan] = []
    for event in events:
        named = {"start": "Setup", "gate": "Gate", "wait": "Waiting"}.get(event.kind, event.phase)
        phase = named or (spans[-1].phase if spans else "Setup")
        if spans and event.kind != "start":
            spans[-1].end = max(spans[-1].end, event.at)
        if not spans or spans[-1].phase != phase or event.kind == "start":
            spans.append(PhaseSpan(phase=phase, start=event.at, end=event.at))
        spans[-1].end = max(spans[-1].end, event.at + event.seconds)
        spans[-1].cost_usd += event.cost_usd
    return spans


def _getting_started(data: ReportData) -> GettingStarted:
    """Find the section of the project's docs on running it. Without one, quote the start of its map."""
    tip = data.tip
    commands = [f"git switch {shlex.quote(data.workspace.branch)}", f"bash {tip.layout.setup}"]
    for source in (MAP, "README.md"):
        for heading, text in MARKDOWN_SECTION.findall(tip.text(source)[:100_000]):
            if RUNNING_HEADING.search(heading) and text.strip():
                unfenced = re.sub(r"^```.*\n?", "", text, flags=re.MULTILINE).strip()
                return GettingStarted(commands=commands, source=source, text=clip(unfenced, 3000))
    whole = tip.text(MAP).strip()
    return GettingStarted(commands=commands, source=MAP if whole else None, text=clip(whole, 3000))
