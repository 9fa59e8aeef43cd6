"""Where the project stands."""

import math
from collections import Counter
from datetime import datetime

from pydantic import BaseModel

from gate.baseline import Baseline
from overnight.locks import is_running
from overnight.reports.board import Activity
from overnight.reports.needs import Need, needs, stale_spec
from overnight.reports.nights import Night, last_night, latest_run
from overnight.reports.report_data import ReportData, cost
from overnight.reports.running import activities, begun
from overnight.schedule.entry import next_run
from overnight.scheduler.priority import ready
from overnight.summary import Item

NIGHT_SECONDS = 8 * 3600
UP_NEXT = 3


class Estimate(BaseModel):
    cost_usd: float
    nights: int
    based_on: int
    """Features that have landed."""


class Status(BaseModel):
    project: str
    branch: str
    commit: str
    needs: list[Need]
    total: int
    passing: int
    ready: int
    waiting: int
    blocked: int
    up_next: list[Item]
    cost_usd: float
    uncommitted_usd: float
    own_tests: Baseline | None
    last_night: Night | None
    running: bool
    sessions: list[Activity]
    next_run: datetime | None
    estimate: Estimate | None
    problems: list[str]


def status(data: ReportData) -> Status:
    tip, state = data.tip, data.git.state
    states = Counter(map(data.state, data.features.values()))
    running = is_running(state)
    run = latest_run(state, data.problems)
    night = last_night(data, run)
    sessions = activities(state, run) if running else []
    busy = {activity.id for activity in sessions}
    next_up = [f for f in ready(tip, side_by_side=data.workspace.settings.jobs > 1) if f.id not in busy]
    paid_for = begun(state)
    next_up.sort(key=lambda feature: (feature.id not in tip.proofs, feature.id not in paid_for))
    baseline = Baseline.load(state)
    return Status(
        project=data.name,
        branch=data.workspace.branch,
        commit=tip.commit,
        needs=[*needs(data, night), *stale_spec(data)],
        total=len(data.features),
        passing=states["passing"],
        ready=states["ready"],
        waiting=states["waiting"],
        blocked=states["blocked"],
        up_next=[Item(id=feature.id, name=feature.name) for feature in next_up[:UP_NEXT]],
        cost_usd=round(sum(map(cost, data.notes)), 4),
        uncommitted_usd=round(sum(e.cost_usd for id in data.uncommitted for e in data.events(id)), 4),
        own_tests=baseline,
        last_night=night,
        running=running,
        sessions=sessions,
        next_run=next_run(data.git.root),
        estimate=_estimate(data, len(data.features) - states["passing"]),
        problems=data.problems,
    )


def _estimate(data: ReportData, left: int) -> Estimate | None:
    """At the mean so far, failed attempts included. A night ends with its budget, or after eight hours."""
    attempts, settings = list(data.attempts()), data.workspace.settings
    landed = len({note.feature for note in attempts if note.what == "landed"})
    if not (left and landed):
        return None
    usd = sum(map(cost, attempts)) / landed * left
    seconds = sum(note.figures.seconds for note in attempts if note.figures) / landed * left
    nights = max(usd / settings.budget.run_usd, seconds / settings.jobs / NIGHT_SECONDS, 1)
    return Estimate(cost_usd=round(usd, 2), nights=math.ceil(nights), based_on=landed)
