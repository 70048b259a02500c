"""Candidates around good points, drawn without asking a surrogate."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform

from besom.space.cube import Cube, Floats

_SCALE_FACTORS = (0.2, 1.5)  # the range of F, which multiplies the difference of two points
_JITTER = 0.02
_NICHE_RADIUS = 0.25  # a range is 1 long


def differential_mutation(starts: Floats, good: Floats, count: int, cube: Cube, rng: np.random.Generator) -> Floats:
    """Draw points as start + F × (a − b), the mutation of differential evolution (Storn and Price, 1997).

    Such steps run along a valley whichever way it points, and shrink as the good results close in. Unordered values
    change the more often, the less else there is to change.

    Args:
        starts: The points to step from.
        good: The points from which a and b are drawn.
        count: How many points to return.
        cube: The space.
        rng: The source of randomness.
    """
    origins = starts[rng.integers(len(starts), size=count)]
    heads, tails = good[rng.integers(len(good), size=(2, count))]
    steps = np.nan_to_num(heads - tails) * rng.uniform(*_SCALE_FACTORS, (count, 1))
    steps += np.maximum(_JITTER * cube.widths, 0.4 * cube.steps) * rng.standard_normal(steps.shape)
    points = np.where(cube.categorical, origins, (origins + steps).clip(*cube.limits))
    fresh, redraw_draws = rng.random((2, *points.shape))
    redrawn = cube.categorical & (redraw_draws < cube.categorical.mean() / len(cube))
    points = np.where(redrawn | np.isnan(points), fresh, points)
    return cube.snap(cube.pull_in(points, origins))


def halfway_to_random(starts: Floats, count: int, cube: Cube, rng: np.random.Generator) -> Floats:
    """Draw points halfway from one of `starts` to a random point, whose unordered values they take."""
    origins = starts[rng.integers(len(starts), size=count)]
    random_points = cube.draw(count, rng)
    halfway = np.where(cube.categorical | np.isnan(origins), random_points, (origins + random_points) / 2)
    return cube.snap(cube.pull_in(halfway, random_points))


def is_best_in_niche(values: Floats) -> NDArray[np.bool_]:
    """Tell which of these rows of features, given best first, have no better one nearby."""
    is_near = squareform(pdist(values)) < _NICHE_RADIUS
    return ~np.tril(is_near, -1).any(axis=1)  # type: ignore[no-any-return]
