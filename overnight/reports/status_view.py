"""`overnight status` in a terminal: one screen, with what needs the person at the top."""

from overnight.format import clock, counted, dollars, duration
from overnight.reports.needs import Need
from overnight.reports.nights import Night
from overnight.reports.phrases import NEEDS
from overnight.reports.screen import Screen, bar
from overnight.reports.status import Status
from repository.text import line

MOST_NEEDS, MOST_RESULTS = 6, 5


def print_status(status: Status) -> None:
    screen = Screen()
    screen.problems(status.problems)
    _needs(screen, status.needs)
    _progress(screen, status)
    if status.last_night:
        _night(screen, status.last_night, status)
    if status.running:
        screen.heading("Running", ("  overnight watch", "cyan"))
        for each in status.sessions:
            doing = f"{each.phase}, step {each.step}, {dollars(each.cost_usd)}"
            screen.row((f"{each.id} ", "bold"), f"{line(each.name, 40)}  ", (doing, "dim"), indent=2)
    _ahead(screen, status)


def _needs(screen: Screen, needs: list[Need]) -> None:
    if not needs:
        return screen.row(("Nothing needs you.", "bold green"))
    screen.row((f"Needs you ({len(needs)})", "bold yellow"))
    for need in needs[:MOST_NEEDS]:
        holds = f" (holds up {need.holds_up})" if need.holds_up else ""
        label = (f"{NEEDS[need.kind]}{holds}: ", "red" if need.kind in ("run", "blocked") else "yellow")
        screen.row(label, (f"{need.id} {need.name}", "bold"), indent=2)
        whole = f" (more: overnight show {need.id})" if need.id else ""
        screen.prose(need.text, indent=4, most=3 if need.kind == "blocked" else 8, rest=whole)
        screen.verbatim(f"$ {need.command}", "cyan", indent=4)
    for kind, title in NEEDS.items():
        if rest := [need.id for need in needs[MOST_NEEDS:] if need.kind == kind]:
            screen.row((f"{title}, {len(rest)} more: ", "yellow"), ", ".join(rest[:40]), indent=2)
    if len(needs) > MOST_NEEDS:
        screen.row("All of them: ", ("overnight report", "cyan"), indent=2)


def _progress(screen: Screen, status: Status) -> None:
    screen.heading(status.project, (f" on {status.branch}", "dim"))
    passing = f"  {status.passing:,} of {counted(status.total, 'feature')} pass"
    screen.row(*bar(status.passing, status.total, 30), passing, indent=2)
    counts = {"ready": status.ready, "waiting on others": status.waiting, "blocked": status.blocked}
    rest = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    screen.prose(f"{rest and f'{rest}. '}{dollars(status.cost_usd + status.uncommitted_usd)} spent in all.")
    if status.own_tests and not status.own_tests.problem:  # A problem is among the needs.
        screen.prose(status.own_tests.text(), most=6)


def _night(screen: Screen, night: Night, status: Status) -> None:
    running, told = status.running, {need.text for need in status.needs}
    took = f", {duration((night.ended - night.started).total_seconds())}" if night.ended else ""
    under_way = running and not night.ended
    screen.heading("This run" if under_way else "Last run", (f"  {clock(night.started)}{took}", "dim"))
    counts = [f"{len(night.landed):,} landed"]
    counts += [counted(len(night.failed), "failed attempt")] * bool(night.failed)
    counts += [counted(len(night.asked), "question")] * bool(night.asked)
    budget = f" of {dollars(night.budget_usd)}" if night.budget_usd else ""
    screen.prose(f"{', '.join(counts)}. Spent {dollars(night.cost_usd)}{budget}.")
    for results, mark in ((night.landed, ("✓ ", "green")), (night.failed, ("✗ ", "red"))):
        for each in results[-MOST_RESULTS:]:
            why = (f"  {line(each.text)}", "dim") if each.text else ""
            screen.row(mark, f"{each.id} {line(each.name, 40 if each.text else 200)}", why, indent=2)
        if len(results) > MOST_RESULTS:
            screen.row((f"and {len(results) - MOST_RESULTS:,} before these", "dim"), indent=4)
    killed = "" if night.ended or running else "It was cut off. The next run carries on from there."
    for text in (night.stopped, killed, *night.notices[-MOST_RESULTS:]):
        screen.prose("" if text in told else text, most=4)


def _ahead(screen: Screen, status: Status) -> None:
    all_under_way = status.running and status.ready and not status.up_next
    if all_under_way and not (status.estimate or status.next_run):
        return
    screen.heading("Next")
    for feature in status.up_next:
        screen.row(("· ", "dim"), f"{feature.id} {feature.name}", indent=2)
    if estimate := status.estimate:
        screen.prose(
            f"About {dollars(estimate.cost_usd)} and {counted(estimate.nights, 'night')} to go, "
            f"at the mean of the {estimate.based_on:,} landed so far."
        )
    if status.next_run:
        screen.prose(f"The next run is scheduled for {clock(status.next_run)}.")
    if status.passing == status.total:
        screen.row("Nothing is left to build. Add more: ", ('overnight add "..."', "cyan"), indent=2)
    elif status.ready and not (status.next_run or status.running):
        screen.row("No run is scheduled. Start one: ", ("overnight run", "cyan"), indent=2)
    elif not status.ready:
        screen.prose("Nothing can start until a blocked feature is freed.")
