"""What a cell has spent of `budget.cost`, and what its trials under way are expected to spend."""

from __future__ import annotations

from besom.state.measures import cost_of, training_cost
from besom.state.trials import Configuration, Trial


class CostAccount:
    """Totals a cell's costs, a configuration at a time.

    Args:
        metric: The metric that says what a trial cost.
        max_step: The length of a full training, if a schedule gives one.
    """

    def __init__(self, metric: str, max_step: float | None) -> None:
        self._metric = metric
        self._max_step = max_step
        self._changed: dict[Configuration, None] = {}
        self._under_way: dict[Configuration, None] = {}
        self._expected: dict[Configuration, float] = {}
        self._entries: dict[Configuration, tuple[float, float, float]] = {}
        self._spent = 0.0
        self._priced = 0.0  # the trainings, or shares of one, whose cost is in `_spent`
        self._unpriced = 0.0  # those that did not report theirs

    def mark_changed(self, configuration: Configuration) -> None:
        """Note that a configuration's trials have changed."""
        self._changed[configuration] = None

    def expect(self, configuration: Configuration, cost: float) -> None:
        """Note what a model expects one full training of a new configuration to cost."""
        self._expected[configuration] = cost

    def spent(self) -> float:
        """Return the cost so far. A trial that ended without reporting its cost counts as an average one."""
        self._refresh()
        return self._spent + self._unpriced * self.mean_cost()

    def promised(self) -> float:
        """Return what the queued and running trials will still cost, as far as they may train."""
        self._refresh()
        return sum(self.cost_to(configuration, configuration.until) for configuration in self._under_way)

    def mean_cost(self) -> float:
        """Return what a full training has cost on average, or 0 before any has."""
        self._refresh()
        return self._spent / self._priced if self._priced > 1e-9 else 0.0

    def full_cost(self, configuration: Configuration) -> float:
        """Return what one full training of a configuration is expected to cost."""
        known = [cost for trial in configuration.reps if (cost := self._projected(trial)) is not None]
        return sum(known) / len(known) if known else self._expected.get(configuration, self.mean_cost())

    def cost_to(self, configuration: Configuration, step: float | None) -> float:
        """Return what it will cost to bring a configuration's unfinished reps to a step, or with None to their end."""
        full = self.full_cost(configuration)
        total = 0.0
        for trial in configuration.wanted_reps:
            if trial.status not in ("queued", "running", "paused"):
                continue
            if self._max_step:
                start = (trial.step or 0) if trial.saves or trial.status == "running" else 0
                total += full * max((self._max_step if step is None else step) - start, 0) / self._max_step
            else:
                total += max(full - (training_cost(trial, self._metric) or 0.0), 0.0)
        return total

    def _projected(self, trial: Trial) -> float | None:
        """The cost of a full training, by a trial whose attempt has ended."""
        cost = training_cost(trial, self._metric)
        if not cost or trial.status == "running" or trial.state == "failed":
            return None
        if trial.status == "done":
            return cost
        steps = (trial.step or 0) - (trial.origin.step if trial.origin else 0)
        return cost * self._max_step / steps if self._max_step and steps > 0 else None

    def _refresh(self) -> None:
        changed = self._changed
        self._changed = {}
        for configuration in changed:
            spent = 0.0
            priced = 0.0
            unpriced = 0.0
            for trial in configuration.trials:
                cost = cost_of(trial, self._metric)
                share = trial.steps_spent / self._max_step if self._max_step else float(bool(trial.end))
                if cost is None:
                    unpriced += share
                else:
                    spent += cost
                    priced += share if cost else 0.0
            old_spent, old_priced, old_unpriced = self._entries.get(configuration, (0.0, 0.0, 0.0))
            self._entries[configuration] = (spent, priced, unpriced)
            self._spent += spent - old_spent
            self._priced += priced - old_priced
            self._unpriced += unpriced - old_unpriced
            self._under_way.pop(configuration, None)
            if not configuration.stop and any(trial.status in ("queued", "running") for trial in configuration.reps):
                self._under_way[configuration] = None
