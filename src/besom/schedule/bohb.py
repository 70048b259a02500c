"""BOHB (Falkner et al., 2018): Hyperband, whose searcher learns from the longest trainings that are numerous enough."""

from __future__ import annotations

from dataclasses import replace

from besom.schedule.hyperband import Hyperband
from besom.schedule.protocol import Population, ScheduleContext, Start
from besom.schedule.rung_table import RungTable
from besom.schedule.rungs import Rungs

_RANDOM_SHARE = 1 / 3
_DRAWS = 16  # `where` may reject some


class Bohb(Hyperband):
    def __init__(self, setting: ScheduleContext, rungs: Rungs, eta: float) -> None:
        super().__init__(setting, rungs, eta)
        self._budgets = (*rungs.steps, rungs.end)
        self._results = RungTable(Rungs(self._budgets, rungs.end))

    def _update(self, field: Population) -> None:
        super()._update(field)
        self._results.update(field.changed)

    def _start(self, start: Start, field: Population) -> Start:
        if self._setting.cube is None or not self._setting.may_choose_points:
            return start
        parameters = len(self._setting.cube)
        ample = [
            step for step, seen in zip(self._budgets, self._results.at, strict=True) if len(seen) > 2 * parameters + 1
        ]
        if not ample or field.rng.random() < _RANDOM_SHARE:
            return replace(start, candidates=self._setting.cube.draw(_DRAWS, field.rng))
        return replace(start, learn_at=ample[-1])
