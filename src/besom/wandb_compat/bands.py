"""W&B's `hyperband`: at each band, stop a run that is worse than the one ranked 1/eta of the way down."""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from collections.abc import Sequence
from itertools import zip_longest

from besom.schedule.protocol import Continue, Decision, Run, ScheduleContext, StopRun
from besom.schedule.rungs import Rungs
from besom.schedule.stopping import StoppingRule


class Bands(StoppingRule):
    """Schedule that stops runs as W&B's `early_terminate` does. It sees values as logged, not the best so far.

    Args:
        context: The objective and the searched parameters.
        rungs: The bands, counted in logged values of the metric.
        eta: About 1 in eta of the runs at a band go on.
        strict: Whether a run is judged by its value at the band, or by its best so far.
    """

    def __init__(self, context: ScheduleContext, rungs: Rungs, eta: float, strict: bool) -> None:
        super().__init__(context, rungs)
        self._eta = eta
        self._strict = strict
        self._at: list[list[float]] = [[] for _ in rungs.steps]  # by band, best first
        self._losses: dict[int, list[float | None]] = {}

    def _record(self, changed: Sequence[Run]) -> None:
        for run in changed:
            # A run counts at the bands that it reached, whatever became of it, and at no other.
            losses = [run.loss_at(band) for band in self._rungs.steps[: self._rungs.level(run.step) + 1]]
            for level, (old, new) in enumerate(zip_longest(self._losses.get(run.number, ()), losses)):
                if old != new and old is not None:
                    del self._at[level][bisect_left(self._at[level], old)]
                if old != new and new is not None:
                    insort(self._at[level], new)
            self._losses[run.number] = losses

    def _decide(self, run: Run) -> Decision:
        step = run.judged_step
        level = self._rungs.level(step) if run.steps else -1
        if level >= 0 and self._at[level]:
            seen = self._at[level]
            rank = math.floor(len(seen) / self._eta)
            so_far = run.losses[: bisect_left(run.steps, step) + 1]
            loss = so_far[-1] if self._strict else min(so_far)
            if loss > seen[rank]:
                rule = f"the value ranked {rank + 1} of {len(seen)}"
                return StopRun(run, self._context.shortfall(self._rungs.steps[level], loss, seen[rank], rule))
        return Continue(run, self._rungs.after(max(step, run.until or 0.0)))
