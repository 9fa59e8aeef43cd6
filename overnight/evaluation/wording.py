"""A result in plain words."""

from collections.abc import Iterator, Sequence

from overnight.evaluation.estimates import Estimate
from overnight.evaluation.figures import by_task, of_arm, tally
from overnight.evaluation.result import Against, Difference, Figures, Result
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
MOST_K = 5


def describe(result: Result) -> str:
    parts = [_arm(name, figures, result) for name, figures in result.arms.items()]
    parts += [_difference(each) for each in result.differences]
    # A single switch's share is the difference above.
    if len(result.shapley) > 1:
        parts += [_difference(each, "Shapley share of ") for each in result.shapley]
    if result.against:
        parts += [*map(_difference, result.against.differences), _against(result.against)]
    return "\n\n".join("\n".join(part) for part in [*parts, _closing(result)])


def _arm(name: str, figures: Figures, result: Result) -> Iterator[str]:
    yield f"{name} ({result.models[name]})"
    if not (figures.solved_interval and figures.hidden_pass_interval):
        yield "  No trial was scored."
        return
    solved = f"{figures.solved} of {figures.trials}, {figures.solved / figures.trials:.0%}"
    yield _row("Solved", f"{solved} {_between(figures.solved_interval)}")
    yield _row("Hidden tests", f"{figures.hidden_pass_rate:.1%} {_between(figures.hidden_pass_interval)}")
    gap = f"a gap of {100 * (figures.gap or 0):+.1f} points"
    yield _row(
        "Claimed", f"{figures.claimed:.1%}, {gap}. Claimed done but not solved: {figures.false_claims}"
    )
    for title, chances in (("pass@k", figures.pass_at_k), ("pass^k", figures.pass_hat_k)):
        shown = [k for k in chances if k <= MOST_K or k == len(chances)]
        yield _row(title, ", ".join(f"{k}: {chances[k]:.0%}" for k in shown))
    cost = dollars(figures.cost_usd or 0)
    yield _row("A trial", f"{cost}, {figures.seconds:,.0f} s, {figures.steps:.0f} steps")
    if figures.ask_f1 is not None:
        shares = {"precision": figures.ask_precision, "recall": figures.ask_recall}
        known = ", ".join(f"{key} {share:.0%}" for key, share in shares.items() if share is not None)
        yield _row("Ask-F1", f"{figures.ask_f1:.2f} ({known})")
    for number, (cause, count) in enumerate(figures.failures.items()):
        yield _row("" if number else "Failures", f"{count}: {cause}")
    tasks = by_task(of_arm(result.scored, name))
    for number, (task, rows) in enumerate(tasks.items() if len(result.tasks) > 1 else ()):
        yield _row("" if number else "By task", "{}: {} of {}".format(task, *tally(rows)))


def _difference(found: Difference, lead: str = "") -> Iterator[str]:
    sides = f"{lead}{found.name} against {found.reference}"
    yield f"{sides}, on {counted(found.pairs, 'pair')}: {VERDICTS[found.verdict]}."
    for measure, estimate in found.measures.items():
        title, scale, form, unit = MEASURES[measure]
        yield _row(title, _estimate(estimate, scale, form, unit))


def _estimate(estimate: Estimate, scale: int, form: str, unit: str) -> str:
    text = f"{estimate.value * scale:{form}}{unit}"
    if estimate.low is None or estimate.high is None:
        return text
    return f"{text} ({estimate.low * scale:{form}} to {estimate.high * scale:{form}})"


def _against(found: Against) -> Iterator[str]:
    yield "This is a significant regression." if found.regression else "There is no significant regression."
    for each in found.predictions:
        counts = "{} of {} solved before, {} of {} now".format(*each.before, *each.after)
        doubt = ", which could be chance" if each.verdict == "fixed" and not each.significant else ""
        yield f"Predicted fix of {each.task} in {each.arm}: {each.verdict} ({counts}{doubt})."
    if found.left_out:
        yield f"Not compared, being new or changed: {few(found.left_out)}."


def _closing(result: Result) -> Iterator[str]:
    faults = [each for each in result.unscored if each.fault]
    if faults:
        yield "Not scored, because the machine or the provider failed:"
        yield from (f"  {each.arm} {each.task} {each.number}: {line(each.fault)}" for each in faults)
    if waiting := len(result.unscored) - len(faults):
        yield f"Not finished, and not scored: {counted(waiting, 'trial')}."
    if result.unscored:
        more = ", with a larger `--budget`," * (result.spent_usd >= result.budget_usd)
        yield f"The same command{more} carries on from here."
    if written := [name for name, task in result.tasks.items() if task.written_by == "model"]:
        yield f"Model-written tasks: {few(written)}."
    yield f"Intervals are at 95%. Spent {dollars(result.spent_usd)} of {dollars(result.budget_usd)}."


def _row(title: str, text: str) -> str:
    return f"  {title:<14}{text}"


def _between(ends: Sequence[float]) -> str:
    return f"({ends[0]:.0%} to {ends[1]:.0%})"
