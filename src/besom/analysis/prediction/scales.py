"""A searched number as a scale from 0 to 1, and the way back to a value that the parameter can take."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from statistics import median

from besom.analysis.axes import FEW_LEVELS
from besom.state.events import Range

_LOG_SPAN_OF_COUNTS = 20  # the ratio of its ends from which a range of integers is taken to hold sizes
_MIN_LOG_SPAN = 4  # likewise for values that have no range, if they also crowd at the low end
_LEAST_LOG_SHARE = 0.1  # the low end from which a logarithmic range below 1 is taken to be that of a share


class Scale:
    """The scale of a searched number.

    Args:
        path: The parameter's dotted path.
        values: The values that were tried. At least two differ.
        known: Its range, if it has one.

    Attributes:
        low: The lower end of its range, or else the least value tried.
        high: The upper end, likewise.
        log: Whether the scale is logarithmic.
        options: The values that it can take, if it is a choice. Otherwise empty.
    """

    def __init__(self, path: str, values: Sequence[float], known: Range | None) -> None:
        self.path = path
        levels = sorted(set(values))
        self.low = known.low if known else levels[0]
        self.high = known.high if known else levels[-1]
        self._is_whole = all(isinstance(value, int) for value in values)
        is_choice = not known and len(levels) <= FEW_LEVELS and 2 * len(levels) <= len(values)
        self.options = levels if is_choice else []
        self._quantum = _common_divisor(levels) if known and known.stepped else Fraction(self._is_whole)
        if levels[0] <= 0 or self.low <= 0:
            self.log = False
        elif known:
            self.log = known.log or (self._is_whole and self.high >= _LOG_SPAN_OF_COUNTS * self.low)
        else:
            between_means = (math.sqrt(self.low) * math.sqrt(self.high) + (self.low + self.high) / 2) / 2
            self.log = self.high >= _MIN_LOG_SPAN * self.low and median(levels) < between_means
        # The natural limits, beyond which a value is likely to be invalid, as a momentum of 1.1 is.
        self._least = 0.0 if self.low >= 0 else -math.inf
        is_share = self.high <= 1 and (not self.log or self.low >= _LEAST_LOG_SHARE)
        self._greatest = float(self.high > 0) if is_share else math.inf
        self._start = self._stretch(self.low)
        self.span = self._stretch(self.high) - self._start

    def to_unit(self, value: float) -> float:
        """Return a value's place on the scale."""
        return (self._stretch(value) - self._start) / self.span

    def from_unit(self, unit: float) -> float:
        """Return the number at a place. It may lie outside the range, but not beyond a natural limit."""
        stretched = self._start + unit * self.span
        number = math.exp(min(max(stretched, -700), 700)) if self.log else stretched
        return min(max(number, self._least), self._greatest)

    def usable(self, number: float) -> float:
        """Return the nearest option or multiple of the step. At a natural limit, it is the range's end instead."""
        if self.options:
            return min(self.options, key=lambda option: abs(self._stretch(option) - self._stretch(number)))
        value = self.rounded(number, round)
        if value <= self._least:
            return self.low
        return self.high if value >= self._greatest else value

    def rounded(self, number: float, rounding: Callable[[Fraction], int]) -> float:
        """Return a multiple of the parameter's step, if it has one, by `round`, `math.floor` or `math.ceil`."""
        if not self._quantum:
            return float(number)
        multiple = rounding(Fraction(Decimal(f"{number:.14g}")) / self._quantum) * self._quantum
        return int(multiple) if self._is_whole else float(multiple)

    def _stretch(self, value: float) -> float:
        return math.log(value) if self.log else value


def _common_divisor(values: Sequence[float]) -> Fraction:
    """Return the step of a range. The journal keeps only that it has one, and all values are its multiples."""
    exact = [Fraction(Decimal(repr(value))) for value in values]
    return Fraction(math.gcd(*(each.numerator for each in exact)), math.lcm(*(each.denominator for each in exact)))
