"""How far scores can be trusted: intervals for one, and comparisons of two."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from besom.state.scoring import aggregate, spread

_CONFIDENCE_LEVEL = 0.95
_MEDIAN_ERROR_RATIO = math.sqrt(math.pi / 2)  # a median's standard error over a mean's, for many normal values
_MIN_DIGITS = 4
_MAX_DIGITS = 12

Interval = tuple[float, float]


@lru_cache
def _t_quantile(degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, (1 + _CONFIDENCE_LEVEL) / 2))


def _t_interval(centre: float, standard_error: float, degrees_of_freedom: float) -> Interval:
    margin = _t_quantile(degrees_of_freedom) * standard_error
    return centre - margin, centre + margin


def interval(score: float, deviation: float, n: int, how: str) -> Interval | None:
    """Return Student's 95% confidence interval around a score, or None for one rep, which says nothing about noise.

    Args:
        score: The aggregate of the reps.
        deviation: Their standard deviation.
        n: Their number.
        how: The aggregate: "mean" or "median".
    """
    if n < 2 or not math.isfinite(score + deviation):
        return None
    return around(score, _t_quantile(n - 1) * deviation / math.sqrt(n), n, how)


def around(score: float, margin: float, n: int, how: str) -> Interval:
    """Return the interval around an aggregate of `n` reps, given the margin of error that their mean has."""
    if how == "median" and n > 2:
        margin *= _MEDIAN_ERROR_RATIO
    return score - margin, score + margin


class Comparison(NamedTuple):
    """The outcome of comparing two configurations' scores.

    Attributes:
        interval: The 95% confidence interval of the difference of their means.
        paired: Whether their reps were compared in pairs, on shared seeds.
        pooled: Whether it rests on the noise of other configurations too.
        is_out_of_reach: Whether every rep of the first is so much worse that normal noise is no model of it.
    """

    interval: Interval
    paired: bool
    pooled: bool = False
    is_out_of_reach: bool = False

    @property
    def tied(self) -> bool:
        """Whether the difference may be noise."""
        return self.interval[0] <= 0 <= self.interval[1] and not self.is_out_of_reach


def compare(ours: Mapping[int, float], theirs: Mapping[int, float]) -> Comparison | None:
    """Compare two sets of scores, each by seed. Return None if either has fewer than two.

    Where they share seeds this is a paired t-test, which cancels the seeds' luck. Otherwise it is Welch's t-test.
    """
    differences = [ours[seed] - theirs[seed] for seed in ours if seed in theirs]
    if len(differences) >= 2:
        standard_error = spread(differences) / math.sqrt(len(differences))
        bounds = _t_interval(aggregate(differences, "mean"), standard_error, len(differences) - 1)
        return Comparison(bounds, paired=True)
    if min(len(ours), len(theirs)) < 2:
        return None
    return Comparison(_welch_interval(list(ours.values()), list(theirs.values())), paired=False)


def _welch_interval(first: list[float], second: list[float]) -> Interval:
    difference = aggregate(first, "mean") - aggregate(second, "mean")
    first_error = spread(first) / math.sqrt(len(first))
    second_error = spread(second) / math.sqrt(len(second))
    standard_error = math.hypot(first_error, second_error)
    # The Welch-Satterthwaite equation, in ratios so that it cannot overflow.
    reciprocal = 0.0
    if standard_error:
        reciprocal += (first_error / standard_error) ** 4 / (len(first) - 1)
        reciprocal += (second_error / standard_error) ** 4 / (len(second) - 1)
    return _t_interval(difference, standard_error, degrees_of_freedom=1 / (reciprocal or 1))


def log_chance_of_as_many(hits: int, drawn: int, marked: int, total: int) -> float:
    """Return the log p-value of Fisher's one-sided exact test.

    That is the chance that, of `drawn` items taken from `total`, `hits` or more are among the `marked` by luck alone.
    It is a logarithm, because among thousands of trials the chances that matter would all round to zero.
    """

    def log_binomial(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    log_exact = log_binomial(marked, hits) + log_binomial(total - marked, drawn - hits) - log_binomial(total, drawn)
    # The tail of the hypergeometric distribution, as multiples of the chance of exactly so many.
    term = 1.0
    tail = 1.0
    for count in range(hits, min(drawn, marked)):
        term *= (marked - count) * (drawn - count) / ((count + 1) * (total - marked - drawn + count + 1))
        tail += term
        if term <= 1e-16 * tail:
            break
    return min(log_exact + math.log(tail), 0.0)


def rank_correlation(first: list[float], second: list[float]) -> float | None:
    """Return Spearman's rank correlation, or None if either list is constant."""
    from statistics import StatisticsError, correlation

    def ranks(values: list[float]) -> list[float]:
        places: dict[float, list[int]] = {}
        for place, value in enumerate(sorted(values)):
            places.setdefault(value, []).append(place)
        return [(places[value][0] + places[value][-1]) / 2 for value in values]

    try:
        return correlation(ranks(first), ranks(second))
    except StatisticsError:
        return None


def digits_for(bounds: Interval | None) -> int:
    """Return how many significant digits a score needs, for the ends of its interval to differ."""
    if not bounds:
        return _MIN_DIGITS
    low, high = bounds
    width = high - low
    if not 0 < width < math.inf:
        return _MIN_DIGITS
    needed = math.ceil(math.log10(max(abs(low), abs(high)) / width)) + 2
    return min(max(needed, _MIN_DIGITS), _MAX_DIGITS)


def show_interval(bounds: Interval | None) -> str:
    """Return an interval as text, or "" for None."""
    if bounds is None:
        return ""
    digits = digits_for(bounds)
    return f"{bounds[0]:.{digits}g} to {bounds[1]:.{digits}g}"
