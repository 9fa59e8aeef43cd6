"""The statistics. Intervals are at 95%, and wider where several comparisons share the error rate."""

import itertools
import math
from collections.abc import Mapping, Sequence
from statistics import fmean, pstdev, stdev

import numpy
from pydantic import BaseModel
from scipy import special, stats

ERROR_RATE = 0.05


class IntervalEstimate(BaseModel):
    value: float
    low: float | None = None
    high: float | None = None

    @property
    def sign(self) -> int:
        """1 if the whole interval lies above zero, -1 if it lies below, and otherwise 0."""
        if self.low is None or self.high is None:
            return 0
        if self.low > 0:
            return 1
        return -1 if self.high < 0 else 0


def wilson(successes: int, trials: int) -> IntervalEstimate:
    interval = stats.binomtest(successes, trials).proportion_ci(1 - ERROR_RATE, method="wilson")
    return IntervalEstimate(value=successes / trials, low=float(interval.low), high=float(interval.high))


def share(values: Sequence[float]) -> IntervalEstimate:
    """The mean of values from 0 to 1. On zeros and ones, this is Agresti and Coull's interval."""
    return _adjusted(values, [0, 0, 1, 1], ERROR_RATE)


def difference(values: Sequence[float], comparisons: int = 1) -> IntervalEstimate:
    """The mean of paired differences from -1 to 1. On -1, 0 and 1, this is Bonett and Price's interval."""
    return _adjusted(values, [-1, 1], ERROR_RATE / comparisons)


def _adjusted(values: Sequence[float], extremes: Sequence[float], error: float) -> IntervalEstimate:
    """The mean, with an interval from the values and these extremes, as a few equal values prove little."""
    padded, value = [*values, *extremes], fmean(values)
    centre, half = fmean(padded), float(stats.norm.isf(error / 2)) * pstdev(padded) / math.sqrt(len(padded))
    low, high = max(min(extremes), centre - half), min(max(extremes), centre + half)
    return IntervalEstimate(value=value, low=min(low, value), high=max(high, value))


def mean(values: Sequence[float], comparisons: int = 1) -> IntervalEstimate:
    """The mean, with Student's interval if there are two values or more."""
    value, count = fmean(values), len(values)
    if count < 2:
        return IntervalEstimate(value=value)
    half = float(stats.t.isf(ERROR_RATE / comparisons / 2, count - 1)) * stdev(values) / math.sqrt(count)
    return IntervalEstimate(value=value, low=value - half, high=value + half)


def pass_hat_k(solved: int, trials: int, k: int) -> float:
    """The chance that k of these trials, drawn without replacement, are all solved."""
    return int(special.comb(solved, k, exact=True)) / int(special.comb(trials, k, exact=True))


def pass_at_k(solved: int, trials: int, k: int) -> float:
    """The chance that at least one of k trials, drawn without replacement, is solved."""
    return 1 - pass_hat_k(trials - solved, trials, k)


def fisher(before: tuple[int, int], after: tuple[int, int]) -> float:
    """The one-sided p-value that the rate rose. Each pair is successes and trials."""
    table = numpy.array([[solved, trials - solved] for solved, trials in (after, before)])
    return float(stats.fisher_exact(table, alternative="greater").pvalue)


def shapley(worth: Mapping[frozenset[str], float], switch: str) -> float:
    """A switch's gain, averaged over every order of turning them all on. `worth` rates each set."""
    orders = itertools.permutations({name for on in worth for name in on})
    earlier = (frozenset(order[: order.index(switch)]) for order in orders)
    return fmean(worth[on | {switch}] - worth[on] for on in earlier)
