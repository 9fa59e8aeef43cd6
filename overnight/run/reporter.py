"""Telling what a run does: on the terminal as it goes, and in its summary."""

import time
import traceback
from contextlib import suppress

from coding_agent.job import new_session
from harness.trace import Event
from overnight.branch_problems import branch_problems
from overnight.reports.live import Live, warn
from overnight.summary import Summary
from overnight.workspace import Workspace
from repository.errors import BadInput, InfrastructureError
from repository.refs import REWRITTEN, refs_of
from repository.secrets import Secrets
from repository.text import line
from sandbox.slots import note


class RunReporter:
    """Nothing here raises: a full disk or a broken list is no reason to stop, or to lose the summary."""

    def __init__(self, workspace: Workspace, live: Live) -> None:
        self.workspace = workspace
        self.live = live
        self.summary = Summary(
            run=new_session(), branch=workspace.branch, budget_usd=workspace.settings.budget.run_usd
        )
        self._rewritten = note(workspace.git.state / REWRITTEN)

    def listen(self, event: Event) -> None:
        self.summary.count(event)
        self.live.event(event)
        # After a kill, the saved summary is all that tells what the run had spent.
        if event.kind in ("start", "phase", "end"):
            self.summary.keep(self.workspace.git)

    def say(self, text: str) -> None:
        self._count()
        self.live.count(self.summary.passing, self.summary.total)
        self.live.say(text)
        self.summary.notices[:] = map(self.live.redact, self.summary.notices)
        self.summary.keep(self.workspace.git)

    def notice(self, text: str) -> None:
        self.summary.notices.append(text)
        self.say(text)

    def end(self, stopped: str, status: int) -> Summary:
        summary = self.summary
        summary.stopped, summary.status, summary.ended = stopped, status, time.time()
        self._count()
        with suppress(BadInput, InfrastructureError):
            blocked = {id for id, feature in self.workspace.tip().features.items() if feature.blocked}
            summary.questions = [item for item in summary.questions if item.id in blocked]
        with suppress(BadInput, InfrastructureError, OSError):
            if (rewritten := note(self.workspace.git.state / REWRITTEN)) and rewritten != self._rewritten:
                summary.notices.append(rewritten)
            summary.notices += branch_problems(self.workspace)
            refs = refs_of(self.workspace.git, self.workspace.branch)
            if refs.pending and refs.pending.commit != refs.local:
                summary.branch = refs.pending.name
        summary.keep(self.workspace.git)
        return summary

    def _count(self) -> None:
        with suppress(BadInput, InfrastructureError):
            tip = self.workspace.tip()
            self.summary.passing, self.summary.total = len(tip.passing), len(tip.features)


def internal_error(error: BaseException, secrets: Secrets) -> str:
    """Print the traceback, for a bug report, and return a line about it."""
    warn(secrets.redact("".join(traceback.format_exception(error))))
    return f"Overnight met an internal error: {line(secrets.redact(f'{type(error).__name__}: {error}'))}"
