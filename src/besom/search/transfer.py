"""Learning from earlier results, as far as they agree with the new ones."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from besom.search.features import Encode
from besom.search.gp import GaussianProcess
from besom.search.measurements import Measurements
from besom.search.protocol import History
from besom.search.ranking import best_first
from besom.search.targets import standardise
from besom.search.training_data import TrainingData
from besom.space.cube import Cube, Floats

_FIT_STEPS = 30
_MOST_COMPARED = 128  # of the new results, the first
_CORRELATIONS = np.array([-0.9, -0.5, 0.0, 0.5, 0.75, 0.9])
_LOG_PRIOR = np.log([0.05, 0.05, 0.15, 0.25, 0.25, 0.25])
_SCALES = np.geomspace(0.03, 3.0, 25)
_LEADING_SHARE = 0.3
_LEAST_GAP = 0.3  # between a start and the points before it, as a share of the largest that a leader has


class EarlierModel:
    """A Gaussian process for each objective, fitted once to one group of earlier results.

    Args:
        results: The results, as points of this sweep's cube.
        encode: Turns points into features.
    """

    def __init__(self, results: Measurements, encode: Encode) -> None:
        self.results = results
        self._encode = encode
        points = results.history.points
        self._usual_point = points[0]
        self._varies = ((points != points[0]) & ~(np.isnan(points) & np.isnan(points[0]))).any(axis=0)

    @cached_property
    def leaders(self) -> tuple[Floats, Floats]:
        """The points of its best results, and how far each is beyond the bounds."""
        rows = self._data.rows[: max(round(_LEADING_SHARE * len(self._data.rows)), 3)]
        rows = rows[~self.results.history.failed[rows]]
        return self.results.history.points[rows], self.results.excess[rows]

    def predict(self, points: Floats) -> Floats:
        """Return the standardised losses that it expects, with a column for each objective."""
        features = self._data.features_at(self._as_seen(points))
        return np.column_stack([process.mean(features) for process in self._processes])

    def _as_seen(self, points: Floats) -> Floats:
        """It knows nothing of a parameter that it did not vary, so that must not move its predictions."""
        return np.where(self._varies, points, self._usual_point)

    @cached_property
    def _data(self) -> TrainingData:
        return TrainingData(self.results.history, self._encode, self.results.excess)

    @cached_property
    def _processes(self) -> list[GaussianProcess]:
        data = self._data
        return [GaussianProcess.fit(data.features, *objective, steps=_FIT_STEPS) for objective in data.objectives]


class Transfer:
    """What the earlier results add to one proposal.

    Args:
        models: One for each group of earlier results.
        history: The cell's own results.
        cube: The searched parameters.
        encode: Turns points into features.

    Attributes:
        trusted: The models whose losses more likely rise and fall with this cell's than not.
    """

    def __init__(self, models: Sequence[EarlierModel], history: History, cube: Cube, encode: Encode) -> None:
        self._history = history
        self._cube = cube
        self._encode = encode
        self.trusted = [model for model in models if _chance_of_agreement(model, history) >= 0.5]

    def starts(self) -> Floats:
        """Return the trusted leaders in order of preference: the best that are unlike the points tried so far."""
        tried = self._history.points
        if not self.trusted:
            return tried[:0]
        points, excess = map(np.concatenate, zip(*(model.leaders for model in self.trusted), strict=True))
        points = self._cube.snap(points)
        predicted = np.sum([model.predict(points) for model in self.trusted], axis=0)
        points = points[best_first(predicted, np.ones(len(points)), excess)]
        if not len(tried):
            return points
        nearest = cdist(self._encode(points).values, self._encode(tried).values).min(axis=1)
        return points[np.argsort(nearest < _LEAST_GAP * nearest.max(), kind="stable")]


def _chance_of_agreement(model: EarlierModel, history: History) -> float:
    """Return the posterior probability that a model's predictions correlate with a history's losses.

    With m the predictions, the losses are taken to be a + (r m + √(1 − r²) e) / s, for a correlation r, standard
    normal e, and any level a and scale s. So losses that the model expects to be alike say little, in any order.
    """
    log_posterior = _LOG_PRIOR.copy()
    finished = np.flatnonzero(~history.pending)[:_MOST_COMPARED]
    predicted = model.predict(history.points[finished])
    progress = history.progress[finished].round(2)
    for level in np.unique(progress):  # only losses of equally long trainings can be compared
        rows = progress == level
        for losses, expected in zip(history.losses[finished][rows].T, predicted[rows].T, strict=True):
            targets, _ = standardise(losses, np.full(len(losses), np.nan))
            if targets.any():
                log_posterior += _log_likelihoods(targets, expected - expected.mean())
    return float(np.exp(logsumexp(log_posterior[_CORRELATIONS > 0]) - logsumexp(log_posterior)))


def _log_likelihoods(targets: Floats, expected: Floats) -> Floats:
    """Return the log likelihood of each of `_CORRELATIONS`, for two series with zero mean."""
    correlations = _CORRELATIONS[:, None]
    variances = 1 - correlations**2
    squares = _SCALES**2 * (targets @ targets) - 2 * _SCALES * correlations * (targets @ expected)
    squares = squares + correlations**2 * (expected @ expected)
    log_density = (len(targets) - 1) * (np.log(_SCALES) - np.log(variances) / 2) - squares / (2 * variances)
    return logsumexp(log_density, axis=1)  # type: ignore[no-any-return]
