"""What the curve model expects of the runs so far, and of new ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import logsumexp

from besom.schedule.acquisition import log_ei_per_cost
from besom.schedule.curve_model import CurveModel, Observations
from besom.schedule.curve_table import CurveTable
from besom.schedule.protocol import Run
from besom.search.acquisition_optimizer import optimize_acquisition
from besom.search.features import Encode, Features
from besom.search.guidance import Guidance
from besom.search.targets import standardise
from besom.space.cube import Cube, Floats

_LEADERS = 5
_DRAWS = 64
# Hyperparameters change slowly, so they are refitted only after this share, or this number, of new observations.
_REFIT_SHARE = 0.2
_REFIT_COUNT = 48
_EVALUATIONS = 8


class Forecast:
    """The curve model, fitted for one decision.

    Arrays have an entry for each of `runs`. Losses are in the model's units, in which they spread by about 1.

    Args:
        curves: The losses so far.
        cube: The searched parameters; None in a plain grid.
        encode: Turns points of the cube into the model's features.
        due: A run that must be among `runs`.
        refit: Whether to fit the hyperparameters now, if they are not recent. Otherwise the latest memo's are used.
        guidance: The search's bounds, costs and earlier results, if it has any.

    Attributes:
        log_weights: What the guidance adds to each run's acquisition value.
        chance_feasible: The probability that each run keeps the bounds at its end.
    """

    def __init__(
        self,
        curves: CurveTable,
        cube: Cube | None,
        encode: Encode | None,
        due: Run | None,
        refit: bool,
        guidance: Guidance | None = None,
    ) -> None:
        rows = curves.rows_to_fit(due)
        self.runs = [curves.runs[row] for row in rows]
        self._marks = curves.marks
        self._cube = cube
        self._guidance = guidance
        self._encode = encode or _independent_features
        self._points = curves.points[rows] if cube else np.arange(len(rows), dtype=float)[:, None]
        self.log_weights = guidance.log_weight(self._points) if guidance else np.zeros(len(rows))
        self.chance_feasible = np.exp(guidance.log_chance_feasible(self._points)) if guidance else np.ones(len(rows))
        self.chance_feasible[[run.infeasible for run in self.runs]] = 0.0
        losses = curves.losses[rows]
        features = self._encode(self._points)
        run_indices, levels = np.nonzero(~np.isnan(losses))
        targets = standardise(losses[run_indices, levels], np.full(len(run_indices), np.nan))[0]
        observations = Observations(features, run_indices, levels, targets)

        hyperparameters = CurveModel.prior_hyperparameters(curves.marks, features)
        memo: Any = next((run.memo for run in reversed(curves.runs) if run.memo), {})
        self._observation_count = int((~np.isnan(curves.losses)).sum())
        self._fitted_at = 0
        if len(memo.get("settings", ())) == len(hyperparameters):  # an edit of the sweep may have changed their number
            hyperparameters = np.array(memo["settings"])
            self._fitted_at = memo["sightings"]
        self._observed_model = CurveModel(curves.marks, observations, hyperparameters)
        self._model = self._observed_model
        if refit and (memo := self.memo()):
            self._model = CurveModel(curves.marks, observations, np.array(memo["settings"]))

        all_runs = np.arange(len(rows))
        last = len(curves.marks) - 1
        #: The level that each run comes to next.
        self.next_levels = np.minimum((~np.isnan(losses)).sum(axis=1), last)
        self.posterior = self._model.predict_runs(all_runs, self.next_levels)
        training = np.flatnonzero([run.status == "training" for run in self.runs] & np.isnan(losses[:, -1]))
        if len(training):
            # The "kriging believer": suppose that they end as predicted, so that no worker is given a twin of one.
            ends = np.full(len(training), last)
            observations = Observations(
                features=features,
                runs=np.r_[run_indices, training],
                levels=np.r_[levels, ends],
                losses=np.r_[targets, self.posterior.mean[training]],
            )
            self._model = CurveModel(curves.marks, observations, self._model.hyperparameters)
            self.posterior = self._model.predict_runs(all_runs, self.next_levels)

    def memo(self) -> Any:
        """Return newly fitted hyperparameters for the journal to keep, or None while the last are recent."""
        if abs(self._observation_count - self._fitted_at) < min(self._observation_count * _REFIT_SHARE, _REFIT_COUNT):
            return None
        return {"sightings": self._observation_count, "settings": self._observed_model.refitted(_EVALUATIONS).tolist()}

    def acquisition_of_runs(self, incumbent: float) -> Floats:
        """Return each run's log expected improvement on `incumbent`, per step."""
        marks = zip(self.runs, self._marks[self.next_levels], strict=True)
        costs = np.array([(run.cost_to(mark), run.cost_to(self._marks[-1])) for run, mark in marks])
        steps_to_next, steps_to_end = np.maximum(costs, self._marks[0] * 1e-3).T
        return log_ei_per_cost(self.posterior, incumbent, steps_to_next, steps_to_end) + self.log_weights

    def acquisition_of_new(
        self, incumbent: float, may_choose_points: bool, rng: np.random.Generator
    ) -> tuple[float, Floats]:
        """Return a new run's log expected improvement per step, and points for it in order of preference.

        If a searcher or a grid picks the point, the value is the mean over random points, and no points are returned.
        """

        def acquisition(points: Floats) -> Floats:
            posterior = self._model.predict_new(self._encode(points))
            ones = np.ones(len(points))
            values = log_ei_per_cost(
                posterior=posterior,
                best=incumbent,
                steps_to_next=ones * self._marks[0],
                steps_to_end=ones * self._marks[-1],
            )
            return values + self._guidance.log_weight(points) if self._guidance else values

        if self._cube and may_choose_points:
            leaders = self._points[np.lexsort((self.posterior.mean, self.chance_feasible < 0.5))[:_LEADERS]]
            points = optimize_acquisition(acquisition, self._cube, leaders, rng)
            return float(acquisition(points[:1])[0]), points
        draws = self._cube.snap(rng.random((_DRAWS, len(self._cube)))) if self._cube else np.full((1, 1), -1.0)
        return float(logsumexp(acquisition(draws))) - math.log(len(draws)), draws[:0]


def _independent_features(places: Floats) -> Features:
    """For the cells of a grid, of which one says nothing about another: each lies far from all the rest."""
    return Features(1000 * places, np.zeros(1, np.intp), places[:, :0])
