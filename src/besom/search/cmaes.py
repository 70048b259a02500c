"""CMA-ES over the ordered parameters, beside a categorical distribution for each unordered one.

The strategy is a function of the history: finished configurations, in the order they were proposed, are cut into
generations and replayed. So nobody waits for a generation to end, and there is no state to store.
"""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Iterator

import numpy as np
from cmaes import CMA

from besom.search.protocol import History, Proposal
from besom.search.ranking import best_first
from besom.space.cube import Cube, Floats

_DEFAULT_SIGMA = 0.25
_CANDIDATES = 100
_SPREAD_SAMPLES = 32  # the draws from which the Gaussian's spread is estimated
_FURTHEST_STEP = 3.5  # in standard deviations
_CONVERGED_SPREAD = 1e-4  # a standard deviation, as a share of the range
_CATEGORICAL_LEARNING_RATE = 0.3
_MUTATIONS = 0.3  # how many discrete parameters of a candidate, on average, ignore what has been learnt
_CACHED_GENERATIONS = 32


class CmaEs:
    """Searcher that moves a Gaussian towards each generation's best points.

    See Hansen (2016), arXiv:1604.00772. The Gaussian's updates are those of the `cmaes` package.

    Args:
        cube: The searched parameters, scaled to [0, 1].
        population: Configurations per generation. By default it grows with the number of parameters.
        sigma: First step size, as a share of each range. Defaults to 0.25.
    """

    def __init__(self, cube: Cube, population: int | None = None, sigma: float | None = None) -> None:
        self._cube = cube
        self._population = population
        self._sigma = sigma or _DEFAULT_SIGMA
        # Recent states, each with the number of results that led to it. A late result undoes only those after it.
        self._cache: deque[tuple[int, _SearchDistribution]] = deque(maxlen=_CACHED_GENERATIONS)
        self._results = np.empty((0, 0))

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        """Propose draws from the distribution that the finished generations lead to."""
        results = np.column_stack([history.points, history.progress, history.losses])[~history.pending]
        return Proposal(self._replay(results).candidates(rng))

    def _replay(self, results: Floats) -> _SearchDistribution:
        """Return the distribution after every whole generation in the rows of (point, progress, losses)."""
        unchanged = _common_rows(results, self._results)
        while self._cache and self._cache[-1][0] > unchanged:
            self._cache.pop()
        self._results = results
        if not self._cache:
            self._cache.append((0, _SearchDistribution(self._cube, self._population, self._sigma)))
        used, distribution = self._cache[-1]
        while used + distribution.population <= len(results):
            generation = results[used : used + distribution.population]
            points, progress, losses = np.split(generation, [len(self._cube), len(self._cube) + 1], axis=1)
            used += len(generation)
            distribution = distribution.updated(points[best_first(losses, progress[:, 0])])
            self._cache.append((used, distribution))
        return distribution


class _SearchDistribution:
    """The search distribution between two generations. It is never changed: an update gives a new one."""

    def __init__(self, cube: Cube, population: int | None, sigma: float, restarts: int = 0) -> None:
        self._cube = cube
        self._sigma = sigma
        self._restarts = restarts
        self._ordered = np.flatnonzero(~cube.categorical)
        # The library's rates break down in one dimension, so there it gets a second, which nothing reads.
        size = max(len(self._ordered), 2)
        mean = np.random.default_rng(restarts).uniform(0.1, 0.9, size) if restarts else np.full(size, 0.5)
        widths = np.ones(size)
        # An allowed point, towards which those outside a tight region are pulled.
        self._anchor = cube.draw(1, np.random.default_rng(restarts))[0]
        if cube.tight:
            start = self._anchor if restarts else cube.centre
            mean[: len(self._ordered)] = start[self._ordered]
            widths[: len(self._ordered)] = cube.widths[self._ordered]
        self._gaussian = CMA(mean, sigma, population_size=population, cov=np.diag(widths**2))
        self.population: int = self._gaussian.population_size
        self._probabilities = {
            int(column): cube.bins[column][:, 1] - cube.bins[column][:, 0]
            for column in np.flatnonzero(cube.categorical)
        }

    def candidates(self, rng: np.random.Generator) -> Iterator[Floats]:
        """Yield draws, and then the same pulled into a tight region, in case `where` rejects them all."""
        drawn = []
        for point in self._draws(rng):
            drawn.append(point)
            yield point
        if self._cube.tight:
            yield from self._cube.pull_in(np.array(drawn), np.tile(self._anchor, (len(drawn), 1)))

    def updated(self, ranked: Floats) -> _SearchDistribution:
        """Return the distribution that has learnt from a generation, given best first, or a restart if it converged."""
        gaussian = self._seeded_copy(self._gaussian.generation)
        samples = np.array([gaussian.ask() for _ in range(max(_SPREAD_SAMPLES, len(ranked)))])
        spread = samples.std(axis=0)
        ordered_count = len(self._ordered)
        if self._has_converged(spread[:ordered_count]):
            return _SearchDistribution(self._cube, self.population, self._sigma, restarts=self._restarts + 1)
        # An absent parameter gets a fresh draw, which tells the strategy nothing about it.
        solutions = samples[: len(ranked)]
        observed = ranked[:, self._ordered]
        solutions[:, :ordered_count] = np.where(np.isnan(observed), solutions[:, :ordered_count], observed)
        # A late result or a user's guess may lie far out, and would blow the step size up.
        reach = _FURTHEST_STEP * spread
        solutions = np.clip(solutions, gaussian.mean - reach, gaussian.mean + reach)
        gaussian.tell([(point, float(rank)) for rank, point in enumerate(solutions)])
        better_half = ranked[: len(ranked) // 2]
        successor = copy.copy(self)
        successor._gaussian = gaussian
        successor._anchor = ranked[0]
        successor._probabilities = {
            column: self._updated_probabilities(column, better_half[:, column]) for column in self._probabilities
        }
        return successor

    def _draws(self, rng: np.random.Generator) -> Iterator[Floats]:
        cube = self._cube
        gaussian = self._seeded_copy(int(rng.integers(2**32)))
        for _ in range(_CANDIDATES):
            point = np.empty(len(cube))
            point[self._ordered] = gaussian.ask()[: len(self._ordered)]
            for column, probabilities in self._probabilities.items():
                point[column] = rng.choice(cube.bins[column][:, 2], p=probabilities)
            # Without mutations, a discrete parameter is stuck once the distribution is narrower than a step.
            mutates = cube.discrete & (rng.random(len(cube)) < _MUTATIONS / len(cube))
            stepped = point + cube.steps * rng.choice([-1, 1], len(cube))
            mutated = np.where(cube.categorical, rng.random(len(cube)), stepped)
            yield np.clip(np.where(mutates, mutated, point), *cube.limits)

    def _updated_probabilities(self, column: int, selected: Floats) -> Floats:
        """Move a column's probabilities towards the selected values, which vote with weights that fall by rank."""
        probabilities = self._probabilities[column]
        selected = selected[~np.isnan(selected)]
        if not len(selected):
            return probabilities
        options = np.searchsorted(self._cube.bins[column][:, 0], selected, side="right") - 1
        votes = np.bincount(options, weights=np.arange(len(selected), 0, -1.0), minlength=len(probabilities))
        rate = _CATEGORICAL_LEARNING_RATE
        return (1 - rate) * probabilities + rate * votes / votes.sum()  # type: ignore[no-any-return]

    def _has_converged(self, spread: Floats) -> bool:
        if not len(spread):
            return False
        cube = self._cube
        finest = np.maximum(_CONVERGED_SPREAD * cube.widths[self._ordered], cube.steps[self._ordered] / 10)
        is_degenerate = spread.min() < 1e-12 or spread.max() > 10
        return bool((spread < finest).all() or is_degenerate)

    def _seeded_copy(self, seed: int) -> CMA:
        gaussian = copy.deepcopy(self._gaussian)
        gaussian.reseed_rng(seed)
        return gaussian


def _common_rows(new: Floats, old: Floats) -> int:
    """Count the rows that two tables share before they first differ."""
    count = min(len(new), len(old))
    if not count or new.shape[1] != old.shape[1]:
        return 0
    differing = (new[:count].view(np.int64) != old[:count].view(np.int64)).any(axis=1)  # as bits, so NaN equals NaN
    return int(differing.argmax()) if differing.any() else count
