"""The median rule (Golovin et al., 2017): stop a run that is worse than most others were at the same step."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

from besom.schedule.builtin_options import MedianOptions
from besom.schedule.protocol import Continue, Decision, Run, ScheduleContext, StopRun
from besom.schedule.rung_table import RungEntry, RungTable
from besom.schedule.stopping import StoppingRule

_MIN_OTHERS = 3


class Median(StoppingRule):
    """Schedule that stops a run whose loss at a rung is worse than the median of the others' there.

    Args:
        context: The objective and the searched parameters.
        options: The keys of [schedule].
    """

    def __init__(self, context: ScheduleContext, options: MedianOptions) -> None:
        super().__init__(context, options.rungs)
        self._table = RungTable(self._rungs)

    def _record(self, changed: Sequence[Run]) -> None:
        self._table.update(changed)

    def _decide(self, run: Run) -> Decision:
        level = self._rungs.level(run.judged_step) if run.steps else -1
        others = len(self._table.at[level]) - 1 if level >= 0 else 0
        if others >= _MIN_OTHERS:
            loss = self._table.loss(run, level)
            median = _median_without(self._table.at[level], (loss, run.number))
            if loss > median:
                rule = f"the median of {others} others"
                return StopRun(run, self._context.shortfall(self._rungs.steps[level], loss, median, rule))
        step = max(run.judged_step, run.until or 0.0)
        if run.restarts:  # doubling keeps the work that is repeated below the work that counts
            step *= 2
        return Continue(run, self._rungs.after(step))


def _median_without(entries: Sequence[RungEntry], own: RungEntry) -> float:
    """Return the median loss of the sorted entries, leaving out one of them."""
    skipped = bisect_left(entries, own)
    others = len(entries) - 1
    middle = [index if index < skipped else index + 1 for index in ((others - 1) // 2, others // 2)]
    return sum(entries[index][0] / 2 for index in middle)
