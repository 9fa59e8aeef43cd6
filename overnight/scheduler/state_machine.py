"""A feature's life during a run, as a pure function from a state and an event to a new state and actions.

    WAITING --Started--> BUILDING --SessionFinished, with a candidate--> LANDING --Landed--> WAITING

Every other event also leads back to WAITING, with or without a saved job to carry on with. What outlasts a
clone, such as `passes`, `attempts` and `blocked`, is not here but in the feature list, which actions change.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

from coding_agent.job import Job, Outcome, Work
from overnight.scheduler.approval import PLAN, approval_question
from repository.progress import SessionStats
from repository.text import line

ERRORS_BEFORE_SET_ASIDE = 2
LANDINGS_BEFORE_SET_ASIDE = 3
"""A feature that lands this often in one run is being reopened again and again."""
RETURNS_BEFORE_SET_ASIDE = 5
RUNS_BEFORE_FRESH_START = 3


class Stage(Enum):
    WAITING = auto()
    BUILDING = auto()
    """A session is running."""
    LANDING = auto()
    """Its candidate is in the merge queue."""


@dataclass(frozen=True)
class FeatureState:
    """What this clone knows of a feature. Only `job` and `interrupted_runs` outlast the run."""

    stage: Stage = Stage.WAITING
    job: Job | None = None
    """The job that is under way, paused, sent back or waiting for approval."""
    candidate: Outcome | None = None
    """What is landing."""
    begun_in_this_run: bool = False
    """If so, carrying on with the job does not count as a further session."""
    set_aside: bool = False
    """Nothing more is started for it until the next run."""
    errors: int = 0
    """How often in a row the machine or the provider has interrupted it."""
    last_error: str = ""
    landings: int = 0
    interrupted_runs: int = 0
    """How many runs in a row have set it aside because its session was interrupted."""


# Events


@dataclass(frozen=True)
class Started:
    job: Job


@dataclass(frozen=True)
class SessionFinished:
    outcome: Outcome
    needs_approval: tuple[str, ...] = ()
    """The risky changes of a candidate that no person has approved yet."""


@dataclass(frozen=True)
class Paused:
    """The run's money or time is gone."""


@dataclass(frozen=True)
class Interrupted:
    """The machine or the provider failed."""

    reason: str
    in_session: bool
    work: Work | None = None


@dataclass(frozen=True)
class Halted:
    """Nothing else could be built either, as with a bad key or a gate that has no evidence."""

    reason: str


@dataclass(frozen=True)
class HistoryLost:
    """Commits that the work needs are gone, because a person rewrote the branch or collected garbage."""


@dataclass(frozen=True)
class Landed:
    commit: str


@dataclass(frozen=True)
class MergeFailed:
    """The candidate conflicts with the branch, or is red on top of it."""

    reason: str


@dataclass(frozen=True)
class Obsolete:
    """A person has dropped, changed or blocked the feature meanwhile, or it has landed already."""


QueueResult = Landed | MergeFailed | Obsolete
FeatureEvent = Started | SessionFinished | Paused | Interrupted | Halted | HistoryLost | QueueResult


# Actions


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class AddToSummary:
    text: str


@dataclass(frozen=True)
class KeepWork:
    """Give work that did not land a ref, for the next attempt and for a person to look at."""

    work: Work


@dataclass(frozen=True)
class CommitFailure:
    """Record a failed attempt on the branch."""

    outcome: Outcome


@dataclass(frozen=True)
class CommitQuestion:
    """Record a question on the branch. It blocks the feature, and costs no attempt."""

    outcome: Outcome
    awaiting: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReportLanding:
    commit: str
    cost_usd: float


@dataclass(frozen=True)
class CountAsLost:
    """Count the feature towards the limit of features that may be lost in a row."""


@dataclass(frozen=True)
class StopRun:
    reason: str


Action = (
    Say | AddToSummary | KeepWork | CommitFailure | CommitQuestion | ReportLanding | CountAsLost | StopRun
)
Transition = tuple[FeatureState, list[Action]]


def transition(state: FeatureState, event: FeatureEvent, next_session: str) -> Transition:
    """`next_session` is the id for a job that carries on with this one's work, if one is needed."""
    if isinstance(event, Started):
        return _start(state, event.job)
    job, candidate = state.job, state.candidate
    assert job, "Only a feature that was started has other events."
    id, waiting = job.feature.id, replace(state, stage=Stage.WAITING, candidate=None)
    match event:
        case Paused():
            return waiting, []
        case Halted(reason):
            return waiting, [StopRun(reason)]
        case Interrupted():
            return _interrupt(waiting, job, event)
        case HistoryLost():
            return _end_job(waiting), [
                Say(f"{id} starts afresh, because commits that its work needs were removed.")
            ]
        case SessionFinished():
            return _finish_session(waiting, job, event, next_session)
    assert candidate, "Only a feature that is landing hears from the merge queue."
    match event:
        case Landed(commit):
            landings = state.landings + 1
            landed = replace(
                _end_job(waiting), landings=landings, set_aside=landings >= LANDINGS_BEFORE_SET_ASIDE
            )
            return landed, [ReportLanding(commit, candidate.work.figures.cost_usd)]
        case MergeFailed(reason):
            return _send_back(waiting, job, candidate.work, reason, next_session)
        case Obsolete():
            said = Say(f"{id} was changed or dropped meanwhile, so its work did not land.")
            return _end_job(waiting), [KeepWork(candidate.work), said]


def _start(state: FeatureState, job: Job) -> Transition:
    actions: list[Action] = []
    if state.job and state.job.session == job.session and not state.begun_in_this_run:
        actions.append(Say(f"{job.feature.id} carries on where it stopped."))
    return replace(state, stage=Stage.BUILDING, job=job, begun_in_this_run=True), actions


def _finish_session(state: FeatureState, job: Job, event: SessionFinished, next_session: str) -> Transition:
    outcome, work = event.outcome, event.outcome.work
    match outcome.kind:
        case "candidate" if not event.needs_approval:
            return replace(state, stage=Stage.LANDING, candidate=outcome), []
        case "candidate" | "planned":
            awaiting = event.needs_approval or (PLAN,)
            asking = outcome.model_copy(
                update={"kind": "question", "question": approval_question(work, awaiting)}
            )
            # The question's commit accounts for what was spent so far.
            parked = work.model_copy(update={"figures": SessionStats()})
            successor = job.model_copy(update={"session": next_session, "work": parked})
            return _end_job(state, successor), [KeepWork(work), CommitQuestion(asking, awaiting)]
        case "returned":
            return _send_back(state, job, work, outcome.reason, next_session)
        case "postponed":
            successor = job.model_copy(update={"session": next_session, "work": work})
            notice = f"{job.feature.id} waits for the next run, at no cost of an attempt:\n{outcome.reason}"
            return replace(_end_job(state, successor), set_aside=True), [AddToSummary(notice)]
        case "question":
            return _end_job(state), [KeepWork(work), CommitQuestion(outcome)]
    assert outcome.kind == "failed", "A session that can be resumed has not finished."
    return _end_job(state), [KeepWork(work), CommitFailure(outcome)]


def _send_back(state: FeatureState, job: Job, work: Work, reason: str, next_session: str) -> Transition:
    """The work goes to a new session on the branch as it is now, at no cost of an attempt."""
    id, returns = job.feature.id, job.returns + 1
    state = _end_job(
        state, job.model_copy(update={"session": next_session, "work": work, "returns": returns})
    )
    actions: list[Action] = [Say(f"{id} goes back to Verify: {line(reason)}")]
    if returns % RETURNS_BEFORE_SET_ASIDE:
        return state, actions
    notice = (
        f"{id} was sent back {returns} times, and its work waits for the next run. "
        f"The last time: {line(reason)}"
    )
    return replace(state, set_aside=True), [*actions, AddToSummary(notice)]


def _interrupt(state: FeatureState, job: Job, event: Interrupted) -> Transition:
    """The job is resumed once more in this run, and then in the next. It is never blocked for an outage."""
    id = job.feature.id
    state = replace(state, errors=state.errors + 1, last_error=event.reason)
    actions: list[Action] = [Say(f"{id} was interrupted, at no cost of an attempt: {line(event.reason)}")]
    if state.errors < ERRORS_BEFORE_SET_ASIDE:
        return state, actions
    state = replace(state, set_aside=True)
    actions.append(CountAsLost())
    if not event.in_session:
        return state, actions
    runs = state.interrupted_runs + 1
    state = replace(state, interrupted_runs=runs)
    if runs % RUNS_BEFORE_FRESH_START:
        return state, actions
    # After so many runs, the cause may be in the session's own checkpoint.
    if event.work:
        actions.append(KeepWork(event.work))
    actions.append(AddToSummary(f"{id} was interrupted in {runs} runs in a row, and will start afresh."))
    return replace(state, job=None, begun_in_this_run=False), actions


def _end_job(state: FeatureState, successor: Job | None = None) -> FeatureState:
    """The job has got past any interruptions, and `successor` takes its place."""
    return replace(
        state, job=successor, begun_in_this_run=bool(successor), errors=0, last_error="", interrupted_runs=0
    )
