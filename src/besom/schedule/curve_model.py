"""A Gaussian process over learning curves, seen at the rungs.

A curve is the sum of three parts: one that all runs share, one that varies smoothly with the configuration, and one
that is the run's own. Along the steps each is a Matérn process on a time axis whose scales are learnt, which is how
the model finds out whether early values say anything about late ones.

Equation and algorithm numbers are those of Rasmussen and Williams (2006), "Gaussian Processes for Machine Learning".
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
_LENGTH_SCALE_PRIOR = (0.6, 0.7)
_TREND_PRIOR = (-2.3, 1.0)
_SMOOTH_PRIOR = (-1.0, 0.8)  # variances
_OWN_PRIOR = (-5.3, 1.0)
_NOISE_PRIOR = (-7.0, 2.0)
_OWN_PACE_PRIOR = (0.5, 0.5)  # how much sooner a run's own part changes than the smooth part
_GROWTH_PRIOR = (-0.4, 0.4)  # of the spread between runs, from the first rung to the end
_TIME_SCALE_PRIOR = (-1.6, 0.6)  # the distance that one e-fold of steps makes
_MAX_PRIOR_DEVIATIONS = 4.0
_SHARED_VARIANCE = 3.0  # were it small, the fall of all curves would be credited to the runs that went first
_SHARED_LENGTH_SCALE = 2.5  # in e-folds of steps
_DIFFERENCE_STEP = 1e-6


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
    """The posterior of the Gaussian process, with given hyperparameters.

    Args:
        steps: The step of each level: the rungs, and then the end.
        observations: The losses that have been seen.
        hyperparameters: Logarithms of the length scales, of the trends' variance, and of what `_kernels_over_levels`
            reads.
    """

    def __init__(self, steps: Floats, observations: Observations, hyperparameters: Floats) -> None:
        self.hyperparameters = hyperparameters
        self._steps = steps
        self._observations = observations
        self._spatial_count = _group_count(observations.features) + 1  # the hyperparameters that come first
        self._input_scales = math.sqrt(5) / np.exp(hyperparameters[: self._spatial_count])[observations.features.groups]
        self._scaled_inputs = observations.features.values * self._input_scales
        self._level_kernels = _kernels_over_levels(steps, hyperparameters[None, self._spatial_count :])[0]
        self._trend_variance = math.exp(hyperparameters[self._spatial_count - 1])
        kernel, slope = _matern_5_2(self._scaled_inputs, self._scaled_inputs)
        trends = self._trend_variance * observations.features.trends @ observations.features.trends.T
        # From a row and a column for each run to those for each observation.
        runs = observations.runs
        self._kernel = (kernel + trends)[runs][:, runs]
        self._kernel_slope = slope[runs][:, runs]
        self._trends = trends[runs][:, runs]
        self._same_run = observations.runs[:, None] == observations.runs
        shared, self._smooth, own, noise = self._level_kernels[:, observations.levels][:, :, observations.levels]
        covariance = shared + self._kernel * self._smooth + self._same_run * own
        covariance.flat[:: len(covariance) + 1] += noise.diagonal()
        # Algorithm 2.1, keeping the inverse of L so that a prediction is only matrix products.
        cholesky = dpotrf(covariance, lower=True)[0]
        self._inverse_cholesky = dtrtri(cholesky, lower=True)[0]
        self._whitened_losses = self._inverse_cholesky @ observations.losses

    @classmethod
    def prior_hyperparameters(cls, steps: Floats, features: Features) -> Floats:
        """Return the means of the priors."""
        return _priors(steps, features)[0]  # type: ignore[no-any-return]

    def refitted(self, evaluations: int) -> Floats:
        """Return more probable hyperparameters, found from the present ones in about so many evaluations."""
        prior_means, prior_deviations = _priors(self._steps, self._observations.features)

        def negative_log_posterior(z_scores: Floats) -> tuple[float, Floats]:
            model = CurveModel(self._steps, self._observations, prior_means + prior_deviations * z_scores)
            value, gradient = model.negative_log_likelihood()
            return value + float(z_scores @ z_scores) / 2, gradient * prior_deviations + z_scores

        start = (self.hyperparameters - prior_means) / prior_deviations
        bounds = [(-_MAX_PRIOR_DEVIATIONS, _MAX_PRIOR_DEVIATIONS)] * len(prior_means)
        options = {"maxfun": evaluations, "ftol": 1e-4}
        found = minimize(negative_log_posterior, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return (prior_means + prior_deviations * found.x).round(3)  # type: ignore[no-any-return]

    def negative_log_likelihood(self) -> tuple[float, Floats]:
        """Return the fitting loss and its gradient in the log hyperparameters."""
        observations = self._observations
        # Eq. 2.30, negated, without the constant.
        data_fit = self._whitened_losses @ self._whitened_losses / 2
        half_log_det = -np.log(self._inverse_cholesky.diagonal()).sum()
        value = data_fit + half_log_det

        # Eq. 5.9, negated. Each `d_x` is the derivative of the value in x.
        alpha = self._whitened_losses @ self._inverse_cholesky
        d_covariance = (self._inverse_cholesky.T @ self._inverse_cholesky - np.outer(alpha, alpha)) / 2
        weights = d_covariance * self._smooth * self._kernel_slope
        inputs = self._scaled_inputs[observations.runs]
        d_features = 2 / 3 * (weights.sum(axis=1) @ inputs**2 - (inputs * (weights @ inputs)).sum(axis=0))
        d_spatial = np.bincount(observations.features.groups, d_features, self._spatial_count).astype(float)
        d_spatial[-1] = np.vdot(d_covariance * self._smooth, self._trends)

        one_hot = np.eye(len(self._steps))[observations.levels]
        factors = (1.0, self._kernel, self._same_run)
        d_level_kernels = [one_hot.T @ (d_covariance * factor) @ one_hot for factor in factors]
        d_level_kernels.append(np.diag(d_covariance.diagonal() @ one_hot))
        # The matrices over levels are tiny, so finite differences cost less than derivatives would in code.
        temporal = self.hyperparameters[self._spatial_count :]
        shifted = _kernels_over_levels(self._steps, temporal + _DIFFERENCE_STEP * np.eye(len(temporal)))
        jacobian = (shifted - self._level_kernels) / _DIFFERENCE_STEP
        d_temporal = jacobian.reshape(len(temporal), -1) @ np.ravel(d_level_kernels)
        return float(value), np.append(d_spatial, d_temporal)

    def predict_new(self, features: Features) -> Posterior:
        """Predict the final losses of runs that have not started."""
        return self._predict(features.values, features.trends, same_run=0.0, levels=np.zeros(1, np.intp))

    def predict_runs(self, runs: Indices, next_levels: Indices) -> Posterior:
        """Predict the final losses of observed runs, given the level that each comes to next."""
        features = self._observations.features
        same_run = runs[:, None] == self._observations.runs
        return self._predict(features.values[runs], features.trends[runs], same_run, next_levels)

    def _predict(
        self, values: Floats, trends: Floats, same_run: NDArray[np.bool_] | float, levels: Indices
    ) -> Posterior:
        """Eqs. 2.25 and 2.26, at the last level and at the next."""
        matern, _ = _matern_5_2(values * self._input_scales, self._scaled_inputs)
        kernel = matern + self._trend_variance * trends @ self._observations.features.trends.T
        kernel = kernel[:, self._observations.runs]
        own_trends = self._trend_variance * (trends**2).sum(axis=1)
        prior = self._level_kernels[:3].sum(axis=0)

        def whitened_cross_covariance(at: Indices) -> Floats:
            shared, smooth, own = self._level_kernels[:3, at][..., self._observations.levels]
            return (kernel * smooth + (shared + same_run * own)) @ self._inverse_cholesky.T  # type: ignore[no-any-return]

        def covariance(one: Indices, other: Indices, of_one: Floats, of_other: Floats) -> Floats:
            unexplained = prior[one, other] + own_trends * self._level_kernels[1, one, other]
            return unexplained - np.einsum("ij,ij->i", of_one, of_other)  # type: ignore[no-any-return]

        last = np.array([len(self._steps) - 1])
        at_end = whitened_cross_covariance(last)
        at_next = whitened_cross_covariance(levels)
        deviation = np.sqrt(np.maximum(covariance(last, last, at_end, at_end), 1e-10))
        noise = self._level_kernels[3, levels, levels]
        variance = np.maximum(covariance(levels, levels, at_next, at_next) + noise, 1e-10)
        revealed = np.abs(covariance(levels, last, at_next, at_end)) / np.sqrt(variance)
        return Posterior(at_end @ self._whitened_losses, deviation, np.minimum(revealed, 0.999 * deviation))


def _group_count(features: Features) -> int:
    return int(features.groups.max(initial=-1)) + 1


def _priors(steps: Floats, features: Features) -> Floats:
    """Return two rows: the mean and the deviation of each hyperparameter's prior."""
    spatial = [*[_LENGTH_SCALE_PRIOR] * _group_count(features), _TREND_PRIOR]
    temporal = [_SMOOTH_PRIOR, _OWN_PRIOR, _NOISE_PRIOR, _OWN_PACE_PRIOR, _GROWTH_PRIOR]
    time_scales = [_TIME_SCALE_PRIOR] * (len(steps) - 1)
    return np.array([*spatial, *temporal, *time_scales]).T


def _kernels_over_levels(steps: Floats, hyperparameters: Floats) -> Floats:
    """Return four covariances between levels for each row of hyperparameters: shared, smooth, own and noise."""
    smooth, own, noise, own_pace, growth = np.exp(hyperparameters[:, :5]).T[:, :, None, None]
    logs = np.log(steps / steps[-1])
    times = np.zeros((len(hyperparameters), len(steps)))
    times[:, 1:] = np.cumsum(np.diff(logs) * np.exp(hyperparameters[:, 5:]), axis=1)
    distances = np.abs(times[:, :, None] - times[:, None, :])
    spread = growth ** (np.add.outer(logs, logs) / (-logs[0] or 1.0))
    shared_distances = np.abs(np.subtract.outer(logs, logs)) / _SHARED_LENGTH_SCALE
    shared_kernel = np.broadcast_to(_SHARED_VARIANCE * (1 + _matern_3_2(shared_distances)), distances.shape)
    smooth_kernel = smooth * spread * _matern_3_2(distances)
    own_kernel = own * spread * _matern_3_2(own_pace * distances)
    noise_kernel = (noise + 1e-6) * np.eye(len(steps))
    return np.stack([shared_kernel, smooth_kernel, own_kernel, noise_kernel], axis=1)


def _matern_3_2(distances: Floats) -> Floats:
    """Return the Matérn 3/2 kernel of eq. 4.17."""
    return (1 + math.sqrt(3) * distances) * np.exp(-math.sqrt(3) * distances)


def _matern_5_2(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Return the Matérn 5/2 kernel (eq. 4.17) between scaled rows, and −6 times its slope in squared distance."""
    squared = np.abs((left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T)
    distance = np.sqrt(squared)
    decay = np.exp(-distance)
    slope = (1 + distance) * decay
    return slope + squared * decay / 3, slope
