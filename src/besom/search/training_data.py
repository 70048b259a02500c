"""The part of a history that a surrogate is fitted to."""

from __future__ import annotations

from copy import copy
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from besom.search.features import Encode, Features
from besom.search.protocol import History
from besom.search.ranking import best_first
from besom.search.targets import standardise
from besom.space.cube import Floats

MOST_ROWS = 256  # a fit takes time in the cube of this
_MOST_NEIGHBOUR_ROWS = 96  # from all neighbours together
_LEAST_ROWS_PER_NEIGHBOUR = 4


class TrainingData:
    """A bounded number of results: the cell's own, best first, and then some of its neighbours'.

    How far a training got and which cell it ran in are inputs like the parameters, when they vary. So the surrogate
    learns how much an early loss, or another cell's, says about a full training in this one.

    Args:
        history: The cell's results.
        encode: Turns points into features.
        excess: How far each of the history's rows is beyond the bounds, if there are any; NaN where that is unknown.

    Attributes:
        features: The inputs of each row.
        ranked: The point of each row.
        complete: Which rows are full trainings in this cell.
        feasible: Which of those are known to keep the bounds.
        guidance: The history's.
        rows: Where this cell's rows stand in its history.
        stopped: The points of this cell's trainings that a schedule cut short.
        objectives: For each objective, the rows' targets and their noise.
    """

    def __init__(self, history: History, encode: Encode, excess: Floats | None = None) -> None:
        self._encode = encode
        self._with_trends = True
        self.guidance = history.guidance
        sources = _select_sources(history, excess)
        points = np.vstack([source.points[rows] for source, rows in sources])
        progress = np.concatenate([source.progress[rows] for source, rows in sources])
        cells = np.repeat(np.arange(len(sources)), [len(rows) for _, rows in sources])
        self._cell_count = len(sources)
        self._has_partial_trainings = bool((progress < 1).any())
        self.features = self._features(points, progress, cells)
        self.ranked = points
        self.complete = (cells == 0) & (progress >= 1)
        self.rows = sources[0][1]
        self.feasible = self.complete.copy()
        if excess is not None:
            self.feasible[: len(self.rows)] &= excess[self.rows] == 0
        self.stopped = points[(cells == 0) & (progress < 1)]
        self.objectives: list[tuple[Floats, Floats]] = []
        for k in range(history.losses.shape[1]):
            scaled = [standardise(source.losses[rows, k], source.variances[rows, k]) for source, rows in sources]
            targets, noise = np.hstack(scaled)
            self.objectives.append((targets, noise))

    def features_at(self, points: Floats) -> Features:
        """Return the features of full trainings at these points, in this cell."""
        features = self._features(points, progress=np.ones(len(points)), cells=np.zeros(len(points), np.intp))
        return features if self._with_trends else replace(features, trends=features.trends[:, :0])

    def better_half(self) -> TrainingData:
        """Return this cell's better full trainings, on a scale of their own. They span too little to show trends."""
        rows = np.flatnonzero(self.complete)[: self.complete.sum() // 2]
        half = copy(self)
        half._with_trends = False
        half.ranked = self.ranked[rows]
        half.complete = self.complete[rows]
        half.feasible = self.feasible[rows]
        half.features = half.features_at(half.ranked)
        half.objectives = []
        for targets, noise in self.objectives:
            kept = targets[rows]
            spread = max(kept.std(), 1e-9)
            half.objectives.append(((kept - kept.mean()) / spread, noise[rows] / spread**2))
        return half

    def _features(self, points: Floats, progress: Floats, cells: NDArray[np.intp]) -> Features:
        features = self._encode(points)
        if self._has_partial_trainings:
            features = features.with_progress(progress)
        if self._cell_count > 1:
            features = features.with_label(cells, self._cell_count)
        return features


def _select_sources(history: History, excess: Floats | None) -> list[tuple[History, NDArray[np.intp]]]:
    """Return the histories to learn from, this cell's first, each with the rows to take from it."""
    own_rows = _select_rows(history, MOST_ROWS, excess)
    sources = [(history, own_rows)]
    neighbours = [other for other in history.neighbours if other.is_informative]
    rows_each = min(_MOST_NEIGHBOUR_ROWS, MOST_ROWS - len(own_rows)) // max(len(neighbours), 1)
    if rows_each >= _LEAST_ROWS_PER_NEIGHBOUR:
        sources += [(other, _select_rows(other, rows_each)) for other in neighbours]
    return sources


def _select_rows(history: History, most: int, excess: Floats | None = None) -> NDArray[np.intp]:
    """Return finished rows, best first. Of too many, keep the best, the latest, and an even spread of the rest."""
    finished = np.flatnonzero(~history.pending)
    finished_excess = None if excess is None else excess[finished]
    ranked = finished[best_first(history.losses[finished], history.progress[finished], finished_excess)]
    if len(ranked) <= most:
        return ranked
    kept = np.zeros(len(history.points), bool)
    kept[ranked[: most // 2]] = True
    kept[finished[-(most // 4) :]] = True
    rest = ranked[~kept[ranked]]
    evenly_spaced = np.linspace(0, len(rest) - 1, most - kept.sum()).astype(int)
    kept[rest[evenly_spaced]] = True
    return ranked[kept[ranked]]
