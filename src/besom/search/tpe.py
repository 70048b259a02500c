"""The tree-structured Parzen estimator: try next where good configurations are dense and the rest are not.

See Bergstra et al. (2011), "Algorithms for Hyper-Parameter Optimization": the density of the good points is l(x),
that of the others is g(x), and candidates are drawn from l and ranked by l / g.
"""

from __future__ import annotations

import math

import numpy as np

from besom.search.protocol import History, Proposal
from besom.search.ranking import best_first, best_of_each
from besom.space.cube import Cube, Floats

_STARTUP_RESULTS = 8  # until there are this many, points are drawn at random
_GAMMA = 0.15  # the share of the results that count as good
_MOST_GOOD = 25
_MOST_OTHERS = 500
_CANDIDATES = 48
_BATCH_DRAWS = 12  # for each point of a batch
_BANDWIDTH = 1.0  # it is divided by the square root of the number of results
_LEAST_BANDWIDTH = 0.03
_REDRAW_CHANCE = 0.25  # that a kernel draws an unordered value afresh
_RANK_WEIGHT_POWER = 2.0


class Tpe:
    """Searcher that ranks candidates by the ratio of two kernel density estimates.

    Results are ranked by progress and then by loss, so it needs only a history at one budget to serve BOHB.

    Args:
        cube: The searched parameters, scaled to [0, 1].
    """

    def __init__(self, cube: Cube) -> None:
        self._cube = cube

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        """Propose draws from the good density, with the highest density ratio first."""
        candidates, log_ratios = self._scored_draws(history, _CANDIDATES, rng)
        return Proposal(candidates[np.argsort(-log_ratios, kind="stable")])

    def propose_batch(self, history: History, rng: np.random.Generator, count: int) -> Proposal:
        """Propose `count` points, each the best of a few draws."""
        candidates, log_ratios = self._scored_draws(history, count * _BATCH_DRAWS, rng)
        return Proposal(best_of_each(candidates, log_ratios, count))

    def _scored_draws(self, history: History, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return points drawn from l, and log l(x) − log g(x) at each."""
        finished = np.flatnonzero(~history.pending)
        if len(finished) < _STARTUP_RESULTS or not history.is_informative:
            return self._cube.draw(count, rng), np.zeros(count)
        succeeded = (~history.failed[finished]).sum()
        good_count = min(math.ceil(_GAMMA * len(finished)), _MOST_GOOD, max(succeeded, 1))
        good_rows = finished[best_first(history.losses[finished], history.progress[finished])[:good_count]]
        # Running configurations count among the others, which steers parallel workers apart.
        others = np.delete(history.points, good_rows, axis=0)[-_MOST_OTHERS:]
        has_one_objective = history.losses.shape[1] == 1
        weights = np.arange(good_count, 0, -1.0) ** _RANK_WEIGHT_POWER if has_one_objective else np.ones(good_count)
        bandwidth = max(_BANDWIDTH / math.sqrt(len(finished)), _LEAST_BANDWIDTH)
        good = _ParzenEstimator(self._cube, history.points[good_rows], weights, bandwidth)
        rest = _ParzenEstimator(self._cube, others, np.ones(len(others)), bandwidth)
        candidates = self._cube.snap(good.draw(count, rng))
        return candidates, good.log_density(candidates) - rest.log_density(candidates)


class _ParzenEstimator:
    """A mixture of a multivariate kernel around each point, and one more that is the prior.

    A kernel is flat along a parameter that its point lacks, and a parameter that a candidate lacks is left out.
    """

    def __init__(self, cube: Cube, points: Floats, weights: Floats, bandwidth: float) -> None:
        self._cube = cube
        self._centres = np.vstack([points, np.full(len(cube), np.nan)])
        self._weights = np.append(weights, weights.mean()) / (weights.sum() + weights.mean())
        # A kernel narrower than a step would never leave its value.
        self._bandwidths = np.maximum(bandwidth * cube.widths, 0.4 * cube.steps)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw points from the mixture."""
        kernels = rng.choice(len(self._weights), count, p=self._weights)
        centres = self._centres[kernels]
        from_prior = self._cube.draw(count, rng)
        ordered = centres + self._bandwidths * rng.standard_normal(from_prior.shape)
        unordered = np.where(rng.random(from_prior.shape) < _REDRAW_CHANCE, from_prior, centres)
        from_kernels = np.where(self._cube.categorical, unordered, np.clip(ordered, *self._cube.limits))
        return self._cube.pull_in(np.where(np.isnan(centres), from_prior, from_kernels), centres)

    def log_density(self, points: Floats) -> Floats:
        """Return the logarithm of the density at each point, relative to that of the prior."""
        log_terms = np.tile(np.log(self._weights), (len(points), 1))
        for column in range(len(self._cube)):
            offsets = points[:, column, None] - self._centres[:, column]
            log_terms += np.where(np.isnan(offsets), 0.0, self._log_kernel(column, offsets))
        peak = log_terms.max(axis=1)  # for log-sum-exp
        return peak + np.log(np.exp(log_terms - peak[:, None]).sum(axis=1))  # type: ignore[no-any-return]

    def _log_kernel(self, column: int, offsets: Floats) -> Floats:
        if self._cube.categorical[column]:
            is_same = np.abs(offsets) < 1e-9
            kernel: Floats = _REDRAW_CHANCE + (1 - _REDRAW_CHANCE) * is_same / self._cube.steps[column]
            return np.log(kernel)
        bandwidth = self._bandwidths[column]
        log_normaliser = math.log(bandwidth / self._cube.widths[column] * math.sqrt(2 * math.pi))
        return -((offsets / bandwidth) ** 2) / 2 - log_normaliser  # type: ignore[no-any-return]
