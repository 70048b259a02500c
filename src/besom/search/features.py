"""The inputs of a Gaussian process: points of the cube, as coordinates in which distance means difference."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from besom.space.cube import Cube, Floats

_ONE_HOT_HEIGHT = math.sqrt(0.5)  # two different one-hot rows of this height are 1 apart


@dataclass(frozen=True)
class Features:
    """Rows of inputs for a Gaussian process.

    Attributes:
        values: The coordinates that the kernel reads.
        groups: The group of each column. The columns of one group stand for one input, and share a length scale.
        trends: Basis functions of one input each. Their weighted sums are the effects that hold whatever the other
            inputs are.
    """

    values: Floats
    groups: NDArray[np.intp]
    trends: Floats

    def __len__(self) -> int:
        return len(self.values)

    def __add__(self, below: Features) -> Features:
        return Features(np.vstack([self.values, below.values]), self.groups, np.vstack([self.trends, below.trends]))

    def with_number(self, numbers: Floats) -> Features:
        """Return these rows with one more input, which should span about -0.5 to 0.5."""
        return self._with_group(numbers[:, None], _legendre_basis(numbers[:, None]))

    def with_progress(self, progress: Floats) -> Features:
        """Return these rows with one more input: the share of a full training at which each was measured."""
        return self.with_number(0.5 - np.maximum(progress, 0.0) ** 0.25)  # curves are steepest early

    def with_label(self, labels: NDArray[np.intp], count: int) -> Features:
        """Return these rows with one more input, whose values are below `count` and have no order."""
        one_hot = np.eye(count)[labels]
        return self._with_group(_ONE_HOT_HEIGHT * one_hot, one_hot)

    def _with_group(self, values: Floats, trends: Floats) -> Features:
        groups = np.append(self.groups, np.full(values.shape[1], self.groups.max() + 1))
        return Features(np.hstack([self.values, values]), groups, np.hstack([self.trends, trends]))


#: Turns rows of points into features.
Encode = Callable[[Floats], Features]


class Encoder:
    """Turns points of a cube into features, in which group i is the cube's column i.

    An ordered parameter is its coordinate, or the centre when absent. Each unordered value has a one-hot column, and
    so does each single value among ranges: in "0 or 1e-5 to 0.1", zero is more than a step below 1e-5.
    """

    def __init__(self, cube: Cube) -> None:
        self._ordered = np.flatnonzero(~cube.categorical)
        with_one_hot = np.flatnonzero(cube.categorical | cube.mixed)
        bins = np.array([(column, low, high) for column in with_one_hot for low, high, _ in cube.bins[column]])
        columns, lows, highs = bins.reshape(-1, 3).T
        self._bin_columns = columns.astype(np.intp)
        self._bin_lows = lows
        self._bin_highs = np.where(highs >= 1.0, np.inf, highs)
        self._groups = np.concatenate([self._ordered, self._bin_columns])

    def __call__(self, points: Floats) -> Features:
        """Return the features of rows of points."""
        ordered = points[:, self._ordered] - 0.5
        ordered[np.isnan(ordered)] = 0.0
        binned = points[:, self._bin_columns]
        one_hot = (binned >= self._bin_lows) & (binned < self._bin_highs)
        values = np.concatenate([ordered, _ONE_HOT_HEIGHT * one_hot], axis=1)
        trends = np.concatenate([_legendre_basis(ordered), one_hot], axis=1)
        return Features(values, self._groups, trends)


def _legendre_basis(numbers: Floats) -> Floats:
    """Return Legendre's polynomials of degree 1 to 3, scaled so that a slope is likelier than a bend."""
    x = 2 * numbers
    squared = x * x
    return np.concatenate([2 * x, squared - 1 / 3, (squared - 3 / 5) * x], axis=1)
