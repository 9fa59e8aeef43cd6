"""`overnight show`: everything that is known about one feature."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

from pydantic import BaseModel

from harness.trace import Event
from overnight.format import ACTION_TITLES, clock, counted, dollars, duration, observed_failure, usage
from overnight.reports.data import FeatureStatus, ReportData, sessions_of, to_datetime, total_cost
from overnight.reports.live import describe_tool_call
from overnight.reports.status import ActionItem, feature_action_items
from overnight.reports.terminal import Screen
from repository.change import ChangeHeading, read_sections
from repository.features import Feature
from repository.git import decode
from repository.layout import CHANGES, PLANS
from repository.progress import ProgressEntry
from repository.proofs import Check
from repository.snapshot import Snapshot
from repository.text import few

STYLES = {"passing": "green", "landed": "green", "blocked": "red", "failed": "red", "asked": "yellow"}
SOURCE_LINES, STEP_LINES = 60, 12


class FeatureCommit(BaseModel):
    commit: str
    at: datetime
    subject: str
    trailers: dict[str, list[str]]


class RecordSection(BaseModel):
    heading: str
    text: str


class FeatureReport(BaseModel):
    """What the branch records about a feature. The report page shows one for each feature."""

    id: str
    name: str
    state: FeatureStatus
    test_case: str
    notes: str
    depends_on: list[str]
    blocked: str | None
    plan: str
    record: list[RecordSection]
    """What changed, and what the reviewer said."""
    checks: dict[str, Check]
    """The feature's proof, by path. It is empty until the feature has landed."""
    amended: dict[str, str]
    """The project's own tests and test data that the feature amended, each with the reason."""
    commits: list[FeatureCommit]
    history: list[ProgressEntry]
    cost_usd: float
    seconds: float
    steps: int


class FeatureDetail(FeatureReport):
    """What `show --json` prints."""

    needs: list[ActionItem]
    sources: dict[str, str]
    """The text of each check, by path."""
    trace: list[Event] | None
    """With `--trace`, the events of the feature's sessions that ran in this clone."""
    problems: list[str]


def feature_detail(data: ReportData, id: str, *, with_trace: bool) -> FeatureDetail:
    [feature] = feature_reports(data, [data.tip.feature(id)])
    trace = None
    if with_trace:
        sessions = sorted({*sessions_of(feature.history), *data.uncommitted_sessions})
        trace = [event for each in sessions for event in data.events(each) if event.feature == feature.id]
    return FeatureDetail(
        **dict(feature),
        needs=[item for item in feature_action_items(data) if item.id == feature.id],
        sources={path: data.tip.text(path) for path in feature.checks},
        trace=trace,
        problems=data.problems,
    )


def feature_reports(data: ReportData, features: Sequence[Feature]) -> list[FeatureReport]:
    commits = _commits_by_feature(data.tip)
    listing = data.git.listing(data.tip.commit, PLANS, CHANGES)

    def read(path: str) -> str:
        # Reading by object id is quick, whereas git would search the whole folder for each path.
        return decode(data.git.blob(listing[path].id) or b"") if path in listing else ""

    def report(feature: Feature) -> FeatureReport:
        entries, proof = data.entries_by_feature[feature.id], data.tip.proofs.get(feature.id)
        stats = [entry.figures for entry in entries if entry.figures]
        plan_without_title = re.sub(r"\A# \S+: .*", "", read(f"{PLANS}/{feature.id}.md"))
        return FeatureReport(
            id=feature.id,
            name=feature.name,
            state=data.status_of(feature),
            test_case=feature.test_case,
            notes=feature.notes,
            depends_on=feature.depends_on,
            blocked=feature.blocked,
            plan=plan_without_title.strip(),
            record=_record_sections(read(f"{CHANGES}/{feature.id}.md")),
            checks=proof.checks if proof else {},
            amended=proof.amended if proof else {},
            commits=commits.get(feature.id, []),
            history=entries,
            cost_usd=total_cost(entries),
            seconds=round(sum(each.seconds for each in stats), 1),
            steps=sum(each.steps for each in stats),
        )

    return [report(feature) for feature in features]


def _commits_by_feature(tip: Snapshot) -> dict[str, list[FeatureCommit]]:
    """Find the commits that landed, attempted or amended each feature, oldest first."""
    by_feature = defaultdict(list)
    for entry in tip.git.log("--reverse", tip.commit):
        for id in {id for key in ("Feature", "Attempted", "Amends") for id in entry.trailer(key)}:
            by_feature[id].append(
                FeatureCommit(
                    commit=entry.id, at=entry.committed_at, subject=entry.subject, trailers=entry.trailers
                )
            )
    return by_feature


def _record_sections(record: str) -> list[RecordSection]:
    """Split a change record into sections. Those of a later landing say which landing they belong to."""
    sections, landing = [], 0
    for heading, text in read_sections(record):
        if heading == ChangeHeading.CHANGED:
            landing += 1
        title = f"{heading.value}, landing {landing}" if landing > 1 else heading.value
        sections.append(RecordSection(heading=title, text=text))
    return sections


def print_detail(detail: FeatureDetail) -> None:
    screen = Screen()
    screen.problems(detail.problems)
    screen.paragraph(f"{detail.id}: {detail.name}", "bold", indent=0)
    spent = f"  {usage(detail.cost_usd, detail.seconds, detail.steps)}" if detail.steps else ""
    after = f"  depends on {few(detail.depends_on)}" if detail.depends_on else ""
    screen.row((detail.state, STYLES.get(detail.state, "blue")), (spent + after, "dim"))
    if detail.trace is not None:
        _print_trace(screen, detail.trace)
        return
    for item in detail.needs:
        screen.heading(ACTION_TITLES[item.kind], style="bold yellow")
        screen.paragraph(item.text)
        if item.kind != "amendment":
            screen.verbatim(f"$ {item.command}", "cyan")
    for heading, text in (("Test case", detail.test_case), ("Notes", detail.notes), ("Plan", detail.plan)):
        _print_section(screen, heading, text)
    for path, check in detail.checks.items():
        _print_check(screen, path, check, detail.sources[path])
    for section in detail.record:
        _print_section(screen, section.heading, section.text)
    if detail.commits:
        screen.heading("Commits")
    for commit in detail.commits:
        screen.row((commit.commit[:7], "yellow"), f" {commit.subject}", indent=2)
    if detail.history:
        screen.heading("Attempts")
    for entry in detail.history:
        _print_attempt(screen, entry)


def _print_section(screen: Screen, heading: str, text: str) -> None:
    if text:
        screen.heading(heading)
        screen.paragraph(text)


def _print_check(screen: Screen, path: str, check: Check, source: str) -> None:
    screen.heading("Check", f"  {path}")
    screen.verbatim(_first_lines(source, SOURCE_LINES))
    screen.heading("Proof")
    screen.paragraph(f"{counted(len(check.tests), 'test')} passed: {few(check.tests)}")
    screen.paragraph(observed_failure(check))
    for amendment in check.amendments:
        where = f" in {amendment.file}" if amendment.file else ""
        screen.paragraph(f"Amended by {amendment.by}{where}: {amendment.reason}", "yellow")


def _print_attempt(screen: Screen, entry: ProgressEntry) -> None:
    stats = entry.figures
    spent = f"  {usage(stats.cost_usd, stats.seconds, stats.steps)}" if stats else ""
    screen.row(f"{clock(entry.at)}  ", (entry.what, STYLES.get(entry.what, "")), (spent, "dim"), indent=2)
    if entry.what != "landed":
        screen.paragraph(entry.text or entry.title, indent=4)


def _print_trace(screen: Screen, events: list[Event]) -> None:
    if not events:
        screen.heading("This clone has no trace of it. Traces stay on the machine that ran.", style="")
    for session, group in groupby(events, lambda event: event.session):
        screen.heading(f"Session {session}")
        for event in group:
            _print_event(screen, event)


def _print_event(screen: Screen, event: Event) -> None:
    colour = "red" if event.failed else "green"
    took = (f"  {duration(event.seconds)}", "dim")
    if event.kind == "start":
        screen.row((f"{clock(to_datetime(event.at))}  {event.model}", "dim"))
    elif event.kind == "phase":
        screen.heading(event.phase, (f"  effort {event.effort}", "dim"), style="bold blue")
    elif event.kind == "reply":
        tokens = f"  {event.tokens.prompt:,} in, {event.tokens.output:,} out" if event.tokens else ""
        screen.row(
            (f"Step {event.step}", "bold"), took, (f"  {dollars(event.cost_usd)}{tokens}", "dim"), indent=2
        )
        screen.paragraph(event.thought, "dim italic", indent=4, max_lines=STEP_LINES)
        screen.paragraph(event.text, indent=4)
    elif event.kind == "tool" and event.call:
        call = describe_tool_call(event)
        if call == event.call.name and event.call.arguments:
            call += f" {json.dumps(event.call.arguments, ensure_ascii=False)}"
        screen.paragraph(f"> {call}", "red" if event.failed else "cyan", indent=4, max_lines=STEP_LINES)
        screen.verbatim(_first_lines(event.result, STEP_LINES), "dim", indent=6)
    elif event.kind == "gate":
        screen.row(("Gate", f"bold {colour}"), took, indent=2)
        screen.verbatim(_first_lines(event.result or event.text, 2 * STEP_LINES), indent=4)
    elif event.kind == "end":
        screen.heading(f"Ended: {event.result}", style=f"bold {colour}")
        screen.paragraph(event.text)
    else:
        screen.paragraph(event.text, "yellow")


def _first_lines(text: str, max_lines: int) -> str:
    rows = text.rstrip().split("\n")
    shown = [row[:400] for row in rows[:max_lines]]
    if len(rows) > max_lines:
        shown.append(f"… {len(rows) - max_lines:,} more, all in --json")
    return "\n".join(shown)
