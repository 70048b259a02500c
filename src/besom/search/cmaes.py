"""CMA-ES over the ordered parameters, beside a table of odds for each unordered one.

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

_SIGMA = 0.25
_CANDIDATES = 100
_PROBES = 32
_FURTHEST_STEP = 3.5  # in standard deviations
_CONVERGED = 1e-4  # a standard deviation, as a share of the range
_ODDS_RATE = 0.3
_STRAY = 0.3  # how many discrete parameters of a candidate, on average, ignore what has been learnt
_KEPT_GENERATIONS = 32


class CmaEs:
    """`population` is the size of a generation; `sigma` is the first step size, as a share of each range."""

    def __init__(self, cube: Cube, population: int | None = None, sigma: float | None = None) -> None:
        self._cube, self._population, self._sigma = cube, population, sigma or _SIGMA
        # A cache: recent states, each with the results that led to it. A late result undoes only those after it.
        self._replayed: deque[tuple[int, _Strategy]] = deque(maxlen=_KEPT_GENERATIONS)
        self._results = np.empty((0, 0))

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        results = np.column_stack([history.points, history.progress, history.losses])[~history.pending]
        unchanged = _common_rows(results, self._results)
        while self._replayed and self._replayed[-1][0] > unchanged:
            self._replayed.pop()
        self._results = results
        if not self._replayed:
            self._replayed.append((0, _Strategy(self._cube, self._population, self._sigma)))
        used, strategy = self._replayed[-1]
        while used + strategy.population <= len(results):
            generation = results[used : used + strategy.population]
            points, progress, losses = np.split(generation, [len(self._cube), len(self._cube) + 1], axis=1)
            used, strategy = used + len(generation), strategy.after(points[best_first(losses, progress[:, 0])])
            self._replayed.append((used, strategy))
        return Proposal(strategy.candidates(rng))


class _Strategy:
    """The search distribution between two generations. It is never changed, only succeeded."""

    def __init__(self, cube: Cube, population: int | None, sigma: float, restarts: int = 0) -> None:
        self._cube, self._sigma, self._restarts = cube, sigma, restarts
        self._ordered = np.flatnonzero(~cube.categorical)
        # The library's rates break down in one dimension, so there it gets a second, which nothing reads.
        size = max(len(self._ordered), 2)
        mean = np.random.default_rng(restarts).uniform(0.1, 0.9, size) if restarts else np.full(size, 0.5)
        widths = np.ones(size)
        # An allowed point, towards which those outside a tight region are pulled.
        self._anchor = cube.draw(1, np.random.default_rng(restarts))[0]
        if cube.tight:
            mean[: len(self._ordered)] = (self._anchor if restarts else cube.centre)[self._ordered]
            widths[: len(self._ordered)] = cube.widths[self._ordered]
        self._normal = CMA(mean, sigma, population_size=population, cov=np.diag(widths**2))
        self.population: int = self._normal.population_size
        self._odds = {int(c): cube.bins[c][:, 1] - cube.bins[c][:, 0] for c in np.flatnonzero(cube.categorical)}

    def candidates(self, rng: np.random.Generator) -> Iterator[Floats]:
        """Draws, and then the same pulled into a tight region, in case `where` rejects them all."""
        drawn = []
        for point in self._draws(rng):
            drawn.append(point)
            yield point
        if self._cube.tight:
            yield from self._cube.pull_in(np.array(drawn), np.tile(self._anchor, (len(drawn), 1)))

    def _draws(self, rng: np.random.Generator) -> Iterator[Floats]:
        cube, normal = self._cube, self._seeded(int(rng.integers(2**32)))
        for _ in range(_CANDIDATES):
            point = np.empty(len(cube))
            point[self._ordered] = normal.ask()[: len(self._ordered)]
            for column, odds in self._odds.items():
                point[column] = rng.choice(cube.bins[column][:, 2], p=odds)
            # Without this, a discrete parameter is stuck once the distribution is narrower than a step.
            strays = cube.discrete & (rng.random(len(cube)) < _STRAY / len(cube))
            stepped = point + cube.steps * rng.choice([-1, 1], len(cube))
            point = np.where(strays, np.where(cube.categorical, rng.random(len(cube)), stepped), point)
            yield np.clip(point, *cube.limits)

    def after(self, ranked: Floats) -> _Strategy:
        """The strategy that has learnt from a generation, given best first."""
        normal = self._seeded(self._normal.generation)
        probes = np.array([normal.ask() for _ in range(max(_PROBES, len(ranked)))])
        spread = probes.std(axis=0)
        if self._has_converged(spread[: len(self._ordered)]):
            return _Strategy(self._cube, self.population, self._sigma, self._restarts + 1)
        # An absent parameter gets a fresh draw, which tells the strategy nothing about it.
        told, seen = probes[: len(ranked)], ranked[:, self._ordered]
        told[:, : seen.shape[1]] = np.where(np.isnan(seen), told[:, : seen.shape[1]], seen)
        # A late result or a user's guess may lie far out, and would blow the step size up.
        told = np.clip(told, normal.mean - _FURTHEST_STEP * spread, normal.mean + _FURTHEST_STEP * spread)
        normal.tell([(point, float(rank)) for rank, point in enumerate(told)])
        successor = copy.copy(self)
        successor._normal = normal
        successor._anchor = ranked[0]
        successor._odds = {
            column: self._odds_after(column, ranked[: len(ranked) // 2, column]) for column in self._odds
        }
        return successor

    def _odds_after(self, column: int, leaders: Floats) -> Floats:
        odds, leaders = self._odds[column], leaders[~np.isnan(leaders)]
        if not len(leaders):
            return odds
        chosen = np.searchsorted(self._cube.bins[column][:, 0], leaders, side="right") - 1
        votes = np.bincount(chosen, np.arange(len(leaders), 0, -1.0), len(odds))
        return (1 - _ODDS_RATE) * odds + _ODDS_RATE * votes / votes.sum()  # type: ignore[no-any-return]

    def _has_converged(self, spread: Floats) -> bool:
        finest = np.maximum(_CONVERGED * self._cube.widths[self._ordered], self._cube.steps[self._ordered] / 10)
        return bool(len(spread) and ((spread < finest).all() or spread.min() < 1e-12 or spread.max() > 10))

    def _seeded(self, seed: int) -> CMA:
        normal = copy.deepcopy(self._normal)
        normal.reseed_rng(seed)
        return normal


def _common_rows(new: Floats, old: Floats) -> int:
    """How many rows two tables share before they first differ."""
    count = min(len(new), len(old))
    if not count or new.shape[1] != old.shape[1]:
        return 0
    differing = (new[:count].view(np.int64) != old[:count].view(np.int64)).any(axis=1)  # as bits, so NaN equals NaN
    return int(differing.argmax()) if differing.any() else count
