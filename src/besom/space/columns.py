"""A distribution's values at many points of the unit interval at once, as floats."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from besom.space.distributions import Distribution, Numeric

Floats = NDArray[np.float64]
Formula = Callable[[Floats], Floats]

LARGEST_EXACT = 2.0**53
_PROBES = np.array([0.0, 0.0137, 0.31, 0.5003, 0.77, 0.9931, 1.0])
_NODES = (1 - np.cos(np.linspace(0, math.pi, 8193))) / 2  # dense towards the tails


class NotNumeric(Exception):
    """Raised when values cannot be held as floats."""


class Column:
    """A vectorised view of one distribution.

    Attributes:
        discrete: Whether its values are few enough to be listed.
        continuous: Whether it has no end of values, and no single value among them.
    """

    def __init__(self, distribution: Distribution) -> None:
        self._distribution = distribution
        self._bins = distribution.bins()
        self.discrete = distribution.size == len(self._bins)
        self.continuous = distribution.size is None and not self._bins
        self._edges = np.array([each.low for each in self._bins[1:]])
        is_range = isinstance(distribution, Numeric) and not self._bins
        self._formula = _formula_of(distribution) if is_range else None
        self._is_smooth = is_range and self.continuous and all(type(self._value_at(unit)) is float for unit in _PROBES)

    def bin_indices(self, units: Floats) -> NDArray[np.intp]:
        """Return the index of each unit's value, in a discrete column."""
        return self._edges.searchsorted(units, side="right")

    def numbers(self, units: Floats, exact: bool) -> Floats:
        """Return the values. Unless they must be `exact`, those of a slow distribution are interpolated."""
        if self._formula:
            return self._formula(units)
        if self.discrete:
            return self._bin_values[self.bin_indices(units)]
        if self._is_smooth and not exact and self._at_nodes is not None:
            return np.interp(units, _NODES, self._at_nodes)
        return as_numbers(list(map(self._value_at, units.tolist())))

    def _value_at(self, unit: float) -> Any:
        return self._distribution.value(unit)

    @cached_property
    def _bin_values(self) -> Floats:
        return as_numbers([self._value_at(each.centre) for each in self._bins])

    @cached_property
    def _at_nodes(self) -> Floats | None:
        """The values at the nodes of interpolation, or None if they come in steps with nothing between."""
        values = as_numbers(list(map(self._value_at, _NODES.tolist())))
        middle = values[len(values) // 2 :][:2]
        return values if middle[0] < middle[1] else None


def _formula_of(distribution: Distribution) -> Formula | None:
    """Return a fast equivalent of a uniform or log-uniform distribution, with or without steps."""
    values = np.array(list(map(distribution.value, _PROBES.tolist())), float)
    low = values[0]
    high = values[-1]
    step = 0.0
    if distribution.size:
        first, second = islice(distribution.values(), 2)
        step = second - first
        if not isinstance(step, int) or max(-low, high) > LARGEST_EXACT:
            return None
    start = low - step / 2
    end = high + step / 2

    def rounded(numbers: Floats) -> Floats:
        return np.clip(np.rint(numbers / step) * step, low, high) if step else numbers

    formulas: list[Formula] = [lambda units: rounded(start + units * (end - start))]
    if start > 0:
        formulas.append(lambda units: rounded(np.exp(math.log(start) + units * (math.log(end) - math.log(start)))))
    for formula in formulas:
        if np.allclose(formula(_PROBES), values, rtol=1e-12, atol=0):
            return formula
    return None


def as_numbers(values: list[Any]) -> Floats:
    """Return values as floats, with NaN for None.

    Raises:
        NotNumeric: If one is no number, or an integer that a float would round.
    """
    for value in values:
        if not isinstance(value, int | float | None) or (isinstance(value, int) and abs(value) > LARGEST_EXACT):
            raise NotNumeric
    return np.array(values, float)
