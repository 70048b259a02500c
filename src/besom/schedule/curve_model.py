"""A Gaussian process over learning curves, seen at the rungs.

A curve is the sum of three parts: one that all runs share, one that varies smoothly with the configuration, and one
that is the run's own. Along the steps each is a Matérn process on a time axis whose stretches are learnt, which is how
the model finds out whether early values say anything about late ones.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.optimize import minimize

from besom.search.features import Features
from besom.space.cube import Floats

Indices = NDArray[np.intp]

# Each is the mean and deviation of a normal prior on a logarithm.
_LENGTH = (0.6, 0.7)
_TREND = (-2.3, 1.0)
_SMOOTH = (-1.0, 0.8)  # variances
_OWN = (-5.3, 1.0)
_NOISE = (-7.0, 2.0)
_OWN_PACE = (0.5, 0.5)  # how much sooner a run's own part changes than the smooth part
_GROWTH = (-0.4, 0.4)  # of the spread between runs, from the first rung to the end
_STRETCH = (-1.6, 0.6)  # the distance that one e-fold of steps makes
_MOST_DEVIATIONS = 4.0
_SHARED = 3.0  # a variance. Were it small, the fall of all curves would be credited to the runs that went first
_SHARED_SPAN = 2.5  # in e-folds of steps
_NUDGE = 1e-6


class Observations(NamedTuple):
    """Losses of runs at levels. The last level is the end of a training."""

    features: Features  # a row for each run
    runs: Indices
    levels: Indices
    losses: Floats  # with about zero mean and unit variance


class Posterior(NamedTuple):
    """For each candidate, its loss at the end of a training."""

    mean: Floats
    deviation: Floats
    revealed: Floats  # the deviation of the change in `mean` that one more rung will bring


class CurveModel:
    """`settings` holds logarithms: the length scales, the trends' variance, and what `_over_levels` reads."""

    def __init__(self, steps: Floats, seen: Observations, settings: Floats) -> None:
        self.settings, self._steps, self._seen = settings, steps, seen
        self._spatial = _group_count(seen.features) + 1  # how many settings are not about the levels
        self._stretch = math.sqrt(5) / np.exp(settings[: self._spatial])[seen.features.groups]
        self._scaled = seen.features.values * self._stretch
        self._parts = _over_levels(steps, settings[None, self._spatial :])[0]
        self._trend = math.exp(settings[self._spatial - 1])
        near, slope = _matern(self._scaled, self._scaled)
        trends = self._trend * seen.features.trends @ seen.features.trends.T
        self._near, self._slope, self._trends = (
            each[seen.runs][:, seen.runs] for each in (near + trends, slope, trends)
        )
        self._same = seen.runs[:, None] == seen.runs
        shared, self._smooth, own, noise = self._parts[:, seen.levels][:, :, seen.levels]
        covariance = shared + self._near * self._smooth + self._same * own
        covariance.flat[:: len(covariance) + 1] += noise.diagonal()
        self._whiten = dtrtri(dpotrf(covariance, lower=True)[0], lower=True)[0]
        self._whitened = self._whiten @ seen.losses

    @classmethod
    def prior_settings(cls, steps: Floats, features: Features) -> Floats:
        return _priors(steps, features)[0]  # type: ignore[no-any-return]

    def refitted(self, evaluations: int) -> Floats:
        """More probable settings, found from the present ones."""
        centre, spread = _priors(self._steps, self._seen.features)

        def cost(distance: Floats) -> tuple[float, Floats]:
            value, gradient = CurveModel(self._steps, self._seen, centre + spread * distance).negative_log_likelihood()
            return value + float(distance @ distance) / 2, gradient * spread + distance

        start, bounds = (self.settings - centre) / spread, [(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)] * len(centre)
        options = {"maxfun": evaluations, "ftol": 1e-4}
        found = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return (centre + spread * found.x).round(3)  # type: ignore[no-any-return]

    def negative_log_likelihood(self) -> tuple[float, Floats]:
        """The negative log marginal likelihood, less a constant, and its gradient in `settings`."""
        seen, weights = self._seen, self._whitened @ self._whiten
        value = self._whitened @ self._whitened / 2 - np.log(self._whiten.diagonal()).sum()
        by_covariance = (self._whiten.T @ self._whiten - np.outer(weights, weights)) / 2
        pull, rows = by_covariance * self._smooth * self._slope, self._scaled[seen.runs]
        by_feature = 2 / 3 * (pull.sum(axis=1) @ rows**2 - (rows * (pull @ rows)).sum(axis=0))
        at = np.eye(len(self._steps))[seen.levels]
        by_part = [at.T @ (by_covariance * factor) @ at for factor in (1.0, self._near, self._same)]
        by_part.append(np.diag(by_covariance.diagonal() @ at))
        # The matrices over levels are tiny, so differences cost less than derivatives would in code.
        rest = self.settings[self._spatial :]
        changes = (_over_levels(self._steps, rest + _NUDGE * np.eye(len(rest))) - self._parts) / _NUDGE
        by_length = np.bincount(seen.features.groups, by_feature, self._spatial).astype(float)
        by_length[-1] = np.vdot(by_covariance * self._smooth, self._trends)
        return float(value), np.append(by_length, changes.reshape(len(rest), -1) @ np.ravel(by_part))

    def of_new(self, features: Features) -> Posterior:
        return self._outlook(features.values, features.trends, 0.0, np.zeros(1, np.intp))

    def of_runs(self, runs: Indices, next_levels: Indices) -> Posterior:
        features = self._seen.features
        return self._outlook(
            features.values[runs], features.trends[runs], runs[:, None] == self._seen.runs, next_levels
        )

    def _outlook(self, values: Floats, trends: Floats, same: NDArray[np.bool_] | float, levels: Indices) -> Posterior:
        near = _matern(values * self._stretch, self._scaled)[0] + self._trend * trends @ self._seen.features.trends.T
        near, own_trends = near[:, self._seen.runs], self._trend * (trends**2).sum(axis=1)
        prior = self._parts[:3].sum(axis=0)

        def explained(at: Indices) -> Floats:
            shared, smooth, own = self._parts[:3, at][..., self._seen.levels]
            return (near * smooth + (shared + same * own)) @ self._whiten.T  # type: ignore[no-any-return]

        def covariance(one: Indices, other: Indices, of_one: Floats, of_other: Floats) -> Floats:
            unexplained = prior[one, other] + own_trends * self._parts[1, one, other]
            return unexplained - np.einsum("ij,ij->i", of_one, of_other)  # type: ignore[no-any-return]

        last = np.array([len(self._steps) - 1])
        end, soon = explained(last), explained(levels)
        deviation = np.sqrt(np.maximum(covariance(last, last, end, end), 1e-10))
        variance = np.maximum(covariance(levels, levels, soon, soon) + self._parts[3, levels, levels], 1e-10)
        revealed = np.abs(covariance(levels, last, soon, end)) / np.sqrt(variance)
        return Posterior(end @ self._whitened, deviation, np.minimum(revealed, 0.999 * deviation))


def _group_count(features: Features) -> int:
    return int(features.groups.max(initial=-1)) + 1


def _priors(steps: Floats, features: Features) -> Floats:
    rest = [_SMOOTH, _OWN, _NOISE, _OWN_PACE, _GROWTH, *[_STRETCH] * (len(steps) - 1)]
    return np.array([*[_LENGTH] * _group_count(features), _TREND, *rest]).T


def _over_levels(steps: Floats, settings: Floats) -> Floats:
    """For each row of settings, the covariances between levels of the shared, smooth and own parts and the noise."""
    smooth, own, noise, own_pace, growth = np.exp(settings[:, :5]).T[:, :, None, None]
    logs = np.log(steps / steps[-1])
    times = np.zeros((len(settings), len(steps)))
    times[:, 1:] = np.cumsum(np.diff(logs) * np.exp(settings[:, 5:]), axis=1)
    apart = np.abs(times[:, :, None] - times[:, None, :])
    spread = growth ** (np.add.outer(logs, logs) / (-logs[0] or 1.0))
    shared = np.broadcast_to(
        _SHARED * (1 + _in_time(np.abs(np.subtract.outer(logs, logs)) / _SHARED_SPAN)), apart.shape
    )
    parts = shared, smooth * spread * _in_time(apart), own * spread * _in_time(own_pace * apart)
    return np.stack([*parts, (noise + 1e-6) * np.eye(len(steps))], axis=1)


def _in_time(apart: Floats) -> Floats:
    return (1 + math.sqrt(3) * apart) * np.exp(-math.sqrt(3) * apart)


def _matern(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """The 5/2 kernel between scaled rows, and −6 times its derivative in their squared distance."""
    squared = np.abs((left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T)
    distance = np.sqrt(squared)
    decay = np.exp(-distance)
    slope = (1 + distance) * decay
    return slope + squared * decay / 3, slope
