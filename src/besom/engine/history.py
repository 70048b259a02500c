"""A cell's results as the arrays that searchers read, kept up to date a row at a time."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from besom.search.measurements import Measurements
from besom.search.protocol import History
from besom.space.cell import Point
from besom.state.events import Definition
from besom.state.measures import SECONDS, training_cost
from besom.state.scoring import Score, Standing, aggregate, score_of
from besom.state.trials import UNFINISHED, Configuration


class HistoryTable:
    """One row for each configuration: its point, losses, their variances, its progress, and its other measurements.

    Args:
        point_of: Returns a configuration's position in the unit cube.
        parameters: The number of searched parameters.
        objectives: The number of objectives.
        max_step: The length of a full training, if a schedule gives one.
        metrics: The names of the cost and of the bounded metrics.
    """

    def __init__(
        self,
        point_of: Callable[[Configuration], Point],
        parameters: int,
        objectives: int,
        max_step: float | None,
        metrics: Sequence[str] = (),
    ) -> None:
        self._point_of = point_of
        self._column_splits = np.cumsum([parameters, objectives, objectives, 1, 1])
        self._table = np.empty((16, self._column_splits[-1] + len(metrics)))
        self._parameters = parameters
        self._pending_row = np.array([*[math.nan] * 2 * objectives, 1.0, 0.0, *[math.nan] * len(metrics)])
        self._rows: dict[Configuration, int] = {}
        self._max_step = max_step
        self._metrics = metrics

    def update(self, configuration: Configuration, definition: Definition) -> None:
        """Write a configuration's row from its present score.

        A pending loss is NaN. That of a failure is infinite, and so is that of a cancelled configuration, whose last
        report must not pass for the result of a full training.
        """
        row = self._rows.get(configuration)
        if row is None:
            row = len(self._rows)
            self._rows[configuration] = row
            if row == len(self._table):
                self._table = np.concatenate([self._table, self._table])
            self._table[row, : self._parameters] = self._point_of(configuration)
        if _is_only_training(configuration, definition):  # as most are, when there are many workers
            self._table[row, self._parameters :] = self._pending_row
            return
        score = score_of(configuration, definition)
        progress = 1.0
        losses = [objective.loss(value) for objective, value in zip(definition.objectives, score.values, strict=True)]
        if score.standing is Standing.DIVERGED or configuration.is_cancelled:
            losses = [math.inf] * len(losses)
        elif not (score.settled or configuration.held or configuration.stop):
            losses = [math.nan] * len(losses)
        else:
            if math.isnan(losses[0] if losses else 0.0) or score.standing <= Standing.PARTIAL or not self._max_step:
                losses = [math.inf if math.isnan(loss) else loss for loss in losses]
            if self._max_step and score.standing in (Standing.STOPPED, Standing.UNFINISHED):
                steps = [trial.step for trial in configuration.reps if trial.step is not None]
                progress = min(max(min(steps, default=0.0) / self._max_step, 1e-9), 1.0)
        variances = [min(spread, 1e150) ** 2 / max(score.n, 1) for spread in score.spreads]
        excess = (
            math.nan if score.feasible is None else 0.0 if score.feasible else max(score.excess, sys.float_info.min)
        )
        metrics = [math.nan] * len(self._metrics)
        if (
            metrics and score.n and losses and math.isfinite(losses[0])
        ):  # a training that broke off says nothing of its cost
            metrics = [_measured(name, configuration, score, definition, progress) for name in self._metrics]
        self._table[row, self._parameters :] = [*losses, *variances, progress, excess, *metrics]

    def measurements(self, memo: Any = None) -> Measurements:
        """Return a copy of the rows, with the searcher's latest memo."""
        columns = np.hsplit(self._table[: len(self._rows)].copy(), self._column_splits)
        points, losses, variances, progress, excess, metrics = columns
        history = History(points, losses, variances, progress[:, 0], memo)
        return Measurements(history, excess[:, 0], dict(zip(self._metrics, metrics.T, strict=True)))


def _is_only_training(configuration: Configuration, definition: Definition) -> bool:
    """Whether a configuration has one rep, which is under way, so that its row holds nothing yet."""
    if configuration.held or configuration.stop or definition.require or len(configuration.trials) != 1:
        return False
    (trial,) = configuration.trials
    return trial.state in UNFINISHED and not trial.rep_aside


def _measured(name: str, configuration: Configuration, score: Score, definition: Definition, progress: float) -> float:
    """Return a configuration's cost or bounded metric. One that adds up over the steps is scaled to a full training."""
    bounded = {bound.metric: value for bound, value in zip(definition.require, score.bounded, strict=True)}
    if name in bounded:
        value = bounded[name]
    else:
        reps = (trial for trial in configuration.wanted_reps if trial.state != "failed")
        costs = [cost for trial in reps if (cost := training_cost(trial, name)) is not None]
        value = aggregate(costs, "mean") if costs else None
    if value is None:
        return math.nan
    if not math.isfinite(value):
        return math.inf
    return value / progress if name in (SECONDS, definition.cost) else value
