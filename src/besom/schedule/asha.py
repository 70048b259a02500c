"""Asynchronous successive halving (Li et al., 2020): at each rung, only the best 1/eta go on."""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from collections.abc import Sequence

from besom.common.units import counted
from besom.schedule.builtin_options import AshaOptions
from besom.schedule.pareto_table import ParetoTable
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
    """Schedule that lets the best 1/eta of the runs at each rung go on to the next.

    In its promoting form it holds a run until enough worse ones have arrived. In its stopping form it decides at once,
    from the runs seen so far. See Li et al. (2020), "A System for Massively Parallel Hyperparameter Tuning".
    With several objectives, the runs at a rung are in the order of their Pareto rank.

    Args:
        context: The objective and the searched parameters.
        options: The keys of [schedule].
    """

    slow = False

    def __init__(self, context: ScheduleContext, options: AshaOptions) -> None:
        rungs = options.rungs
        self._context = context
        self._rungs = rungs
        self._eta = options.eta
        self._promote = options.promote
        self._is_pareto = len(context.objectives) > 1
        self._table = ParetoTable(rungs) if self._is_pareto else RungTable(rungs)
        self._held: dict[int, tuple[Run, int, RungEntry]] = {}
        # By level, best first. Level -1 is for runs that another schedule left short of the first rung.
        self._waiting: dict[int, list[RungEntry]] = {level: [] for level in reversed(range(-1, len(rungs.steps)))}

    def judge(self, run: Run, population: Population) -> Sequence[Decision]:
        """Continue a run that is among the best at its rung, and hold or stop any other."""
        self._update(population)
        level, entry = self._level_and_entry(run)
        promotes = run.resumable if self._promote is None else self._promote
        if promotes:
            if self._earns_promotion(level, entry) and not population.spent:
                return [self._continue(run)]
            return [Hold(run)]
        if level < 0:
            return [self._continue(run)]
        loss, _ = entry
        count = math.ceil(len(self._table.at[level]) / self._eta)
        if loss <= self._cutoff(level, count):
            return [self._continue(run)]
        return [StopRun(run, self._reason(run, count))]

    def advance(self, population: Population) -> Sequence[Decision]:
        """Promote a held run, from the highest rung that has one to promote, or else start a new run."""
        self._update(population)
        for level, waiting in self._waiting.items():
            if waiting and not population.spent and self._earns_promotion(level, waiting[0]):
                _, number = waiting[0]
                run, _, _ = self._held[number]
                return [self._continue(run)]
        return [Start(self._rungs.after(0))] if population.may_start else []

    def why_left(self, run: Run) -> str:
        """Return the reason for stopping a run that is still held at the end."""
        level, entry = self._level_and_entry(run)
        if self._earns_promotion(level, entry) or entry == self._table.at[level][0]:
            return NOT_CONTINUED
        return self._reason(run, max(self._promotion_count(level), 1))

    def _update(self, population: Population) -> None:
        self._table.update(population.changed)
        runs = {run.number: run for run in population.changed}
        if self._is_pareto and runs:  # a new result moves the ranks of the others
            runs = {number: run for number, (run, _, _) in self._held.items()} | runs
            self._held.clear()
            for waiting in self._waiting.values():
                waiting.clear()
        for run in runs.values():
            if run.number in self._held:
                _, level, entry = self._held.pop(run.number)
                del self._waiting[level][bisect_left(self._waiting[level], entry)]
            if run.status == "held":
                level, entry = self._level_and_entry(run)
                self._held[run.number] = run, level, entry
                insort(self._waiting[level], entry)

    def _level_and_entry(self, run: Run) -> tuple[int, RungEntry]:
        level = self._rungs.level(run.judged_step) if run.steps else -1
        loss = self._table.loss(run, level) if level >= 0 else 0.0
        return level, (loss, run.number)

    def _promotion_count(self, level: int) -> int:
        return math.floor(len(self._table.at[level]) / self._eta)

    def _earns_promotion(self, level: int, entry: RungEntry) -> bool:
        return level < 0 or bisect_left(self._table.at[level], entry) < self._promotion_count(level)

    def _cutoff(self, level: int, count: int) -> float:
        """Return the worst loss among the best `count` at a level."""
        return self._table.at[level][count - 1][0]

    def _continue(self, run: Run) -> Continue:
        return Continue(run, self._rungs.after(max(run.judged_step, run.until or 0.0)))

    def _reason(self, run: Run, count: int) -> str:
        level, (loss, _) = self._level_and_entry(run)
        rule = f"for the best {count} of {len(self._table.at[level])}"
        if self._is_pareto:
            rung = self._rungs.steps[level]
            values = self._context.show_all(run.losses_at(rung) or ())
            why = f"{counted(int(loss), 'other')} dominated it" if 1 <= loss < math.inf else "others lay close to it"
            return f"{values} at rung {rung:.10g}, and {why}; its Pareto rank was too low {rule}"
        return self._context.shortfall(self._rungs.steps[level], loss, self._cutoff(level, count), rule)
