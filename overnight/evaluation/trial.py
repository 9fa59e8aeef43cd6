"""A trial under way: its folder, its money, its log, and the owner who answers its questions."""

import time
from collections.abc import Callable
from pathlib import Path

from harness.agent import TurnResult
from harness.budget import RunBudget
from harness.trace import Event
from overnight.evaluation.arms import Arm
from overnight.evaluation.record import Question, Record
from overnight.evaluation.task import Task
from overnight.reports.live import Live
from repository.disk import save
from repository.errors import InfrastructureError
from repository.git import Git
from repository.text import line, plain
from sandbox import files

MOST_ROUNDS = 20
"""How often a trial starts again after questions."""
NO_ANSWER = "I have nothing to add to the spec. Decide for yourself, and go on."
OWN_BUDGET, KEPT_ASKING = "the trial's budget ran out", "it kept asking"


class Paused(Exception):
    """The total budget is spent."""


class Trial(Live):
    """It stands in for the terminal of the commands that it runs."""

    def __init__(
        self,
        task: Task,
        arm: Arm,
        record: Record,
        folder: Path,
        total: RunBudget,
        tell: Callable[[str], None],
    ) -> None:
        super().__init__()
        self.task, self.arm, self.record, self.folder = task, arm, record, folder
        self.settings = arm.settings(task)
        self.run_budget = RunBudget(self.settings.budget.run_usd, parent=total)
        self.run_budget.spent = record.cost_usd
        self.git = Git(folder / "repo", folder / "repo/.git")
        self.account_failed = False
        self._tell = tell
        self._counted_to = time.monotonic()

    def begin(self) -> None:
        """From the task's start, whatever an earlier go left."""
        record = self.record
        record.lost_usd += record.cost_usd
        record.cost_usd = record.seconds = record.steps = 0
        record.questions, self.run_budget.spent = [], 0
        self.save()
        files.remove(self.git.root)
        self.git = self.task.repository(self.git.root, "start")

    def finish(self, commit: str | None, claimed: float, stopped: str = "") -> None:
        record = self.record
        record.commit, record.claimed, record.stopped = commit, claimed, stopped
        self.save()
        record.built = True
        self.save()

    def save(self) -> None:
        now = time.monotonic()
        self.record.seconds += 0 if self.record.built else now - self._counted_to
        self._counted_to = now
        save(self.folder / "trial.json", self.record.model_dump_json(indent=2))

    def answer(self, question: str) -> str:
        answers = self.task.manifest.answers
        fitting = [number for number, entry in enumerate(answers) if entry.fits(question)]
        self.record.questions.append(Question(text=question, answers=fitting))
        return "\n\n".join(answers[number].answer for number in fitting) or NO_ANSWER

    def out_of_money(self) -> bool:
        """Whether its own budget is spent, which is a result. The total running out is none."""
        if self.run_budget.spent >= self.run_budget.usd:
            return True
        if self.run_budget.exhausted():
            raise Paused
        return False

    def cause(self, ending: TurnResult, otherwise: str) -> str:
        """Why a turn's ending counts against the agent. Raises if it doesn't."""
        if ending.kind == "paused" and self.out_of_money():
            return OWN_BUDGET
        if ending.resumable:
            self.account_failed |= ending.kind == "fatal"
            raise InfrastructureError(ending.text)
        return otherwise

    def event(self, event: Event) -> None:
        if event.kind == "reply":
            self.record.cost_usd += event.cost_usd
            self.record.steps += not event.failed
            self.save()
        elif event.kind == "end":
            self.account_failed |= event.result == "fatal"
        if news := self.board.take(event):
            self.log(news)

    def say(self, text: str) -> None:
        self.log(text)
        self._tell(f"{self.arm.name} {self.task.name} {self.record.number}: {line(text)}")

    def log(self, text: str) -> None:
        with (self.folder / "log.txt").open("a", encoding="utf-8") as file:
            file.write(f"{time.strftime('%T')} {plain(text)}\n")


def question_in(ending: TurnResult) -> str:
    """What the agent asked as it gave up, if it did."""
    said = ending.call.arguments if ending.call else None
    return (said.get("question") or "").strip() if isinstance(said, dict) else ""
