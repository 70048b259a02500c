"""Even draws from the part of a cell's space that `where` allows, however small a share of the box it is.

A population of points is led into the region by subset simulation (Au and Beck, 2001): keep the points that are
nearest to it, multiply them, and move them about without letting any get further off than the worst that was kept.
Every move is symmetric, so the population stays uniform over each shrinking set, and at last over the region.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from besom.common.hashing import digest
from besom.space.cell import Cell, paths_read
from besom.space.columns import Floats
from besom.space.violation import ConstraintViolation

_POPULATION = 1024
_SLOW_POPULATION = 128  # if each point has to be evaluated by itself
_KEPT = 0.25  # of the population, at each level
_SIMULATIONS = 10  # over all the sides of an `or`
_MOST_LEVELS = 200
_MOST_STALLS = 4  # levels in a row that bring it no nearer
_PROGRESS = 1e-3  # the share by which a level must shrink the violation
_TIGHT = 0.05  # the share of the box below which searchers are kept inside
_SURELY_REJECTED = 1e-6
_BISECTIONS = 10
_DRAW_STEPS = 6
_MOST_SHARED = 256

_shared: dict[tuple[object, ...], Region] = {}


class _BoxSample(NamedTuple):
    """Points from all over the box, and how far each is from being allowed."""

    points: Floats
    violations: Floats


class _Simulation(NamedTuple):
    """Points where a condition holds, and an estimate of the share of the box that such points fill."""

    measure: ConstraintViolation
    points: Floats
    share: float


class Region:
    """The allowed region of a cell that has a `where`. All that it gives depends on the cell and the seed alone.

    Attributes:
        columns: Which of the cell's searched parameters `where` depends on.
    """

    def __init__(self, cell: Cell, seed: int) -> None:
        self._violation = ConstraintViolation(cell)
        self._seed = seed
        self.columns = np.array([list(cell.dimensions).index(name) for name in self._violation.names], np.intp)
        self._steps = 20 + 4 * len(self.columns)  # after which copies of a point have parted

    def may_allow(self, points: Floats) -> list[bool]:
        """Tell which rows `where` has to be asked about, because it does not surely reject them."""
        possible: list[bool] = (self._violation(points[:, self.columns], cautious=True) < _SURELY_REJECTED).tolist()
        return possible

    @cached_property
    def is_tight(self) -> bool:
        """This is true if it holds some points, but so few that a searcher would hardly hit one by chance."""
        return bool(np.mean(self._box_sample.violations == 0) < _TIGHT and len(self.population))

    @cached_property
    def population(self) -> Floats:
        """These allowed points are evenly spread, with a coordinate for each of `columns`. There may be none."""
        # Each side of an `or` is sought by itself, or the one that is easier to approach would take all the points.
        alternatives = self._violation.alternatives(self._box_sample.points) if len(self.columns) else []
        rng = self._rng("levels")
        runs = self._simulate_each(alternatives, rng)
        if not runs:
            return np.empty((0, len(self.columns)))
        if len(runs) == 1:
            return runs[0].points
        # One estimate of a share is off by about a quarter.
        repeats = [run.measure for run in runs] * (_SIMULATIONS // len(runs) - 1)
        runs += self._simulate_each(repeats, rng)
        size = len(self._box_sample.points)
        points = np.vstack([run.points for run in runs])
        overlaps = np.maximum(sum(measure(points) == 0 for measure in alternatives), 1)
        weights = np.repeat([run.share for run in runs], size) / overlaps
        # Systematic resampling.
        positions = (np.arange(size) + 0.5) / size
        chosen = points[np.searchsorted(np.cumsum(weights / weights.sum()), positions)]
        return _metropolis(self._violation, chosen, 0.0, 2 * self._steps, self._rng("mixing"))

    def _simulate_each(self, measures: list[ConstraintViolation], rng: np.random.Generator) -> list[_Simulation]:
        runs = [self._subset_simulation(measure, rng) for measure in measures]
        return [run for run in runs if run is not None]

    def _subset_simulation(self, measure: ConstraintViolation, rng: np.random.Generator) -> _Simulation | None:
        """Lead a population to where a condition holds. Return None if it does not get there."""
        points = rng.random(self._box_sample.points.shape)
        level = math.inf
        share = 1.0
        stalls = 0
        for _ in range(_MOST_LEVELS):
            violations = measure(points)
            previous_level = level
            level = _next_level(violations)
            stalls = stalls + 1 if level > (1 - _PROGRESS) * previous_level else 0
            if stalls > _MOST_STALLS:
                break
            kept = rng.permutation(np.flatnonzero(violations <= level))
            share *= len(kept) / len(points)
            steps = self._steps if level else 4 * self._steps
            points = _metropolis(measure, points[np.resize(kept, len(points))], level, steps, rng)
            if level == 0:
                return _Simulation(measure, points, share)
        return None

    def points(self) -> Iterator[list[float]]:
        """Yield allowed points without end, with a coordinate for each of `columns`, or none if none was found."""
        points = self.population
        rng = self._rng("points")
        while len(points):
            yield from rng.permutation(points).tolist()
            points = _metropolis(self._violation, points, 0.0, 2 * self._steps, rng)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw allowed points, with a coordinate for each of `columns`. The population must not be empty."""
        points = self.population[rng.integers(len(self.population), size=max(count, _SLOW_POPULATION))]
        return _metropolis(self._violation, points, 0.0, _DRAW_STEPS, rng)[:count]

    def pull_in(self, points: Floats, origins: Floats) -> Floats:
        """Move each rejected point halfway to its allowed origin, again and again, until it is allowed too."""
        points = points.copy()
        ends = np.where(np.isnan(origins), points, origins)[:, self.columns]
        outside = np.arange(len(points))
        for _ in range(_BISECTIONS):
            outside = outside[self._violation(points[np.ix_(outside, self.columns)]) > 0]
            if not len(outside):
                return points
            block = np.ix_(outside, self.columns)
            points[block] = (points[block] + ends[outside]) / 2
        points[np.ix_(outside, self.columns)] = ends[outside]
        return points

    @cached_property
    def _box_sample(self) -> _BoxSample:
        points = self._rng("opening").random((_POPULATION, len(self.columns)))
        fresh = ConstraintViolation(
            self._violation.cell
        )  # what the other remembers depends on what it was asked before
        violations = fresh(points)
        count = _SLOW_POPULATION if fresh.single_evaluations >= _POPULATION else _POPULATION
        return _BoxSample(points[:count], violations[:count])

    def _rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(digest("region", self._seed, purpose))


def shared_region(cell: Cell, seed: int) -> Region:
    """Return the cell's region. Finding it takes a moment, so cells that differ in nothing that it reads share it."""
    where = cell.scope.where
    assert where
    settings = [cell.varying[path] for path in paths_read(cell, where.names)]
    names = [*where.names, *(name for setting in settings for name in setting.reads)]
    fixed = [cell.scope.read(name, cell.fixed) for name in names]
    # A region keeps its cell, and with it these objects, so their ids cannot come to mean others.
    parts = tuple((id(each.distribution), id(each.expression), id(each.when), repr(each.value)) for each in settings)
    key = (seed, id(where), parts, tuple(cell.dimensions), repr(fixed))
    if key not in _shared:
        if len(_shared) >= _MOST_SHARED:
            _shared.clear()
        _shared[key] = Region(cell, seed)
    return _shared[key]


def _metropolis(
    measure: ConstraintViolation, points: Floats, level: float, steps: int, rng: np.random.Generator
) -> Floats:
    """Return the points after Metropolis steps within the set whose violations are at most `level`."""
    points = points.copy()
    for step in range(steps):
        proposed = _proposals(points, step, rng)
        inside = np.flatnonzero(((proposed >= 0) & (proposed < 1)).all(axis=1))
        if len(inside):
            accepted = inside[measure(proposed[inside]) <= level]
            points[accepted] = proposed[accepted]
    return points


def _next_level(violations: Floats) -> float:
    level = np.sort(violations)[int(_KEPT * len(violations))]
    lower = violations[violations < level]
    # Discrete values tie. Were the level that of the worst, nothing would be left behind.
    return float(lower.max() if level == violations.max() and len(lower) else level)


def _proposals(points: Floats, step: int, rng: np.random.Generator) -> Floats:
    """Return a symmetric move for each point. Its length comes from two others, and so fits the region's shape."""
    count, width = points.shape
    rows = np.arange(count)
    heads, tails = (rows + rng.integers(1, count, (2, count))) % count
    difference = (points[heads] - points[tails]) * rng.random((count, 1))
    first = rng.integers(width, size=count)
    second = (first + rng.integers(1, max(width, 2), size=count)) % width
    proposed = points.copy()
    match step % 6:
        case 0 | 3:  # along the region, whichever way it lies (ter Braak, 2006)
            proposed += difference * (2.4 / math.sqrt(width))
        case 1 | 4:  # one parameter
            proposed[rows, first] += 2 * difference[rows, first]
        case 2:  # one gains what another loses, which keeps a sum
            proposed[rows, first] += 2 * difference[rows, first]
            proposed[rows, second] -= 2 * difference[rows, first]
        case _:  # to another option, or another part of the region
            proposed[rows, first] = rng.random(count)
    return proposed
