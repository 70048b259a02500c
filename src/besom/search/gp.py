"""Gaussian process regression: a sum of one trend for each input, plus a Matérn 5/2 kernel over all of them.

The trends carry what is learnt about one parameter to corners of the space that nobody has visited. The kernel
models the interactions and the detail.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.optimize import OptimizeResult, minimize

from besom.search.features import Features
from besom.space.cube import Floats

# Each is the mean and deviation of a normal prior on the logarithm, then the bounds on it.
_LENGTH = (0.6, 1.3, -4.0, 5.0)
_SIGNAL = (0.0, 1.0, -5.0, 5.0)
_TREND = (-1.2, 1.0, -10.0, 4.0)
_NOISE = (-6.0, 2.0, -14.0, 1.0)
_SUSPECT_NOISE = -4.0
# The share of the prior's pull that is waived when all length scales move together.
_IN_STEP = 0.8
# The variance of the function's overall level. Results crowd where they are good, so their mean is too hopeful a guess.
_LEVEL = 2.0


class GaussianProcess:
    """The posterior given some targets, which should have zero mean and unit variance, as `standardise` gives.

    `noise` is the variance known to be in each target; a level common to all is learnt on top of it.
    `settings` holds logarithms: the length scales, then the variances of the kernel, the trends and the noise.
    """

    def __init__(self, features: Features, targets: Floats, noise: Floats, settings: Floats) -> None:
        self.settings = settings
        self._features, self._targets, self._noise = features, targets, noise
        self._signal, self._trend, self.common_noise = np.exp(settings[-3:])
        self._stretch = math.sqrt(5) / self.length_scales[features.groups]
        self._scaled = features.values * self._stretch
        self._kernel, self._slope = _matern(self._scaled, self._scaled)
        self._trends = self._trend * features.trends.T
        covariance = self._signal * self._kernel + features.trends @ self._trends + _LEVEL
        covariance.flat[:: len(targets) + 1] += noise + self.common_noise
        self._whiten = dtrtri(dpotrf(covariance, lower=True)[0], lower=True)[0]
        self._weights = self._whiten @ targets @ self._whiten

    @classmethod
    def fit(
        cls, features: Features, targets: Floats, noise: Floats, start: Floats | None = None, steps: int = 50
    ) -> GaussianProcess:
        """The process with the most probable settings. A few steps are enough from the `start` of an earlier fit."""
        centre, spread, *bounds = np.array([*[_LENGTH] * (count_settings(features) - 3), _SIGNAL, _TREND, _NOISE]).T

        def cost(settings: Floats) -> tuple[float, Floats]:
            value, gradient = cls(features, targets, noise, settings).negative_log_likelihood()
            distance = (settings - centre) / spread
            pull = distance.copy()
            pull[:-3] -= _IN_STEP * distance[:-3].mean()
            return value + distance @ pull / 2, gradient + pull / spread

        def descend(at: Floats, steps: int) -> OptimizeResult:
            options = {"maxfun": steps, "ftol": 1e-4}
            return minimize(cost, at, jac=True, method="L-BFGS-B", bounds=np.transpose(bounds), options=options)

        found = descend(centre if start is None else start, steps)
        if found.x[-1] > _SUSPECT_NOISE:
            # "It is smooth, and the rest is noise" is a local optimum that an earlier fit never leaves by itself.
            detailed = np.append(centre[:-3] - 1.5, centre[-3:])
            found = min(found, descend(detailed, 2 * steps), key=lambda result: result.fun)
        return cls(features, targets, noise, found.x.round(2))  # rounded to be short in the journal

    @property
    def length_scales(self) -> Floats:
        """For each group of features, how far it must move to matter beyond its trend. A range is 1 long."""
        return np.exp(self.settings[:-3])

    @property
    def fitted(self) -> Floats:
        """The targets with their noise taken out."""
        return self._targets - (self._noise + self.common_noise) * self._weights  # type: ignore[no-any-return]

    def predict(self, features: Features) -> tuple[Floats, Floats]:
        """The mean and standard deviation of the noiseless function."""
        cross = self._cross(features)
        variance = self._signal + _LEVEL + self._trend * _squares(features.trends) - _squares(cross @ self._whiten.T)
        return cross @ self._weights, np.sqrt(np.maximum(variance, 1e-12))

    def mean(self, features: Features) -> Floats:
        return self._cross(features) @ self._weights  # type: ignore[no-any-return]

    @property
    def left_out_errors(self) -> Floats:
        """How far each target is from what the others predict of it, with these settings."""
        return self._weights / _squares(self._whiten.T)  # type: ignore[no-any-return]

    def _cross(self, features: Features) -> Floats:
        cross = _matern(features.values * self._stretch, self._scaled)[0]
        cross *= self._signal
        cross += features.trends @ self._trends
        cross += _LEVEL
        return cross

    def including(self, features: Features, targets: Floats) -> GaussianProcess:
        """The process with the same settings and some more observations."""
        noise = np.append(self._noise, np.zeros(len(targets)))
        return GaussianProcess(self._features + features, np.append(self._targets, targets), noise, self.settings)

    def negative_log_likelihood(self) -> tuple[float, Floats]:
        """The negative log marginal likelihood, less a constant, and its gradient in `settings`."""
        value = self._targets @ self._weights / 2 - np.log(self._whiten.diagonal()).sum()
        by_covariance = (self._whiten.T @ self._whiten - np.outer(self._weights, self._weights)) / 2
        pull = by_covariance * self._slope
        # The sum over pairs of pull × (a − b)², without an array of all the differences.
        by_feature = 2 * (pull.sum(axis=1) @ self._scaled**2 - (self._scaled * (pull @ self._scaled)).sum(axis=0))
        by_lengths = self._signal / 3 * np.bincount(self._features.groups, by_feature)
        by_signal = self._signal * np.vdot(by_covariance, self._kernel)
        by_trend = np.vdot(self._trends.T, by_covariance @ self._features.trends)
        return float(value), np.append(by_lengths, [by_signal, by_trend, self.common_noise * by_covariance.trace()])


def count_settings(features: Features) -> int:
    return int(features.groups.max()) + 4


def _squares(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)  # type: ignore[no-any-return]


def _matern(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """The kernel between scaled rows, and −6 times its derivative in their squared distance.

    Most of a proposal's time is spent here, hence the work in place.
    """
    squared = left @ (-2 * right.T)
    squared += _squares(left)[:, None]
    squared += _squares(right)
    slope = np.sqrt(np.abs(squared, out=squared))
    decay = np.negative(slope)
    np.exp(decay, out=decay)
    slope += 1
    slope *= decay
    squared *= decay
    squared *= 1 / 3
    squared += slope
    return squared, slope
