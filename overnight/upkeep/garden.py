"""The garden: when agents look for stale docs and technical debt, and how their chores get on the list."""

from typing import NamedTuple

from coding_agent.gardener import Chore, Findings, find_chores
from coding_agent.job import session_stats
from gate.gate import Gate
from harness.agent_factory import AgentFactory
from harness.backend import TurnResult
from overnight.format import counted, dollars
from overnight.scheduler.commits import trailers, used_ids
from overnight.settings import Settings
from overnight.summary import Reporter
from overnight.wiring import start_session
from repository.branch import Branch
from repository.change import Change
from repository.errors import BadInput, InfrastructureError
from repository.features import Feature, next_id
from repository.progress import ProgressEntry
from repository.snapshot import Snapshot
from repository.text import line
from repository.threads import in_thread

TRAILER = "Garden"
"""A visit's commit has this trailer, with the commit that the visit saw as its value."""


class LastVisit(NamedTuple):
    saw: str | None
    """The commit that it saw. None if there was no visit, or that commit is gone."""
    commits_since: int
    features_since: int


class Visit(NamedTuple):
    filed_chores: bool = False
    halted: str = ""
    """Why the run can't go on, if the visit found that it can't."""


class Garden:
    def __init__(
        self, settings: Settings, gate: Gate, agents: AgentFactory, branch: Branch, reporter: Reporter
    ) -> None:
        self.settings = settings
        self.gate = gate
        self.agents = agents
        self.branch = branch
        self.reporter = reporter
        self._available = True
        """False while a visit is under way, and for the rest of a run in which one was interrupted."""

    async def visit_if_due(self) -> Visit:
        """Visit if `garden_every` features have landed since the last visit."""
        if not self.settings.garden_every:
            return Visit()
        tip, last = await in_thread(self._tip_and_last_visit)
        if not self._available or last.features_since < self.settings.garden_every:
            return Visit()
        self._available = False
        try:
            found = await self._visit(tip, last)
        except BadInput as error:
            # A run that sends its sessions to workers may have no model of its own.
            self.reporter.summary.notices.append(f"The garden was not visited. {error}")
            return Visit()
        stop = found.cut_short
        self._available = not (stop and stop.resumable)
        return Visit(bool(found.chores), stop.text if stop and stop.kind == "fatal" else "")

    async def visit_now(self) -> Visit:
        tip, last = await in_thread(self._tip_and_last_visit)
        if not last.commits_since:
            self.reporter.summary.notices.append("Nothing has changed since the last visit to the garden.")
            return Visit()
        found = await self._visit(tip, last)
        stop = found.cut_short
        return Visit(bool(found.chores), stop.text if stop and stop.resumable else "")

    async def open_chores(self) -> tuple[str, ...]:
        """The chores from this or an earlier visit that are not done yet."""
        tip = await self.branch.load_tip()
        filed = (f.id for f in tip.features.values() if getattr(f, "filed_by", None) == "garden")
        return tuple(id for id in filed if id not in tip.passing)

    def _tip_and_last_visit(self) -> tuple[Snapshot, LastVisit]:
        git, tip = self.branch.git, self.branch.tip().preload()
        visits = (commit for commit in git.log(f"--grep=^{TRAILER}: ", tip.commit) if commit.trailer(TRAILER))
        visit = next(visits, None)
        saw = visit.trailer(TRAILER)[0] if visit else None
        if visit and saw and not git.contains(tip.commit, saw):  # After a rebase, it has another id.
            saw = visit.parents[0] if visit.parents else None
        since = [
            commit for commit in git.log(f"{saw}..{tip.commit}" if saw else tip.commit) if commit != visit
        ]
        landed = {id for commit in since for id in commit.trailer("Feature") if id in tip.features}
        return tip, LastVisit(saw, len(since), sum(tip.features[id].kind != "chore" for id in landed))

    async def _visit(self, tip: Snapshot, last: LastVisit) -> Findings:
        effort, redact = self.settings.effort.execute, self.gate.secrets.redact
        agents = start_session(self.agents, "Garden", self.settings.budget.session)
        self.reporter.summary.sessions.append(agents.trace.session)
        try:
            found = await find_chores(self.gate, agents, effort, tip, last.saw)
        except (InfrastructureError, OSError) as error:
            found = Findings([], TurnResult(kind="fault", text=str(error)))
        stats = session_stats(agents.trace.session, agents.budget.spend)
        interrupted = bool(found.cut_short and found.cut_short.resumable)
        remark = redact(f"The visit was cut short: {line(found.cut_short.text)}") if found.cut_short else ""
        filed = f"{counted(len(found.chores), 'chore') if found.chores else 'nothing'} filed"

        def visit_commit(now: Snapshot) -> Change:
            features, chores = list(now.features.values()), self._as_features(found.chores, now)
            # The chores go ahead of what is still to be built, which would copy the mess.
            first_open = next((n for n, f in enumerate(features) if f.id not in now.passing), len(features))
            features[first_open:first_open] = chores
            body = "\n".join([*(f"- {chore.id} {chore.name}" for chore in chores), remark])
            seen = [] if interrupted else [(TRAILER, tip.commit)]
            return Change(
                f"Visit the garden: {filed}",
                body,
                trailers=[*seen, *trailers(stats, self.agents.model_name(), effort)],
                notes=[ProgressEntry(what="planned", title=f"Garden: {filed}", text=body, figures=stats)],
                features=features if chores else None,
            )

        if stats.steps:
            await in_thread(self.branch.record, visit_commit)
        agents.trace.add("end", result="visited", text=remark or f"Garden: {filed}", failed=interrupted)
        self.reporter.notice(f"Garden: {filed} ({dollars(stats.cost_usd)}). {remark}".strip())
        return found

    def _as_features(self, chores: list[Chore], tip: Snapshot) -> list[Feature]:
        taken, features = used_ids(tip), []
        for chore in chores:
            taken.append(next_id(taken))
            texts = {"name": chore.name, "test_case": chore.done_when, "notes": chore.evidence}
            fields = {key: self.gate.secrets.redact(text) for key, text in texts.items()}
            features.append(
                Feature.model_validate({"id": taken[-1], **fields, "kind": "chore", "filed_by": "garden"})
            )
        return features
