"""The losses seen at each rung, kept in order as runs change."""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from collections.abc import Iterable
from itertools import zip_longest

from besom.schedule.protocol import Run
from besom.schedule.rungs import Rungs

RungEntry = tuple[float, int]  # a loss, and the number of its run


class RungTable:
    """For each rung, the sorted losses of the runs that have reached it."""

    def __init__(self, rungs: Rungs) -> None:
        self._rungs = rungs
        self.at: list[list[RungEntry]] = [[] for _ in rungs.steps]  # by level, best first
        self._losses: dict[int, list[float]] = {}

    def update(self, runs: Iterable[Run]) -> None:
        """Enter the runs' losses in place of their earlier ones. A run that failed or diverged ranks last."""
        for run in runs:
            passed = self._rungs.steps if run.status == "done" else self._rungs.steps[: self._rungs.level(run.step) + 1]
            is_broken = run.broken
            losses = [math.inf if is_broken else loss for loss in map(run.loss_at, passed) if loss is not None]
            earlier = self._losses.get(run.number)
            if losses == earlier:
                continue
            for level, (old, new) in enumerate(zip_longest(earlier or (), losses)):
                if old != new and old is not None:
                    del self.at[level][bisect_left(self.at[level], (old, run.number))]
                if old != new and new is not None:
                    insort(self.at[level], (new, run.number))
            self._losses[run.number] = losses

    def loss(self, run: Run, level: int) -> float:
        """Return the loss that is entered for a run at a level."""
        return self._losses[run.number][level]
