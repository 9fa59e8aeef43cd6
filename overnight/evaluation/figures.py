"""From trials to the figures of an arm."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean

from overnight.evaluation import estimates
from overnight.evaluation.estimates import Estimate
from overnight.evaluation.record import Record, Score
from overnight.evaluation.result import Figures, Row

UNASKED, FALSE_CLAIM = "it guessed where it had to ask", "it claimed more than the hidden tests found"


def row_of(record: Record, score: Score, tests: Collection[str], answers_needed: int) -> Row:
    """A test that is missing from the report counts as failed."""
    passed = len(set(score.passed).intersection(tests))
    solved = 0 < passed == len(tests)
    got: set[int] = set()
    useful = 0
    for question in record.questions:
        useful += not got.issuperset(question.answers)
        got.update(question.answers)
    cause = record.stopped or score.trouble or (UNASKED if len(got) < answers_needed else FALSE_CLAIM)
    return Row(
        **record.model_dump(include=Row.model_fields.keys() - {"questions"}),
        solved=solved,
        hidden_pass_rate=passed / max(len(tests), 1),
        cause="" if solved else cause,
        questions=len(record.questions),
        useful_questions=useful,
        answers_needed=answers_needed,
        answers_got=len(got),
    )


def figures_of(rows: Sequence[Row]) -> Figures:
    if not rows:
        return Figures()
    solved = sum(row.solved for row in rows)
    hidden, claimed = estimates.share([row.hidden_pass_rate for row in rows]), fmean(r.claimed for r in rows)
    counts = [tally(trials) for trials in by_task(rows).values()]
    ks = range(1, min(trials for _, trials in counts) + 1)
    asked, useful = sum(row.questions for row in rows), sum(row.useful_questions for row in rows)
    needed, got = sum(row.answers_needed for row in rows), sum(row.answers_got for row in rows)
    precision, recall = useful / asked if asked else None, got / needed if needed else None
    f1 = 2 * precision * recall / (precision + recall) if precision and recall else 0
    return Figures(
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


def of_arm(rows: Iterable[Row], arm: str) -> list[Row]:
    return [row for row in rows if row.arm == arm]


def by_task(rows: Iterable[Row]) -> dict[str, list[Row]]:
    grouped: dict[str, list[Row]] = {}
    for row in rows:
        grouped.setdefault(row.task, []).append(row)
    return grouped


def tally(rows: Sequence[Row]) -> tuple[int, int]:
    return sum(row.solved for row in rows), len(rows)


def _ends(estimate: Estimate) -> tuple[float, float] | None:
    return None if estimate.low is None or estimate.high is None else (estimate.low, estimate.high)
