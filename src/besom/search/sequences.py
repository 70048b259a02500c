"""Searches that ignore results: point i depends only on the seed, i and the searched parameters."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from typing import Protocol

from besom.common.hashing import digest, unit_hash

_FIRST_SOBOL_BATCH = 64


class PointSequence(Hashable, Protocol):
    """An endless sequence of points in the unit cube, which can be read at any index."""

    def point(self, index: int) -> Sequence[float]:
        """Return a coordinate in [0, 1) for each searched path."""


class RandomPoints:
    """Independent uniform points. Each coordinate is a hash, so adding a parameter leaves the others as they were."""

    def __init__(self, paths: Sequence[str], seed: int) -> None:
        self._paths = paths
        self._seed = seed

    def point(self, index: int) -> Sequence[float]:
        """Return the point at an index."""
        return [unit_hash("random", self._seed, index, path) for path in self._paths]


class RobertsPoints:
    """The additive recurrence on the generalised golden ratio, with a seeded shift. Any prefix is well spread.

    See Roberts (2018), "The Unreasonable Effectiveness of Quasirandom Sequences".
    """

    def __init__(self, paths: Sequence[str], seed: int) -> None:
        phi = 2.0
        for _ in range(100):  # converges to the positive root of x^(d+1) = x + 1
            phi = (1 + phi) ** (1 / (len(paths) + 1))
        self._increments = [1 - phi ** -(column + 1) for column in range(len(paths))]
        self._shifts = [unit_hash("roberts", seed, path) for path in paths]

    def point(self, index: int) -> Sequence[float]:
        """Return the point at an index."""
        columns = zip(self._shifts, self._increments, strict=True)
        return [(shift + index * increment) % 1.0 for shift, increment in columns]


class SobolPoints:
    """Scrambled Sobol points, which are best taken a power of two at a time."""

    def __init__(self, paths: Sequence[str], seed: int) -> None:
        from scipy.stats.qmc import Sobol

        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._engine = Sobol(len(paths), seed=digest("sobol", seed))
        self._drawn: list[list[float]] = []

    def point(self, index: int) -> Sequence[float]:
        """Return the point at an index, doubling the number drawn until it is among them."""
        while index >= len(self._drawn):
            self._drawn += self._engine.random(len(self._drawn) or _FIRST_SOBOL_BATCH).tolist()
        return self._drawn[index]


def quasirandom_points(paths: Sequence[str], seed: int, sequence: str) -> PointSequence:
    """Return the low-discrepancy sequence that `search.sequence` names."""
    if sequence == "sobol" and paths:
        return SobolPoints(paths, seed)
    return RobertsPoints(paths, seed)
