"""A run's time budget, and the part of it that is kept for confirming the leaders."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

from besom.spec.sweep import Spec
from besom.state.scoring import value_of
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial

_MARGIN = 1.25  # trainings vary in length
_PLANNING_SECONDS = 1.0  # for ending the search, and starting the trials
_MOST_RESERVED = 0.5  # as a share of the budget


@dataclass
class Clock:
    """What the controller tells the planner, which reads no clock, of the search's share of a time budget.

    Attributes:
        seconds_left: The time that is left.
        left_ratio: That over the time that has been used, or None without a time budget.
    """

    seconds_left: float = math.inf
    left_ratio: float | None = None


class TimeBudget:
    """Says when a run is to end, and when its search must end for the confirmation to be over by then.

    Args:
        spec: The sweep.
        state: Its state, from which the time that a training takes is estimated.
        start: When the run began.
        searched: The seconds of searching in earlier runs that count against the search's share.

    Attributes:
        seconds: The budget. It is infinite if there is none.
        end: When the run is to end.
    """

    def __init__(self, spec: Spec, state: SweepState, start: float, searched: float = 0.0) -> None:
        self.seconds = spec.settings.time_budget or math.inf
        self.end = start + self.seconds
        self._spec = spec
        self._state = state
        self._searched = searched
        confirm = spec.settings.confirm
        self._confirmations = 0
        if confirm and spec.settings.time_budget:
            leaders = sum(min(confirm.top, spec.samples_in(cell) or confirm.top) for cell in spec.cells)
            self._confirmations = leaders * confirm.reps
        self._done_count = 0
        self._done_seconds = 0.0
        self._leader = (math.inf, 0.0)  # the lowest loss, and the seconds of its trial
        self._projected_seconds = 0.0  # of a full training, by the latest trial that trained part of the way
        for trial in state.active_trials() if self._confirmations else ():
            self.see(trial)

    def see(self, trial: Trial) -> None:
        """Learn how long a training takes from a trial whose attempt has ended."""
        if not self._confirmations:
            return
        if trial.state == "done":
            definition = self._state.definition
            loss = definition.objectives[0].loss(value_of(trial, definition.objectives[0], definition.score) or 0.0)
            seconds = self._full_training_seconds(trial)
            self._leader = min(self._leader, (loss, seconds))
            self._done_count += 1
            self._done_seconds += seconds
        elif trial.state in ("paused", "stopped") and trial.steps_spent and trial.max_step:
            self._projected_seconds = trial.seconds / trial.steps_spent * trial.max_step

    def search_end(self, now: float, running: Collection[Trial], workers: int) -> float:
        """Return when the search is to start its last trial.

        Args:
            now: The time.
            running: The trials that have been launched and have not ended.
            workers: How many trials run at once.
        """
        if not self._confirmations:
            return self.end
        if self._done_count:  # the best configurations may well be the slowest
            training = max(self._done_seconds / self._done_count, self._leader[1])
        else:
            so_far = (now - (trial.launched or now) for trial in running if not trial.waiting)
            training = max(self._projected_seconds, max(so_far, default=0.0))
        rounds = math.ceil(self._confirmations / max(workers, 1)) + 1  # one for the search's last trials to end
        reserve = min(rounds * training * _MARGIN + _PLANNING_SECONDS, self.seconds * _MOST_RESERVED)
        return self.end - reserve - self._searched

    def _full_training_seconds(self, trial: Trial) -> float:
        """A confirmation trains each step once, whatever this trial had to repeat."""
        if trial.step and trial.steps_spent > trial.step:
            return trial.seconds * trial.step / trial.steps_spent
        return trial.seconds
