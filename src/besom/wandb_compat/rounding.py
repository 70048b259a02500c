"""W&B's quantised distributions: a draw is rounded and nothing is clipped, so the end values get part of a share."""

from __future__ import annotations

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from besom.common.trees import is_number
from besom.space.distributions import MOST_BINS, Bin, Numeric


def multiple(count: int, quantum: float, start: float = 0) -> float:
    """Return start + count × quantum without the noise of binary fractions, and as an int if it is whole."""
    exact = Decimal(repr(start)) + count * Decimal(repr(quantum))
    return int(exact) if exact == int(exact) and abs(exact) < 1e21 else float(exact)


class Rounded:
    """A distribution whose draws are rounded to multiples of a quantum.

    Args:
        inner: The distribution before rounding.
        quantum: W&B's q.
        bounded: Whether it has finitely many values.
    """

    ordered = True

    def __init__(self, inner: Numeric, quantum: float, bounded: bool) -> None:
        self._inner = inner
        self._quantum = quantum
        self._low = inner.value(0)
        self._high = inner.value(1)
        # A bound that lies halfway between two multiples is never drawn, so the outer one is no value.
        self._first = math.floor(self._low / quantum + 0.5 + 1e-9)
        self._last = max(math.ceil(self._high / quantum - 0.5 - 1e-9), self._first)
        self.size = self._last - self._first + 1 if bounded else None

    def value(self, unit: float) -> float:
        """Return the value at a point of [0, 1]."""
        count = round(self._inner.value(unit) / self._quantum)
        return multiple(min(max(count, self._first), self._last), self._quantum)

    def unit(self, value: Any) -> float | None:
        """Return the point that stands for a value, or None if it is never drawn."""
        if not is_number(value) or not math.isfinite(value / self._quantum):
            return None
        count = round(value / self._quantum)
        inside = self._first <= count <= self._last and multiple(count, self._quantum) == value
        return self._bin(count).centre if inside else None

    def values(self) -> Iterator[float]:
        """Yield every value, in order."""
        return (multiple(count, self._quantum) for count in range(self._first, self._last + 1))

    def bins(self) -> list[Bin]:
        """Return the stretch of [0, 1] that gives each value, unless there are too many."""
        listed = self.size is not None and self.size <= MOST_BINS
        return [self._bin(count) for count in range(self._first, self._last + 1)] if listed else []

    def describe(self) -> str:
        """Return the distribution in words, for the plan."""
        ends = f", so from {self.value(0):.7g} to {self.value(1):.7g}" if self.size else ""
        return f"{self._inner.describe()}, rounded to multiples of {self._quantum:g}{ends}"

    def _bin(self, count: int) -> Bin:
        edges = (min(max((count + side) * self._quantum, self._low), self._high) for side in (-0.5, 0.5))
        low, high = (self._inner.unit(edge) or 0.0 for edge in edges)
        return Bin(low, high, (low + high) / 2)
