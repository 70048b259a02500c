"""Distributions, each a map between the unit interval and a parameter's values."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

from besom.common.errors import InputError, brief
from besom.common.hashing import canonical, exact_text
from besom.common.trees import is_number

# Beyond this many values a searcher gains nothing from knowing where each begins.
MOST_BINS = 4096
_TAIL = 1e-12


class Bin(NamedTuple):
    """A stretch of the unit interval that gives one value, and the point that stands for it."""

    low: float
    high: float
    centre: float


class Distribution(Protocol):
    @property
    def size(self) -> int | None:
        """How many values there are, or None if there is no end to them."""

    @property
    def ordered(self) -> bool:
        """Whether values that are near in the unit interval are alike."""

    def value(self, unit: float) -> Any:
        """The value at a point of [0, 1]. A uniform point gives a draw from the distribution."""

    def unit(self, value: Any) -> float | None:
        """The point that stands for a value, or None if the value lies outside."""

    def values(self) -> Iterator[Any]:
        """Every value, if `size` is not None."""

    def bins(self) -> list[Bin]:
        """The stretches that give one value each, in order. Continuous parts have none."""

    def describe(self) -> str: ...


class Transform(NamedTuple):
    """A rising function of a number that is uniform under the law, and its inverse."""

    forward: Callable[[float], float]
    inverse: Callable[[float], float]


def _log(number: float) -> float:
    return math.log(number) if number > 0 else -math.inf


LINEAR = Transform(float, float)
LOGARITHMIC = Transform(_log, math.exp)


def normal_law(mean: float, std: float) -> Transform:
    from statistics import NormalDist

    normal = NormalDist(mean, std)
    return Transform(normal.cdf, lambda share: normal.inv_cdf(min(max(share, _TAIL), 1 - _TAIL)))


def lognormal_law(mean: float, std: float) -> Transform:
    normal = normal_law(mean, std)
    return Transform(
        lambda number: normal.forward(_log(number)), lambda share: math.exp(min(normal.inverse(share), 709))
    )


def beta_law(a: float, b: float, low: float, high: float) -> Transform:
    from scipy.special import betainc, betaincinv

    return Transform(
        lambda number: float(betainc(a, b, min(max((number - low) / (high - low), 0), 1))),
        lambda share: low + (high - low) * float(betaincinv(a, b, share)),
    )


def _multiples_in(number: float, quantum: float) -> float:
    """The most times that the quantum fits. Integers are divided exactly, since a float holds only 53 bits."""
    if isinstance(number, int) and isinstance(quantum, int):
        return number // quantum
    return math.floor(number / quantum + 1e-9) if math.isfinite(number) else number


class Numeric:
    """A law cut to [low, high] and, given a quantum, rounded to its multiples."""

    ordered = True

    def __init__(self, name: str, law: Transform, low: float, high: float, quantum: float | None = None) -> None:
        self._name, self._law, self._low, self._high, self._quantum = name, law, low, high, quantum
        self.size: int | None = 1 if low == high else None
        if quantum is not None:
            self._first: float = -_multiples_in(-low, quantum)
            self._last: float = _multiples_in(high, quantum)
            if self._first > self._last:
                raise InputError(f"no multiple of {quantum} lies from {low} to {high}; use a smaller quantum")
            if math.isfinite(self._last - self._first):
                self.size = int(self._last - self._first) + 1
            # The end values get a whole share of the draws, like those between them.
            low, high = (self._first - 0.5) * quantum, (self._last + 0.5) * quantum
        self._start = law.forward(low)
        self._span = law.forward(high) - self._start
        if self.size != 1 and not 0 < self._span < math.inf:
            raise InputError(f"{name} gives no values from {self._low} to {self._high}; change min and max")

    def value(self, unit: float) -> float:
        number = self._law.inverse(self._start + float(unit) * self._span)
        if self._quantum is None:
            return float(min(max(number, self._low), self._high))
        return self._multiple(min(max(round(number / self._quantum), self._first), self._last))

    def unit(self, value: Any) -> float | None:
        if not is_number(value) or not math.isfinite(value) or not self._low <= value <= self._high:
            return None
        if isinstance(self._quantum, int):
            return None if value % self._quantum else self._share(value)
        if self._quantum is not None and self._multiple(round(value / self._quantum)) != value:
            return None
        return self._share(value)

    def values(self) -> Iterator[float]:
        if self._quantum is None:
            return iter([float(self._low)])
        return map(self._multiple, range(int(self._first), int(self._last) + 1))

    def bins(self) -> list[Bin]:
        if self.size is None or self.size > MOST_BINS:
            return []
        if self._quantum is None:
            return [Bin(0.0, 1.0, 0.5)]
        half = self._quantum / 2
        return [Bin(self._share(v - half), self._share(v + half), self._share(v)) for v in self.values()]

    def describe(self) -> str:
        steps = "" if self._quantum in (None, 1) else f" in steps of {self._quantum:g}"
        if math.isinf(self._high - self._low):
            return f"{self._name}, 95% from {self.value(0.025):.3g} to {self.value(0.975):.3g}{steps}"
        return f"{self._name} from {self.value(0):.7g} to {self.value(1):.7g}{steps}"

    @property
    def bounds(self) -> tuple[float, float, bool, bool] | None:
        """Its ends, if it has both; whether it is logarithmic; and whether it has a quantum."""
        known = math.isfinite(self._high - self._low) and self.size != 1 and (self._low > 0 or "log" not in self._name)
        ends = (self.value(0), self.value(1)) if self._quantum else (float(self._low), float(self._high))
        return (*ends, "log" in self._name, self._quantum is not None) if known else None

    def _share(self, number: float) -> float:
        return min(max((self._law.forward(number) - self._start) / self._span, 0.0), 1.0) if self._span else 0.5

    def _multiple(self, count: float) -> float:
        if isinstance(self._quantum, int):
            return int(count) * self._quantum
        return float(int(count) * Decimal(repr(self._quantum)))  # 3 × 0.1 is 0.3


class Fixed:
    """One value: an option of a choice."""

    size = 1
    ordered = True

    def __init__(self, only: Any) -> None:
        self._only = only
        self._key = canonical(only)

    def value(self, unit: float) -> Any:
        return self._only

    def unit(self, value: Any) -> float | None:
        if isinstance(value, dict) and isinstance(self._only, dict):
            return 0.5 if _agrees(self._only, value) else None
        return 0.5 if canonical(value) == self._key else None

    def values(self) -> Iterator[Any]:
        return iter([self._only])

    def bins(self) -> list[Bin]:
        return [Bin(0.0, 1.0, 0.5)]

    def describe(self) -> str:
        return brief(self._only)


def _agrees(option: Any, value: Any) -> bool:
    """Whether a value is this option, allowing for the defaults that a target adds to a table."""
    if isinstance(option, dict) and isinstance(value, dict):
        return all(key in value and _agrees(item, value[key]) for key, item in option.items())
    return canonical(option) == canonical(value)


def _is_spelt_alike(option: Any, value: Any) -> bool:
    return type(option) is type(value) if is_number(value) else exact_text(option) == exact_text(value)


class Choice:
    """One of several options, each of which takes a stretch of the unit interval as long as its weight."""

    def __init__(self, options: Sequence[Distribution], weights: Sequence[float], ordered: bool = False) -> None:
        self._options = list(options)
        self._edges = [0.0, *(total / sum(weights) for total in accumulate(weights[:-1])), 1.0]
        self._weighted = len(set(weights)) > 1
        sizes = [option.size for option in options]
        self.size = None if None in sizes else sum(size or 0 for size in sizes)
        self.ordered = ordered or any(size != 1 for size in sizes)

    def value(self, unit: float) -> Any:
        index = min(max(bisect_right(self._edges, unit), 1), len(self._options)) - 1
        low, high = self._edges[index : index + 2]
        return self._options[index].value(min(max((unit - low) / (high - low), 0.0), 1.0) if high > low else 0.5)

    def unit(self, value: Any) -> float | None:
        found = [(i, inner) for i, option in enumerate(self._options) if (inner := option.unit(value)) is not None]
        if not found:
            return None
        if isinstance(value, dict):  # several tables may agree with it; the fullest is the one
            found.sort(key=lambda match: not _is_spelt_alike(self._options[match[0]].value(0.5), value))
            found.sort(key=lambda match: -len(canonical(self._options[match[0]].value(0.5))))
        elif len(found) > 1:  # 1 and 1.0 may both be options
            found.sort(key=lambda match: not _is_spelt_alike(self._options[match[0]].value(match[1]), value))
        index, inner = found[0]
        return self._outer(index, min(max(inner, _TAIL), 1 - _TAIL))

    def values(self) -> Iterator[Any]:
        return (value for option in self._options for value in option.values())

    def bins(self) -> list[Bin]:
        return [
            Bin(*(self._outer(index, inner) for inner in stretch))
            for index, option in enumerate(self._options)
            for stretch in option.bins()
        ]

    def describe(self) -> str:
        texts = [option.describe() for option in self._options]
        if self._weighted:
            texts = [f"{text} ({self._edges[i + 1] - self._edges[i]:.0%})" for i, text in enumerate(texts)]
        return "one of " + ", ".join(texts if len(texts) <= 12 else [*texts[:10], "...", texts[-1]])

    def _outer(self, index: int, inner: float) -> float:
        return self._edges[index] + inner * (self._edges[index + 1] - self._edges[index])
