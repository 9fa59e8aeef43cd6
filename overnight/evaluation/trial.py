"""One trial: its stored record, its budget, its log, and the answers to its questions."""

import time
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, Field

from harness.agent import TurnResult
from harness.budget import RunBudget
from harness.trace import Event
from overnight.evaluation.arms import Arm
from overnight.evaluation.task import EvalTask
from overnight.reports.live import Live
from repository.disk import save
from repository.errors import InfrastructureError
from repository.git import Git
from repository.text import line, plain
from repository.threads import in_thread
from sandbox import files

MAX_ROUNDS = 20
"""How often a trial starts again after questions."""
NO_ANSWER = "I have nothing to add to the spec. Decide for yourself, and go on."
OWN_BUDGET = "the trial's budget ran out"
KEPT_ASKING = "it kept asking"


class AskedQuestion(BaseModel):
    text: str
    answers: list[int]
    """The positions, in the task's list, of the answers that it was given."""


class TrialScore(BaseModel):
    """The ids of the hidden tests that passed and failed."""

    passed: list[str] = []
    failed: list[str] = []
    trouble: str = ""
    """What went wrong around the tests, if anything."""


class TrialRecord(BaseModel):
    """What is known of one trial. It is saved as the trial goes, so that an evaluation can resume."""

    arm: str
    task: str
    number: int
    started: float = Field(default_factory=time.time)
    cost_usd: float = 0.0
    lost_usd: float = 0.0
    """Spent on an `init` that was cut short, and had to start again. It counts only against the total."""
    seconds: float = 0.0
    steps: int = 0
    questions: list[AskedQuestion] = []
    built: bool = False
    """Whether the agents are done. None may start again then, because the hidden tests come next."""
    commit: str | None = None
    claimed: float = 0.0
    """The share of the work that was said to be done."""
    stopped: str = ""
    """Why the agents stopped short, if they did."""
    fault: str = ""
    """How the machine or the provider failed. The trial is not scored, and goes on next time."""
    score: TrialScore | None = None


class TrialPaused(Exception):
    """The total budget is spent."""


class Trial(Live):
    """A trial under way. It takes the output of the commands that it runs, and answers their questions."""

    def __init__(
        self,
        task: EvalTask,
        arm: Arm,
        record: TrialRecord,
        folder: Path,
        total: RunBudget,
        announce: Callable[[str], None],
    ) -> None:
        super().__init__()
        self.task, self.arm, self.record, self.folder = task, arm, record, folder
        self.settings = arm.settings(task)
        self.run_budget = RunBudget(self.settings.budget.run_usd, parent=total)
        self.run_budget.spent = record.cost_usd
        self.git = Git(folder / "repo", folder / "repo/.git")
        self.account_failed = False
        self._announce = announce
        self._counted_to = time.monotonic()

    async def begin(self) -> None:
        """Start from the task's own files, and discard whatever an earlier try left."""
        record = self.record
        record.lost_usd += record.cost_usd
        record.cost_usd = record.seconds = record.steps = 0
        record.questions, self.run_budget.spent = [], 0
        self.save()
        await in_thread(files.remove, self.git.root)
        self.git = await in_thread(self.task.create_repository, self.git.root, "start")

    def finish(self, commit: str | None, claimed: float, stopped: str = "") -> None:
        record = self.record
        record.commit, record.claimed, record.stopped = commit, claimed, stopped
        self.save()  # This counts the last of its time, which stops once it is built.
        record.built = True
        self.save()

    def save(self) -> None:
        now = time.monotonic()
        if not self.record.built:
            self.record.seconds += now - self._counted_to
        self._counted_to = now
        save(self.folder / "trial.json", self.record.model_dump_json(indent=2))

    def answer(self, question: str) -> str:
        answers = self.task.manifest.answers
        matching = [number for number, entry in enumerate(answers) if entry.matches(question)]
        self.record.questions.append(AskedQuestion(text=question, answers=matching))
        return "\n\n".join(answers[number].answer for number in matching) or NO_ANSWER

    def out_of_money(self) -> bool:
        """Whether its own budget is spent. If only the total budget is, raise `TrialPaused`."""
        if self.run_budget.spent >= self.run_budget.usd:
            return True
        if self.run_budget.exhausted():
            raise TrialPaused
        return False

    def cause(self, ending: TurnResult, otherwise: str) -> str:
        """Return the cause to record for a turn that stopped short. Raise if it is not the agent's doing."""
        if ending.kind == "paused" and self.out_of_money():
            return OWN_BUDGET
        if ending.resumable:
            self.account_failed |= ending.kind == "fatal"
            raise InfrastructureError(ending.text)
        return otherwise

    def event(self, event: Event) -> None:
        if event.kind == "reply":
            self.record.cost_usd += event.cost_usd
            if not event.failed:
                self.record.steps += 1
            self.save()
        elif event.kind == "end":
            self.account_failed |= event.result == "fatal"
        if news := self.board.take(event):
            self.log(news)

    def say(self, text: str) -> None:
        self.log(text)
        self._announce(f"{self.arm.name} {self.task.name} {self.record.number}: {line(text)}")

    def log(self, text: str) -> None:
        with (self.folder / "log.txt").open("a", encoding="utf-8") as file:
            file.write(f"{time.strftime('%T')} {plain(text)}\n")


def question_in(ending: TurnResult) -> str:
    """Return what the agent asked as it gave up, or an empty text."""
    said = ending.call.arguments if ending.call else None
    return (said.get("question") or "").strip() if isinstance(said, dict) else ""
