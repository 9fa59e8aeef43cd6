"""The one store of each feature's local state, and of the part of it that is kept on disk."""

import json
import threading
from contextlib import suppress
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from coding_agent.checkpoint import Checkpoint, all_exist, remove_checkpoints, sessions_folder
from coding_agent.job import JOB_FILE, Job, Work, saved_jobs
from overnight.scheduler.state_machine import FeatureState
from repository.disk import save
from repository.git import Git
from repository.refs import ATTEMPTS
from repository.snapshot import Snapshot
from sandbox.pool import SandboxPool

INTERRUPTED_RUNS = "faults.json"


class FeatureStore:
    """Reading a state is free. Every other method blocks, and may be called from several threads."""

    def __init__(self, git: Git, sandboxes: SandboxPool) -> None:
        self.git = git
        self.sandboxes = sandboxes
        self._lock = threading.Lock()
        jobs = {job.feature.id: job for job in saved_jobs(git.state)}
        runs: dict[str, int] = {}
        with suppress(FileNotFoundError, ValidationError):
            runs = TypeAdapter(dict[str, int]).validate_json((git.state / INTERRUPTED_RUNS).read_bytes())
        self.states = {
            id: FeatureState(job=jobs.get(id), interrupted_runs=runs.get(id, 0)) for id in jobs | runs
        }
        """It is replaced and never changed, so that it can be read while a thread writes."""
        sessions = {job.session for job in jobs.values()}
        remove_checkpoints(git, sandboxes, lambda name: _job_session(name) not in sessions)

    def __getitem__(self, id: str) -> FeatureState:
        return self.states.get(id) or FeatureState()

    @property
    def jobs(self) -> list[Job]:
        return [state.job for state in self.states.values() if state.job]

    def put(self, id: str, state: FeatureState) -> None:
        """A new job is saved before the old one is removed, so that a crash loses neither's work."""
        with self._lock:
            old = self[id]
            self.states = self.states | {id: state}
            if state.job and state.job is not old.job:
                self._protect(state.job)
                save(sessions_folder(self.git) / state.job.session / JOB_FILE, state.job.model_dump_json())
            if old.job and not (state.job and state.job.session == old.job.session):
                self._remove(old.job.session)
            if state.interrupted_runs != old.interrupted_runs:
                runs = {
                    id: each.interrupted_runs for id, each in self.states.items() if each.interrupted_runs
                }
                save(self.git.state / INTERRUPTED_RUNS, json.dumps(runs))

    def drop_outdated(self, tip: Snapshot) -> None:
        """Drop the jobs that can't be carried on, and the attempts that began on history that is gone."""
        drop_orphaned_attempts(tip)
        for job in self.jobs:
            if _can_carry_on(job, tip):
                self._protect(job)
            else:
                self.put(job.feature.id, replace(self[job.feature.id], job=None, begun_in_this_run=False))

    def continuation(self, new: Job, tip: Snapshot) -> Job:
        """The new job, which has today's settings, with the session and work of its feature's saved job."""
        saved = self[new.feature.id].job
        if not saved or not _can_carry_on(saved, tip):
            return new
        job = new.model_copy(update={"session": saved.session, "work": saved.work, "returns": saved.returns})
        has_begun = any(
            path.name != JOB_FILE for path in (sessions_folder(self.git) / saved.session).glob("[!.]*")
        )
        if has_begun:
            return job.model_copy(update={"base": saved.base})
        # It starts from the tip, and a checkout of its old base would undo what has landed since.
        self.sandboxes.discard(saved.session)
        return job

    def _protect(self, job: Job) -> None:
        if job.work:
            Checkpoint(self.git, self.sandboxes, job.session).protect(job.work.objects)

    def _remove(self, session: str) -> None:
        (sessions_folder(self.git) / session / JOB_FILE).unlink(missing_ok=True)
        remove_checkpoints(self.git, self.sandboxes, lambda name: _job_session(name) == session)


def is_wanted(tip: Snapshot, job: Job) -> bool:
    """Whether the list still has the job's feature, with the same test case and not yet passing."""
    feature = tip.features.get(job.feature.id)
    return bool(feature and feature.fingerprint == job.feature.fingerprint and feature.id not in tip.passing)


def has_history_of(tip: Snapshot, job: Job, work: Work | None) -> bool:
    """Whether git still has all of this work, and the branch still has the commits that it began on.

    A person may have rewritten history to remove a secret. Work that began on the old history may have
    copied it, and its conversation may quote it, so neither is used again.
    """
    git = tip.git
    if not git.contains(tip.commit, job.base):
        return False
    return work is None or (git.contains(tip.commit, work.base) and all_exist(git, work.base, work.objects))


def keep_attempt(git: Git, session: str, work: Work) -> None:
    if work.candidate != work.base and all_exist(git, work.base, [work.candidate]):
        git("update-ref", f"{ATTEMPTS}/{work.feature.id}/{session}", work.candidate)


def drop_orphaned_attempts(tip: Snapshot) -> None:
    """Later sessions are shown a feature's attempts, and would see the removed history through them."""
    git = tip.git
    rows = git("for-each-ref", "--format=%(refname) %(parent)", f"{ATTEMPTS}/*/*").splitlines()
    if not rows:
        return
    outside = set(git("rev-list", f"--glob={ATTEMPTS}/*/*", f"^{tip.commit}").split())
    orphaned = [ref for ref, *parents in map(str.split, rows) if outside.intersection(parents)]
    git.update_refs(*(f"delete {ref}" for ref in orphaned))


def _can_carry_on(job: Job, tip: Snapshot) -> bool:
    """Whether its feature is as the job knew it: no landing, failed attempt, question or answer since."""
    if not is_wanted(tip, job):
        return False
    feature = tip.features[job.feature.id]
    waits_for_answer = feature.blocked and not feature.awaiting
    unchanged = (feature.attempts, feature.notes) == (job.feature.attempts, job.feature.notes)
    return unchanged and not waits_for_answer and has_history_of(tip, job, job.work)


def _job_session(name: str) -> str:
    """With `--best-of`, a job's further sessions are named `SESSION.2` and so on."""
    return name.partition(".")[0]
