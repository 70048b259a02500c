"""Even draws from the part of a cell's space that `where` allows, however small a share of the box it is.

A population of points is led into the region by subset simulation (Au and Beck, 2001): keep the points that are
nearest to it, multiply them, and move them about without letting any get further off than the worst that was kept.
Every move is symmetric, so the population stays uniform over each shrinking set, and at last over the region.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from besom.common.hashing import digest
from besom.space.cell import Cell, paths_read
from besom.space.columns import Floats
from besom.space.gaps import Gaps

_POPULATION = 1024
_SLOW_POPULATION = 128  # if each point has to be evaluated by itself
_KEPT = 0.25  # of the population, at each level
_APPROACHES = 10  # over all the sides of an `or`
_MOST_LEVELS = 200
_MOST_STALLS = 4  # levels in a row that bring it no nearer
_PROGRESS = 1e-3  # the share by which a level must shrink the gap
_TIGHT = 0.05  # the share of the box below which searchers are kept inside
_SURELY_REJECTED = 1e-6
_SHORTENINGS = 10
_DRAW_STEPS = 6
_MOST_SHARED = 256

_shared: dict[tuple[object, ...], Region] = {}


class Region:
    """The allowed region of a cell that has a `where`. All that it gives depends on the cell and the seed alone.

    Attributes:
        columns: Which of the cell's searched parameters `where` depends on.
    """

    def __init__(self, cell: Cell, seed: int) -> None:
        self._gaps = Gaps(cell)
        self._seed = seed
        self.columns = np.array([list(cell.dimensions).index(name) for name in self._gaps.names], np.intp)
        self._steps = 20 + 4 * len(self.columns)  # after which copies of a point have parted

    def may_allow(self, points: Floats) -> list[bool]:
        """Which rows `where` has to be asked about, because it does not surely reject them."""
        possible: list[bool] = (self._gaps(points[:, self.columns], cautious=True) < _SURELY_REJECTED).tolist()
        return possible

    @cached_property
    def is_tight(self) -> bool:
        """Whether it holds some points, but so few that a searcher would hardly hit one by chance."""
        return bool(np.mean(self._opening[1] == 0) < _TIGHT and len(self.population))

    @cached_property
    def population(self) -> Floats:
        """Allowed points, evenly spread, with a coordinate for each of `columns`. Empty if none was found."""
        # Each side of an `or` is sought by itself, or the one that is easier to approach would take all the points.
        alternatives = self._gaps.alternatives(self._opening[0]) if len(self.columns) else []
        rng = self._rng("levels")
        reached = {gaps: each for gaps in alternatives if (each := self._approach(gaps, rng))}
        found = list(reached.values())
        if len(found) < 2:
            return found[0][0] if found else np.empty((0, len(self.columns)))
        # One estimate of a share is off by about a quarter.
        again = [*reached] * (_APPROACHES // len(reached) - 1)
        found += [each for gaps in again if (each := self._approach(gaps, rng))]
        points = np.vstack([own for own, _ in found])
        overlaps = np.maximum(sum(gaps(points) == 0 for gaps in alternatives), 1)
        weights = np.repeat([share for _, share in found], len(self._opening[0])) / overlaps
        marks = (np.arange(len(self._opening[0])) + 0.5) / len(self._opening[0])
        chosen = points[np.searchsorted(np.cumsum(weights / weights.sum()), marks)]
        return _moved(self._gaps, chosen, 0.0, 2 * self._steps, self._rng("mixing"))

    def _approach(self, measure: Gaps, rng: np.random.Generator) -> tuple[Floats, float] | None:
        """Return points whose gaps are 0, and an estimate of the share of the box that such points fill."""
        points = rng.random(self._opening[0].shape)
        level = math.inf
        share = 1.0
        stalls = 0
        for _ in range(_MOST_LEVELS):
            gaps = measure(points)
            before = level
            level = _next_level(gaps)
            stalls = stalls + 1 if level > (1 - _PROGRESS) * before else 0
            if stalls > _MOST_STALLS:
                break
            kept = rng.permutation(np.flatnonzero(gaps <= level))
            share *= len(kept) / len(points)
            steps = self._steps if level else 4 * self._steps
            points = _moved(measure, points[np.resize(kept, len(points))], level, steps, rng)
            if level == 0:
                return points, share
        return None

    def points(self) -> Iterator[list[float]]:
        """Allowed points without end, with a coordinate for each of `columns`; or none at all."""
        points = self.population
        rng = self._rng("points")
        while len(points):
            yield from rng.permutation(points).tolist()
            points = _moved(self._gaps, points, 0.0, 2 * self._steps, rng)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Allowed points, with a coordinate for each of `columns`. The population must not be empty."""
        points = self.population[rng.integers(len(self.population), size=max(count, _SLOW_POPULATION))]
        return _moved(self._gaps, points, 0.0, _DRAW_STEPS, rng)[:count]

    def pull_in(self, points: Floats, origins: Floats) -> Floats:
        """Move each rejected point halfway to its allowed origin, again and again, until it is allowed too."""
        points = points.copy()
        ends = np.where(np.isnan(origins), points, origins)[:, self.columns]
        outside = np.arange(len(points))
        for _ in range(_SHORTENINGS):
            outside = outside[self._gaps(points[np.ix_(outside, self.columns)]) > 0]
            if not len(outside):
                return points
            block = np.ix_(outside, self.columns)
            points[block] = (points[block] + ends[outside]) / 2
        points[np.ix_(outside, self.columns)] = ends[outside]
        return points

    @cached_property
    def _opening(self) -> tuple[Floats, Floats]:
        """Points from all over the box, and their gaps."""
        points = self._rng("opening").random((_POPULATION, len(self.columns)))
        fresh = Gaps(self._gaps.cell)  # what the other remembers depends on what it was asked before
        gaps = fresh(points)
        count = _SLOW_POPULATION if fresh.single_evaluations >= _POPULATION else _POPULATION
        return points[:count], gaps[:count]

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


def _moved(measure: Gaps, points: Floats, level: float, steps: int, rng: np.random.Generator) -> Floats:
    """Return the points after Metropolis steps within the set whose gaps are at most `level`."""
    points = points.copy()
    for step in range(steps):
        proposed = _proposals(points, step, rng)
        inside = np.flatnonzero(((proposed >= 0) & (proposed < 1)).all(axis=1))
        if len(inside):
            accepted = inside[measure(proposed[inside]) <= level]
            points[accepted] = proposed[accepted]
    return points


def _next_level(gaps: Floats) -> float:
    level = np.sort(gaps)[int(_KEPT * len(gaps))]
    lower = gaps[gaps < level]
    # Discrete values tie. Were the level that of the worst, nothing would be left behind.
    return float(lower.max() if level == gaps.max() and len(lower) else level)


def _proposals(points: Floats, step: int, rng: np.random.Generator) -> Floats:
    """Return a symmetric move for each point. Its length comes from two others, and so fits the region's shape."""
    count, width = points.shape
    rows = np.arange(count)
    heads, tails = (rows + rng.integers(1, count, (2, count))) % count
    stride = (points[heads] - points[tails]) * rng.random((count, 1))
    first = rng.integers(width, size=count)
    second = (first + rng.integers(1, max(width, 2), size=count)) % width
    proposed = points.copy()
    match step % 6:
        case 0 | 3:  # along the region, whichever way it lies (ter Braak, 2006)
            proposed += stride * (2.4 / math.sqrt(width))
        case 1 | 4:  # one parameter
            proposed[rows, first] += 2 * stride[rows, first]
        case 2:  # one gains what another loses, which keeps a sum
            proposed[rows, first] += 2 * stride[rows, first]
            proposed[rows, second] -= 2 * stride[rows, first]
        case _:  # to another option, or another part of the region
            proposed[rows, first] = rng.random(count)
    return proposed
