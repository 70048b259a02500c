"""Noticing that trials do not report a metric which `require` or `cost` names, before a sweep is wasted on that."""

from __future__ import annotations

from besom.common.errors import suggest
from besom.common.units import counted
from besom.spec.sweep import Spec
from besom.state.measures import SECONDS, reported_cost
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial

_PATIENCE = 3  # finished trials


class UnreportedMetrics:
    """Counts the trials of this run that finish, one after another, without a metric that the sweep relies on.

    A budget needs every trial's cost. Any other metric is only missed if no trial has it, since a program may well
    measure latency only for its good models.

    Args:
        spec: The sweep.
        state: Its state.
    """

    def __init__(self, spec: Spec, state: SweepState) -> None:
        self._state = state
        self._cost = spec.settings.cost
        self._always_needed = spec.settings.cost if spec.settings.cost_budget else None
        self._misses = {name: 0 for name in spec.measured_metrics if name != SECONDS}
        self._others: dict[str, None] = {}  # the metrics that those trials did report

    def see(self, trial: Trial) -> None:
        """Take note of a trial whose attempt has ended."""
        for name in list(self._misses) if trial.state == "done" else ():
            if name != self._always_needed and any(name in each.curves for each in self._state.active_trials()):
                del self._misses[name]
            elif name not in trial.curves or (name == self._cost and reported_cost(trial, name) is None):
                self._misses[name] += 1
                self._others.update(dict.fromkeys(trial.curves))
            elif not self.is_alarming:
                self._misses[name] = 0

    @property
    def is_alarming(self) -> bool:
        """Whether so many trials have lacked one that the sweep should not go on."""
        return any(count >= _PATIENCE for count in self._misses.values())

    def notes(self) -> list[str]:
        """Return what to tell the user of each metric that has been missed."""
        return [
            f"{counted(count, 'trial')} finished without a number for {name!r}, "
            f"which `{'cost' if name == self._cost else 'require'}` names. {self._remedy(name)}"
            for name, count in self._misses.items()
            if count
        ]

    def _remedy(self, name: str) -> str:
        if name == self._cost and name in self._others:
            return "Report a finite number from 0 up"
        return f"Report it, or correct the name: {suggest(name, [*self._others, SECONDS])}"
