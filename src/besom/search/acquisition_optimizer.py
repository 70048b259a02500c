"""A small evolutionary search for the points of a mixed space where an acquisition function is highest."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from besom.space.cube import Cube, Floats

_POPULATION = 100
_GENERATIONS = 3
_PARENTS = 5
_JUMP_TO_BOUND_CHANCE = 0.15
_LOG_SMALLEST_STEP = -4.5


def optimize_acquisition(
    score: Callable[[Floats], Floats], cube: Cube, starts: Floats, rng: np.random.Generator
) -> Floats:
    """Return every point that was scored, highest first.

    The first generation has random points and offspring of `starts`. Each later one is offspring of the best so far.

    Args:
        score: The acquisition function, which scores rows of points. It should be cheap.
        cube: The space to search.
        starts: Points near which the score is likely to be high.
        rng: The source of randomness.
    """
    scattered = cube.draw(_POPULATION, rng)
    if not cube.tight:
        # Stretching and clipping puts half of the ordered coordinates on a bound.
        scattered = np.where(cube.categorical, scattered, (2 * scattered - 0.5).clip(*cube.limits))
    points = np.vstack([cube.snap(scattered), offspring(starts, _POPULATION, cube, rng)])
    scores = score(points)
    for _ in range(_GENERATIONS):
        children = offspring(_highest_first(points, scores)[:_PARENTS], _POPULATION, cube, rng)
        points = np.vstack([points, children])
        scores = np.append(scores, score(children))
    return _highest_first(points, scores)


def offspring(parents: Floats, count: int, cube: Cube, rng: np.random.Generator) -> Floats:
    """Return `count` children of the parents.

    Half come from a uniform crossover of two parents. Each child then mutates in one or more columns, with a step
    size of its own.
    """
    fresh, inherit_draws, jump_draws, mutation_draws = rng.random((4, count, len(cube)))
    crossover_draws, size_draws, rate_draws = rng.random((3, count, 1))
    first, second = parents[rng.integers(len(parents), size=(2, count))]
    points: Floats = np.where((crossover_draws < 0.5) & (inherit_draws < 0.5), second, first)
    step_sizes = np.maximum(np.exp(_LOG_SMALLEST_STEP * size_draws) * cube.widths, 0.7 * cube.steps)
    stepped = points + step_sizes * rng.standard_normal(points.shape)
    mutated = np.where(jump_draws < _JUMP_TO_BOUND_CHANCE, fresh.round(), stepped).clip(*cube.limits)
    # The column with the lowest draw always mutates.
    mutates = mutation_draws <= np.maximum(mutation_draws.min(axis=1, keepdims=True), rate_draws**2)
    np.copyto(points, mutated, where=mutates)
    np.copyto(points, fresh, where=np.isnan(points) | (mutates & cube.categorical))
    return cube.snap(cube.pull_in(points, first))


def _highest_first(points: Floats, scores: Floats) -> Floats:
    """Sort the points by falling score, keeping one of those that score the same."""
    _, rows = np.unique(-scores, return_index=True)
    return points[rows]
