"""Paired differences: between arms, between a switch off and on, and against an earlier evaluation."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Literal

from overnight.evaluation import estimates
from overnight.evaluation.arms import Arm, Axes, switches
from overnight.evaluation.metrics import by_task, of_arm, tally
from overnight.evaluation.result import EvalResult, PairedDifference, Prediction, RegressionCheck, ScoredTrial

RATES = ("solved", "hidden_pass_rate")
AMOUNTS = ("cost_usd", "seconds", "steps")
MAX_SWITCHES = 4


def compare(
    name: str,
    reference: str,
    sides: Sequence[Sequence[ScoredTrial]],
    comparisons: int = 1,
    contrast: Callable[[list[float]], float] = lambda values: values[0] - values[1],
) -> PairedDifference:
    """Estimate the `contrast` between the sides for each measure. By default it is the first less the second.

    A pair is the nth scored trial of one task on every side, so a task's difficulty cancels out.
    `comparisons` is how many comparisons share the error rate.
    """
    grouped = [by_task(side) for side in sides]
    pairs = [pair for task in grouped[0] for pair in zip(*(g.get(task, []) for g in grouped), strict=False)]
    measures = {}
    for measure in (*RATES, *AMOUNTS) if pairs else ():
        values = [contrast([float(getattr(row, measure)) for row in pair]) for pair in pairs]
        estimator = estimates.difference if measure in RATES else estimates.mean
        measures[measure] = estimator(values, comparisons)
    verdict = _verdict({estimate.sign for measure, estimate in measures.items() if measure in RATES})
    return PairedDifference(
        name=name, reference=reference, pairs=len(pairs), verdict=verdict, measures=measures
    )


def _verdict(signs: set[int]) -> Literal["better", "worse", "mixed", "can't tell"]:
    if 1 in signs:
        return "mixed" if -1 in signs else "better"
    return "worse" if -1 in signs else "can't tell"


def between_arms(arms: Sequence[Arm], rows: Sequence[ScoredTrial]) -> list[PairedDifference]:
    first, *others = (arm.name for arm in arms)
    return [compare(arm, first, [of_arm(rows, arm), of_arm(rows, first)], len(others)) for arm in others]


def shapley_shares(axes: Axes, arms: Sequence[Arm], rows: Sequence[ScoredTrial]) -> list[PairedDifference]:
    """Return each switch's share of the difference between having all switches on and all off."""
    found = switches(axes)
    if len(found) > MAX_SWITCHES or any(len(values) > 2 for values in axes.values()):
        return []
    varied = [arm for arm in arms if not arm.plain]
    sets = [frozenset(key for key, (_, on) in found.items() if arm.values[key] == on) for arm in varied]

    def gain(key: str, values: list[float]) -> float:
        return estimates.shapley(dict(zip(sets, values, strict=True)), key)

    sides = [of_arm(rows, arm.name) for arm in varied]
    return [
        compare(f"{key}={on}", f"{key}={off}", sides, len(found), partial(gain, key))
        for key, (off, on) in found.items()
    ]


def matching_arms(arms: Collection[str], earlier: EvalResult) -> dict[str, str]:
    """Match arms with earlier ones by name. If they share no name but `plain`, match the two first arms."""
    same = {arm: arm for arm in arms if arm in earlier.arms}
    first, first_earlier = next(iter(arms)), next(iter(earlier.arms))
    return same if same.keys() - {"plain"} else {first: first_earlier, **same}


def unchanged(digests: Mapping[str, str], earlier: EvalResult) -> list[str]:
    """Return the tasks that were scored earlier and have not changed since."""
    scored = {row.task for row in earlier.scored}
    return [name for name in digests if name in scored and earlier.tasks[name].digest == digests[name]]


def against(now: EvalResult, earlier: EvalResult, predicted: Sequence[str]) -> RegressionCheck:
    tasks = unchanged({name: task.digest for name, task in now.tasks.items()}, earlier)
    arms = matching_arms(now.arms, earlier)
    differences, predictions = [], []
    for arm, old in arms.items():
        after = [row for row in of_arm(now.scored, arm) if row.task in tasks]
        before = of_arm(earlier.scored, old)
        differences.append(compare(arm, f"the earlier {old}", [after, before], len(arms)))
        for task in predicted:
            counts = [tally(by_task(rows).get(task, [])) for rows in (before, after)]
            predictions.append(_prediction(arm, task, *counts))
    return RegressionCheck(
        regression=any(each.verdict in ("worse", "mixed") for each in differences),
        differences=differences,
        predictions=predictions,
        left_out=[name for name in now.tasks if name not in tasks],
    )


def _prediction(arm: str, task: str, before: tuple[int, int], after: tuple[int, int]) -> Prediction:
    verdict: Literal["fixed", "not fixed", "was not broken", "not scored"]
    (solved_before, trials_before), (solved_after, trials_after) = before, after
    if not (trials_before and trials_after):
        verdict = "not scored"
    elif solved_after < trials_after:
        verdict = "not fixed"
    else:
        verdict = "fixed" if solved_before < trials_before else "was not broken"
    significant = estimates.fisher(before, after) <= estimates.ERROR_RATE
    return Prediction(
        arm=arm, task=task, before=before, after=after, verdict=verdict, significant=significant
    )
