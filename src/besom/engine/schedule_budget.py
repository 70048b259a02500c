"""The budgets of steps, cost and time, as a schedule sees them: in steps of one configuration."""

from __future__ import annotations

import math
from collections.abc import Callable

from besom.engine.cell_search import CellSearch
from besom.engine.event_recorder import EventRecorder
from besom.state.trials import UNFINISHED, Configuration

_SLOWDOWN_MARGIN = 1.25  # the best run may well be slower than the average


class ScheduleBudget:
    """What the budgets leave to one population.

    Args:
        recorder: Has the sweep, and what is left of its time.
        search: The population's search; in a plain grid, that of its first cell.
        max_step: The length of a full training, which may be infinite.
    """

    def __init__(self, recorder: EventRecorder, search: CellSearch, max_step: float) -> None:
        self._recorder = recorder
        self._search = search
        self._max_step = max_step
        self._has_time_budget = bool(recorder.spec.settings.time_budget)
        self._steps: dict[Configuration, tuple[float, float]] = {}  # spent and promised, for one rep
        self._spent = 0.0
        self._promised = 0.0
        self._spent_before: float | None = None
        self._max_concurrent = 1  # the most runs that have trained at once

    def count_steps(self, configuration: Configuration) -> None:
        """Take in a configuration that has changed."""
        if not self._has_time_budget:  # which is all that the totals serve
            return
        reps = configuration.reps
        end = self._max_step if configuration.until is None else configuration.until
        spent = sum(trial.steps_spent for trial in reps) / max(len(reps), 1)
        ahead = (max(end - (trial.step or 0), 0) for trial in reps if trial.status in UNFINISHED)
        promised = 0.0 if configuration.stop or end == math.inf else sum(ahead) / max(len(reps), 1)
        old_spent, old_promised = self._steps.get(configuration, (0.0, 0.0))
        self._steps[configuration] = spent, promised
        self._spent += spent - old_spent
        self._promised += promised - old_promised

    def why_unaffordable(self, configuration: Configuration, until: float | None) -> str | None:
        """Return why a configuration may not train on to a step, if a budget forbids it."""
        left = self._search.steps_left()
        if left is not None and left <= 1e-9:
            return "the budget of steps was spent"
        guide = self._search.guide
        if guide and guide.account and guide.account.cost_to(configuration, until) > guide.cost_left():
            return "going on would have cost more than was left of the budget"
        return None

    def steps_left(self, training: int, leader: Callable[[], Configuration | None]) -> tuple[float | None, float]:
        """Return the steps that the budgets leave in all, or None without a limit, and those that one run can reach.

        Args:
            training: How many runs are training now.
            leader: Returns the best configuration that may train on, if there is one.
        """
        if self._recorder.search_ended:
            return 0.0, 0.0
        limits = [limit for limit in (self._search.steps_left(), self._cost_in_steps(leader)) if limit is not None]
        ratio = self._recorder.clock.left_ratio
        if self._spent_before is None:
            self._spent_before = self._spent
        self._max_concurrent = max(self._max_concurrent, training)
        if ratio is None or self._spent <= self._spent_before + 1e-9:
            return min(limits, default=None), math.inf
        # A time budget, in steps: what this run's pace so far would get through in the time that is left.
        forecast = (self._spent - self._spent_before) * ratio
        per_run = forecast / self._max_concurrent / _SLOWDOWN_MARGIN
        return min([*limits, forecast - self._promised]), per_run

    def _cost_in_steps(self, leader: Callable[[], Configuration | None]) -> float | None:
        """At the leader's price if that is high, so that a schedule which keeps steps for finishing it keeps enough."""
        guide = self._search.guide
        if not (guide and guide.account and self._max_step < math.inf and guide.cost_left() < math.inf):
            return None
        best = leader()
        price = max(guide.account.mean_cost(), guide.account.full_cost(best) if best else 0.0)
        reps = self._recorder.spec.reps_in(self._search.cell)
        return guide.cost_left() / reps / price * self._max_step if price else None
