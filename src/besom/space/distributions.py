"""Distributions, each a map between the unit interval and a parameter's values."""

from __future__ import annotations

import math
import sys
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
    """A searched parameter's values, as a map from the unit interval and back."""

    @property
    def size(self) -> int | None:
        """This is the number of values, or None if there is no end to them."""

    @property
    def ordered(self) -> bool:
        """This is true if values that are near in the unit interval are alike."""

    def value(self, unit: float) -> Any:
        """Return the value at a point of [0, 1]. A uniform point gives a draw from the distribution."""

    def unit(self, value: Any) -> float | None:
        """Return the point that stands for a value, or None if the value lies outside."""

    def values(self) -> Iterator[Any]:
        """Yield every value. `size` must not be None."""

    def bins(self) -> list[Bin]:
        """Return the stretches that give one value each, in order. Continuous parts have none."""

    def describe(self) -> str:
        """Return a few words on it, for the plan and for messages."""


class Transform(NamedTuple):
    """A rising function that makes a distribution's values uniform, such as its CDF, and the inverse of that."""

    forward: Callable[[float], float]
    inverse: Callable[[float], float]


def _log(number: float) -> float:
    return math.log(number) if number > 0 else -math.inf


LINEAR = Transform(float, float)
LOGARITHMIC = Transform(_log, math.exp)


def normal_law(mean: float, std: float) -> Transform:
    """Return the transform of a normal distribution. Its inverse stops short of the infinite ends."""
    from statistics import NormalDist

    normal = NormalDist(mean, std)
    return Transform(normal.cdf, lambda share: normal.inv_cdf(min(max(share, _TAIL), 1 - _TAIL)))


def lognormal_law(mean: float, std: float) -> Transform:
    """Return the transform of a distribution whose natural logarithm is normal, with this mean and deviation."""
    normal = normal_law(mean, std)
    return Transform(
        lambda number: normal.forward(_log(number)), lambda share: math.exp(min(normal.inverse(share), 709))
    )


def beta_law(a: float, b: float, low: float, high: float) -> Transform:
    """Return the transform of a beta distribution that is stretched over [low, high]."""
    from scipy.special import betainc, betaincinv

    return Transform(
        lambda number: float(betainc(a, b, min(max((number - low) / (high - low), 0), 1))),
        lambda share: low + (high - low) * float(betaincinv(a, b, share)),
    )


def _multiples_in(number: float, quantum: float) -> float:
    """Count the times that the quantum fits. Integers are divided exactly, since a float holds only 53 bits."""
    if isinstance(number, int) and isinstance(quantum, int):
        return number // quantum
    return math.floor(number / quantum + 1e-9) if math.isfinite(number) else number


class Numeric:
    """A distribution of numbers, truncated to [low, high] and perhaps rounded.

    Args:
        name: Its name in a sweep file, such as "loguniform".
        transform: The function under which its values are uniform.
        low: The least value, which may be infinite.
        high: The greatest value, which may be infinite.
        quantum: If given, values are rounded to its multiples. They are integers if it is one.

    Raises:
        InputError: If no value lies in the range.
    """

    ordered = True

    def __init__(self, name: str, transform: Transform, low: float, high: float, quantum: float | None = None) -> None:
        self._name = name
        self._law = transform  # Old pickles hold it under this name.
        self._low = low
        self._high = high
        self._quantum = quantum
        self.size: int | None = 1 if low == high else None
        if quantum is not None:
            self._first: float = -_multiples_in(-low, quantum)
            self._last: float = _multiples_in(high, quantum)
            if self._first > self._last:
                raise InputError(f"no multiple of {quantum} lies from {low} to {high}; use a smaller quantum")
            if math.isfinite(self._last - self._first):
                self.size = int(self._last - self._first) + 1
            # The end values get a whole share of the draws, like those between them.
            low = (self._first - 0.5) * quantum
            high = (self._last + 0.5) * quantum
        self._start = transform.forward(low)
        self._span = transform.forward(high) - self._start
        if self.size != 1 and not 0 < self._span < math.inf:
            raise InputError(f"{name} gives no values from {self._low} to {self._high}; change min and max")

    def value(self, unit: float) -> float:
        """Return the value at a point of [0, 1], by the inverse CDF."""
        number = self._law.inverse(self._start + float(unit) * self._span)
        if self._quantum is None:
            return float(min(max(number, self._low), self._high))
        return self._multiple(min(max(round(number / self._quantum), self._first), self._last))

    def unit(self, value: Any) -> float | None:
        """Return the point of a value, or None if it is out of range or no multiple of the quantum."""
        if not is_number(value) or not math.isfinite(value) or not self._low <= value <= self._high:
            return None
        if isinstance(self._quantum, int):
            return None if value % self._quantum else self._cdf(value)
        if self._quantum is not None and self._multiple(round(value / self._quantum)) != value:
            return None
        return self._cdf(value)

    def position(self, value: float) -> float:
        """Return where any number lies on the unit interval's scale: below 0 or above 1 if it is out of range."""
        if self.size == 1 or not abs(value) <= sys.float_info.max:
            return math.inf if self.unit(value) is None else 0.5
        return (self._law.forward(value) - self._start) / self._span

    def values(self) -> Iterator[float]:
        """Yield every value, in rising order. `size` must not be None."""
        if self._quantum is None:
            return iter([float(self._low)])
        return map(self._multiple, range(int(self._first), int(self._last) + 1))

    def bins(self) -> list[Bin]:
        """Return each value's stretch of the unit interval, or none if there are over `MOST_BINS` values."""
        if self.size is None or self.size > MOST_BINS:
            return []
        if self._quantum is None:
            return [Bin(0.0, 1.0, 0.5)]
        half = self._quantum / 2
        return [Bin(self._cdf(v - half), self._cdf(v + half), self._cdf(v)) for v in self.values()]

    def describe(self) -> str:
        """Return its name and range, in words."""
        steps = "" if self._quantum in (None, 1) else f" in steps of {self._quantum:g}"
        if math.isinf(self._high - self._low):
            return f"{self._name}, 95% from {self.value(0.025):.3g} to {self.value(0.975):.3g}{steps}"
        return f"{self._name} from {self.value(0):.7g} to {self.value(1):.7g}{steps}"

    @property
    def bounds(self) -> tuple[float, float, bool, bool] | None:
        """These are its two ends, whether it is logarithmic and whether it has a quantum; or None if it is no range."""
        is_logarithmic = "log" in self._name
        if not math.isfinite(self._high - self._low) or self.size == 1 or (is_logarithmic and self._low <= 0):
            return None
        ends = (self.value(0), self.value(1)) if self._quantum else (float(self._low), float(self._high))
        return (*ends, is_logarithmic, self._quantum is not None)

    def _cdf(self, number: float) -> float:
        """Return the cumulative distribution function at a number."""
        if not self._span:
            return 0.5
        return min(max((self._law.forward(number) - self._start) / self._span, 0.0), 1.0)

    def _multiple(self, count: float) -> float:
        if isinstance(self._quantum, int):
            return int(count) * self._quantum
        return float(int(count) * Decimal(repr(self._quantum)))  # 3 × 0.1 is 0.3


class Fixed:
    """A distribution with one value, which serves as an option of a choice."""

    size = 1
    ordered = True

    def __init__(self, only: Any) -> None:
        self._only = only
        self._key = canonical(only)

    def value(self, unit: float) -> Any:
        """Return the value, whatever the point."""
        return self._only

    def unit(self, value: Any) -> float | None:
        """Return the centre for its own value, and None for any other."""
        if isinstance(value, dict) and isinstance(self._only, dict):
            return 0.5 if _agrees(self._only, value) else None
        return 0.5 if canonical(value) == self._key else None

    def values(self) -> Iterator[Any]:
        """Yield the value."""
        return iter([self._only])

    def bins(self) -> list[Bin]:
        """Return the whole unit interval as one bin."""
        return [Bin(0.0, 1.0, 0.5)]

    def describe(self) -> str:
        """Return the value as short text."""
        return brief(self._only)


def _agrees(option: Any, value: Any) -> bool:
    """Tell whether a value is this option, allowing for the defaults that a target adds to a table."""
    if isinstance(option, dict) and isinstance(value, dict):
        return all(key in value and _agrees(item, value[key]) for key, item in option.items())
    return canonical(option) == canonical(value)


def _is_spelt_alike(option: Any, value: Any) -> bool:
    return type(option) is type(value) if is_number(value) else exact_text(option) == exact_text(value)


class Choice:
    """A mixture of options, each of which takes a stretch of the unit interval as long as its weight.

    Args:
        options: Single values or ranges.
        weights: A positive number for each option.
        ordered: Whether neighbouring options are alike. A choice that holds a range is always ordered.
    """

    def __init__(self, options: Sequence[Distribution], weights: Sequence[float], ordered: bool = False) -> None:
        self._options = list(options)
        self._edges = [0.0, *(total / sum(weights) for total in accumulate(weights[:-1])), 1.0]
        self._weighted = len(set(weights)) > 1
        sizes = [option.size for option in options]
        self.size = None if None in sizes else sum(size or 0 for size in sizes)
        self.ordered = ordered or any(size != 1 for size in sizes)

    def value(self, unit: float) -> Any:
        """Return the value of the option whose stretch holds the point."""
        index = min(max(bisect_right(self._edges, unit), 1), len(self._options)) - 1
        low, high = self._edges[index : index + 2]
        inner = min(max((unit - low) / (high - low), 0.0), 1.0) if high > low else 0.5
        return self._options[index].value(inner)

    def unit(self, value: Any) -> float | None:
        """Return the point of a value in the option that fits it best, or None if none does."""
        units = enumerate(option.unit(value) for option in self._options)
        found = [(index, inner) for index, inner in units if inner is not None]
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
        """Yield the values of each option in turn."""
        return (value for option in self._options for value in option.values())

    def bins(self) -> list[Bin]:
        """Return the options' bins, scaled into their stretches."""
        return [
            Bin(*(self._outer(index, inner) for inner in stretch))
            for index, option in enumerate(self._options)
            for stretch in option.bins()
        ]

    def describe(self) -> str:
        """Return the options in words, with their shares if those differ."""
        texts = [option.describe() for option in self._options]
        if self._weighted:
            texts = [f"{text} ({self._edges[i + 1] - self._edges[i]:.0%})" for i, text in enumerate(texts)]
        return "one of " + ", ".join(texts if len(texts) <= 12 else [*texts[:10], "...", texts[-1]])

    def _outer(self, index: int, inner: float) -> float:
        return self._edges[index] + inner * (self._edges[index + 1] - self._edges[index])
