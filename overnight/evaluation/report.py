"""Formats the result of an evaluation for the terminal."""

from collections.abc import Iterator, Sequence

from overnight.evaluation.estimates import IntervalEstimate
from overnight.evaluation.metrics import by_task, of_arm, tally
from overnight.evaluation.result import ArmMetrics, EvalResult, PairedDifference, RegressionCheck
from overnight.format import counted, dollars
from repository.text import few, line

MEASURES = {
    "solved": ("Solved", 100, "+.0f", " points"),
    "hidden_pass_rate": ("Hidden tests", 100, "+.1f", " points"),
    "cost_usd": ("Cost", 1, "+.2f", " USD"),
    "seconds": ("Time", 1, "+.0f", " s"),
    "steps": ("Steps", 1, "+.1f", ""),
}
"""The title, scale, format and unit of each."""
VERDICTS = {
    "better": "better",
    "worse": "worse",
    "mixed": "better on one score, and worse on the other",
    "can't tell": "the data can't tell their scores apart",
}
MAX_K = 5


def describe(result: EvalResult) -> str:
    parts = [_arm(name, metrics, result) for name, metrics in result.arms.items()]
    parts += [_difference(each) for each in result.differences]
    # With a single switch, its share would only repeat the difference above.
    if len(result.shapley) > 1:
        parts += [_difference(each, "Shapley share of ") for each in result.shapley]
    if result.against:
        parts += [*map(_difference, result.against.differences), _against(result.against)]
    return "\n\n".join("\n".join(part) for part in [*parts, _closing(result)])


def _arm(name: str, metrics: ArmMetrics, result: EvalResult) -> Iterator[str]:
    yield f"{name} ({result.models[name]})"
    if not (metrics.solved_interval and metrics.hidden_pass_interval):
        yield "  No trial was scored."
        return
    solved = f"{metrics.solved} of {metrics.trials}, {metrics.solved / metrics.trials:.0%}"
    yield _row("Solved", f"{solved} {_between(metrics.solved_interval)}")
    yield _row("Hidden tests", f"{metrics.hidden_pass_rate:.1%} {_between(metrics.hidden_pass_interval)}")
    gap = f"a gap of {100 * (metrics.gap or 0):+.1f} points"
    yield _row(
        "Claimed", f"{metrics.claimed:.1%}, {gap}. Claimed done but not solved: {metrics.false_claims}"
    )
    for title, chances in (("pass@k", metrics.pass_at_k), ("pass^k", metrics.pass_hat_k)):
        shown = [k for k in chances if k <= MAX_K or k == len(chances)]
        yield _row(title, ", ".join(f"{k}: {chances[k]:.0%}" for k in shown))
    cost = dollars(metrics.cost_usd or 0)
    yield _row("A trial", f"{cost}, {metrics.seconds:,.0f} s, {metrics.steps:.0f} steps")
    if metrics.ask_f1 is not None:
        shares = {"precision": metrics.ask_precision, "recall": metrics.ask_recall}
        known = ", ".join(f"{key} {share:.0%}" for key, share in shares.items() if share is not None)
        yield _row("Ask-F1", f"{metrics.ask_f1:.2f} ({known})")
    for number, (cause, count) in enumerate(metrics.failures.items()):
        yield _row("" if number else "Failures", f"{count}: {cause}")
    tasks = by_task(of_arm(result.scored, name))
    for number, (task, rows) in enumerate(tasks.items() if len(result.tasks) > 1 else ()):
        yield _row("" if number else "By task", "{}: {} of {}".format(task, *tally(rows)))


def _difference(found: PairedDifference, lead: str = "") -> Iterator[str]:
    sides = f"{lead}{found.name} against {found.reference}"
    yield f"{sides}, on {counted(found.pairs, 'pair')}: {VERDICTS[found.verdict]}."
    for measure, estimate in found.measures.items():
        title, scale, form, unit = MEASURES[measure]
        yield _row(title, _estimate(estimate, scale, form, unit))


def _estimate(estimate: IntervalEstimate, scale: int, form: str, unit: str) -> str:
    text = f"{estimate.value * scale:{form}}{unit}"
    if estimate.low is None or estimate.high is None:
        return text
    return f"{text} ({estimate.low * scale:{form}} to {estimate.high * scale:{form}})"


def _against(found: RegressionCheck) -> Iterator[str]:
    yield "This is a significant regression." if found.regression else "There is no significant regression."
    for each in found.predictions:
        counts = "{} of {} solved before, {} of {} now".format(*each.before, *each.after)
        doubt = ", which could be chance" if each.verdict == "fixed" and not each.significant else ""
        yield f"Predicted fix of {each.task} in {each.arm}: {each.verdict} ({counts}{doubt})."
    if found.left_out:
        yield f"Not compared, being new or changed: {few(found.left_out)}."


def _closing(result: EvalResult) -> Iterator[str]:
    faults = [each for each in result.unscored if each.fault]
    if faults:
        yield "Not scored, because the machine or the provider failed:"
        yield from (f"  {each.arm} {each.task} {each.number}: {line(each.fault)}" for each in faults)
    if waiting := len(result.unscored) - len(faults):
        yield f"Not finished, and not scored: {counted(waiting, 'trial')}."
    if result.unscored:
        more = ", with a larger `--budget`," if result.spent_usd >= result.budget_usd else ""
        yield f"The same command{more} carries on from here."
    if written := [name for name, task in result.tasks.items() if task.written_by == "model"]:
        yield f"Model-written tasks: {few(written)}."
    yield f"Intervals are at 95%. Spent {dollars(result.spent_usd)} of {dollars(result.budget_usd)}."


def _row(title: str, text: str) -> str:
    return f"  {title:<14}{text}"


def _between(ends: Sequence[float]) -> str:
    return f"({ends[0]:.0%} to {ends[1]:.0%})"
