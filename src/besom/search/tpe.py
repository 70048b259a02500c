"""The tree-structured Parzen estimator: try next where good configurations are dense and the rest are not."""

from __future__ import annotations

import math

import numpy as np

from besom.search.protocol import History, Proposal
from besom.search.ranking import best_first, best_of_each
from besom.space.cube import Cube, Floats

_OPENING = 8
_GOOD_SHARE = 0.15
_MOST_GOOD = 25
_MOST_OTHERS = 500
_CANDIDATES = 48
_BATCH_DRAWS = 12  # for each point of a batch
_WIDTH = 1.0
_LEAST_WIDTH = 0.03
_SWITCH = 0.25
_DECAY = 2.0


class Tpe:
    """Ranks by progress and then by loss, so it needs nothing more than a history at one budget to serve BOHB."""

    def __init__(self, cube: Cube) -> None:
        self._cube = cube

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        candidates, scores = self._draw(history, _CANDIDATES, rng)
        return Proposal(candidates[np.argsort(-scores, kind="stable")])

    def propose_batch(self, history: History, rng: np.random.Generator, count: int) -> Proposal:
        return Proposal(best_of_each(*self._draw(history, count * _BATCH_DRAWS, rng), count))

    def _draw(self, history: History, draws: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Points from the density of the good, and the logarithm of its ratio to that of the rest at each."""
        ended = np.flatnonzero(~history.pending)
        if len(ended) < _OPENING or not history.is_informative:
            return self._cube.draw(draws, rng), np.zeros(draws)
        count = min(math.ceil(_GOOD_SHARE * len(ended)), _MOST_GOOD, max((~history.failed[ended]).sum(), 1))
        best = ended[best_first(history.losses[ended], history.progress[ended])[:count]]
        # Running configurations count among the others, which steers parallel workers apart.
        others = np.delete(history.points, best, axis=0)[-_MOST_OTHERS:]
        weights = np.arange(count, 0, -1.0) ** _DECAY if history.losses.shape[1] == 1 else np.ones(count)
        width = max(_WIDTH / math.sqrt(len(ended)), _LEAST_WIDTH)
        good = _Density(self._cube, history.points[best], weights, width)
        rest = _Density(self._cube, others, np.ones(len(others)), width)
        candidates = self._cube.snap(good.draw(draws, rng))
        return candidates, good.log_at(candidates) - rest.log_at(candidates)


class _Density:
    """A kernel over all parameters at once around each point, and one more that is the sweep's own distribution.

    A kernel is flat along a parameter that its point lacks, and a parameter that a candidate lacks is left out.
    """

    def __init__(self, cube: Cube, points: Floats, weights: Floats, width: float) -> None:
        self._cube = cube
        self._centres = np.vstack([points, np.full(len(cube), np.nan)])
        self._weights = np.append(weights, weights.mean()) / (weights.sum() + weights.mean())
        # A kernel narrower than a step would never leave its value.
        self._widths = np.maximum(width * cube.widths, 0.4 * cube.steps)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        kernels = rng.choice(len(self._weights), count, p=self._weights)
        centres, fresh = self._centres[kernels], self._cube.draw(count, rng)
        near = centres + self._widths * rng.standard_normal(fresh.shape)
        kept = np.where(rng.random(fresh.shape) < _SWITCH, fresh, centres)
        moved = np.where(self._cube.categorical, kept, np.clip(near, *self._cube.limits))
        return self._cube.pull_in(np.where(np.isnan(centres), fresh, moved), centres)

    def log_at(self, points: Floats) -> Floats:
        """The logarithm of the density, over that of the sweep's own distribution."""
        logs = np.tile(np.log(self._weights), (len(points), 1))
        for column, width in enumerate(self._widths):
            apart = points[:, column, None] - self._centres[:, column]
            if self._cube.categorical[column]:
                factor = np.log(_SWITCH + (1 - _SWITCH) * (np.abs(apart) < 1e-9) / self._cube.steps[column])
            else:
                factor = -((apart / width) ** 2) / 2 - math.log(
                    width / self._cube.widths[column] * math.sqrt(2 * math.pi)
                )
            logs += np.where(np.isnan(apart), 0.0, factor)
        peak = logs.max(axis=1)
        return peak + np.log(np.exp(logs - peak[:, None]).sum(axis=1))  # type: ignore[no-any-return]
