"""The merge queue: rebase on the tip, gate that exact tree, fast-forward.

Candidates that wait together are gated together, and a red batch is split.
"""

import asyncio
from dataclasses import dataclass
from itertools import pairwise

from coding_agent.job import Job, Outcome
from gate.auditor import BranchAuditor
from gate.gate import GateResult
from gate.hooks import hook_violation
from gate.submission import SubmissionDiff
from overnight.scheduler.commits import feature_commit
from repository.snapshot import Snapshot
from repository.text import few


@dataclass(frozen=True)
class Landed:
    commit: str


@dataclass(frozen=True)
class Returned:
    """A conflict or a red merge. It costs no attempt."""

    reason: str


@dataclass(frozen=True)
class Obsolete:
    """A person has dropped, changed or blocked the feature meanwhile, or it has landed already."""


Verdict = Landed | Returned | Obsolete


@dataclass(eq=False)
class Ticket:
    job: Job
    outcome: Outcome
    verdict: Verdict | None = None


def wanted(tip: Snapshot, job: Job) -> bool:
    feature = tip.features.get(job.feature.id)
    return bool(feature and feature.fingerprint == job.feature.fingerprint and feature.id not in tip.passing)


class MergeQueue:
    def __init__(self, auditor: BranchAuditor, subject: str) -> None:
        self.auditor = auditor
        self.subject = subject
        self.git = auditor.gate.git
        self.turn = asyncio.Lock()
        """Held by whoever is gating the branch."""
        self._waiting: list[Ticket] = []

    async def submit(self, job: Job, outcome: Outcome) -> Verdict:
        """Whoever gets the turn serves all that are waiting."""
        ticket = Ticket(job, outcome)
        self._waiting.append(ticket)
        try:
            async with self.turn:
                while ticket.verdict is None:
                    await self._land([each for each in self._waiting if each.verdict is None])
        finally:
            self._waiting.remove(ticket)
        return ticket.verdict

    async def _land(self, tickets: list[Ticket]) -> None:
        """A ticket that is left without a verdict gets another go."""
        tip = await self.auditor.reconcile()
        batch, stack = self._stack(tip, tickets)
        if not batch:
            return
        ruling = await self.auditor.gate.examine(tip, [ticket.outcome.work for ticket in batch], stack[-1])
        # A session's hook saw its own candidate, but not what other work has made of it.
        rebased = (
            Snapshot.at(self.git, stack[-1]).content
            != Snapshot.at(self.git, batch[0].outcome.work.candidate).content
        )
        if ruling.green and rebased and (fault := await hook_violation(self.auditor.gate, tip, stack[-1])):
            ruling.faults.append(fault)
        if ruling.green:
            self._fast_forward(tip, batch, stack, ruling)
            return
        if ruling.base_broken:
            await self.auditor.reconcile(anew=True)
        if len(batch) == 1:
            batch[0].verdict = Returned([*ruling.faults, *ruling.unseen.values()][0].text)
        else:
            await self._land(batch[: len(batch) // 2])
            await self._land(batch[len(batch) // 2 :])

    def _stack(self, tip: Snapshot, tickets: list[Ticket]) -> tuple[list[Ticket], list[str]]:
        """The tickets that apply one on top of another, and the commit after each, from the tip on."""
        batch: list[Ticket] = []
        stack = [tip.commit]
        for ticket in tickets:
            work = ticket.outcome.work
            # The claim is judged for the feature that was asked for, whatever the session says it built.
            work.feature = ticket.job.feature
            now = tip.features[work.feature.id] if wanted(tip, ticket.job) else None
            if not now or now.blocked or now.notes != work.feature.notes:
                ticket.verdict = Obsolete()
                continue
            if work.base == stack[-1]:
                commit = work.candidate
            else:
                tree, conflicts = self.git.merge(work.base, stack[-1], work.candidate)
                if conflicts:
                    ticket.verdict = None if batch else Returned(f"It conflicts in {few(conflicts)}.")
                    continue
                commit = self.git.commit(tree, [stack[-1]], f"{work.feature.id}: rebased")
            batch.append(ticket)
            stack.append(commit)
        return batch, stack

    def _fast_forward(self, tip: Snapshot, batch: list[Ticket], stack: list[str], ruling: GateResult) -> None:
        branch, projects = self.auditor.branch, [tip]
        for ticket, (before, after) in zip(batch, pairwise(stack), strict=True):
            outcome = ticket.outcome.model_copy(deep=True)
            flakes = outcome.work.figures.flakes
            flakes += [test for test in ruling.flakes if test not in flakes and ticket is batch[0]]
            checks = {
                s.path: ruling.checks[s.path] for s in SubmissionDiff(self.git, outcome.work).affected_checks
            }
            code = self.git.changes(before, after)
            change = feature_commit(projects[-1], ticket.job, outcome, code, checks, self.subject)
            projects.append(branch.commit(projects[-1], change))
        if branch.advance(tip, projects[-1]):
            self.auditor.mark_verified(projects[-1])
            for ticket, project in zip(batch, projects[1:], strict=True):
                ticket.verdict = Landed(project.commit)
