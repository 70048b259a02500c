"""When workers would wait too long for points that are chosen one at a time."""

from __future__ import annotations

from besom.state.trials import Trial

_SUGGESTION_SECONDS = 0.015  # about what `bayes` takes
_BEARABLE_WAIT = 0.01  # as a share of a trial's time
_SMALLEST_BATCH, _LARGEST_BATCH = 12, 512
_MEMORY = 100  # attempts


class BatchSizer:
    """Points of a batch are chosen with less care, so there is none while the searcher keeps up or trials are long."""

    def __init__(self, cells: int) -> None:
        self._cells = cells
        self._seen, self._usual_seconds = 0, 0.0

    def see(self, trial: Trial) -> None:
        """After an attempt of the trial has ended."""
        self._seen += 1
        self._usual_seconds += (trial.seconds - self._usual_seconds) / min(self._seen, _MEMORY)

    def batch(self, idle_workers: int) -> int:
        if idle_workers < _SMALLEST_BATCH or idle_workers * _SUGGESTION_SECONDS < _BEARABLE_WAIT * self._usual_seconds:
            return 1
        # Before any attempt has ended there is usually no model, and suggestions are quick.
        return min(max(idle_workers // self._cells, _SMALLEST_BATCH), _LARGEST_BATCH) if self._seen else 1
