"""The merge queue: rebase candidates on the tip, gate that exact tree, and fast-forward the branch to it.

Candidates that wait at the same time are gated as one batch. A red batch is split in halves.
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
from overnight.scheduler.job_store import is_wanted
from overnight.scheduler.state_machine import Landed, MergeFailed, Obsolete, QueueResult
from repository.snapshot import Snapshot
from repository.text import few
from repository.threads import in_thread


@dataclass(eq=False)
class QueueEntry:
    job: Job
    outcome: Outcome
    result: QueueResult | None = None


class MergeQueue:
    def __init__(self, auditor: BranchAuditor, subject: str) -> None:
        """`subject` is the template of a feature commit's subject."""
        self.auditor = auditor
        self.gate = auditor.gate
        self.branch = auditor.branch
        self.subject = subject
        self._lock = asyncio.Lock()
        """Held by whoever is testing the branch in order to move it."""
        self._entries: list[QueueEntry] = []

    async def submit(self, job: Job, outcome: Outcome) -> QueueResult:
        """Whichever caller gets the lock serves all the entries that are waiting."""
        entry = QueueEntry(job, outcome)
        self._entries.append(entry)
        try:
            async with self._lock:
                while entry.result is None:
                    await self._land([each for each in self._entries if each.result is None])
        finally:
            self._entries.remove(entry)
        return entry.result

    async def reconcile(self, *, anew: bool = False, cold: bool = False) -> Snapshot:
        """Take in what people have done, and return the tip once each of its flags holds."""
        async with self._lock:
            return await self.auditor.reconcile(anew=anew, cold=cold)

    async def restore_flags(self) -> None:
        """After a repair, give their flags back to the other features that it has mended."""
        async with self._lock:
            await self.auditor.restore()

    async def _land(self, entries: list[QueueEntry]) -> None:
        """An entry that is left without a result is tried again."""
        tip = await self.auditor.reconcile()
        batch, commits = await in_thread(self._rebase, tip, entries)
        if not batch:
            return
        result = await self._examine(tip, batch, commits[-1])
        if result.green:
            await in_thread(self._commit_and_advance, tip, batch, commits, result)
            return
        if result.base_broken:
            await self.auditor.reconcile(anew=True)
        if len(batch) == 1:
            reason = [*result.violations, *result.did_not_fail.values()][0].text
            batch[0].result = MergeFailed(self.branch.secrets.redact(reason))
        else:
            await self._land(batch[: len(batch) // 2])
            await self._land(batch[len(batch) // 2 :])

    def _rebase(self, tip: Snapshot, entries: list[QueueEntry]) -> tuple[list[QueueEntry], list[str]]:
        """The entries that apply one on top of another, and the tip followed by the commit of each."""
        git, batch, commits = tip.git, list[QueueEntry](), [tip.commit]
        for entry in entries:
            work = entry.outcome.work
            feature = tip.features[work.feature.id] if is_wanted(tip, entry.job) else None
            if not feature or feature.blocked or feature.notes != work.feature.notes:
                entry.result = Obsolete()
                continue
            commit = work.candidate
            if work.base != commits[-1]:
                tree, conflicts = git.merge(work.base, commits[-1], work.candidate)
                if conflicts:
                    # A conflict with an entry that has yet to land may go away.
                    entry.result = None if batch else MergeFailed(f"It conflicts in {few(conflicts)}.")
                    continue
                commit = git.commit(tree, [commits[-1]], f"{work.feature.id}: rebased")
            batch.append(entry)
            commits.append(commit)
        return batch, commits

    async def _examine(self, tip: Snapshot, batch: list[QueueEntry], commit: str) -> GateResult:
        """The queue believes no session. If the gate has tested this very tree, it remembers that."""
        result = await self.gate.examine(tip, [entry.outcome.work for entry in batch], commit)
        if not result.green:
            return result
        # The pre-commit hook has seen a session's own candidate, but not what other work has made of it.
        merged = await Snapshot.load(tip.git, commit)
        as_built = await Snapshot.load(tip.git, batch[0].outcome.work.candidate)
        if merged.content != as_built.content and (violation := await hook_violation(self.gate, tip, commit)):
            result.violations.append(violation)
        return result

    def _commit_and_advance(
        self, tip: Snapshot, batch: list[QueueEntry], commits: list[str], result: GateResult
    ) -> None:
        """Write a commit with its records for each entry, and move the branch once, to the last."""
        git, landed = tip.git, [tip]
        for entry, (before, after) in zip(batch, pairwise(commits), strict=True):
            outcome = entry.outcome.model_copy(deep=True)
            if entry is batch[0]:
                flakes = outcome.work.figures.flakes
                flakes += [test for test in result.flakes if test not in flakes]
            affected = SubmissionDiff(git, outcome.work).affected_checks
            checks = {check.path: result.checks[check.path] for check in affected}
            change = feature_commit(
                landed[-1], entry.job, outcome, git.changes(before, after), checks, self.subject
            )
            landed.append(self.branch.commit(landed[-1], change))
        if self.branch.advance(tip, landed[-1]):
            self.auditor.mark_verified(landed[-1])
            for entry, snapshot in zip(batch, landed[1:], strict=True):
                entry.result = Landed(snapshot.commit)
