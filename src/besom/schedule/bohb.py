"""BOHB (Falkner et al., 2018): Hyperband, whose searcher learns from the longest trainings that are numerous enough."""

from __future__ import annotations

from dataclasses import replace

from besom.schedule.builtin_options import HyperbandOptions
from besom.schedule.hyperband import Hyperband
from besom.schedule.protocol import Population, ScheduleContext, Start
from besom.schedule.rung_table import RungTable
from besom.schedule.rungs import Rungs

_RANDOM_SHARE = 1 / 3
_DRAWS = 16  # `where` may reject some


class Bohb(Hyperband):
    """Hyperband whose new runs come from a model of the losses at the largest budget that has enough of them.

    See Falkner, Klein and Hutter (2018), "BOHB: Robust and Efficient Hyperparameter Optimization at Scale".

    Args:
        context: The objective and the searched parameters.
        options: The keys of [schedule].
    """

    def __init__(self, context: ScheduleContext, options: HyperbandOptions) -> None:
        super().__init__(context, options)
        rungs = options.rungs
        self._budgets = (*rungs.steps, rungs.end)
        self._results = RungTable(Rungs(self._budgets, rungs.end))

    def _update(self, population: Population) -> None:
        super()._update(population)
        self._results.update(population.changed)

    def _start(self, start: Start, population: Population) -> Start:
        if self._context.cube is None or not self._context.may_choose_points:
            return start
        parameters = len(self._context.cube)
        results_by_budget = zip(self._budgets, self._results.at, strict=True)
        modelled_budgets = [budget for budget, results in results_by_budget if len(results) > 2 * parameters + 1]
        if not modelled_budgets or population.rng.random() < _RANDOM_SHARE:
            return replace(start, candidates=self._context.cube.draw(_DRAWS, population.rng))
        return replace(start, learn_at=modelled_budgets[-1])
