"""The last night: from this clone's record of the run or, without one, from the progress file."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import BaseModel, ValidationError

from overnight.reports.report_data import ReportData, cost
from overnight.summary import Item, Summary
from repository.progress import ProgressEntry

DAYTIME = timedelta(hours=4)
"""A pause between two sessions that sets two nights apart."""


class Night(BaseModel):
    started: datetime
    ended: datetime | None
    """None while it runs, or if it was killed."""
    stopped: str = ""
    status: int = 0
    """The run's exit status."""
    all_blocked: bool = False
    notices: list[str] = []
    sessions: list[str]
    landed: list[Item]
    failed: list[Item]
    asked: list[Item]
    cost_usd: float
    budget_usd: float | None = None


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)


def latest_run(state: Path, problems: list[str]) -> Summary | None:
    # Names tell the start only to the second.
    paths = sorted((state / "runs").glob("[!.]*.json"))[-3:]
    for path in sorted(paths, key=lambda path: (path.name[:15], path.stat().st_mtime), reverse=True):
        try:
            return Summary.model_validate_json(path.read_bytes())
        except ValidationError:
            problems.append(f"The record of a run is damaged, and was passed over: {path}")
    return None


def last_night(data: ReportData, run: Summary | None) -> Night | None:
    stretch = last_stretch(data)
    # Commits that were pulled from another machine may be newer than any run of this one.
    if run and not (stretch and stretch[-1].at > moment(run.ended or run.started) and _foreign(stretch, run)):
        return Night(
            started=moment(run.started),
            ended=moment(run.ended) if run.ended else None,
            stopped=run.stopped,
            status=run.status,
            all_blocked=run.all_blocked,
            notices=run.notices,
            sessions=run.sessions,
            landed=[Item(id=item.id, name=item.name) for item in run.landed],
            failed=run.failed,
            asked=run.questions,
            cost_usd=round(run.cost_usd, 4),
            budget_usd=run.budget_usd or None,
        )
    if not stretch:
        return None
    return Night(
        started=min(began(note) for note in stretch),
        ended=stretch[-1].at,
        sessions=[session for note in stretch if note.figures for session in note.figures.sessions],
        landed=[Item(id=note.feature, name=note.title) for note in stretch if note.what == "landed"],
        failed=[_result(note) for note in stretch if note.what == "failed"],
        asked=[_result(note) for note in stretch if note.what == "asked"],
        cost_usd=round(sum(map(cost, stretch)), 4),
    )


def last_stretch(data: ReportData) -> list[ProgressEntry]:
    """The attempts since the last long pause, oldest first."""
    found: list[ProgressEntry] = []
    for note in reversed(list(data.attempts())):
        if found and began(found[-1]) - note.at > DAYTIME:
            break
        found.append(note)
    return found[::-1]


def began(note: ProgressEntry) -> datetime:
    return note.at - timedelta(seconds=int(note.figures.seconds) if note.figures else 0)


def _foreign(stretch: list[ProgressEntry], run: Summary) -> bool:
    figures = stretch[-1].figures
    return not (figures and set(figures.sessions) & set(run.sessions))


def _result(note: ProgressEntry) -> Item:
    return Item(id=note.feature, name=note.title, text=note.text)
