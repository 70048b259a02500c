"""Searches that ignore results: point i depends only on the seed, i and the searched parameters."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from typing import Protocol

from besom.common.hashing import digest, unit_hash


class PointSequence(Hashable, Protocol):
    def point(self, index: int) -> Sequence[float]:
        """A coordinate in [0, 1) for each searched path."""


class RandomPoints:
    def __init__(self, paths: Sequence[str], seed: int) -> None:
        self._paths, self._seed = paths, seed

    def point(self, index: int) -> Sequence[float]:
        return [unit_hash("random", self._seed, index, path) for path in self._paths]


class RobertsPoints:
    """The additive recurrence on the generalised golden ratio, with a seeded shift. Any prefix is well spread."""

    def __init__(self, paths: Sequence[str], seed: int) -> None:
        phi = 2.0
        for _ in range(100):  # converges to the positive root of x^(d+1) = x + 1
            phi = (1 + phi) ** (1 / (len(paths) + 1))
        self._strides = [1 - phi ** -(column + 1) for column in range(len(paths))]
        self._shifts = [unit_hash("roberts", seed, path) for path in paths]

    def point(self, index: int) -> Sequence[float]:
        return [(shift + index * stride) % 1.0 for shift, stride in zip(self._shifts, self._strides, strict=True)]


class SobolPoints:
    """Scrambled Sobol points, best taken a power of two at a time."""

    def __init__(self, paths: Sequence[str], seed: int) -> None:
        from scipy.stats.qmc import Sobol

        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._engine = Sobol(len(paths), seed=digest("sobol", seed))
        self._drawn: list[list[float]] = []

    def point(self, index: int) -> Sequence[float]:
        while index >= len(self._drawn):
            self._drawn += self._engine.random(len(self._drawn) or 64).tolist()
        return self._drawn[index]
