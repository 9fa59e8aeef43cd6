"""The jobs that are not over, on disk: those in flight, sent back, or waiting for approval."""

import shutil
from collections.abc import Callable

from pydantic import ValidationError

from coding_agent.job import Job, Work
from coding_agent.session_refs import all_exist, protect, release
from coding_agent.workshop import Workshop
from overnight.scheduler.merge_queue import wanted
from repository.disk import save
from repository.refs import ATTEMPTS
from repository.snapshot import Snapshot

FILE = "job.json"


class JobStore:
    def __init__(self, shop: Workshop) -> None:
        self.shop = shop
        self.jobs: dict[str, Job] = {}
        """By feature."""
        # Where a crash left a job beside its successor, the successor wins.
        for path in sorted(shop.checkpoint("").glob(f"*/{FILE}"), key=lambda path: path.stat().st_mtime_ns):
            try:
                self._adopt(Job.model_validate_json(path.read_bytes()))
            except ValidationError:
                continue
        sessions = {job.session for job in self.jobs.values()}
        self._clear(lambda session: session not in sessions)

    def put(self, job: Job) -> None:
        self._protect(job)
        save(self.shop.checkpoint(job.session) / FILE, job.model_dump_json())
        self._adopt(job)

    def drop(self, job: Job) -> None:
        (self.shop.checkpoint(job.session) / FILE).unlink(missing_ok=True)
        self._clear(lambda session: session == job.session)
        self.jobs.pop(job.feature.id, None)

    def carrying_on(self, fresh: Job, tip: Snapshot) -> Job:
        """This job with today's settings, as the continuation of its feature's saved one if that stands."""
        saved = self.jobs.get(fresh.feature.id)
        if not saved or not self._stands(saved, tip):
            return fresh
        job = fresh.model_copy(
            update={"session": saved.session, "work": saved.work, "returns": saved.returns}
        )
        if any(path.name != FILE for path in self.shop.checkpoint(saved.session).glob("[!.]*")):
            return job.model_copy(update={"base": saved.base})
        # It has not begun, so it starts from the tip. Files of the old base would undo what came since.
        self.shop.gate.sandboxes.discard(saved.session)
        return job

    def sift(self, tip: Snapshot) -> None:
        """Drop the jobs that no longer stand, and the attempts that began on history that is gone."""
        drop_orphaned_attempts(tip)
        for job in list(self.jobs.values()):
            if self._stands(job, tip):
                self._protect(job)
            else:
                self.drop(job)

    def _protect(self, job: Job) -> None:
        if job.work:
            protect(self.shop.git, job.session, job.work.objects)

    def _adopt(self, job: Job) -> None:
        if (earlier := self.jobs.get(job.feature.id)) and earlier.session != job.session:
            self.drop(earlier)
        self.jobs[job.feature.id] = job

    def _clear(self, over: Callable[[str], bool]) -> None:
        """Remove these sessions' checkpoints, checkouts and refs, and their rivals' (`SESSION.2`, say)."""
        sandboxes = self.shop.gate.sandboxes
        for folder in self.shop.checkpoint("").glob("*"):
            if over(folder.name.partition(".")[0]):
                shutil.rmtree(folder, ignore_errors=True)
        for name in sandboxes.kept():
            if over(name.partition(".")[0]):
                sandboxes.discard(name)
        release(self.shop.git, lambda name: over(name.partition(".")[0]))

    def _stands(self, job: Job, tip: Snapshot) -> bool:
        """Whether nothing has happened to its feature since: no landing, lesson, edit or new instruction."""
        if not wanted(tip, job):
            return False
        now = tip.features[job.feature.id]
        asked = now.blocked and not now.awaiting
        same = (now.attempts, now.notes) == (job.feature.attempts, job.feature.notes)
        return same and not asked and can_build_on(tip, job, job.work)


def drop_orphaned_attempts(tip: Snapshot) -> None:
    """Later sessions are shown a feature's attempts, and with them the history on which those began."""
    git = tip.git
    rows = git("for-each-ref", "--format=%(refname) %(parent)", f"{ATTEMPTS}/*/*").splitlines()
    if not rows:
        return
    outside = set(git("rev-list", f"--glob={ATTEMPTS}/*/*", f"^{tip.commit}").split())
    orphaned = [ref for ref, *parents in map(str.split, rows) if outside.intersection(parents)]
    git("update-ref", "--stdin", input="".join(f"delete {ref}\n" for ref in orphaned).encode())


def can_build_on(tip: Snapshot, job: Job, work: Work | None) -> bool:
    """Whether git still has all of this work, and the branch still has the commits that it began on.

    A person may have rewritten history to remove a secret. Work that began on the old history may have
    copied it, and its conversation may quote it, so neither is used again.
    """
    git = tip.git
    if not git.contains(tip.commit, job.base):
        return False
    return work is None or (git.contains(tip.commit, work.base) and all_exist(git, work.base, work.objects))
