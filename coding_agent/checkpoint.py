"""A session's checkpoint: all that is needed to resume it after a pause or a kill.

It has three parts. A folder holds the state and the conversations. A checkout in the cache folder holds the
agent's files. Refs keep `git gc` from deleting the commits that the state names. All methods here block.
"""

import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from coding_agent.job import Job, Outcome, Work, new_session
from harness.journal import count_records, is_complete
from repository.disk import save
from repository.git import Git
from sandbox.pool import SandboxPool

STATE = "state.json"
SESSION_REFS = "refs/overnight/sessions"


class Step(BaseModel):
    """What a session does next. `Gate` is for work that arrives finished, and may need no model."""

    phase: Literal["Plan", "Execute", "Verify", "Review", "Gate"]
    prompt: str = ""


class SessionState(BaseModel):
    work: Work
    next: Step | Outcome | None = None
    turns: list[str] = []
    """The phase of each turn that the coding agent has finished."""
    intact: str | None = None
    """While the agent is asked to break a feature on purpose, this is the commit to come back to."""
    breaking: list[str] = []
    """The checks that have to fail on that broken tree."""
    misplaced: list[str] = []
    """The fixtures that the agent has been told may hold product code."""
    records: int = 0
    """The length of the coding agent's journal when this was saved. A shorter journal is damaged."""

    @property
    def objects(self) -> set[str]:
        """The commits and blobs that the state names, apart from its base."""
        objects = self.work.objects
        if isinstance(self.next, Outcome):
            objects |= self.next.work.objects
        if self.intact:
            objects.add(self.intact)
        return objects


class Checkpoint:
    def __init__(self, git: Git, sandboxes: SandboxPool, session: str) -> None:
        self.git = git
        self.sandboxes = sandboxes
        self.session = session
        self.folder = sessions_folder(git) / session
        self.journal = self.folder / "coder.jsonl"
        self._files_ref = f"{SESSION_REFS}/{session}/files"
        self._protected: set[str] = set()

    def load(self, job: Job) -> tuple[SessionState, str | None]:
        """The saved state or, if there is none that can be resumed, a new one and why the old one went."""
        problem = None
        if (self.folder / STATE).exists():
            try:
                state = SessionState.model_validate_json((self.folder / STATE).read_bytes())
            except ValidationError:
                problem = f"its {STATE} is damaged"
            else:
                problem = self._why_unusable(job, state)
                if not problem:
                    return state, None
        self.reset()
        return SessionState(work=job.work.model_copy(deep=True) if job.work else job.no_work()), problem

    def save(self, state: SessionState) -> None:
        self.protect(state.objects)
        state.records = count_records(self.journal)
        save(self.folder / STATE, state.model_dump_json())

    def protect(self, objects: Collection[str]) -> None:
        """Give each of these objects a ref, which lasts until the checkpoint is removed."""
        new = set(objects) - self._protected
        self.git.update_refs(*(f"update {SESSION_REFS}/{self.session}/{id} {id}" for id in new))
        self._protected |= new

    def reset(self) -> None:
        """Make the session start from its beginning. The state goes first, in case this is interrupted."""
        for path in [self.folder / STATE, *self.folder.glob("*.jsonl")]:
            path.unlink(missing_ok=True)
        self.sandboxes.discard(self.session)
        self.forget_files()

    def remove(self) -> None:
        remove_checkpoints(self.git, self.sandboxes, lambda name: name == self.session)

    @property
    def has_checkout(self) -> bool:
        return self.session in self.sandboxes.kept()

    def save_files(self, tree: str) -> None:
        """Keep a paused session's files in git too, as the cache folder may be deleted before it resumes."""
        self.git("update-ref", self._files_ref, tree)

    def saved_files(self, state: SessionState) -> str | None:
        """The tree that the checkout should hold. It is unknown after a kill in the middle of a turn."""
        if not isinstance(state.next, Step):
            return None
        if state.next.phase in ("Gate", "Review"):
            return self.git.tree(state.work.candidate)
        return self.git.resolve(f"{self._files_ref}^{{tree}}")

    def forget_files(self) -> None:
        self.git("update-ref", "-d", self._files_ref)

    def review_journal(self, state: SessionState) -> Path:
        return self.folder / f"review-{len(state.turns)}.jsonl"

    def finished_reviews(self, state: SessionState) -> list[Path]:
        reviewing = isinstance(state.next, Step) and state.next.phase == "Review"
        under_way = self.review_journal(state) if reviewing else None
        return [journal for journal in self.folder.glob("review-*.jsonl") if journal != under_way]

    def abandon_review(self, state: SessionState) -> None:
        """Let the next review have a fresh context. Under its new name, this one still counts as spent."""
        self.review_journal(state).rename(self.folder / f"review-{new_session()}.jsonl")

    def _why_unusable(self, job: Job, state: SessionState) -> str | None:
        if state.work.base != job.base:
            return "it began on another commit"
        if not all_exist(self.git, job.base, state.objects):
            return "git no longer has its commits"
        if not isinstance(state.next, Step):
            return None
        if not is_complete(self.journal, records=state.records, turns=len(state.turns)):
            return "its conversation is damaged"
        if not self.has_checkout and not self.saved_files(state):
            return "its checkout is no longer in the cache folder"
        return None


def sessions_folder(git: Git) -> Path:
    return git.state / "sessions"


def remove_checkpoints(git: Git, sandboxes: SandboxPool, is_over: Callable[[str], bool]) -> None:
    """Remove all three parts for each session whose name passes this test."""
    for folder in sessions_folder(git).glob("*"):
        if is_over(folder.name):
            shutil.rmtree(folder, ignore_errors=True)
    for name in filter(is_over, sandboxes.kept()):
        sandboxes.discard(name)
    git.update_refs(*(f"delete {ref}" for ref in git.refs(SESSION_REFS) if is_over(ref.split("/")[3])))


def all_exist(git: Git, base: str, objects: Collection[str]) -> bool:
    """Whether the repository has `base`, and these objects with everything that they add to it."""
    return git.ask("rev-list", "--objects", "--quiet", *objects, f"^{base}", "--") is not None
