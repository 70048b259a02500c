"""How far scores can be trusted: intervals for one, and comparisons of two."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from besom.state.scoring import aggregate, spread

LEVEL = 0.95
_MEDIANS_ERROR = math.sqrt(math.pi / 2)  # over a mean's, for many normal values

Interval = tuple[float, float]


@lru_cache
def _quantile(freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + LEVEL) / 2))


def _around(centre: float, error: float, freedom: float) -> Interval:
    reach = _quantile(freedom) * error
    return centre - reach, centre + reach


def interval(score: float, deviation: float, n: int, how: str) -> Interval | None:
    """Student's, around the aggregate of n reps. One rep says nothing about noise."""
    if n < 2 or not math.isfinite(score + deviation):
        return None
    return _around(score, deviation / math.sqrt(n) * (_MEDIANS_ERROR if how == "median" and n > 2 else 1), n - 1)


class Comparison(NamedTuple):
    interval: Interval  # of the difference of the means
    paired: bool

    @property
    def tied(self) -> bool:
        return self.interval[0] <= 0 <= self.interval[1]


def compare(ours: Mapping[int, float], theirs: Mapping[int, float]) -> Comparison | None:
    """Of two sets of scores by seed: in pairs where they share seeds, which cancels the seeds' luck; else Welch's."""
    if len(gaps := [ours[seed] - theirs[seed] for seed in ours if seed in theirs]) >= 2:
        mean = aggregate(gaps, "mean")
        return Comparison(_around(mean, spread(gaps) / math.sqrt(len(gaps)), len(gaps) - 1), paired=True)
    if min(len(ours), len(theirs)) < 2:
        return None
    sides = [list(ours.values()), list(theirs.values())]
    errors = [spread(side) / math.sqrt(len(side)) for side in sides]
    error, mean = math.hypot(*errors), aggregate(sides[0], "mean") - aggregate(sides[1], "mean")
    parts = [(own / error) ** 4 / (len(side) - 1) for own, side in zip(errors, sides, strict=True) if error]
    return Comparison(_around(mean, error, 1 / (sum(parts) or 1)), paired=False)


def log_chance_of_as_many(hits: int, drawn: int, marked: int, total: int) -> float:
    """That so many or more of those drawn are marked, by luck alone: Fisher's one-sided test.

    It is a logarithm, because among thousands of trials the chances that matter would all round to zero.
    """

    def log_ways(whole: int, part: int) -> float:
        return math.lgamma(whole + 1) - math.lgamma(part + 1) - math.lgamma(whole - part + 1)

    exactly = log_ways(marked, hits) + log_ways(total - marked, drawn - hits) - log_ways(total, drawn)
    term = tail = 1.0  # as multiples of the chance of exactly so many
    for count in range(hits, min(drawn, marked)):
        term *= (marked - count) * (drawn - count) / ((count + 1) * (total - marked - drawn + count + 1))
        tail += term
        if term <= 1e-16 * tail:
            break
    return min(exactly + math.log(tail), 0.0)


def rank_correlation(first: list[float], second: list[float]) -> float | None:
    """Spearman's; None if either is constant."""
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
    """How many a score needs, for the ends of its interval to differ."""
    width = bounds[1] - bounds[0] if bounds else 0
    if not bounds or not 0 < width < math.inf:
        return 4
    return min(max(math.ceil(math.log10(max(map(abs, bounds)) / width)) + 2, 4), 12)


def show_interval(bounds: Interval | None) -> str:
    if bounds is None:
        return ""
    digits = digits_for(bounds)
    return f"{bounds[0]:.{digits}g} to {bounds[1]:.{digits}g}"
