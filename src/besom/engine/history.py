"""A cell's results as the arrays that searchers read, kept up to date a row at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from besom.search.protocol import History
from besom.space.cell import Point
from besom.state.events import Definition
from besom.state.scoring import Standing, score_of
from besom.state.trials import Configuration


class HistoryTable:
    """One row for each configuration: its point, its losses, their variances and its progress.

    Args:
        point_of: Returns a configuration's position in the unit cube.
        parameters: The number of searched parameters.
        objectives: The number of objectives.
        max_step: The length of a full training, if a schedule gives one.
    """

    def __init__(
        self, point_of: Callable[[Configuration], Point], parameters: int, objectives: int, max_step: float | None
    ) -> None:
        self._point_of = point_of
        self._column_splits = np.cumsum([parameters, objectives, objectives])
        self._table = np.empty((16, self._column_splits[-1] + 1))
        self._rows: dict[Configuration, int] = {}
        self._max_step = max_step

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
            self._table[row, : self._column_splits[0]] = self._point_of(configuration)
        score = score_of(configuration, definition)
        progress = 1.0
        losses = [objective.loss(value) for objective, value in zip(definition.objectives, score.values, strict=True)]
        if score.standing is Standing.DIVERGED or configuration.is_cancelled:
            losses = [math.inf] * len(losses)
        elif not (score.settled or configuration.held or configuration.stop):
            losses = [math.nan] * len(losses)
        else:
            losses = [math.inf if math.isnan(loss) else loss for loss in losses]
            if self._max_step and score.standing in (Standing.STOPPED, Standing.UNFINISHED):
                steps = [trial.step for trial in configuration.reps if trial.step is not None]
                progress = min(max(min(steps, default=0.0) / self._max_step, 1e-9), 1.0)
        variances = [min(spread, 1e150) ** 2 / max(score.n, 1) for spread in score.spreads]
        self._table[row, self._column_splits[0] :] = [*losses, *variances, progress]

    def history(self, memo: Any = None) -> History:
        """Return a copy of the rows, with the searcher's latest memo."""
        points, losses, variances, progress = np.hsplit(self._table[: len(self._rows)].copy(), self._column_splits)
        return History(points, losses, variances, progress[:, 0], memo)
