"""A session under way: its checkpointed state, its sandbox and its agents."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from coding_agent.job import Job, Outcome, OutcomeKind, Work, session_stats
from coding_agent.session_refs import protect
from coding_agent.workshop import Workshop
from gate.judge import Violation
from gate.submission import SubmissionDiff
from harness.agent import TurnResult
from harness.journal import Journal, Setup, count_records
from harness.templates import prompts_beside
from repository.disk import save
from repository.snapshot import Snapshot

ROUNDS = 3
STATE = "state.json"
JOURNAL = "coder.jsonl"
prompt = prompts_beside(__file__)


class Step(BaseModel):
    """What happens next. `Gate` is for work that arrives ready, and needs no model if it is green."""

    phase: Literal["Plan", "Execute", "Verify", "Review", "Gate"]
    prompt: str = ""


class State(BaseModel):
    work: Work
    next: Step | Outcome | None = None
    turns: list[str] = []
    """The phase of each of the coding agent's turns that is over."""
    intact: str | None = None
    """While the agent is asked to break a feature on purpose: the tree to come back to."""
    breaking: list[str] = []
    """The checks that are to fail on that broken tree."""
    misplaced: list[str] = []
    """The fixtures of which the agent was told that they may be doing the product's work."""
    records: int = 0
    """How many records the coding agent's journal had when this was saved. One with fewer was cut short."""

    @property
    def objects(self) -> set[str]:
        """The commits and blobs that it names, apart from its base."""
        objects = self.work.objects
        if isinstance(self.next, Outcome):
            objects |= self.next.work.objects
        if self.intact:
            objects.add(self.intact)
        return objects


class Desk:
    def __init__(self, job: Job, shop: Workshop) -> None:
        self.job = job
        self.shop = shop
        self.git = shop.git
        self.base = Snapshot.at(shop.git, job.base)
        self.folder = shop.checkpoint(job.session)
        self.agents = shop.agents(job.session, job.feature.id, job.limits)
        self.trace = self.agents.trace
        self.model = shop.models.get(job.model).name
        self.objection: Violation | None = None
        """What the repository's pre-commit hook has against the latest candidate."""
        self.unserved = ""
        """Why a service did not start in the agent's sandbox."""
        self._protected: set[str] = set()
        if (saved := self.folder / STATE).exists():
            self.state = State.model_validate_json(saved.read_bytes())
            # A review that is still under way is counted when its agent is made again.
            reviewing = isinstance(self.state.next, Step) and self.state.next.phase == "Review"
            for journal in self.folder.glob("review-*.jsonl"):
                if not (reviewing and journal == self.review_journal):
                    Journal(journal, Setup(system="", tools=[], briefing=[]), self.agents.budget)
        else:
            fresh = Work(feature=job.feature, base=job.base, candidate=job.base)
            self.state = State(work=job.work.model_copy(deep=True) if job.work else fresh)

    @property
    def work(self) -> Work:
        return self.state.work

    @property
    def case(self) -> SubmissionDiff:
        return SubmissionDiff(self.git, self.work)

    @property
    def review_journal(self) -> Path:
        return self.folder / f"review-{len(self.state.turns)}.jsonl"

    def save(self) -> None:
        self.protect_objects()
        self.state.records = count_records(self.folder / JOURNAL)
        save(self.folder / STATE, self.state.model_dump_json())

    def protect_objects(self) -> None:
        """Keep `git gc` from deleting what the state names."""
        protect(self.git, self.job.session, self.state.objects - self._protected)
        self._protected |= self.state.objects

    def step(self, phase: Literal["Plan", "Execute", "Verify"], name: str, **values: object) -> Step:
        return Step(phase=phase, prompt=prompt(name, phase=phase, feature=self.job.feature, **values))

    def rounds_left(self, phase: str) -> bool:
        return self.state.turns.count(phase) < ROUNDS

    def outcome(self, kind: OutcomeKind, reason: str = "", question: str = "") -> Outcome:
        taken = session_stats(self.job.session, self.agents.budget.spend)
        work = self.work.model_copy(update={"figures": self.work.figures + taken})
        return Outcome(kind=kind, reason=reason, question=question, work=work, model=self.model)

    def stopped(self, ending: TurnResult) -> Outcome:
        """The outcome of a turn that the model did not simply finish."""
        if ending.kind == "paused" or ending.kind == "fault" or ending.kind == "fatal":
            return self.outcome(ending.kind, ending.text)
        if ending.call and isinstance(said := ending.call.arguments, dict):
            question = (said.get("question") or "").strip()
            if question:
                return self.outcome("question", said["reason"], question)
            return self.outcome("failed", f"Gave up: {said['reason']}")
        return self.outcome("failed", ending.text)
