"""Gaussian process regression: a sum of one trend for each input, plus a Matérn 5/2 kernel over all of them.

The trends carry what is learnt about one parameter to corners of the space that nobody has visited. The kernel
models the interactions and the detail. Equation numbers are those of Rasmussen and Williams (2006), "Gaussian
Processes for Machine Learning".
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.optimize import OptimizeResult, minimize

from besom.search.features import Features
from besom.space.cube import Floats


class _LogPrior(NamedTuple):
    """A normal prior on the logarithm of a hyperparameter, and the bounds on that logarithm."""

    mean: float
    deviation: float
    low: float
    high: float


_LENGTH_SCALE_PRIOR = _LogPrior(mean=0.6, deviation=1.3, low=-4.0, high=5.0)
_SIGNAL_PRIOR = _LogPrior(mean=0.0, deviation=1.0, low=-5.0, high=5.0)
_TREND_PRIOR = _LogPrior(mean=-1.2, deviation=1.0, low=-10.0, high=4.0)
_NOISE_PRIOR = _LogPrior(mean=-6.0, deviation=2.0, low=-14.0, high=1.0)
_SUSPECT_LOG_NOISE = -4.0
# The share of the prior's penalty that is waived when all length scales move together.
_LENGTH_SCALE_COUPLING = 0.8
# The variance of the function's overall level. Results crowd where they are good, so their mean is too hopeful a guess.
_CONSTANT_VARIANCE = 2.0


class GaussianProcess:
    """The posterior of a Gaussian process with given hyperparameters.

    Args:
        features: The inputs.
        targets: The observed values. They should have zero mean and unit variance, as `standardise` gives.
        noise: The variance known to be in each target. A level common to all is learnt on top of it.
        hyperparameters: Logarithms of the length scales, then of the variances of the kernel, the trends and the noise.
    """

    def __init__(self, features: Features, targets: Floats, noise: Floats, hyperparameters: Floats) -> None:
        self.hyperparameters = hyperparameters
        self._features = features
        self._targets = targets
        self._noise = noise
        self._signal_variance, self._trend_variance, self.common_noise = np.exp(hyperparameters[-3:])
        self._input_scales = math.sqrt(5) / self.length_scales[features.groups]
        self._scaled_inputs = features.values * self._input_scales
        self._kernel, self._kernel_slope = _matern(self._scaled_inputs, self._scaled_inputs)
        self._weighted_trends = self._trend_variance * features.trends.T
        covariance = self._signal_variance * self._kernel + features.trends @ self._weighted_trends + _CONSTANT_VARIANCE
        covariance.flat[:: len(targets) + 1] += noise + self.common_noise
        # Algorithm 2.1, keeping the inverse of L so that a prediction is only matrix products.
        cholesky = dpotrf(covariance, lower=True)[0]
        self._inverse_cholesky = dtrtri(cholesky, lower=True)[0]
        self._alpha = self._inverse_cholesky @ targets @ self._inverse_cholesky

    @classmethod
    def fit(
        cls, features: Features, targets: Floats, noise: Floats, start: Floats | None = None, steps: int = 50
    ) -> GaussianProcess:
        """Return the process whose hyperparameters have the highest posterior density.

        Args:
            features: The inputs.
            targets: The observed values, standardised.
            noise: The variance known to be in each target.
            start: The hyperparameters of an earlier fit, from which a few steps are enough.
            steps: About the most evaluations of the likelihood.
        """
        length_scale_priors = [_LENGTH_SCALE_PRIOR] * (count_hyperparameters(features) - 3)
        priors = np.array([*length_scale_priors, _SIGNAL_PRIOR, _TREND_PRIOR, _NOISE_PRIOR])
        prior_means = priors[:, 0]
        prior_deviations = priors[:, 1]
        bounds = priors[:, 2:]

        def negative_log_posterior(hyperparameters: Floats) -> tuple[float, Floats]:
            value, gradient = cls(features, targets, noise, hyperparameters).negative_log_likelihood()
            z = (hyperparameters - prior_means) / prior_deviations
            precision_z = z.copy()
            precision_z[:-3] -= _LENGTH_SCALE_COUPLING * z[:-3].mean()
            return value + z @ precision_z / 2, gradient + precision_z / prior_deviations

        def optimize(initial: Floats, evaluations: int) -> OptimizeResult:
            options = {"maxfun": evaluations, "ftol": 1e-4}
            return minimize(
                negative_log_posterior, initial, jac=True, method="L-BFGS-B", bounds=bounds, options=options
            )

        found = optimize(prior_means if start is None else start, steps)
        if found.x[-1] > _SUSPECT_LOG_NOISE:
            # "It is smooth, and the rest is noise" is a local optimum that an earlier fit never leaves by itself.
            shorter_scales = np.append(prior_means[:-3] - 1.5, prior_means[-3:])
            found = min(found, optimize(shorter_scales, 2 * steps), key=lambda result: result.fun)
        return cls(features, targets, noise, found.x.round(2))  # rounded to be short in the journal

    @property
    def length_scales(self) -> Floats:
        """Each group of features must move this far to matter beyond its trend. A range is 1 long."""
        return np.exp(self.hyperparameters[:-3])

    @property
    def fitted(self) -> Floats:
        """This is the posterior mean at the inputs: the targets with their noise taken out."""
        return self._targets - (self._noise + self.common_noise) * self._alpha  # type: ignore[no-any-return]

    @property
    def left_out_errors(self) -> Floats:
        """These are the leave-one-out residuals (eq. 5.12): how far each target is from what the others predict."""
        return self._alpha / _squared_norms(self._inverse_cholesky.T)  # type: ignore[no-any-return]

    def predict(self, features: Features) -> tuple[Floats, Floats]:
        """Return the mean and standard deviation of the noiseless function (eqs. 2.25 and 2.26)."""
        cross = self._cross_covariance(features)
        trend_variance = self._trend_variance * _squared_norms(features.trends)
        prior_variance = self._signal_variance + _CONSTANT_VARIANCE + trend_variance
        variance = prior_variance - _squared_norms(cross @ self._inverse_cholesky.T)
        return cross @ self._alpha, np.sqrt(np.maximum(variance, 1e-12))

    def mean(self, features: Features) -> Floats:
        """Return only the mean of `predict`, which is faster."""
        return self._cross_covariance(features) @ self._alpha  # type: ignore[no-any-return]

    def conditioned_on(self, features: Features, targets: Floats) -> GaussianProcess:
        """Return the process with the same hyperparameters and some more observations."""
        return GaussianProcess(
            features=self._features + features,
            targets=np.append(self._targets, targets),
            noise=np.append(self._noise, np.zeros(len(targets))),
            hyperparameters=self.hyperparameters,
        )

    def negative_log_likelihood(self) -> tuple[float, Floats]:
        """Return the fitting loss and its gradient in the log hyperparameters."""
        # Eq. 2.30, negated, without the constant.
        data_fit = self._targets @ self._alpha / 2
        half_log_det = -np.log(self._inverse_cholesky.diagonal()).sum()
        value = data_fit + half_log_det

        # Eq. 5.9, negated. Each `by_x` is the loss's derivative in x.
        precision = self._inverse_cholesky.T @ self._inverse_cholesky
        by_covariance = (precision - np.outer(self._alpha, self._alpha)) / 2
        pair_weights = by_covariance * self._kernel_slope
        inputs = self._scaled_inputs
        # The sum over pairs of weight × (a − b)², without an array of all the differences.
        by_feature = 2 * (pair_weights.sum(axis=1) @ inputs**2 - (inputs * (pair_weights @ inputs)).sum(axis=0))
        by_length_scales = self._signal_variance / 3 * np.bincount(self._features.groups, by_feature)
        by_signal = self._signal_variance * np.vdot(by_covariance, self._kernel)
        by_trend = np.vdot(self._weighted_trends.T, by_covariance @ self._features.trends)
        by_noise = self.common_noise * by_covariance.trace()
        return float(value), np.append(by_length_scales, [by_signal, by_trend, by_noise])

    def _cross_covariance(self, features: Features) -> Floats:
        cross, _ = _matern(features.values * self._input_scales, self._scaled_inputs)
        cross *= self._signal_variance
        cross += features.trends @ self._weighted_trends
        cross += _CONSTANT_VARIANCE
        return cross


def count_hyperparameters(features: Features) -> int:
    """Count a process's hyperparameters: a length scale for each group of features, and three variances."""
    groups = int(features.groups.max()) + 1
    return groups + 3


def _squared_norms(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)  # type: ignore[no-any-return]


def _matern(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Return the kernel between scaled rows, and −6 times its derivative in their squared distance.

    With r the distance, the kernel is (1 + r + r² / 3) exp(−r) (eq. 4.17), and the second is (1 + r) exp(−r). Most of
    a proposal's time is spent here, hence the work in place.
    """
    kernel = left @ (-2 * right.T)
    kernel += _squared_norms(left)[:, None]
    kernel += _squared_norms(right)  # r²
    slope = np.sqrt(np.abs(kernel, out=kernel))  # r
    decay = np.negative(slope)
    np.exp(decay, out=decay)
    slope += 1
    slope *= decay
    kernel *= decay
    kernel *= 1 / 3
    kernel += slope
    return kernel, slope
