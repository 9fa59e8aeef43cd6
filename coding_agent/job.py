"""The seam between a run and its sessions. All of it is plain JSON, and holds no key."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from gate.submission import Submission
from harness.budget import Spend
from harness.options import Efforts, SessionLimits
from repository.features import Feature
from repository.git import TreeEntry
from repository.progress import SessionStats

JOB_FILE = "job.json"
"""A job that is not over is kept under this name, in its session's folder."""


class Work(Submission):
    """What a session submits to the gate, together with what its agents said about it."""

    frozen: dict[str, TreeEntry] = {}
    """The planned checks, as they were when they were seen to fail."""
    plan: str = ""
    summary: str = ""
    repairs: list[str] = []
    rejections: list[str] = []
    approval: str | None = None
    """The reviewer's reasons, once it has approved of this candidate."""
    figures: SessionStats = Field(default_factory=SessionStats)
    """The cost and counts of all the sessions that went into it."""

    @property
    def objects(self) -> set[str]:
        """The commits and blobs that it names, apart from its base."""
        frozen = (entry.id for entry in self.frozen.values())
        return {self.candidate, *self.broken.values(), *frozen} - {self.base}


class Job(BaseModel):
    session: str
    feature: Feature
    base: str
    model: str | None
    """If this is None, the machine that runs the session uses its default model."""
    effort: Efforts
    limits: SessionLimits
    work: Work | None = None
    """Earlier work to carry on from, at Verify: it met a conflict, a red merge or a wait for approval."""
    plan_only: bool = False
    """Stop after Plan, for a person to approve of it."""
    returns: int = 0
    """How often this work has been sent back without costing an attempt."""

    def no_work(self) -> Work:
        """The work of a session that has done nothing yet."""
        return Work(feature=self.feature, base=self.base, candidate=self.base)


OutcomeKind = Literal[
    "candidate", "planned", "failed", "question", "returned", "postponed", "paused", "fault", "fatal"
]


class Outcome(BaseModel):
    """How a session ended.

    - `candidate`: the gate was green and the reviewer approved, so the work is ready to land.
    - `planned`: the plan waits for a person to approve it.
    - `failed`: this is the only kind that costs the feature an attempt.
    - `question`: only a person can say how to go on.
    - `returned`: the base is broken, and has to be repaired first.
    - `postponed`: the gate stayed red for a cause that may not be the agent's, so the next run carries on.
    - `paused`: the run's money or time ran out.
    - `fault`: the machine or the provider failed.
    - `fatal`: the key, the credit or the gate's evidence is missing, so the whole run has to stop.

    After one of the last three, giving the same job again resumes the session.
    """

    kind: OutcomeKind
    reason: str = ""
    question: str = ""
    work: Work
    model: str

    @property
    def resumable(self) -> bool:
        return self.kind in ("paused", "fault", "fatal")


Executor = Callable[[Job], Awaitable[Outcome]]


def saved_jobs(state: Path) -> list[Job]:
    """The jobs in a clone's state folder. The oldest come first, so a successor follows what it replaced."""
    found = []
    for path in state.glob(f"sessions/*/{JOB_FILE}"):
        with suppress(FileNotFoundError, ValidationError):
            found.append((path.stat().st_mtime_ns, Job.model_validate_json(path.read_bytes())))
    return [job for _, job in sorted(found, key=lambda pair: pair[0])]


def new_session() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def session_stats(session: str, spend: Spend) -> SessionStats:
    return SessionStats(
        sessions=[session],
        cost_usd=spend.cost_usd,
        cost_by_phase=spend.by_phase,
        seconds=round(spend.seconds, 1),
        steps=spend.steps,
        prompt_tokens=spend.tokens.prompt,
        cached_tokens=spend.tokens.cache_read,
    )
