"""The `Reporter` of a run, which prints to the terminal and keeps the summary on disk."""

import time
import traceback
from contextlib import suppress

from coding_agent.job import new_session
from gate.baseline import Baseline
from harness.trace import Event
from overnight.branch_problems import base_problem, branch_problems
from overnight.exits import NEEDS_A_PERSON
from overnight.reports.live import Live, warn
from overnight.summary import Summary
from overnight.workspace import Workspace
from repository.errors import BadInput, InfrastructureError
from repository.refs import REWRITTEN, refs_of
from repository.snapshot import Snapshot
from repository.text import line


class RunReporter:
    """Nothing here raises: a full disk or a broken list is no reason to stop, or to lose the summary."""

    def __init__(self, workspace: Workspace, live: Live) -> None:
        self.workspace = workspace
        self.git = workspace.git
        self.live = live
        budget_usd = workspace.settings.budget.run_usd
        self.summary = Summary(run=new_session(), branch=workspace.branch, budget_usd=budget_usd)
        self._earlier_rewrite = self._last_rewrite()

    def on_event(self, event: Event) -> None:
        self.summary.count(event)
        self.live.event(event)
        # After a kill, only the saved summary tells what the run had spent.
        if event.kind in ("start", "phase", "end"):
            self.summary.keep(self.git)

    def say(self, text: str) -> None:
        self.live.say(text)
        self.summary.notices[:] = map(self.live.redact, self.summary.notices)
        self.summary.keep(self.git)

    def notice(self, text: str) -> None:
        self.summary.notices.append(text)
        self.say(text)

    def count(self, tip: Snapshot) -> None:
        self.summary.passing, self.summary.total = len(tip.passing), len(tip.features)
        self.live.count(self.summary.passing, self.summary.total)

    def internal_error(self, error: BaseException) -> str:
        warn(self.live.redact("".join(traceback.format_exception(error))))
        return (
            f"Overnight met an internal error: {line(self.live.redact(f'{type(error).__name__}: {error}'))}"
        )

    def end(self, stopped: str, status: int, flakes: list[str]) -> Summary:
        """Complete the summary with the state in which the run leaves the repository. This blocks."""
        summary = self.summary
        summary.stopped, summary.status, summary.ended = self.live.redact(stopped), status, time.time()
        baseline = Baseline.load(self.git.state)
        summary.own_tests, summary.flakes = baseline.text() if baseline else "", flakes
        with suppress(BadInput, InfrastructureError):
            tip = self.workspace.tip()
            self.count(tip)
            blocked = {id for id, feature in tip.features.items() if feature.blocked}
            summary.questions = [item for item in summary.questions if item.id in blocked]
        with suppress(BadInput, InfrastructureError, OSError):
            if (rewrite := self._last_rewrite()) != self._earlier_rewrite:
                summary.notices.append(rewrite)
            summary.notices += branch_problems(self.workspace)
            if not status and base_problem(self.workspace):
                summary.status = NEEDS_A_PERSON
            refs = refs_of(self.git, self.workspace.branch)
            if refs.pending and refs.pending.commit != refs.local:
                summary.branch = refs.pending.name
        summary.keep(self.git)
        return summary

    def _last_rewrite(self) -> str:
        """Why commits were last taken out of the branch's history, if they ever were."""
        with suppress(OSError):
            return (self.git.state / REWRITTEN).read_text("utf-8")
        return ""
