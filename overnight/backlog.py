"""The jobs that are not over, on disk: those in flight, sent back, or waiting for approval."""

import shutil

from pydantic import ValidationError

from coding_agent.job import Job
from coding_agent.workshop import Workshop
from gate.project import Project
from overnight.queue import wanted
from sandbox.disk import save


class Backlog:
    def __init__(self, shop: Workshop) -> None:
        self.shop = shop
        self.jobs: dict[str, Job] = {}
        """By feature."""
        # Session ids sort by time, so where a crash left a job beside its successor, the successor wins.
        for folder in sorted(shop.checkpoint("").glob("*")):
            try:
                self.put(Job.model_validate_json((folder / "job.json").read_bytes()))
            except (FileNotFoundError, ValidationError):
                shutil.rmtree(folder)
        for name in set(shop.gate.sandboxes.kept()) - {job.session for job in self.jobs.values()}:
            shop.gate.sandboxes.discard(name)

    def put(self, job: Job) -> None:
        save(self.shop.checkpoint(job.session) / "job.json", job.model_dump_json())
        if (earlier := self.jobs.get(job.feature.id)) and earlier.session != job.session:
            self.drop(earlier)
        self.jobs[job.feature.id] = job

    def drop(self, job: Job) -> None:
        folder = self.shop.checkpoint(job.session)
        (folder / "job.json").unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        self.shop.gate.sandboxes.discard(job.session)
        self.jobs.pop(job.feature.id, None)

    def begun(self, job: Job) -> bool:
        return len(list(self.shop.checkpoint(job.session).iterdir())) > 1

    def stands(self, job: Job, tip: Project) -> bool:
        """Whether nothing has happened to its feature since: no landing, lesson, edit or new instruction."""
        if not wanted(tip, job):
            return False
        now, commits = tip.features[job.feature.id], [job.base, *([job.work.candidate] if job.work else [])]
        asked = now.blocked and not now.awaiting
        same = (now.attempts, now.notes) == (job.feature.attempts, job.feature.notes)
        return same and not asked and all(tip.git.resolve(f"{commit}^{{commit}}") for commit in commits)

    def sift(self, tip: Project) -> None:
        for job in list(self.jobs.values()):
            if not self.stands(job, tip):
                self.drop(job)
