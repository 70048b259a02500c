"""Expected hypervolume improvement, estimated from random scalarisations."""

from __future__ import annotations

import numpy as np

from besom.search.ranking import random_directions
from besom.space.cube import Floats

_DRAWS = 96
_SMOOTHING = 1e-3


class HypervolumeImprovement:
    """The expected growth of the volume that the Pareto front dominates, for any number of objectives.

    That volume is the mean, over rays from a reference point, of the distance to the front to the power of the number
    of objectives (Golovin and Zhang, 2020, arXiv:2006.04655). So each draw is one ray and one outcome, and the same
    draws serve for all points.

    Args:
        results: The losses so far, with a column for each objective.
        rng: The source of the rays and outcomes.
    """

    def __init__(self, results: Floats, rng: np.random.Generator) -> None:
        dominated_by = (results[:, None] >= results).all(axis=2) & (results[:, None] > results).any(axis=2)
        front = results[~np.any(dominated_by, axis=1)]
        span = np.maximum(np.ptp(front, axis=0), 0.1)
        self._reference = front.max(axis=0) + 0.2 * span
        self._rays = random_directions(_DRAWS, results.shape[1], rng) * span
        self._base_samples = rng.standard_normal(self._rays.shape)
        self._front_distances = self._distances(front, np.zeros_like(front)).max(axis=0)

    def __call__(self, means: Floats, deviations: Floats) -> Floats:
        """Return the logarithm of the improvement, for predictions with a column for each objective."""
        front = self._front_distances
        beyond = self._distances(means, deviations) - front
        # A smooth max(beyond, 0), so that points that gain nothing in any draw still have an order.
        beyond = (beyond + np.sqrt(beyond**2 + _SMOOTHING**2)) / 2 + 1e-12
        objectives = means.shape[1]
        gains = (front + beyond) ** objectives - front**objectives
        return np.log(gains.mean(axis=1))  # type: ignore[no-any-return]

    def _distances(self, means: Floats, deviations: Floats) -> Floats:
        """Return how far along each ray each point's sampled outcome dominates."""
        by_objective = []
        for k in range(means.shape[1]):
            margin = self._reference[k] - means[:, k, None] - deviations[:, k, None] * self._base_samples[:, k]
            by_objective.append(margin / self._rays[:, k])
        return np.minimum.reduce(by_objective)  # type: ignore[no-any-return]
