"""`overnight status`: what needs the user, how far the project is, and what the last run did."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import BaseModel

from coding_agent.job import saved_jobs
from gate.baseline import Baseline
from gate.withdrawal import awaited, drop_command
from overnight.exits import INTERRUPTED
from overnight.format import ACTION_TITLES, clock, counted, dollars, duration
from overnight.locks import is_running
from overnight.reports.data import LastRun, ReportData, total_cost
from overnight.reports.live import SessionActivity
from overnight.reports.terminal import Screen, progress_bar
from overnight.reports.watch import running_sessions
from overnight.schedule.entry import next_run
from overnight.scheduler.priority import unblocks, up_next
from overnight.spec_source import spec_changed
from overnight.summary import Item
from repository.features import Feature
from repository.text import line

NIGHT_SECONDS = 8 * 3600
AMENDMENTS_LISTED_FOR = timedelta(days=7)
MAX_UP_NEXT, MAX_ACTIONS, MAX_RESULTS = 3, 6, 5


class ActionItem(BaseModel):
    """Something that needs the user, with the command to type."""

    kind: Literal["run", "tests", "spec", "question", "approval", "blocked", "amendment"]
    id: str = ""
    name: str = ""
    text: str
    command: str
    holds_up: int = 0
    """How many unfinished features depend on this one, directly or not."""


class Forecast(BaseModel):
    """What it will take to finish the list."""

    cost_usd: float
    nights: int
    based_on: int
    """How many features have landed."""


class ProjectStatus(BaseModel):
    """What `status --json` prints. docs/morning.md describes each field."""

    project: str
    branch: str
    commit: str
    needs: list[ActionItem]
    total: int
    passing: int
    ready: int
    waiting: int
    blocked: int
    up_next: list[Item]
    cost_usd: float
    uncommitted_usd: float
    own_tests: Baseline | None
    last_night: LastRun | None
    running: bool
    sessions: list[SessionActivity]
    next_run: datetime | None
    estimate: Forecast | None
    problems: list[str]


def project_status(data: ReportData) -> ProjectStatus:
    state = data.git.state
    counts = Counter(map(data.status_of, data.features.values()))
    running = is_running(state)
    sessions = running_sessions(state) if running else []
    uncommitted = [event.cost_usd for session in data.uncommitted_sessions for event in data.events(session)]
    return ProjectStatus(
        project=data.project_name,
        branch=data.workspace.branch,
        commit=data.tip.commit,
        needs=list(_action_items(data)),
        total=len(data.features),
        passing=counts["passing"],
        ready=counts["ready"],
        waiting=counts["waiting"],
        blocked=counts["blocked"],
        up_next=_up_next(data, busy={activity.id for activity in sessions}),
        cost_usd=total_cost(data.entries),
        uncommitted_usd=round(sum(uncommitted), 4),
        own_tests=Baseline.load(state),
        last_night=data.last_run,
        running=running,
        sessions=sessions,
        next_run=next_run(data.git.root),
        estimate=_forecast(data, remaining=len(data.features) - counts["passing"]),
        problems=data.problems,
    )


def _up_next(data: ReportData, busy: set[str]) -> list[Item]:
    saved = {job.feature.id for job in saved_jobs(data.git.state)}
    features = up_next(data.tip, saved, side_by_side=data.workspace.settings.jobs > 1)
    return [Item(id=f.id, name=f.name) for f in features if f.id not in busy][:MAX_UP_NEXT]


def _forecast(data: ReportData, remaining: int) -> Forecast | None:
    """Extrapolate from the mean so far, which includes failed attempts."""
    attempts, settings = data.attempts, data.workspace.settings
    landed = len({entry.feature for entry in attempts if entry.what == "landed"})
    if not remaining or not landed:
        return None
    usd = total_cost(attempts) / landed * remaining
    seconds = sum(entry.figures.seconds for entry in attempts if entry.figures) / landed * remaining
    # A night ends when its budget is spent, or after eight hours.
    nights = max(usd / settings.budget.run_usd, seconds / settings.jobs / NIGHT_SECONDS, 1)
    return Forecast(cost_usd=round(usd, 2), nights=math.ceil(nights), based_on=landed)


def _action_items(data: ReportData) -> Iterator[ActionItem]:
    """Yield all that needs the user, the most urgent first."""
    run, baseline = data.last_run, Baseline.load(data.git.state)
    tests_problem = baseline.text() if baseline and baseline.problem else None
    if tests_problem:
        yield ActionItem(kind="tests", text=tests_problem, command="overnight doctor")
    # A run that stopped for the tests, or for blocked features, is covered by their items.
    if run and run.status not in (0, INTERRUPTED) and not run.all_blocked and run.stopped != tests_problem:
        yield ActionItem(kind="run", text=run.stopped, command="overnight run")
    yield from feature_action_items(data, run.started if run else None)
    if not data.damaged and spec_changed(data.workspace):
        text = "No run builds the change until the list is planned again."
        yield ActionItem(kind="spec", text=text, command="overnight replan")


def feature_action_items(data: ReportData, run_started: datetime | None = None) -> list[ActionItem]:
    """List the blocked features, and then the amendments of the past week and of the last run."""
    blocked = [feature for feature in data.features.values() if data.status_of(feature) == "blocked"]
    dependents = unblocks(data.tip) if blocked else {}
    items = [_blocked_item(data, feature, dependents.get(feature.id, 0)) for feature in blocked]
    items.sort(key=lambda item: (item.kind == "blocked", -item.holds_up))
    week_ago = datetime.now(UTC) - AMENDMENTS_LISTED_FOR
    return [*items, *_amendment_items(data, since=min(week_ago, run_started or week_ago))]


def _blocked_item(data: ReportData, feature: Feature, holds_up: int) -> ActionItem:
    id = feature.id
    endings = [entry.what for entry in data.entries_by_feature[id] if entry.what in ("asked", "failed")]
    if withdrawn := [other for other in awaited(feature) if other in data.features]:
        kind, command = "question", drop_command(withdrawn)
    elif feature.awaiting:
        kind, command = "approval", f"overnight answer {id} yes"
    elif endings and endings[-1] == "asked":
        kind, command = "question", f'overnight answer {id} "..."'
    else:
        kind, command = "blocked", f"overnight retry {id}"
    return ActionItem(
        kind=kind, id=id, name=feature.name, text=feature.blocked or "", command=command, holds_up=holds_up
    )


def _amendment_items(data: ReportData, since: datetime) -> Iterator[ActionItem]:
    recent = {entry.feature for entry in data.entries if entry.what == "landed" and entry.at >= since}
    for id, proof in data.tip.proofs.items():
        texts = [
            f"{amendment.by} amended {amendment.file or path}: {amendment.reason}"
            for path, check in proof.checks.items()
            for amendment in check.amendments
            if amendment.by in recent
        ]
        if id in recent:
            texts += [f"{id} amended {path}: {reason}" for path, reason in proof.amended.items()]
        if texts:
            name, text = data.features[id].name, "\n".join(dict.fromkeys(texts))
            yield ActionItem(kind="amendment", id=id, name=name, text=text, command=f"overnight show {id}")


def print_status(status: ProjectStatus) -> None:
    """Print the status on one screen, with what needs the user at the top."""
    screen = Screen()
    screen.problems(status.problems)
    _print_action_items(screen, status.needs)
    _print_progress(screen, status)
    if status.last_night:
        _print_last_run(screen, status.last_night, status)
    if status.running:
        screen.heading("Running", ("  overnight watch", "cyan"))
        for each in status.sessions:
            doing = f"{each.phase}, step {each.step}, {dollars(each.cost_usd)}"
            screen.row((f"{each.id} ", "bold"), f"{line(each.name, 40)}  ", (doing, "dim"), indent=2)
    _print_next(screen, status)


def _print_action_items(screen: Screen, items: list[ActionItem]) -> None:
    if not items:
        screen.row(("Nothing needs you.", "bold green"))
        return
    screen.row((f"Needs you ({len(items)})", "bold yellow"))
    for item in items[:MAX_ACTIONS]:
        holds = f" (holds up {item.holds_up})" if item.holds_up else ""
        colour = "red" if item.kind in ("run", "blocked") else "yellow"
        label = f"{ACTION_TITLES[item.kind]}{holds}: "
        screen.row((label, colour), (f"{item.id} {item.name}", "bold"), indent=2)
        hint = f" (more: overnight show {item.id})" if item.id else ""
        screen.paragraph(item.text, indent=4, max_lines=3 if item.kind == "blocked" else 8, hint=hint)
        screen.verbatim(f"$ {item.command}", "cyan", indent=4)
    for kind, title in ACTION_TITLES.items():
        if rest := [item.id for item in items[MAX_ACTIONS:] if item.kind == kind]:
            screen.row((f"{title}, {len(rest)} more: ", "yellow"), ", ".join(rest[:40]), indent=2)
    if len(items) > MAX_ACTIONS:
        screen.row("All of them: ", ("overnight report", "cyan"), indent=2)


def _print_progress(screen: Screen, status: ProjectStatus) -> None:
    screen.heading(status.project, (f" on {status.branch}", "dim"))
    passing = f"  {status.passing:,} of {counted(status.total, 'feature')} pass"
    screen.row(*progress_bar(status.passing, status.total, 30), passing, indent=2)
    counts = {"ready": status.ready, "waiting on others": status.waiting, "blocked": status.blocked}
    unfinished = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
    spent = f"{dollars(status.cost_usd + status.uncommitted_usd)} spent in all."
    screen.paragraph(f"{unfinished}. {spent}" if unfinished else spent)
    # A problem with the tests was already printed as an action item.
    if status.own_tests and not status.own_tests.problem:
        screen.paragraph(status.own_tests.text(), max_lines=6)


def _print_last_run(screen: Screen, run: LastRun, status: ProjectStatus) -> None:
    took = f", {duration((run.ended - run.started).total_seconds())}" if run.ended else ""
    under_way = status.running and not run.ended
    screen.heading("This run" if under_way else "Last run", (f"  {clock(run.started)}{took}", "dim"))
    counts = [f"{len(run.landed):,} landed"]
    if run.failed:
        counts.append(counted(len(run.failed), "failed attempt"))
    if run.asked:
        counts.append(counted(len(run.asked), "question"))
    budget = f" of {dollars(run.budget_usd)}" if run.budget_usd else ""
    screen.paragraph(f"{', '.join(counts)}. Spent {dollars(run.cost_usd)}{budget}.")
    for results, mark in ((run.landed, ("✓ ", "green")), (run.failed, ("✗ ", "red"))):
        for each in results[-MAX_RESULTS:]:
            reason = (f"  {line(each.text)}", "dim") if each.text else ""
            screen.row(mark, f"{each.id} {line(each.name, 40 if each.text else 200)}", reason, indent=2)
        if len(results) > MAX_RESULTS:
            screen.row((f"and {len(results) - MAX_RESULTS:,} before these", "dim"), indent=4)
    killed = "" if run.ended or status.running else "It was cut off. The next run carries on from there."
    already_printed = {item.text for item in status.needs}
    for text in (run.stopped, killed, *run.notices[-MAX_RESULTS:]):
        if text not in already_printed:
            screen.paragraph(text, max_lines=4)


def _print_next(screen: Screen, status: ProjectStatus) -> None:
    all_under_way = status.running and status.ready and not status.up_next
    if all_under_way and not (status.estimate or status.next_run):
        return
    screen.heading("Next")
    for feature in status.up_next:
        screen.row(("· ", "dim"), f"{feature.id} {feature.name}", indent=2)
    if estimate := status.estimate:
        screen.paragraph(
            f"About {dollars(estimate.cost_usd)} and {counted(estimate.nights, 'night')} to go, "
            f"at the mean of the {estimate.based_on:,} landed so far."
        )
    if status.next_run:
        screen.paragraph(f"The next run is scheduled for {clock(status.next_run)}.")
    if status.passing == status.total:
        screen.row("Nothing is left to build. Add more: ", ('overnight add "..."', "cyan"), indent=2)
    elif status.ready and not (status.next_run or status.running):
        screen.row("No run is scheduled. Start one: ", ("overnight run", "cyan"), indent=2)
    elif not status.ready:
        screen.paragraph("Nothing can start until a blocked feature is freed.")
