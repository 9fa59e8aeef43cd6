"""Reads what the views show: the records on the branch, and this clone's run summaries and traces."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from harness.trace import Event, read_trace
from overnight.branch_problems import branch_problems, deleted_branch
from overnight.format import counted
from overnight.summary import Item, Summary
from overnight.workspace import Workspace
from repository.errors import BadInput
from repository.features import Feature, FeatureList
from repository.progress import STATS_PREFIX, ProgressEntry, read_progress
from repository.snapshot import Snapshot
from repository.text import few

FeatureStatus = Literal["passing", "ready", "waiting", "blocked"]
MAX_LIST_VERSIONS = 20
"""How many earlier versions of a damaged feature list are tried."""
GAP_BETWEEN_RUNS = timedelta(hours=4)
"""Without a run summary, sessions that are further apart than this count as separate runs."""


class LastRun(BaseModel):
    """A run's `Summary`, in the shape that `status --json` prints."""

    started: datetime
    ended: datetime | None
    """None if the run is under way or was killed."""
    stopped: str
    status: int
    """The run's exit status."""
    all_blocked: bool
    notices: list[str]
    sessions: list[str]
    landed: list[Item]
    failed: list[Item]
    asked: list[Item]
    cost_usd: float
    budget_usd: float | None

    @classmethod
    def of(cls, summary: Summary) -> Self:
        return cls(
            started=to_datetime(summary.started),
            ended=to_datetime(summary.ended) if summary.ended else None,
            stopped=summary.stopped,
            status=summary.status,
            all_blocked=summary.all_blocked,
            notices=summary.notices,
            sessions=summary.sessions,
            landed=[Item(id=item.id, name=item.name) for item in summary.landed],
            failed=summary.failed,
            asked=summary.questions,
            cost_usd=round(summary.cost_usd, 4),
            budget_usd=summary.budget_usd or None,
        )


class ReportData:
    """The data behind every view. What can't be read is named in `problems`, and the rest is shown."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.git = workspace.git
        self.problems: list[str] = []
        self.tip = workspace.tip()
        self.damaged = False
        """Whether the committed feature list is unreadable, so that an earlier version is shown."""
        try:
            self.features = self.tip.features
        except BadInput as error:
            self.damaged = True
            self.tip = self._with_last_readable_list(error)
            self.features = self.tip.features
        self.problems += [*self._ignored_edits(), *deleted_branch(workspace), *branch_problems(workspace)]

    def _with_last_readable_list(self, error: BadInput) -> Snapshot:
        """Return the tip, with the newest version of its feature list that can be read."""
        tip, path = Snapshot(self.git, self.tip.commit), self.tip.layout.features
        for commit in self.git("rev-list", f"-{MAX_LIST_VERSIONS}", tip.commit, "--", path).split():
            try:
                tip.listed = Snapshot(self.git, commit).listed
            except BadInput:
                continue
            self.problems.append(f"{error} Mend it and commit. Shown here is the list of {commit[:7]}.")
            return tip
        tip.listed = FeatureList(features=[])
        self.problems.append(f"{error} Mend it and commit.")
        return tip

    def _ignored_edits(self) -> Iterator[str]:
        """Describe the user's edits to the feature list that have no effect."""
        tip, path = self.tip, self.tip.layout.features
        if unproved := [id for id, f in self.features.items() if f.passes and id not in tip.passing]:
            yield f"Marked as passing, but with no proof of the test case, so still open: {few(unproved)}."
        if warning := self.workspace.uncommitted(path):
            try:
                FeatureList.parse((self.git.root / path).read_bytes(), path)
            except (BadInput, OSError) as error:
                yield f"{error} That change is not committed. Shown here is the committed list."
            else:
                yield warning

    @property
    def project_name(self) -> str:
        return self.tip.listed.project or self.git.root.name

    def status_of(self, feature: Feature) -> FeatureStatus:
        passing = self.tip.passing
        if feature.id in passing:
            return "passing"
        if feature.blocked:
            return "blocked"
        return "ready" if all(id in passing for id in feature.depends_on) else "waiting"

    @cached_property
    def entries(self) -> list[ProgressEntry]:
        """The entries of the progress file, oldest first."""
        path = self.tip.layout.progress
        text = self.tip.text(path)
        entries = sorted(read_progress(text), key=lambda entry: entry.at)
        lost = text.count(f"\n{STATS_PREFIX}") - sum(1 for entry in entries if entry.figures)
        if lost > 0:
            self.problems.append(f"{path} is damaged, so the totals leave out {counted(lost, 'session')}.")
        return entries

    @cached_property
    def entries_by_feature(self) -> dict[str, list[ProgressEntry]]:
        by_feature = defaultdict(list)
        for entry in self.entries:
            by_feature[entry.feature].append(entry)
        return by_feature

    @cached_property
    def attempts(self) -> list[ProgressEntry]:
        """The entries of sessions that worked on a feature. Planning and steering are left out."""
        return [entry for entry in self.entries if entry.what in ("landed", "failed", "asked")]

    @cached_property
    def recent_attempts(self) -> list[ProgressEntry]:
        """The attempts since the last long gap between sessions, oldest first."""
        recent: list[ProgressEntry] = []
        for entry in reversed(self.attempts):
            if recent and started_at(recent[-1]) - entry.at > GAP_BETWEEN_RUNS:
                break
            recent.append(entry)
        return recent[::-1]

    @cached_property
    def traced_sessions(self) -> set[str]:
        """The sessions of which this clone has a trace."""
        return {path.stem for path in self.git.traces.glob("*.jsonl")}

    @cached_property
    def uncommitted_sessions(self) -> list[str]:
        """The sessions that no commit records: those under way, paused, or discarded after a user's edit."""
        return sorted(self.traced_sessions.difference(sessions_of(self.entries)))

    def events(self, session: str) -> list[Event]:
        """Return the readable events of a session's trace, if this clone has it."""
        # The name may come from a commit, which is untrusted, so only a known name is made into a path.
        if session not in self.traced_sessions:
            return []
        path = self.git.traces / f"{session}.jsonl"
        rows = list(read_trace(path))
        events = [event for event in rows if event]
        problem = f"{counted(len(rows) - len(events), 'line')} of a trace could not be read: {path}"
        if len(events) < len(rows) and problem not in self.problems:
            self.problems.append(problem)
        return events

    @cached_property
    def local_summary(self) -> Summary | None:
        """The summary of the newest run in this clone."""
        return latest_summary(self.git.state, self.problems)

    @cached_property
    def last_run(self) -> LastRun | None:
        """This clone's newest run, unless the branch has newer sessions that were pulled from elsewhere."""
        local, recent = self.local_summary, self.recent_attempts
        if local and not (recent and _is_from_later_run(recent[-1], local)):
            return LastRun.of(local)
        return LastRun.of(summarize(recent)) if recent else None


def latest_summary(state: Path, problems: list[str], saved_since: float = 0) -> Summary | None:
    """Read the newest readable run summary, and add each damaged one that is newer to `problems`."""
    # A file's name gives the run's start only to the second, so the modification time breaks ties.
    paths = sorted((state / "runs").glob("[!.]*.json"))[-3:]
    paths = [path for path in paths if path.stat().st_mtime >= saved_since]
    for path in sorted(paths, key=lambda path: (path.name[:15], path.stat().st_mtime), reverse=True):
        try:
            return Summary.model_validate_json(path.read_bytes())
        except ValidationError:
            problems.append(f"The record of a run is damaged, and was passed over: {path}")
    return None


def summarize(attempts: list[ProgressEntry]) -> Summary:
    """Rebuild the summary of a run from its entries in the progress file."""

    def items(what: str) -> list[Item]:
        return [Item(id=e.feature, name=e.title, text=e.text) for e in attempts if e.what == what]

    return Summary(
        run="",
        started=min(map(started_at, attempts)).timestamp(),
        ended=attempts[-1].at.timestamp(),
        sessions=sessions_of(attempts),
        landed=items("landed"),
        failed=items("failed"),
        questions=items("asked"),
        cost_usd=total_cost(attempts),
    )


def _is_from_later_run(entry: ProgressEntry, summary: Summary) -> bool:
    is_later = entry.at > to_datetime(summary.ended or summary.started)
    return is_later and set(summary.sessions).isdisjoint(sessions_of([entry]))


def sessions_of(entries: list[ProgressEntry]) -> list[str]:
    return [session for entry in entries if entry.figures for session in entry.figures.sessions]


def total_cost(entries: list[ProgressEntry]) -> float:
    """Add up the costs. Each is rounded like its commit's `Cost-USD` trailer, so that both totals agree."""
    return round(sum(round(entry.figures.cost_usd, 4) for entry in entries if entry.figures), 4)


def started_at(entry: ProgressEntry) -> datetime:
    return entry.at - timedelta(seconds=int(entry.figures.seconds) if entry.figures else 0)


def to_datetime(timestamp: float) -> datetime:
    return datetime.fromtimestamp(int(timestamp), UTC)
