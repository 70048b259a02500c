"""Applying the rule for keeping checkpoints to a sweep, whose clones may still need those of their parents."""

from __future__ import annotations

from functools import cached_property

from besom.state.events import Checkpoint
from besom.state.retention import surplus_checkpoints
from besom.state.scoring import scored_checkpoint
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial

_ENDED_FOR_GOOD = ("done", "stopped")


class Retention:
    """Finds the checkpoints that the controller may delete.

    Args:
        state: The sweep.
        keep: How many checkpoints each trial keeps.
    """

    def __init__(self, state: SweepState, keep: int) -> None:
        self._state = state
        self._keep = keep

    @cached_property
    def _clones(self) -> list[Trial]:
        return [trial for trial in self._state.trials.values() if trial.origin]

    def add(self, trial: Trial) -> None:
        """Take note of a new trial, which may start from another's checkpoint."""
        if trial.origin:
            self._clones.append(trial)

    def surplus(self, trial: Trial) -> list[Checkpoint]:
        """Return the checkpoints of a trial that neither it nor a clone needs."""
        if len(trial.checkpoints) <= self._keep:
            return []
        surplus = surplus_checkpoints(
            trial.checkpoints,
            keep=self._keep,
            scored=scored_checkpoint(trial, self._state.definition),
            may_resume=trial.status not in _ENDED_FOR_GOOD,
        )
        self._clones = [clone for clone in self._clones if not clone.checkpoints and clone.state not in _ENDED_FOR_GOOD]
        origins = {clone.origin for clone in self._clones}
        return [checkpoint for checkpoint in surplus if checkpoint not in origins]
