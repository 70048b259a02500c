"""Finding the points of a mixed space where a cheap function is highest."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from besom.space.cube import Cube, Floats

_BATCH = 100
_ROUNDS = 3
_PARENTS = 5
_TO_AN_END = 0.15
_FINEST = -4.5


def optimize_acquisition(
    score: Callable[[Floats], Floats], cube: Cube, starts: Floats, rng: np.random.Generator
) -> Floats:
    """The points looked at, highest score first: random ones and kin of `starts`, then rounds of the leaders' kin."""
    scattered = cube.draw(_BATCH, rng)
    if not cube.tight:
        scattered = np.where(cube.categorical, scattered, (2 * scattered - 0.5).clip(*cube.limits))
    points = np.vstack([cube.snap(scattered), offspring(starts, _BATCH, cube, rng)])
    scores = score(points)
    for _ in range(_ROUNDS):
        leaders = np.unique(-scores, return_index=True)[1][:_PARENTS]
        kin = offspring(points[leaders], _BATCH, cube, rng)
        points, scores = np.vstack([points, kin]), np.append(scores, score(kin))
    return points[np.unique(-scores, return_index=True)[1]]


def offspring(parents: Floats, count: int, cube: Cube, rng: np.random.Generator) -> Floats:
    """Half are crosses of two parents. Each then changes in one or more columns, by steps of a size of its own."""
    fresh, inherits, jumps, lots = rng.random((4, count, len(cube)))
    crossed, size, share = rng.random((3, count, 1))
    first, second = parents[rng.integers(len(parents), size=(2, count))]
    points: Floats = np.where((crossed < 0.5) & (inherits < 0.5), second, first)
    steps = np.maximum(np.exp(_FINEST * size) * cube.widths, 0.7 * cube.steps) * rng.standard_normal(points.shape)
    moved = np.where(jumps < _TO_AN_END, fresh.round(), points + steps).clip(*cube.limits)
    changed = lots <= np.maximum(lots.min(axis=1, keepdims=True), share**2)
    np.copyto(points, moved, where=changed)
    np.copyto(points, fresh, where=np.isnan(points) | (changed & cube.categorical))
    return cube.snap(cube.pull_in(points, first))
