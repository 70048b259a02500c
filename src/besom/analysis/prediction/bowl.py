"""Where each cell's loss is least, by fitting one bowl to the results of all cells.

The cells share the bowl's shape, and each has its own centre, floor and depth. The shape may be tilted and lopsided,
and may rise as anything from a plateau to a steep wall. Its error is taken to grow with the height above the floor,
and to have heavy tails, so that the good trials decide. A blow-up says only that the bowl is high there.
"""

from __future__ import annotations

import math
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.special import boxcox1p

from besom.space.cube import Floats

Indices = NDArray[np.intp]

# Heights are in units of a typical result's gap to the best of its group.
_CEILING = 6.0
_OWN_SHARE_OF_UNIT = 0.3  # the rest is the groups' median, since a gap also depends on where the search went
_FLOOR_ERRORS = np.geomspace(0.003, 1.5, 16)  # the candidates for the errors' size at the floor
_RELATIVE_ERRORS = np.geomspace(0.04, 0.8, 8)  # and for its growth with height
_TAIL = 4.0  # the degrees of freedom of the errors' Student distribution
_SKEW_REACH = 0.3  # the distance from the centre, as a share of the range, at which the sides have their own slopes
_MAX_TILTED = 10  # searched numbers, beyond which their pairs are too many to fit
_ROUGH_CENTRE_ERROR = 0.1
_ROUNDS = 8  # of fitting the bowl, and then the size of its errors
_STEPS = 4  # of least squares in a round
_DAMPINGS = (0.0, 3.0, 30.0, 300.0, 3e3, 3e4, 1e6)
_DELTA = 1e-6  # for finite differences


class Observations(NamedTuple):
    """Results to fit, with a row for each.

    Attributes:
        points: The searched numbers, each scaled so that its range is 0 to 1. NaN where a parameter is absent.
        losses: The results. Infinity stands for a trial that diverged.
        cells: The index of each one's cell.
        groups: The index of the results that it can be compared with: those of its cell at the same step.
        departures: Columns that are 0 for the kind of trial to predict for, and may move the bowl where they are not.
    """

    points: Floats
    losses: Floats
    cells: Indices
    groups: Indices
    departures: Floats


class Evidence(NamedTuple):
    """A Gaussian likelihood, exp(shift·x − x·precision·x / 2), of one number's best values in the cells.

    They are measured from the middle of its range.
    """

    precision: Floats
    shift: Floats


def locate_centres(observations: Observations, priors: list[Floats]) -> list[Evidence]:
    """Fit the bowl, and return what the results say of each searched number's best values.

    Args:
        observations: The results.
        priors: For each searched number, the prior covariance of its best values in the cells. It steadies the fit,
            and is divided out of the answer.
    """
    bowl = _Bowl(observations, priors)
    estimate, covariance = bowl.fit()
    found = []
    for prior, indices in zip(priors, bowl.indices["centres"], strict=True):
        posterior_precision = np.linalg.inv(covariance[np.ix_(indices, indices)])
        values, vectors = np.linalg.eigh(posterior_precision - np.linalg.inv(prior))
        precision = (vectors * np.maximum(values, 0)) @ vectors.T
        found.append(Evidence(precision, shift=posterior_precision @ estimate[indices]))
    return found


def _scaled_gaps(observations: Observations) -> Floats:
    """Return how far each loss is above its group's best, in typical gaps, up to the ceiling."""
    gaps = observations.losses / 2  # so that no difference overflows
    log_gaps: dict[int, Floats] = {}
    for group in range(observations.groups.max() + 1):
        members = observations.groups == group
        gaps[members] -= gaps[members].min()
        own = gaps[members & (gaps > 0) & np.isfinite(gaps)]
        cell = observations.cells[members][0]
        if len(own) > len(log_gaps.get(cell, ())):  # a cell's fullest group sets its unit
            log_gaps[cell] = np.log(own)
    typical = {cell: np.quantile(own, 0.5, method="lower") for cell, own in log_gaps.items()}
    shared = median(typical.values()) if typical else 0.0
    log_units = [shared + _OWN_SHARE_OF_UNIT * (typical.get(cell, shared) - shared) for cell in observations.cells]
    units = np.exp(log_units)
    scaled: Floats = np.where(gaps / _CEILING < units, np.minimum(gaps / _CEILING, units) / units, 1) * _CEILING
    return scaled


def _exp(logarithms: Floats) -> Floats:
    """A trial step of the fit may go anywhere, and must not overflow."""
    return np.exp(np.clip(logarithms, -20, 20))


class _Bowl:
    """The model, whose unknowns are the named parts of one vector, each with a normal prior."""

    def __init__(self, observations: Observations, priors: list[Floats]) -> None:
        self._data = observations
        self._priors = priors
        self._present = ~np.isnan(observations.points)
        self._points = np.nan_to_num(observations.points - 0.5)
        self._gaps = _scaled_gaps(observations)
        self._is_censored = self._gaps >= _CEILING
        size = len(priors)
        groups = observations.groups.max() + 1
        departures = observations.departures.shape[1]
        self._tilted = np.tril_indices(size if size <= _MAX_TILTED else 0, -1)
        parts = {  # the shape, prior mean and prior deviation of each; the centres' are in `priors`
            "centres": ((size, len(priors[0])), 0.0, math.nan),
            "floors": ((groups,), 0.0, 1.0),
            "log_depths": ((groups,), 0.0, 0.5),
            "log_steepness": ((size,), math.log(6 / math.sqrt(size)), 1.0),
            "tilts": (self._tilted[0].shape, 0.0, 0.4),
            "skews": ((size,), 0.0, 0.5),
            "power": ((1,), 0.8, 0.5),
            "log_knee": ((1,), 0.0, 1.5),
            # What each kind of departure does to the centre, the floor and the depth.
            "shifts": ((departures, size), 0.0, 0.15),
            "lifts": ((departures,), 0.0, 2.0),
            "stretches": ((departures,), 0.0, 0.7),
        }
        self.indices: dict[str, Indices] = {}
        means: list[float] = []
        deviations: list[float] = []
        for name, (shape, mean, deviation) in parts.items():
            count = math.prod(shape)
            self.indices[name] = len(means) + np.arange(count).reshape(shape)
            means += [mean] * count
            deviations += [deviation] * count
        self._prior_mean = np.array(means)
        other_precisions = np.diag(np.array(deviations[self.indices["centres"].size :]) ** -2)
        self._prior_precision = block_diag(*map(np.linalg.inv, priors), other_precisions)

    def fit(self) -> tuple[Floats, Floats]:
        """Return the most probable unknowns and their covariance (Laplace), by iteratively reweighted least squares."""
        unknowns = self._prior_mean.copy()
        unknowns[self.indices["centres"]] = self._rough_centres()
        weights = 1 / np.hypot(0.2, 0.5 * self._gaps)
        for _ in range(_ROUNDS):
            for _ in range(_STEPS):
                unknowns = self._step(unknowns, weights)
            jacobian = weights[:, None] * self._jacobian(unknowns)
            covariance = np.linalg.inv(jacobian.T @ jacobian + self._prior_precision)
            leverages = ((jacobian @ covariance) * jacobian).sum(axis=1)
            weights = self._weights(unknowns, leverages)
        return unknowns, covariance

    def _rough_centres(self) -> Floats:
        """Return each cell's mean of its better points, drawn towards a law."""
        weights = np.exp(-4 * self._gaps)[:, None] * self._present
        identity = np.eye(len(self._priors[0]))
        membership = identity[self._data.cells]
        means = ((weights * self._points).T @ membership) / (weights.T @ membership + 1e-3)
        noise = _ROUGH_CENTRE_ERROR**2 * identity
        return np.array(
            [each @ np.linalg.solve(each + noise, row) for each, row in zip(self._priors, means, strict=True)]
        )

    def _predict(self, unknowns: Floats) -> Floats:
        data = self._data
        part = {name: unknowns[indices] for name, indices in self.indices.items()}
        offsets = self._points - part["centres"].T[data.cells] - data.departures @ part["shifts"]
        offsets *= self._present
        offsets *= _exp(part["log_steepness"] + part["skews"] * np.tanh(offsets / _SKEW_REACH))
        mixing = np.eye(offsets.shape[1])
        mixing[self._tilted] = part["tilts"]
        squares = ((offsets @ mixing.T) ** 2).sum(axis=1)
        # A Box-Cox transform: quadratic up to the knee, and another power beyond it.
        knee = _exp(part["log_knee"])
        heights = knee * boxcox1p(squares / knee, np.clip(part["power"], -2, 2))
        heights *= _exp(data.departures @ part["stretches"])
        heights += data.departures @ part["lifts"]
        predicted = part["floors"][data.groups] + _exp(part["log_depths"])[data.groups] * heights
        capped: Floats = np.where(self._is_censored, np.minimum(predicted, _CEILING), predicted)
        return capped

    def _cost(self, unknowns: Floats, weights: Floats) -> float:
        errors = weights * (self._predict(unknowns) - self._gaps)
        offsets = unknowns - self._prior_mean
        return float(errors @ errors + offsets @ self._prior_precision @ offsets)

    def _step(self, unknowns: Floats, weights: Floats) -> Floats:
        """Take a Levenberg-Marquardt step. Normal equations are many times faster here than scipy's factorings."""
        jacobian = weights[:, None] * self._jacobian(unknowns)
        errors = weights * (self._predict(unknowns) - self._gaps)
        gradient = jacobian.T @ errors + self._prior_precision @ (unknowns - self._prior_mean)
        hessian = jacobian.T @ jacobian + self._prior_precision
        cost = self._cost(unknowns, weights)
        for damping in _DAMPINGS:
            moved: Floats = unknowns - np.linalg.solve(hessian + damping * np.eye(len(unknowns)), gradient)
            if self._cost(moved, weights) < cost:
                return moved
        return unknowns

    def _jacobian(self, unknowns: Floats) -> Floats:
        """Take finite differences. Unknowns that no result shares, such as the cells' floors, are moved all at once."""
        data = self._data
        rows = np.arange(len(self._gaps))
        columns = [indices[data.cells] for indices in self.indices["centres"]]
        columns += [self.indices[name][data.groups] for name in ("floors", "log_depths")]
        columns += list(np.arange(self.indices["log_steepness"][0], len(unknowns)))
        jacobian = np.zeros((len(rows), len(unknowns)))
        base = self._predict(unknowns)
        for column in columns:
            moved = unknowns.copy()
            moved[column] += _DELTA
            jacobian[rows, column] = (self._predict(moved) - base) / _DELTA
        return jacobian

    def _weights(self, unknowns: Floats, leverages: Floats) -> Floats:
        """Estimate the errors' size at the floor and its growth with height, and return each result's weight."""
        predicted = self._predict(unknowns)
        floors = unknowns[self.indices["floors"]][self._data.groups]
        fitted_heights = np.abs(predicted - floors)
        heights = (fitted_heights + np.clip(self._gaps - floors, 0, 3 * fitted_heights + 1)) / 2
        # A result that pulls the fit to itself has a residual smaller than its error.
        freedom = np.maximum(1 - leverages, 0.02)
        squares = (predicted - self._gaps) ** 2 / freedom
        variances = _FLOOR_ERRORS[:, None, None] ** 2 + (_RELATIVE_ERRORS[:, None] * heights) ** 2
        variances = variances.reshape(-1, len(heights))
        costs = np.log(variances) + (_TAIL + 1) * np.log1p(squares / variances / _TAIL)
        variance = variances[np.argmin(costs @ (freedom * ~self._is_censored))]
        weights: Floats = np.sqrt((_TAIL + 1) / (_TAIL * variance + squares))
        return weights
