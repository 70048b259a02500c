"""What each parameter does to the objective, according to the searcher's Gaussian process."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander
from threadpoolctl import threadpool_limits

from besom.analysis.axes import Axis, value_at
from besom.search.features import Features
from besom.search.gp import GaussianProcess
from besom.space.cube import Floats
from besom.state.trials import Configuration

_MOST_ROWS = 250
_DEGREE = 8
_DRAWS = 2048
_DEPENDENCE_DRAWS = 96
_DEPENDENCE_POINTS = 21
_FENCE = 10  # times the span of the best nine tenths, past which a loss counts only as the worst


@dataclass(frozen=True)
class Model:
    n: int  # results that it was fitted to
    fit: float  # R² of predicting each result from the others
    total: list[float]  # Sobol indices, by axis
    alone: list[float]
    dependence: list[list[tuple[Any, float]]]  # the mean loss at some values of each axis


def model(
    axes: Sequence[Axis], configurations: Sequence[Configuration], losses: list[float], with_dependence: bool
) -> Model:
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(losses))[:_MOST_ROWS]
    points = np.array([[axis.unit(value_at(configurations[row], axis.path)) for axis in axes] for row in rows])
    targets = _tamed(np.array(losses))[rows]
    size = float(np.abs(targets).max())
    centre, scale = (targets / size).mean() * size, (targets / size).std() * size or 1.0
    standard = (targets - centre) / scale
    with threadpool_limits(1):  # threads only slow matrices this small
        process = GaussianProcess.fit(_features(axes, points), standard, np.zeros(len(rows)))

        def predict(at: Floats) -> Floats:
            return process.mean(_features(axes, at))

        first, second = (_draws(axes, points, rng) for _ in range(2))
        on_first, on_second = predict(first), predict(second)
        variance = float(np.var([on_first, on_second])) or 1.0
        total, alone, dependence = [], [], []
        for column, axis in enumerate(axes):
            change = predict(_with(first, column, second[:, column])) - on_first
            total.append(float(np.mean(change**2)) / 2 / variance)  # Jansen's estimator, and then Saltelli's
            alone.append(float(np.clip(np.mean((on_second - on_second.mean()) * change) / variance, 0, total[-1])))
            marks = _marks(axis) if with_dependence else []
            means = ((value, predict(_with(first[:_DEPENDENCE_DRAWS], column, unit)).mean()) for value, unit in marks)
            dependence.append([(value, float(centre + scale * mean)) for value, mean in means])
    return Model(len(rows), 1 - float(np.mean(process.left_out_errors**2)), total, alone, dependence)


def _tamed(losses: Floats) -> Floats:
    low, high = np.quantile(losses, [0, 0.9], method="lower")
    return np.minimum(losses, losses[losses / _FENCE - high / _FENCE <= high - low].max()) if high > low else losses


def _features(axes: Sequence[Axis], points: Floats) -> Features:
    """Each parameter's own trend may bend more than the searcher's, since here the bad regions count too."""
    values, trends = [], []
    for axis, units in zip(axes, points.T, strict=True):
        if axis.numeric:
            centred = np.nan_to_num(units - 0.5)
            values.append(centred[:, None])
            trends.append(legvander(2 * centred, _DEGREE)[:, 1:] * 2 / np.sqrt(np.arange(1, _DEGREE + 1)))
        else:  # with one more label, for its absence
            count = len(axis.levels)
            trends.append(np.eye(count + 1)[np.nan_to_num(units * (count - 1), nan=count).round().astype(np.intp)])
            values.append(trends[-1] / np.sqrt(2))
    groups = np.repeat(np.arange(len(axes)), [part.shape[1] for part in values])
    return Features(np.hstack(values), groups, np.hstack(trends))


def _draws(axes: Sequence[Axis], seen: Floats, rng: np.random.Generator) -> Floats:
    """Evenly over each axis, and not where the searcher crowded. A parameter is absent as often as it was."""
    columns = []
    for axis, units in zip(axes, seen.T, strict=True):
        even = (rng.permutation(_DRAWS) + 0.5) / _DRAWS
        if axis.levels:
            places = np.array([axis.unit(level) for level in axis.levels])
            even = places[(even * len(places)).astype(int)]
        columns.append(np.where(rng.random(_DRAWS) < np.isnan(units).mean(), np.nan, even))
    return np.column_stack(columns)


def _with(points: Floats, column: int, units: Floats | float) -> Floats:
    changed = points.copy()
    changed[:, column] = units
    return changed


def _marks(axis: Axis) -> list[tuple[Any, float]]:
    if axis.levels:
        stride = math.ceil(len(axis.levels) / _DEPENDENCE_POINTS)
        return [(level, axis.unit(level)) for level in axis.levels[::stride]]
    return [(axis.value(unit), unit) for unit in np.linspace(0, 1, _DEPENDENCE_POINTS).tolist()]
