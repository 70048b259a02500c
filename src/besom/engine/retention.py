"""Which checkpoints are no longer needed."""

from __future__ import annotations

from besom.state.events import Checkpoint
from besom.state.scoring import scored_checkpoint
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial


class Retention:
    def __init__(self, state: SweepState, keep: int) -> None:
        self._state, self._keep = state, keep
        self._heirs = {trial: None for trial in state.trials.values() if trial.origin}

    def add(self, trial: Trial) -> None:
        if trial.origin:
            self._heirs[trial] = None

    def surplus(self, trial: Trial) -> list[Checkpoint]:
        """All but `keep`: the one that earned the score, then the newest. One to resume from is kept besides."""
        if len(trial.checkpoints) <= self._keep:
            return []
        over = trial.status in ("done", "stopped")
        scored = scored_checkpoint(trial, self._state.definition)
        kept = set(list(dict.fromkeys([*filter(None, [scored]), *reversed(trial.checkpoints)]))[: self._keep])
        kept.update(() if over else trial.checkpoints[-1:])
        self._heirs = {
            heir: None for heir in self._heirs if not heir.checkpoints and heir.state not in ("done", "stopped")
        }
        kept.update(heir.origin for heir in self._heirs if heir.origin)
        return [checkpoint for checkpoint in trial.checkpoints if checkpoint not in kept]
