"""How like a target each part of each mirrored member is, found without building the members.

Results have shape (2, directions, parts): first for mean + sigma z, then for its mirror image.
"""

import numpy as np

from besom.evo._checks import Array
from besom.evo._noise import Directions, row_squares
from besom.evo._parts import split
from besom.evo._shaping import divide_or_zero


def squared_distances(directions: Directions, sigma: float, offset: Array) -> Array:
    """Return |±sigma z - offset|², as sigma² z·z ∓ 2 sigma z·offset + offset·offset."""
    even = sigma * sigma * directions.squares() + row_squares(split(offset, directions.parts))
    odd = 2 * sigma * directions.project(offset)
    return np.stack([even - odd, even + odd])


def absolute_distances(directions: Directions, sigma: float, offset: Array) -> Array:
    """Return the sum of |±sigma z - offset|. It has no product form, so members are made one at a time."""
    rows = split(offset, directions.parts)
    gap = np.empty_like(rows)
    sums = np.empty((2, len(directions.z), directions.parts))
    for index, z in enumerate(directions.z):
        step = sigma * z
        for side, combine in enumerate((np.subtract, np.add)):
            combine(step, rows, out=gap)
            gap.reshape(-1)[offset.size :] = 0
            sums[side, index] = np.abs(gap, out=gap).sum(axis=1, dtype=np.float64)
    return sums


def cosines(directions: Directions, sigma: float, mean: Array, target: Array) -> Array:
    """Return the cosine of the angle between mean ± sigma z and the target, or zero if either is zero."""
    rows = split(target, directions.parts)
    even = (split(mean, directions.parts) * rows).sum(axis=1, dtype=np.float64)
    odd = sigma * directions.project(target)
    squares = np.maximum(squared_distances(directions, sigma, -mean), 0) * row_squares(rows)
    return divide_or_zero(np.stack([even + odd, even - odd]), np.sqrt(squares))
