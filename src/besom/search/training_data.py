"""The part of a history that a surrogate is fitted to."""

from __future__ import annotations

from copy import copy
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from besom.search.features import Encoder, Features
from besom.search.protocol import History
from besom.search.ranking import best_first
from besom.search.targets import standardise
from besom.space.cube import Floats

MOST_ROWS = 256  # a fit takes time in the cube of this
_MOST_BORROWED = 96


class TrainingData:
    """A bounded number of results: the cell's own, best first, and then some of its neighbours'.

    How far a training got and which cell it ran in are inputs like the parameters, when they vary. So the surrogate
    learns how much an early loss, or another cell's, says about a full training in this one.
    """

    def __init__(self, history: History, encode: Encoder) -> None:
        self._encode, self._with_trends = encode, True
        parts = [(history, _telling_rows(history, MOST_ROWS))]
        lenders = [other for other in history.neighbours if other.is_informative]
        share = min(_MOST_BORROWED, MOST_ROWS - len(parts[0][1])) // max(len(lenders), 1)
        parts += [(other, _telling_rows(other, share)) for other in lenders if share >= 4]
        points = np.vstack([part.points[rows] for part, rows in parts])
        progress = np.concatenate([part.progress[rows] for part, rows in parts])
        cells = np.repeat(np.arange(len(parts)), [len(rows) for _, rows in parts])
        self._cells, self._any_short = len(parts), bool((progress < 1).any())
        self.features = self._describe(points, progress, cells)
        #: The points of the best results, this cell's first.
        self.ranked = points
        #: Which rows are full trainings in this cell.
        self.complete = (cells == 0) & (progress >= 1)
        #: The points of this cell's trainings that a schedule cut short.
        self.stopped = points[(cells == 0) & (progress < 1)]
        #: For each objective, the targets and their noise.
        self.columns: list[tuple[Floats, Floats]] = []
        for k in range(history.losses.shape[1]):
            scaled = [standardise(part.losses[rows, k], part.variances[rows, k]) for part, rows in parts]
            targets, noise = np.hstack(scaled)
            self.columns.append((targets, noise))

    def at(self, points: Floats) -> Features:
        """The features of full trainings at these points, in this cell."""
        features = self._describe(points, np.ones(len(points)), np.zeros(len(points), np.intp))
        return features if self._with_trends else replace(features, trends=features.trends[:, :0])

    def better_half(self) -> TrainingData:
        """The better full trainings of this cell, on a scale of their own. They span too little to show trends."""
        rows = np.flatnonzero(self.complete)[: self.complete.sum() // 2]
        half = copy(self)
        half._with_trends = False
        half.ranked, half.complete = self.ranked[rows], self.complete[rows]
        half.features, half.columns = half.at(half.ranked), []
        for targets, noise in self.columns:
            spread = max(targets[rows].std(), 1e-9)
            half.columns.append(((targets[rows] - targets[rows].mean()) / spread, noise[rows] / spread**2))
        return half

    def _describe(self, points: Floats, progress: Floats, cells: NDArray[np.intp]) -> Features:
        features = self._encode(points)
        if self._any_short:
            features = features.with_number(0.5 - np.maximum(progress, 0.0) ** 0.25)  # curves are steepest early
        return features.with_label(cells, self._cells) if self._cells > 1 else features


def _telling_rows(history: History, most: int) -> NDArray[np.intp]:
    """Finished rows, best first. Of too many: the best, the latest, and an even spread of the rest."""
    ended = np.flatnonzero(~history.pending)
    ranked = ended[best_first(history.losses[ended], history.progress[ended])]
    if len(ranked) <= most:
        return ranked
    kept = np.zeros(len(history.points), bool)
    kept[ranked[: most // 2]] = True
    kept[ended[-(most // 4) :]] = True
    rest = ranked[~kept[ranked]]
    kept[rest[np.linspace(0, len(rest) - 1, most - kept.sum()).astype(int)]] = True
    return ranked[kept[ranked]]
