"""The jobs that are not over, on disk: those in flight, sent back, or waiting for approval."""

import shutil
from collections.abc import Callable

from pydantic import ValidationError

from coding_agent.job import Job
from coding_agent.workshop import Workshop
from gate.project import Project
from overnight.queue.merge_queue import wanted
from sandbox.disk import save

FILE = "job.json"


class Backlog:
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
        save(self.shop.checkpoint(job.session) / FILE, job.model_dump_json())
        self._adopt(job)

    def drop(self, job: Job) -> None:
        (self.shop.checkpoint(job.session) / FILE).unlink(missing_ok=True)
        self._clear(lambda session: session == job.session)
        self.jobs.pop(job.feature.id, None)

    def carrying_on(self, fresh: Job, tip: Project) -> Job:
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

    def sift(self, tip: Project) -> None:
        for job in list(self.jobs.values()):
            if not self._stands(job, tip):
                self.drop(job)

    def _adopt(self, job: Job) -> None:
        if (earlier := self.jobs.get(job.feature.id)) and earlier.session != job.session:
            self.drop(earlier)
        self.jobs[job.feature.id] = job

    def _clear(self, over: Callable[[str], bool]) -> None:
        """Remove these sessions' checkpoints and checkouts, with their rivals' (`SESSION.2` and so on)."""
        sandboxes = self.shop.gate.sandboxes
        for folder in self.shop.checkpoint("").glob("*"):
            if over(folder.name.partition(".")[0]):
                shutil.rmtree(folder, ignore_errors=True)
        for name in sandboxes.kept():
            if over(name.partition(".")[0]):
                sandboxes.discard(name)

    def _stands(self, job: Job, tip: Project) -> bool:
        """Whether nothing has happened to its feature since: no landing, lesson, edit or new instruction."""
        if not wanted(tip, job):
            return False
        now, commits = tip.features[job.feature.id], [job.base, *([job.work.candidate] if job.work else [])]
        asked = now.blocked and not now.awaiting
        same = (now.attempts, now.notes) == (job.feature.attempts, job.feature.notes)
        return same and not asked and all(tip.git.resolve(f"{commit}^{{commit}}") for commit in commits)
