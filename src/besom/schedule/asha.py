"""Asynchronous successive halving (Li et al., 2020): at each rung, only the best 1/eta go on."""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from collections.abc import Sequence

from besom.schedule.builtin_options import AshaOptions
from besom.schedule.protocol import (
    NOT_CONTINUED,
    Continue,
    Decision,
    Hold,
    Population,
    Run,
    ScheduleContext,
    Start,
    StopRun,
)
from besom.schedule.rung_table import RungEntry, RungTable


class Asha:
    """Promoting holds a run until enough worse ones have arrived. Stopping decides at once, from those seen so far."""

    slow = False

    def __init__(self, context: ScheduleContext, options: AshaOptions) -> None:
        rungs = options.rungs
        self._context = context
        self._rungs = rungs
        self._eta = options.eta
        self._promote = options.promote
        self._table = RungTable(rungs)
        self._held: dict[int, tuple[Run, int, RungEntry]] = {}
        # By level, best first. Level -1 is for runs that another schedule left short of the first rung.
        self._waiting: dict[int, list[RungEntry]] = {level: [] for level in reversed(range(-1, len(rungs.steps)))}

    def judge(self, run: Run, population: Population) -> Sequence[Decision]:
        self._update(population)
        level, entry = self._place(run)
        if run.resumable if self._promote is None else self._promote:
            return [self._continue(run) if self._earns_promotion(level, entry) and not population.spent else Hold(run)]
        if level < 0 or entry[0] <= self._cutoff(level, math.ceil(len(self._table.at[level]) / self._eta)):
            return [self._continue(run)]
        return [StopRun(run, self._reason(run, math.ceil(len(self._table.at[level]) / self._eta)))]

    def advance(self, population: Population) -> Sequence[Decision]:
        self._update(population)
        for level, waiting in self._waiting.items():
            if waiting and not population.spent and self._earns_promotion(level, waiting[0]):
                return [self._continue(self._held[waiting[0][1]][0])]
        return [Start(self._rungs.after(0))] if population.may_start else []

    def why_left(self, run: Run) -> str:
        level, entry = self._place(run)
        if self._earns_promotion(level, entry) or entry == self._table.at[level][0]:
            return NOT_CONTINUED
        return self._reason(run, max(self._places(level), 1))

    def _update(self, population: Population) -> None:
        self._table.update(population.changed)
        for run in population.changed:
            if run.number in self._held:
                _, level, entry = self._held.pop(run.number)
                del self._waiting[level][bisect_left(self._waiting[level], entry)]
            if run.status == "held":
                level, entry = self._place(run)
                self._held[run.number] = run, level, entry
                insort(self._waiting[level], entry)

    def _place(self, run: Run) -> tuple[int, RungEntry]:
        level = self._rungs.level(run.judged_step) if run.steps else -1
        return level, (self._table.loss(run, level) if level >= 0 else 0.0, run.number)

    def _places(self, level: int) -> int:
        return math.floor(len(self._table.at[level]) / self._eta)

    def _earns_promotion(self, level: int, entry: RungEntry) -> bool:
        return level < 0 or bisect_left(self._table.at[level], entry) < self._places(level)

    def _cutoff(self, level: int, places: int) -> float:
        return self._table.at[level][places - 1][0]

    def _continue(self, run: Run) -> Continue:
        return Continue(run, self._rungs.after(max(run.judged_step, run.until or 0.0)))

    def _reason(self, run: Run, places: int) -> str:
        level, (loss, _) = self._place(run)
        rule = f"for the best {places} of {len(self._table.at[level])}"
        return self._context.shortfall(self._rungs.steps[level], loss, self._cutoff(level, places), rule)
