"""Where the project stands."""

import math
from collections import Counter
from datetime import datetime

from pydantic import BaseModel

from gate.baseline import Baseline
from overnight.locks import is_running
from overnight.reports.board import Activity
from overnight.reports.ledger import Ledger, cost
from overnight.reports.needs import Need, needs, stale_spec
from overnight.reports.nights import Night, last_night, latest_run
from overnight.reports.running import activities, begun
from overnight.run.picking import ready
from overnight.run.summary import Item
from overnight.schedule.entry import next_run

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


def status(ledger: Ledger) -> Status:
    tip, state = ledger.tip, ledger.git.state
    states = Counter(map(ledger.state, ledger.features.values()))
    running = is_running(state)
    run = latest_run(state, ledger.problems)
    night = last_night(ledger, run)
    sessions = activities(state, run) if running else []
    busy = {activity.id for activity in sessions}
    next_up = [f for f in ready(tip, side_by_side=ledger.home.settings.jobs > 1) if f.id not in busy]
    paid_for = begun(state)
    next_up.sort(key=lambda feature: (feature.id not in tip.proofs, feature.id not in paid_for))
    baseline = Baseline.load(state)
    return Status(
        project=ledger.name,
        branch=ledger.home.branch,
        commit=tip.commit,
        needs=[*needs(ledger, night), *stale_spec(ledger)],
        total=len(ledger.features),
        passing=states["passing"],
        ready=states["ready"],
        waiting=states["waiting"],
        blocked=states["blocked"],
        up_next=[Item(id=feature.id, name=feature.name) for feature in next_up[:UP_NEXT]],
        cost_usd=round(sum(map(cost, ledger.notes)), 4),
        uncommitted_usd=round(sum(e.cost_usd for id in ledger.uncommitted for e in ledger.events(id)), 4),
        own_tests=baseline,
        last_night=night,
        running=running,
        sessions=sessions,
        next_run=next_run(ledger.git.root),
        estimate=_estimate(ledger, len(ledger.features) - states["passing"]),
        problems=ledger.problems,
    )


def _estimate(ledger: Ledger, left: int) -> Estimate | None:
    """At the mean so far, failed attempts included. A night ends with its budget, or after eight hours."""
    attempts, settings = list(ledger.attempts()), ledger.home.settings
    landed = len({note.feature for note in attempts if note.what == "landed"})
    if not (left and landed):
        return None
    usd = sum(map(cost, attempts)) / landed * left
    seconds = sum(note.figures.seconds for note in attempts if note.figures) / landed * left
    nights = max(usd / settings.budget.run_usd, seconds / settings.jobs / NIGHT_SECONDS, 1)
    return Estimate(cost_usd=round(usd, 2), nights=math.ceil(nights), based_on=landed)
