"""Candidates around good points, drawn without asking a surrogate."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform

from besom.space.cube import Cube, Floats

_SHORTEST, _LONGEST = 0.2, 1.5  # times the difference of two points
_JITTER = 0.02
_NICHE = 0.25  # its radius; a range is 1 long


def differential_mutation(starts: Floats, good: Floats, count: int, cube: Cube, rng: np.random.Generator) -> Floats:
    """Points that lie from one of `starts` as one `good` point lies from another.

    Such steps run along a valley whichever way it points, and shrink as the good results close in. Unordered values
    change the more often, the less else there is to change.
    """
    origins = starts[rng.integers(len(starts), size=count)]
    heads, tails = good[rng.integers(len(good), size=(2, count))]
    steps = np.nan_to_num(heads - tails) * rng.uniform(_SHORTEST, _LONGEST, (count, 1))
    steps += np.maximum(_JITTER * cube.widths, 0.4 * cube.steps) * rng.standard_normal(steps.shape)
    points = np.where(cube.categorical, origins, (origins + steps).clip(*cube.limits))
    fresh, lots = rng.random((2, *points.shape))
    redrawn = cube.categorical & (lots < cube.categorical.mean() / len(cube))
    return cube.snap(cube.pull_in(np.where(redrawn | np.isnan(points), fresh, points), origins))


def halfway_out(starts: Floats, count: int, cube: Cube, rng: np.random.Generator) -> Floats:
    """Points halfway from one of `starts` to a random one, whose unordered values they take."""
    origins, points = starts[rng.integers(len(starts), size=count)], cube.draw(count, rng)
    halfway = np.where(cube.categorical | np.isnan(origins), points, (origins + points) / 2)
    return cube.snap(cube.pull_in(halfway, points))


def leads_a_niche(values: Floats) -> NDArray[np.bool_]:
    """Which of these rows of features, best first, have no better one nearby."""
    return ~np.tril(squareform(pdist(values)) < _NICHE, -1).any(axis=1)  # type: ignore[no-any-return]
