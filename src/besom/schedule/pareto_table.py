"""The order of the runs at each rung, when there are several objectives."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from besom.schedule.protocol import Run
from besom.schedule.rung_table import RungEntry
from besom.schedule.rungs import Rungs
from besom.space.cube import Floats


class ParetoTable:
    """A `RungTable` whose entries hold a Pareto rank in place of a loss.

    The rank is the number of runs that are at least as good in every objective and better in one (Fonseca and
    Fleming, 1993). A fraction is added to it, so that among equals those in the least crowded places come first.
    """

    def __init__(self, rungs: Rungs) -> None:
        self._rungs = rungs
        self.at: list[list[RungEntry]] = [[] for _ in rungs.steps]  # by level, best first
        self._levels = [_Level() for _ in rungs.steps]
        self._ranks: list[dict[int, float]] = [{} for _ in rungs.steps]

    def update(self, runs: Iterable[Run]) -> None:
        """Enter the runs' losses in place of their earlier ones. A run that failed or diverged ranks last."""
        changed = set()
        for run in runs:
            reached = len(self._levels) if run.status == "done" else self._rungs.level(run.step) + 1
            for level, rung in enumerate(self._rungs.steps):
                losses = run.losses_at(rung) if level < reached else None
                if losses and run.broken:
                    losses = (math.inf,) * len(losses)
                if self._levels[level].enter(run.number, losses):
                    changed.add(level)
        for level in changed:
            self._ranks[level] = self._levels[level].ranks()
            self.at[level] = sorted((rank, number) for number, rank in self._ranks[level].items())

    def loss(self, run: Run, level: int) -> float:
        """Return the rank that is entered for a run at a level."""
        return self._ranks[level][run.number]


class _Level:
    """The losses at one rung. Each change takes time linear in the number of runs."""

    def __init__(self) -> None:
        self._rows: dict[int, tuple[float, ...]] = {}  # by the run's number
        self._losses: Floats = np.empty((0, 0))
        self._dominated_by = np.zeros(0, int)

    def enter(self, number: int, losses: tuple[float, ...] | None) -> bool:
        """Set a run's losses, or with None remove it. Returns whether that changed anything."""
        if self._rows.get(number) == losses:
            return False
        if number in self._rows:
            row = list(self._rows).index(number)
            self._dominated_by -= dominates(np.array(self._rows.pop(number)), self._losses)
            self._losses = np.delete(self._losses, row, axis=0)
            self._dominated_by = np.delete(self._dominated_by, row)
        if losses is not None:
            new = np.array(losses)
            others = self._losses.reshape(-1, len(new))
            self._dominated_by = np.append(self._dominated_by + dominates(new, others), dominates(others, new).sum())
            self._losses = np.vstack([others, new])
            self._rows[number] = losses
        return True

    def ranks(self) -> dict[int, float]:
        """Return each run's rank by its number. It is infinite for one that failed."""
        ranks = self._dominated_by + 0.5 / (
            1 + _crowding_distances(self._losses, self._dominated_by, np.array(list(self._rows)))
        )
        ranks[np.isinf(self._losses).all(axis=1)] = np.inf
        return dict(zip(self._rows, ranks.tolist(), strict=True))


def dominates(one: Floats, other: Floats) -> np.ndarray:
    """Tell where `one` is at least as low as `other` in every objective, and lower in some. Rows are broadcast."""
    return (one <= other).all(axis=-1) & (one < other).any(axis=-1)  # type: ignore[return-value]


def _crowding_distances(losses: Floats, ranks: np.ndarray, numbers: np.ndarray) -> Floats:
    """Return the size of the gap around each row among those of its rank, as in NSGA-II (Deb et al., 2002).

    Gaps are counted in places among all rows, so the objectives' units do not matter. Ties go by the runs' `numbers`,
    which a resumed sweep has too.
    """
    distances = np.zeros(len(losses))
    for column in losses.T:
        places = np.searchsorted(np.sort(column), column)
        order = np.lexsort((numbers, places, ranks))
        gaps = np.full(len(losses), float(len(losses)))
        is_inner = ranks[order][2:] == ranks[order][:-2]
        gaps[1:-1][is_inner] = (places[order][2:] - places[order][:-2])[is_inner]
        distances[order] += gaps
    return distances
