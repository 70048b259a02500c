"""A model of a metric that is no objective: what a configuration costs, or one that a bound limits."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import stdtr

from besom.search.features import Encode, Features
from besom.search.gp import GaussianProcess
from besom.space.cube import Floats

_MOST_ROWS = 160
_FIT_STEPS = 15
_REFIT_GROWTH = 1.3  # hyperparameters are fitted again when the results have grown by this factor
_PRIOR_LOG_SPREAD = 1.0  # of a positive metric over the space, before any result
_DEGREES_OF_FREEDOM = 4  # of Student's t for a prediction's error: real costs and latencies have spikes
_OFFSET_SHARE = 0.05  # of the median, added before the logarithm so that values near 0 are no outliers


class HyperparameterCache:
    """The latest fit of one metric. It is keyed by the data, so a resumed sweep predicts the same without it."""

    def __init__(self) -> None:
        self._key = b""
        self._hyperparameters = np.empty(0)

    def fitted_to(self, features: Features, targets: Floats) -> Floats:
        """Return the hyperparameters for these results."""
        key = features.values.tobytes() + features.trends.tobytes() + targets.tobytes()
        if key != self._key:
            model = GaussianProcess.fit(features, targets, np.zeros(len(targets)), steps=_FIT_STEPS)
            self._hyperparameters = model.hyperparameters
            self._key = key
        return self._hyperparameters


class MetricModel:
    """A Gaussian process of one metric at the end of a training. That of a positive metric is on a log scale.

    Args:
        encode: Turns points into features.
        points: The configurations that have reported the metric, oldest first. There is at least one finite value.
        values: Its values. One that is not finite counts as a little worse than the worst.
        progress: The share of a full training at which each was measured.
        cache: Keeps the hyperparameters from one proposal to the next.
        sign: 1 if lower values are better, and else -1.
    """

    def __init__(
        self,
        encode: Encode,
        points: Floats,
        values: Floats,
        progress: Floats,
        cache: HyperparameterCache,
        sign: int = 1,
    ) -> None:
        self.count = len(values)
        self._encode = encode
        self._sign = sign
        self._has_partial_trainings = bool((progress < 1).any())
        self._is_logarithmic = bool((values[np.isfinite(values)] >= 0).all() and (values > 0).any())

        # The scale is set with the hyperparameters, which hold only on it.
        first_finite = int(np.isfinite(values).argmax())
        early = _spread_evenly(max(_count_at_last_refit(len(values)), first_finite + 1))
        reference = values[early][np.isfinite(values[early])]
        positive = reference[reference > 0]
        self._offset = _OFFSET_SHARE * float(np.median(positive)) if len(positive) else 1e-9
        scaled = self._scaled(values)
        known = scaled[early][np.isfinite(scaled[early])]
        self._centre = float(known.mean())
        prior_spread = _PRIOR_LOG_SPREAD if self._is_logarithmic else float(np.abs(known).max()) or 1.0
        self._spread = math.sqrt((len(known) * known.var() + prior_spread**2) / len(known))
        targets = (scaled - self._centre) / self._spread
        finite = np.isfinite(targets)
        targets[~finite] = targets[finite].max() + 1

        hyperparameters = cache.fitted_to(self._features(points[early], progress[early]), targets[early])
        rows = _spread_evenly(len(values))
        features = self._features(points[rows], progress[rows])
        self._inputs = encode(points[rows]).values
        self._observed_spread = self._spread * float(targets.std())
        self._process = GaussianProcess(features, targets[rows], np.zeros(len(rows)), hyperparameters)

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the deviation of a new measurement, on the model's scale, where lower is better."""
        mean, deviation = self._process.predict(self._features(points, np.ones(len(points))))
        deviation = np.sqrt(deviation**2 + self._process.common_noise)
        return self._centre + self._spread * mean, self._spread * deviation

    def predict_cautiously(self, points: Floats) -> tuple[Floats, Floats]:
        """Return what `predict` does, with more doubt the further a point is from every result.

        A search crowds in one region, from which the process grows too sure of the others.
        """
        mean, deviation = self.predict(points)
        distance = cdist(self._encode(points).values, self._inputs).min(axis=1)
        return mean, np.hypot(deviation, self._observed_spread * distance)

    def value_of(self, mean: Floats) -> Floats:
        """Return predictions in the metric's own unit."""
        return np.exp(self._sign * mean) - self._offset if self._is_logarithmic else self._sign * mean

    def log_chance_within(self, limit: float, prediction: tuple[Floats, Floats]) -> Floats:
        """Return the log probability that each of the measurements that `predict` described keeps a limit."""
        mean, deviation = prediction
        (scaled_limit,) = self._scaled(np.array([max(limit, 0.0) if self._is_logarithmic else limit]))
        return np.log(stdtr(_DEGREES_OF_FREEDOM, (scaled_limit - mean) / deviation) + 1e-300)  # type: ignore[no-any-return]

    def _scaled(self, values: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return self._sign * (np.log(values + self._offset) if self._is_logarithmic else values)

    def _features(self, points: Floats, progress: Floats) -> Features:
        features = self._encode(points)
        return features.with_progress(progress) if self._has_partial_trainings else features


def _count_at_last_refit(count: int) -> int:
    fitted = 1
    while (following := math.ceil(fitted * _REFIT_GROWTH)) <= count:
        fitted = following
    return fitted


def _spread_evenly(count: int) -> np.ndarray:
    """Return the indices of at most `_MOST_ROWS` rows: the latest, where the search is, and a spread of the rest."""
    if count <= _MOST_ROWS:
        return np.arange(count)
    half = _MOST_ROWS // 2
    return np.append(np.linspace(0, count - half - 1, half).astype(int), np.arange(count - half, count))
