"""What the views know: the branch's records, which any clone has, and this clone's runs and traces."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from harness.trace import Event, read_trace
from overnight.branch_problems import branch_problems, deleted_branch
from overnight.format import counted
from overnight.workspace import Workspace
from repository.errors import BadInput
from repository.features import Feature, FeatureList
from repository.progress import FIGURES, ProgressEntry, read_progress
from repository.snapshot import Snapshot
from repository.text import few

State = Literal["passing", "ready", "waiting", "blocked"]
VERSIONS_TRIED = 20


class ReportData:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.git = workspace.git
        self.problems: list[str] = []
        """What could not be read. Each view shows the rest."""
        self.tip = workspace.tip()
        self.damaged = False
        try:
            self.features = self.tip.features
        except BadInput as error:
            self.damaged = True
            self.tip = self._salvaged(str(error))
            self.features = self.tip.features
        self.problems += [*self._ignored(), *deleted_branch(workspace), *branch_problems(workspace)]

    def _ignored(self) -> Iterator[str]:
        """What a person may expect to count, though it doesn't."""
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

    def _salvaged(self, why: str) -> Snapshot:
        """The tip, with the newest version of its list that can be read."""
        tip, path = Snapshot(self.git, self.tip.commit), self.tip.layout.features
        for commit in self.git("rev-list", f"-{VERSIONS_TRIED}", tip.commit, "--", path).split():
            try:
                tip.listed = Snapshot(self.git, commit).listed
            except BadInput:
                continue
            self.problems.append(f"{why} Mend it and commit. Shown here is the list of {commit[:7]}.")
            return tip
        tip.listed = FeatureList(features=[])
        self.problems.append(f"{why} Mend it and commit.")
        return tip

    @property
    def name(self) -> str:
        return self.tip.listed.project or self.git.root.name

    @cached_property
    def notes(self) -> list[ProgressEntry]:
        """Oldest first."""
        text = self.tip.text(path := self.tip.layout.progress)
        notes = sorted(read_progress(text), key=lambda note: note.at)
        if (lost := text.count(f"\n{FIGURES}") - sum(bool(note.figures) for note in notes)) > 0:
            self.problems.append(f"{path} is damaged, so the totals leave out {counted(lost, 'session')}.")
        return notes

    @cached_property
    def notes_of(self) -> dict[str, list[ProgressEntry]]:
        found = defaultdict(list)
        for note in self.notes:
            found[note.feature].append(note)
        return found

    @cached_property
    def traces(self) -> set[str]:
        """The sessions that this clone ran. A name from a commit becomes a path only if it is here."""
        folder = self.git.traces
        names = os.listdir(folder) if folder.is_dir() else []
        return {name.removesuffix(".jsonl") for name in names if name.endswith(".jsonl")}

    def events(self, session: str) -> list[Event]:
        """What is readable of a session's trace, if this clone has it."""
        if session not in self.traces:
            return []
        path = self.git.traces / f"{session}.jsonl"
        rows = list(read_trace(path))
        events = [event for event in rows if event]
        problem = f"{counted(len(rows) - len(events), 'line')} of a trace could not be read: {path}"
        if len(events) < len(rows) and problem not in self.problems:
            self.problems.append(problem)
        return events

    @cached_property
    def uncommitted(self) -> list[str]:
        """Sessions that no commit accounts for: under way, paused, or overtaken by a person's change."""
        known = {session for note in self.notes if note.figures for session in note.figures.sessions}
        return sorted(self.traces - known)

    def state(self, feature: Feature) -> State:
        passing = self.tip.passing
        if feature.id in passing:
            return "passing"
        if feature.blocked:
            return "blocked"
        return "ready" if all(id in passing for id in feature.depends_on) else "waiting"

    def attempts(self) -> Iterator[ProgressEntry]:
        """The entries of sessions on features, as opposed to planning and steering."""
        return (note for note in self.notes if note.what in ("landed", "failed", "asked"))


def cost(note: ProgressEntry) -> float:
    """Rounded as its commit's `Cost-USD` is, so that the totals of both agree."""
    return round(note.figures.cost_usd, 4) if note.figures else 0.0
