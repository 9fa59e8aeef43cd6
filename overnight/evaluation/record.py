"""What is known of one trial. It is saved as the trial goes, so that an evaluation can resume."""

import time

from pydantic import BaseModel, Field


class Question(BaseModel):
    text: str
    answers: list[int]
    """Which of the task's answers it called for."""


class Score(BaseModel):
    passed: list[str] = []
    failed: list[str] = []
    trouble: str = ""
    """What went wrong around the tests, if anything."""


class Record(BaseModel):
    arm: str
    task: str
    number: int
    started: float = Field(default_factory=time.time)
    cost_usd: float = 0.0
    lost_usd: float = 0.0
    """Spent on an `init` that was cut short, and had to start again. It counts only against the total."""
    seconds: float = 0.0
    steps: int = 0
    questions: list[Question] = []
    built: bool = False
    """The agents are done, and none may start again: the hidden tests come next."""
    commit: str | None = None
    claimed: float = 0.0
    """The share of the work that was said to be done."""
    stopped: str = ""
    """Why the agents stopped short, if they did."""
    fault: str = ""
    """How the machine or the provider failed. The trial is not scored, and goes on next time."""
    score: Score | None = None
