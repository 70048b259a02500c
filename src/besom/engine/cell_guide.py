"""The part of a cell's search that weighs costs, bounds and earlier results."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from besom.engine.cost_budget import CostAccount
from besom.engine.earlier_results import as_measurements, groups_for
from besom.space.cell import Cell
from besom.spec.sweep import Spec
from besom.state.measures import SECONDS

if TYPE_CHECKING:
    from besom.engine.time_budget import Clock
    from besom.search.guidance import Guidance, Guide
    from besom.search.measurements import Measurements
    from besom.space.cube import Cube

_OPEN_ENDED_HALF_LIFE = 25  # configurations, after which a search with no end counts as half over


class CellGuide:
    """Keeps a cell's account of costs, and makes the guidance for each of its proposals.

    Args:
        spec: The sweep, which has `cost`, `require` or `learn_from`.
        cell: A cell that searches.
        cube: Returns the cell's cube, which is slow to make.
        clock: What is left of the run's time budget.

    Attributes:
        account: The cell's costs, if the sweep names a metric for them.
    """

    def __init__(self, spec: Spec, cell: Cell, cube: Callable[[], Cube], clock: Clock) -> None:
        self._spec = spec
        self._cell = cell
        self._cube = cube
        self._clock = clock
        self.account = CostAccount(spec.settings.cost, spec.max_step_in(cell)) if spec.settings.cost else None

    def cost_left(self) -> float:
        """Return what is neither spent nor promised of `budget.cost`. It is infinite without that budget."""
        budget = self._spec.settings.cost_budget
        if budget is None or self.account is None:
            return math.inf
        left = budget - self.account.spent() - self.account.promised()
        return left if abs(left) > 1e-9 * budget else 0.0

    def most_for_a_training(self) -> float:
        """Return the most that each rep of a new configuration may cost."""
        most = self.cost_left() / self._spec.reps_in(self._cell)
        return min(most, self._clock.seconds_left) if self._spec.settings.cost == SECONDS else most

    def guidance(self, results: Measurements, sampled: int) -> Guidance:
        """Return the guidance for a proposal, given the cell's results and the number of its configurations."""
        from besom.search.guidance import Guidance

        return Guidance(self._guide, results, self.most_for_a_training(), self._share_spent(sampled))

    def _share_spent(self, sampled: int) -> float:
        """How near the search is to whichever limit will end it."""
        settings = self._spec.settings
        shares = []
        if settings.cost_budget:
            shares.append(1 - self.cost_left() / settings.cost_budget)
        if self._clock.left_ratio is not None:
            shares.append(1 / (1 + self._clock.left_ratio))
        if settings.samples:
            shares.append(sampled / settings.samples)
        return min(max(shares, default=sampled / (sampled + _OPEN_ENDED_HALF_LIFE)), 1.0)

    @cached_property
    def _guide(self) -> Guide:
        from besom.search.guidance import Guide

        spec = self._spec
        cube = self._cube()
        groups = groups_for(self._cell, spec.earlier)
        earlier = [as_measurements(group, cube, spec.bounds) for group in groups]
        return Guide(cube=cube, bounds=spec.bounds, cost=spec.settings.cost or "", earlier=earlier)


def describe_spending(spec: Spec, guides: list[CellGuide]) -> list[str]:
    """Return a note on how much of `budget.cost` these cells have spent, if there is such a budget."""
    budget = spec.settings.cost_budget
    spent = [guide.account.spent() for guide in guides if guide.account]
    if not (budget and spent):
        return []
    amount = f"{min(spent):,.6g}" if min(spent) == max(spent) else f"from {min(spent):,.6g} to {max(spent):,.6g}"
    who = "the search has" if len(spent) == 1 else "each cell has"
    return [f"{who} spent {amount} of its budget of {budget:,.10g} {spec.settings.cost}"]
