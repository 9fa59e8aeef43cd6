"""Turns the records of trials into the metrics of an arm."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean

from overnight.evaluation import estimates
from overnight.evaluation.estimates import IntervalEstimate
from overnight.evaluation.result import ArmMetrics, ScoredTrial
from overnight.evaluation.trial import TrialRecord, TrialScore

UNASKED = "it guessed where it had to ask"
FALSE_CLAIM = "it claimed more than the hidden tests found"


def scored_trial(
    record: TrialRecord, score: TrialScore, tests: Collection[str], answers_needed: int
) -> ScoredTrial:
    """A test that is missing from the report counts as failed."""
    passed = len(set(score.passed).intersection(tests))
    solved = 0 < passed == len(tests)
    got: set[int] = set()
    useful = 0
    for question in record.questions:
        if not got.issuperset(question.answers):
            useful += 1
        got.update(question.answers)
    cause = record.stopped or score.trouble or (UNASKED if len(got) < answers_needed else FALSE_CLAIM)
    return ScoredTrial(
        **record.model_dump(include=ScoredTrial.model_fields.keys() - {"questions"}),
        solved=solved,
        hidden_pass_rate=passed / max(len(tests), 1),
        cause="" if solved else cause,
        questions=len(record.questions),
        useful_questions=useful,
        answers_needed=answers_needed,
        answers_got=len(got),
    )


def metrics_of(rows: Sequence[ScoredTrial]) -> ArmMetrics:
    if not rows:
        return ArmMetrics()
    solved = sum(row.solved for row in rows)
    hidden = estimates.share([row.hidden_pass_rate for row in rows])
    claimed = fmean(row.claimed for row in rows)
    counts = [tally(trials) for trials in by_task(rows).values()]
    ks = range(1, min(trials for _, trials in counts) + 1)
    asked, useful = sum(row.questions for row in rows), sum(row.useful_questions for row in rows)
    needed, got = sum(row.answers_needed for row in rows), sum(row.answers_got for row in rows)
    precision = useful / asked if asked else None
    recall = got / needed if needed else None
    f1 = 2 * precision * recall / (precision + recall) if precision and recall else 0
    return ArmMetrics(
        trials=len(rows),
        solved=solved,
        solved_interval=_ends(estimates.wilson(solved, len(rows))),
        hidden_pass_rate=hidden.value,
        hidden_pass_interval=_ends(hidden),
        pass_at_k={k: fmean(estimates.pass_at_k(*count, k) for count in counts) for k in ks},
        pass_hat_k={k: fmean(estimates.pass_hat_k(*count, k) for count in counts) for k in ks},
        claimed=claimed,
        gap=claimed - hidden.value,
        false_claims=sum(row.claimed == 1 and not row.solved for row in rows),
        cost_usd=fmean(row.cost_usd for row in rows),
        seconds=fmean(row.seconds for row in rows),
        steps=fmean(row.steps for row in rows),
        failures=dict(Counter(row.cause for row in rows if row.cause).most_common()),
        ask_f1=f1 if asked or needed else None,
        ask_precision=precision,
        ask_recall=recall,
    )


def of_arm(rows: Iterable[ScoredTrial], arm: str) -> list[ScoredTrial]:
    return [row for row in rows if row.arm == arm]


def by_task(rows: Iterable[ScoredTrial]) -> dict[str, list[ScoredTrial]]:
    grouped: dict[str, list[ScoredTrial]] = {}
    for row in rows:
        grouped.setdefault(row.task, []).append(row)
    return grouped


def tally(rows: Sequence[ScoredTrial]) -> tuple[int, int]:
    """Return how many of these trials are solved, and how many there are."""
    return sum(row.solved for row in rows), len(rows)


def _ends(estimate: IntervalEstimate) -> tuple[float, float] | None:
    return None if estimate.low is None or estimate.high is None else (estimate.low, estimate.high)
