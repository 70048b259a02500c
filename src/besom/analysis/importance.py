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

_MAX_ROWS = 250
_DEGREE = 8  # of each numeric parameter's polynomial trend
_DRAWS = 2048
_DEPENDENCE_DRAWS = 96
_DEPENDENCE_POINTS = 21
_OUTLIER_SPANS = 10  # times the span of the best nine tenths, past which a loss counts only as the worst


@dataclass(frozen=True)
class Sensitivity:
    """How a model's loss depends on each parameter. The lists have an item for each axis.

    Attributes:
        n: The number of results that the model was fitted to.
        fit: The R² of predicting each result from the others.
        total: The total Sobol indices.
        first_order: The first-order Sobol indices.
        dependence: The partial dependence: some values of the axis, each with the mean loss there.
    """

    n: int
    fit: float
    total: list[float]
    first_order: list[float]
    dependence: list[list[tuple[Any, float]]]


def estimate_sensitivity(
    axes: Sequence[Axis], configurations: Sequence[Configuration], losses: list[float], with_dependence: bool
) -> Sensitivity:
    """Fit a Gaussian process to results, and estimate the Sobol indices of its mean by Monte Carlo.

    The estimators are those of Saltelli et al. (2010), "Variance based sensitivity analysis of model output".

    Args:
        axes: The parameters.
        configurations: Where the results were measured. Of many, a fixed random sample is used.
        losses: The result of each configuration.
        with_dependence: Whether to compute the partial dependence too.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(losses))[:_MAX_ROWS]
    points = np.array([[axis.to_unit(value_at(configurations[row], axis.path)) for axis in axes] for row in rows])
    targets = _clip_outliers(np.array(losses))[rows]
    magnitude = float(np.abs(targets).max())  # divided out, so that sums do not overflow
    centre = (targets / magnitude).mean() * magnitude
    scale = (targets / magnitude).std() * magnitude or 1.0
    standardized = (targets - centre) / scale
    total = []
    first_order = []
    dependence = []
    with threadpool_limits(1):  # threads only slow matrices this small
        process = GaussianProcess.fit(_features(axes, points), standardized, np.zeros(len(rows)))

        def predict(at: Floats) -> Floats:
            return process.mean(_features(axes, at))

        sample_a = _sample(axes, points, rng)
        sample_b = _sample(axes, points, rng)
        f_a = predict(sample_a)
        f_b = predict(sample_b)
        variance = float(np.var([f_a, f_b])) or 1.0
        for column, axis in enumerate(axes):
            change = predict(_with_column(sample_a, column, sample_b[:, column])) - f_a
            total_index = float(np.mean(change**2)) / 2 / variance  # Jansen's estimator
            first_order_index = np.mean((f_b - f_b.mean()) * change) / variance  # Saltelli's estimator
            total.append(total_index)
            first_order.append(float(np.clip(first_order_index, 0, total_index)))
            curve = []
            if with_dependence:
                for value, unit in _dependence_grid(axis):
                    mean = predict(_with_column(sample_a[:_DEPENDENCE_DRAWS], column, unit)).mean()
                    curve.append((value, float(centre + scale * mean)))
            dependence.append(curve)
    r_squared = 1 - float(np.mean(process.left_out_errors**2))
    return Sensitivity(n=len(rows), fit=r_squared, total=total, first_order=first_order, dependence=dependence)


def _clip_outliers(losses: Floats) -> Floats:
    low, high = np.quantile(losses, [0, 0.9], method="lower")
    if high > low:
        is_inlier = losses / _OUTLIER_SPANS - high / _OUTLIER_SPANS <= high - low
        clipped: Floats = np.minimum(losses, losses[is_inlier].max())
        return clipped
    return losses


def _features(axes: Sequence[Axis], points: Floats) -> Features:
    """Each parameter's own trend may bend more than the searcher's, since here the bad regions count too."""
    values = []
    trends = []
    for axis, units in zip(axes, points.T, strict=True):
        if axis.numeric:
            centred = np.nan_to_num(units - 0.5)
            values.append(centred[:, None])
            trends.append(legvander(2 * centred, _DEGREE)[:, 1:] * 2 / np.sqrt(np.arange(1, _DEGREE + 1)))
        else:  # with one more label, for its absence
            count = len(axis.levels)
            indices = np.nan_to_num(units * (count - 1), nan=count).round().astype(np.intp)
            one_hot = np.eye(count + 1)[indices]
            trends.append(one_hot)
            values.append(one_hot / np.sqrt(2))
    groups = np.repeat(np.arange(len(axes)), [part.shape[1] for part in values])
    return Features(np.hstack(values), groups, np.hstack(trends))


def _sample(axes: Sequence[Axis], seen: Floats, rng: np.random.Generator) -> Floats:
    """Draw a Latin hypercube, which does not crowd where the searcher did. A parameter is absent as often as it was."""
    columns = []
    for axis, units in zip(axes, seen.T, strict=True):
        even = (rng.permutation(_DRAWS) + 0.5) / _DRAWS
        if axis.levels:
            places = np.array([axis.to_unit(level) for level in axis.levels])
            even = places[(even * len(places)).astype(int)]
        is_absent = rng.random(_DRAWS) < np.isnan(units).mean()
        columns.append(np.where(is_absent, np.nan, even))
    return np.column_stack(columns)


def _with_column(points: Floats, column: int, units: Floats | float) -> Floats:
    changed = points.copy()
    changed[:, column] = units
    return changed


def _dependence_grid(axis: Axis) -> list[tuple[Any, float]]:
    """Return the values at which to compute the partial dependence, each with its place on the axis."""
    if axis.levels:
        stride = math.ceil(len(axis.levels) / _DEPENDENCE_POINTS)
        return [(level, axis.to_unit(level)) for level in axis.levels[::stride]]
    return [(axis.from_unit(unit), unit) for unit in np.linspace(0, 1, _DEPENDENCE_POINTS).tolist()]
