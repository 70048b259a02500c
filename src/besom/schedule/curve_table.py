"""Every run's losses at the rungs, and the bounded part of them that a model is fitted to."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from besom.schedule.curve_model import Indices
from besom.schedule.protocol import Run
from besom.schedule.rungs import Rungs
from besom.search.targets import standardise
from besom.space.cube import Floats

MAX_OBSERVATIONS = 256  # a fit takes time in the cube of this
_MAX_TRAINING = 32
_AUGMENTATION = 0.1


class CurveTable:
    """The learning curves at the rungs. Rows are runs, oldest first. Levels are the rungs, and then the end.

    Args:
        rungs: Where runs are judged.
        parameters: The number of searched parameters.
        objectives: The number of objectives.
    """

    def __init__(self, rungs: Rungs, parameters: int, objectives: int = 1) -> None:
        self.marks = np.array([*rungs.steps, rungs.end], float)
        self.runs: list[Run] = []
        self.rows: dict[int, int] = {}  # by the run's number
        self.training: set[int] = set()
        self._parameters = parameters
        self._table = np.empty((16, parameters + len(self.marks) + 2))
        self._each_objective = np.empty((16, len(self.marks), objectives))

    @property
    def points(self) -> Floats:
        """Each run's position in the unit cube."""
        return self._table[: len(self.runs), : self._parameters]

    @property
    def losses(self) -> Floats:
        """NaN where a run has not been. One that failed or diverged is infinite there, and at the end."""
        return self._table[: len(self.runs), self._parameters : -2]

    @property
    def steps(self) -> Floats:
        """How far each run has trained."""
        return self._table[: len(self.runs), -2]

    @property
    def waiting(self) -> Floats:
        """1 for a run that could be continued, and else 0."""
        return self._table[: len(self.runs), -1]

    def update(self, runs: Iterable[Run]) -> None:
        """Write the rows of runs that are new or have changed."""
        for run in runs:
            row = self.rows.setdefault(run.number, len(self.runs))
            if row == len(self._table):
                self._table = np.vstack([self._table, self._table])
                self._each_objective = np.vstack([self._each_objective, self._each_objective])
            if row == len(self.runs):
                self.runs.append(run)
            else:
                self.runs[row] = run
            self.training.discard(row)
            if run.status == "training":
                self.training.add(row)
            losses = np.array([run.loss_at(mark) for mark in self.marks], float)
            if run.has_failed:
                losses[[np.isfinite(losses).argmin(), -1]] = np.inf
            self._table[row] = [*run.point, *losses, run.step, run.status in ("due", "held")]
            if run.more_losses:
                for level, mark in enumerate(self.marks):
                    self._each_objective[row, level] = run.losses_at(mark) or np.nan

    def scalarise(self, weights: Floats) -> None:
        """Make `losses` a trade-off between several objectives, in which no run beats one that dominates it.

        It is the augmented Chebyshev scalarisation of ParEGO (Knowles, 2006), of each objective's standardised losses.
        """
        seen = np.isfinite(self.losses)
        if not seen.any():
            return
        terms = []
        for weight, losses in zip(weights, self._each_objective[: len(self.runs)][seen].T, strict=True):
            targets, _ = standardise(losses, np.full(len(losses), np.nan))
            terms.append(weight * (targets - targets.min()))
        self.losses[seen] = np.max(terms, axis=0) + _AUGMENTATION * np.sum(terms, axis=0)

    def rows_to_fit(self, required: Run | None) -> Indices:
        """Return the most informative rows that together have at most `MAX_OBSERVATIONS` losses.

        After `required` and the runs in training, they are by turns the best at each level, the best that could be
        continued, the newest, and the oldest, which are spread over the whole space.
        """
        losses = self.losses
        rows = np.arange(len(self.runs))
        seen = ~np.isnan(losses)
        priority = np.minimum(rows, rows[::-1] / 2)
        for column in (*losses.T, *np.where(self.waiting[:, None], losses, np.nan).T):
            known = np.flatnonzero(np.isfinite(column))
            known = known[column[known].argsort(kind="stable")[:MAX_OBSERVATIONS]]
            priority[known] = np.minimum(priority[known], np.arange(len(known)))
        priority[sorted(self.training)[-_MAX_TRAINING:]] = -1
        if required:
            priority[self.rows[required.number]] = -2
        order = priority.argsort(kind="stable")[:MAX_OBSERVATIONS]
        observations = np.maximum(seen[order].sum(axis=1), 1)
        return np.sort(order[observations.cumsum() <= MAX_OBSERVATIONS])
