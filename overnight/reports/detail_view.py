"""`overnight show` in a terminal."""

import json
from itertools import groupby

from harness.trace import Event
from overnight.format import clock, counted, dollars, duration
from overnight.reports.board import action
from overnight.reports.detail import Detail
from overnight.reports.nights import moment
from overnight.reports.phrases import NEEDS, sighting, taken
from overnight.reports.screen import Screen
from repository.progress import ProgressEntry
from repository.proofs import Check
from repository.text import few

STYLES = {"passing": "green", "landed": "green", "blocked": "red", "failed": "red", "asked": "yellow"}
SOURCE_LINES, STEP_LINES = 60, 12


def print_detail(detail: Detail) -> None:
    screen = Screen()
    screen.problems(detail.problems)
    screen.prose(f"{detail.id}: {detail.name}", "bold", indent=0)
    spent = f"  {taken(detail.cost_usd, detail.seconds, detail.steps)}" if detail.steps else ""
    after = f"  depends on {few(detail.depends_on)}" if detail.depends_on else ""
    screen.row((detail.state, STYLES.get(detail.state, "blue")), (spent + after, "dim"))
    if detail.trace is not None:
        return _trace(screen, detail.trace)
    for need in detail.needs:
        screen.heading(NEEDS[need.kind], style="bold yellow")
        screen.prose(need.text)
        if need.kind != "amendment":
            screen.verbatim(f"$ {need.command}", "cyan")
    for heading, text in (("Test case", detail.test_case), ("Notes", detail.notes), ("Plan", detail.plan)):
        _section(screen, heading, text)
    for path, check in detail.checks.items():
        _check(screen, path, check, detail.sources[path])
    for section in detail.record:
        _section(screen, section.heading, section.text)
    if detail.commits:
        screen.heading("Commits")
    for commit in detail.commits:
        screen.row((commit.commit[:7], "yellow"), f" {commit.subject}", indent=2)
    if detail.history:
        screen.heading("Attempts")
    for note in detail.history:
        _attempt(screen, note)


def _section(screen: Screen, heading: str, text: str) -> None:
    if text:
        screen.heading(heading)
        screen.prose(text)


def _check(screen: Screen, path: str, check: Check, source: str) -> None:
    screen.heading("Check", f"  {path}")
    screen.verbatim(_head(source, SOURCE_LINES))
    screen.heading("Proof")
    screen.prose(f"{counted(len(check.tests), 'test')} passed: {few(check.tests)}")
    screen.prose(sighting(check))
    for amendment in check.amendments:
        where = f" in {amendment.file}" if amendment.file else ""
        screen.prose(f"Amended by {amendment.by}{where}: {amendment.reason}", "yellow")


def _attempt(screen: Screen, note: ProgressEntry) -> None:
    figures = note.figures
    spent = f"  {taken(figures.cost_usd, figures.seconds, figures.steps)}" if figures else ""
    screen.row(f"{clock(note.at)}  ", (note.what, STYLES.get(note.what, "")), (spent, "dim"), indent=2)
    if note.what != "landed":
        screen.prose(note.text or note.title, indent=4)


def _trace(screen: Screen, events: list[Event]) -> None:
    if not events:
        screen.heading("This clone has no trace of it. Traces stay on the machine that ran.", style="")
    for session, steps in groupby(events, lambda event: event.session):
        screen.heading(f"Session {session}")
        for event in steps:
            _step(screen, event)


def _step(screen: Screen, event: Event) -> None:
    colour, took = "red" if event.failed else "green", (f"  {duration(event.seconds)}", "dim")
    if event.kind == "start":
        screen.row((f"{clock(moment(event.at))}  {event.model}", "dim"))
    elif event.kind == "phase":
        screen.heading(event.phase, (f"  effort {event.effort}", "dim"), style="bold blue")
    elif event.kind == "reply":
        tokens = f"  {event.tokens.prompt:,} in, {event.tokens.output:,} out" if event.tokens else ""
        screen.row(
            (f"Step {event.step}", "bold"), took, (f"  {dollars(event.cost_usd)}{tokens}", "dim"), indent=2
        )
        screen.prose(event.thought, "dim italic", indent=4, most=STEP_LINES)
        screen.prose(event.text, indent=4)
    elif event.kind == "tool" and event.call:
        words = action(event)
        if words == event.call.name and event.call.arguments:
            words += f" {json.dumps(event.call.arguments, ensure_ascii=False)}"
        screen.prose(f"> {words}", "red" if event.failed else "cyan", indent=4, most=STEP_LINES)
        screen.verbatim(_head(event.result, STEP_LINES), "dim", indent=6)
    elif event.kind == "gate":
        screen.row(("Gate", f"bold {colour}"), took, indent=2)
        screen.verbatim(_head(event.result or event.text, 2 * STEP_LINES), indent=4)
    elif event.kind == "end":
        screen.heading(f"Ended: {event.result}", style=f"bold {colour}")
        screen.prose(event.text)
    else:
        screen.prose(event.text, "yellow")


def _head(text: str, most: int) -> str:
    rows = text.rstrip().split("\n")
    more = [f"… {len(rows) - most:,} more, all in --json"] if len(rows) > most else []
    return "\n".join([*(row[:400] for row in rows[:most]), *more])
