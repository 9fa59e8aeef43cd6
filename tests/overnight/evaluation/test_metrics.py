"""The metrics and their intervals, on simulated trials whose true rates are known."""

import random
from statistics import fmean

import pytest

from overnight.evaluation import comparison, estimates
from overnight.evaluation.arms import arms_of, parse_axes
from overnight.evaluation.metrics import metrics_of, scored_trial
from overnight.evaluation.report import describe
from overnight.evaluation.result import EvalResult, ScoredTrial, TaskInfo
from overnight.evaluation.trial import AskedQuestion, TrialRecord, TrialScore

REPEATS = 300
LEAST_COVERAGE = 0.92
"""95%, less the noise of so many repeats."""


def row(solved, task="a", arm="default", **more):
    fields = {"hidden_pass_rate": float(solved), "claimed": 1, "cost_usd": 1, "seconds": 1, "steps": 1}
    return ScoredTrial(arm=arm, task=task, number=1, started=0, solved=solved, **fields | more)


def simulate(rng, rates, trials, arm="default"):
    """A trial that is not solved passes half the hidden tests, on average."""
    outcomes = [(str(task), rng.random() < rate) for task, rate in enumerate(rates) for _ in range(trials)]
    return [
        row(won, task, arm, hidden_pass_rate=1 if won else rng.random(), cost_usd=rng.gauss(5, 1))
        for task, won in outcomes
    ]


def result(rows, digests="aa"):
    tasks = {
        name: TaskInfo(digest=digest, written_by="", hidden_tests=1)
        for name, digest in zip("ab", digests, strict=True)
    }
    arms = {rows[0].arm: metrics_of(rows)}
    blank = {"budget_usd": 1, "spent_usd": 0, "unscored": []}
    return EvalResult(arms=arms, models=dict.fromkeys(arms, "model"), tasks=tasks, scored=rows, **blank)


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.mark.parametrize(
    ("rates", "trials"), [([0.7], 10), ([0.5] * 6, 1), ([0.1, 0.3, 0.5, 0.8, 0.9, 1], 3), ([0.95], 20)]
)
@pytest.mark.slow
def test_the_intervals_cover_a_known_rate(rates, trials):
    rng, rate = random.Random(1), fmean(rates)
    found = [metrics_of(simulate(rng, rates, trials)) for _ in range(REPEATS)]

    for intervals, truth in (
        ([each.solved_interval for each in found], rate),
        ([each.hidden_pass_interval for each in found], rate + (1 - rate) / 2),
    ):
        assert fmean(low <= truth <= high for low, high in intervals) >= LEAST_COVERAGE
        assert fmean(high - low for low, high in intervals) < 0.7
    k = min(trials, 3)
    assert fmean(each.pass_hat_k[k] for each in found) == pytest.approx(fmean(r**k for r in rates), abs=0.04)


@pytest.mark.parametrize(
    ("first", "second", "trials"),
    [([0.5] * 6, [0.5] * 6, 1), ([0.2, 0.9, 0.6], [0.5, 0.9, 0.3], 3), ([0.9], [0.4], 8), ([0.9], [0.9], 30)],
)
@pytest.mark.slow
def test_paired_intervals_cover_a_known_difference(first, second, trials):
    rng, truth = random.Random(2), fmean(first) - fmean(second)
    sides = ([simulate(rng, rates, trials) for rates in (first, second)] for _ in range(REPEATS))
    found = [comparison.compare("first", "second", both).measures for both in sides]

    for measure, value in (("solved", truth), ("hidden_pass_rate", truth / 2), ("cost_usd", 0)):
        assert fmean(covers(each[measure], value) for each in found) >= LEAST_COVERAGE


@pytest.mark.slow
def test_many_equal_arms_raise_few_false_alarms_and_a_real_gain_is_found():
    rng, arms = random.Random(3), arms_of(parse_axes(["jobs=1,2,3,4,5,6"]), {}, plain=False)
    alarms = 0
    for _ in range(100):
        rows = [each for arm in arms for each in simulate(rng, [0.5] * 6, 3, arm.name)]
        alarms += any(each.verdict != "can't tell" for each in comparison.between_arms(arms, rows))
    assert alarms <= 8
    sides = ([simulate(rng, [rate] * 6, 5) for rate in (0.85, 0.35)] for _ in range(50))
    assert sum(comparison.compare("good", "bad", both).verdict == "better" for both in sides) >= 45


def test_pass_k_matches_a_worked_example():
    """Of the 10 pairs among 5 trials, 3 are both solved if 3 trials are, and 1 has neither solved."""
    rows = [row(n < 3, "a") for n in range(5)] + [row(True, "b") for _ in range(3)]

    metrics = metrics_of(rows)

    assert metrics.pass_hat_k == pytest.approx({1: (0.6 + 1) / 2, 2: (0.3 + 1) / 2, 3: (0.1 + 1) / 2})
    assert metrics.pass_at_k == pytest.approx({1: (0.6 + 1) / 2, 2: (0.9 + 1) / 2, 3: 1})


def test_a_few_trials_that_agree_are_no_certainty():
    assert estimates.difference([-1] * 3).sign == 0
    assert estimates.difference([-1] * 4).sign == -1
    assert estimates.difference([0] * 4).low < -0.4
    assert estimates.mean([2]).low is None


def test_shapley_shares_split_an_overlap_and_add_up():
    """Either of two switches solves the task; the third does nothing but cost a dollar."""
    axes = parse_axes(["review", "explore=off,on", "effort=high,sandwich"])
    arms = arms_of(axes, {}, plain=True)
    rows = [row("=on" in arm.name, arm=arm.name, cost_usd=1 + ("sandwich" in arm.name)) for arm in arms * 40]

    shares = {each.name: each for each in comparison.shapley_shares(axes, arms, rows)}

    solved = {name: each.measures["solved"].value for name, each in shares.items()}
    assert solved == {"review=on": 0.5, "explore=on": 0.5, "effort=sandwich": 0}
    assert [each.measures["cost_usd"].value for each in shares.values()] == [0, 0, 1]
    assert [each.verdict for each in shares.values()] == ["better", "better", "can't tell"]
    shown = result(rows)
    shown.shapley = list(shares.values())
    assert "Shapley share of review=on against review=off, on 40 pairs: better." in describe(shown)


def test_shapley_values_match_the_glove_game():
    sets = ["", "l", "a", "b", "la", "lb", "ab", "lab"]
    worth = {frozenset(players): float("l" in players and len(players) > 1) for players in sets}
    assert [estimates.shapley(worth, player) for player in "lab"] == pytest.approx([2 / 3, 1 / 6, 1 / 6])


@pytest.mark.parametrize(
    ("before", "after", "verdict", "significant"),
    [
        (0, 4, "fixed", True),
        (3, 4, "fixed", False),
        (0, 3, "not fixed", False),
        (4, 4, "was not broken", False),
    ],
)
def test_a_predicted_fix_is_checked(before, after, verdict, significant):
    earlier = result([row(n < before) for n in range(4)] + [row(True, "b")] * 9)
    now = result(
        [row(n < after, arm="review=on") for n in range(4)] + [row(False, "b", "review=on")] * 9, "ax"
    )

    now.against = found = comparison.against(now, earlier, ["a"])

    assert [(each.verdict, each.significant) for each in found.predictions] == [(verdict, significant)]
    assert not found.regression and found.left_out == ["b"]
    assert ("could be chance" in describe(now)) == (verdict == "fixed" and not significant)


@pytest.mark.parametrize(
    ("asked", "needed", "f1"),
    [([], 0, None), ([[]], 0, 0), ([], 1, 0), ([[0]], 1, 1), ([[0], [0]], 1, 2 / 3), ([[1]], 2, 2 / 3)],
)
def test_ask_f1_wants_each_needed_question_once_and_no_other(asked, needed, f1):
    questions = [AskedQuestion(text="?", answers=answers) for answers in asked]
    record = TrialRecord(arm="default", task="a", number=1, questions=questions)
    assert metrics_of([scored_trial(record, TrialScore(), ["test"], needed)]).ask_f1 == pytest.approx(f1)


def test_tests_that_are_not_the_tasks_earn_nothing():
    record = TrialRecord(arm="default", task="a", number=1)
    found = scored_trial(record, TrialScore(passed=["one", "made up"]), ["one", "two"], 0)
    assert (found.solved, found.hidden_pass_rate) == (False, 0.5)
    assert not scored_trial(record, TrialScore(), [], 0).solved
