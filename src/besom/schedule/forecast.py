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
from besom.search.features import Encoder, Features
from besom.search.targets import standardise
from besom.space.cube import Cube, Floats

_LEADERS = 5
_DRAWS = 64
_REFIT_SHARE, _REFIT_COUNT = 0.2, 48  # of new sightings: settings change slowly
_EVALUATIONS = 8


class Forecast:
    """Arrays have an entry for each of `runs`. Losses are in the model's units, in which they spread by about 1."""

    def __init__(
        self, book: CurveTable, cube: Cube | None, encode: Encoder | None, due: Run | None, refit: bool
    ) -> None:
        rows = book.telling_rows(due)
        self.runs = [book.runs[row] for row in rows]
        self._marks, self._cube, self._encode = book.marks, cube, encode or _unrelated
        self._points = book.points[rows] if cube else np.arange(len(rows), dtype=float)[:, None]
        losses, features = book.losses[rows], self._encode(self._points)
        which, levels = np.nonzero(~np.isnan(losses))
        targets = standardise(losses[which, levels], np.full(len(which), np.nan))[0]
        seen = Observations(features, which, levels, targets)

        settings = CurveModel.prior_settings(book.marks, features)
        memo: Any = next((run.memo for run in reversed(book.runs) if run.memo), {})
        self._count, self._fitted_at = int((~np.isnan(book.losses)).sum()), 0
        if len(memo.get("settings", ())) == len(settings):  # an edit of the sweep may have changed their number
            settings, self._fitted_at = np.array(memo["settings"]), memo["sightings"]
        self._fit = self._model = CurveModel(book.marks, seen, settings)
        if refit and (memo := self.memo()):
            self._model = CurveModel(book.marks, seen, np.array(memo["settings"]))

        everyone, last = np.arange(len(rows)), len(book.marks) - 1
        #: The level that each run comes to next.
        self.next_levels = np.minimum((~np.isnan(losses)).sum(axis=1), last)
        self.outlook = self._model.of_runs(everyone, self.next_levels)
        training = np.flatnonzero([run.status == "training" for run in self.runs] & np.isnan(losses[:, -1]))
        if len(training):  # suppose that they end as expected, so that no worker is given a twin of one
            ends = np.full(len(training), last)
            seen = Observations(
                features, np.r_[which, training], np.r_[levels, ends], np.r_[targets, self.outlook.mean[training]]
            )
            self._model = CurveModel(book.marks, seen, self._model.settings)
            self.outlook = self._model.of_runs(everyone, self.next_levels)

    def memo(self) -> Any:
        """Settings fitted anew, for the journal to keep; None while the last are recent."""
        if abs(self._count - self._fitted_at) < min(self._count * _REFIT_SHARE, _REFIT_COUNT):
            return None
        return {"sightings": self._count, "settings": self._fit.refitted(_EVALUATIONS).tolist()}

    def promise_of_runs(self, bar: float) -> Floats:
        marks = zip(self.runs, self._marks[self.next_levels], strict=True)
        costs = np.array([(run.cost_to(mark), run.cost_to(self._marks[-1])) for run, mark in marks])
        return log_ei_per_cost(self.outlook, bar, *np.maximum(costs, self._marks[0] * 1e-3).T)

    def of_new(self, bar: float, choosing: bool, rng: np.random.Generator) -> tuple[float, Floats]:
        """The promise of a new run, and points for it in order of preference; none if a searcher or a grid picks."""

        def promise(points: Floats) -> Floats:
            outlook, each = self._model.of_new(self._encode(points)), np.ones(len(points))
            return log_ei_per_cost(outlook, bar, each * self._marks[0], each * self._marks[-1])

        if self._cube and choosing:
            points = optimize_acquisition(
                promise, self._cube, self._points[self.outlook.mean.argsort()[:_LEADERS]], rng
            )
            return float(promise(points[:1])[0]), points
        draws = self._cube.snap(rng.random((_DRAWS, len(self._cube)))) if self._cube else np.full((1, 1), -1.0)
        return float(logsumexp(promise(draws))) - math.log(len(draws)), draws[:0]


def _unrelated(places: Floats) -> Features:
    """For the cells of a grid, of which one says nothing about another: each lies far from all the rest."""
    return Features(1000 * places, np.zeros(1, np.intp), places[:, :0])
