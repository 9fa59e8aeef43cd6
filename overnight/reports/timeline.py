"""The last night's sessions, by phase where this clone has their traces."""

from collections.abc import Sequence

from pydantic import BaseModel

from harness.trace import Event
from overnight.reports.nights import Night, began, last_stretch
from overnight.reports.report_data import ReportData


class Span(BaseModel):
    phase: str
    start: float
    end: float
    cost_usd: float = 0.0


class Lane(BaseModel):
    session: str
    id: str
    outcome: str
    spans: list[Span]


def timeline(data: ReportData, night: Night | None) -> list[Lane]:
    """A run that had nothing to do leaves the night before it on show."""
    if night and night.sessions:
        start, sessions = night.started.timestamp(), night.sessions
        notes = [note for note in data.attempts() if note.at >= night.started]
    else:
        start, sessions, notes = 0, [], last_stretch(data)
    ended = {id: note for note in notes if note.figures for id in note.figures.sessions}
    lanes = []
    for session in dict.fromkeys([*sessions, *ended]):
        # A session that was carried on began on an earlier night.
        if events := [event for event in data.events(session) if event.at >= start]:
            outcome = ended[session].what if session in ended else "unfinished"
            lanes.append(Lane(session=session, id=events[0].feature, outcome=outcome, spans=_spans(events)))
    traced = {lane.session for lane in lanes}
    for note in notes:
        if (figures := note.figures) and figures.sessions and traced.isdisjoint(figures.sessions):
            times = {"start": began(note).timestamp(), "end": note.at.timestamp()}
            span = Span(phase="Session", cost_usd=figures.cost_usd, **times)
            lanes.append(Lane(session=figures.sessions[-1], id=note.feature, outcome=note.what, spans=[span]))
    return sorted(lanes, key=lambda lane: lane.spans[0].start)


def _spans(events: Sequence[Event]) -> list[Span]:
    spans: list[Span] = []
    for event in events:
        named = {"start": "Setup", "gate": "Gate", "wait": "Waiting"}.get(event.kind, event.phase)
        phase = named or (spans[-1].phase if spans else "Setup")
        if spans and event.kind != "start":
            spans[-1].end = max(spans[-1].end, event.at)
        if not spans or spans[-1].phase != phase or event.kind == "start":
            spans.append(Span(phase=phase, start=event.at, end=event.at))
        spans[-1].end = max(spans[-1].end, event.at + event.seconds)
        spans[-1].cost_usd += event.cost_usd
    return spans
