"""Choosing how many points to ask a searcher for at once, so that workers do not wait for it."""

from __future__ import annotations

from besom.state.trials import Trial

_SUGGESTION_SECONDS = 0.015  # about what `bayes` takes
_ACCEPTABLE_WAIT = 0.01  # as a share of a trial's time
_SOON_IDLE = 0.05  # of the busy workers. With that many results still to come, a batch loses little by not waiting
_SMALLEST_BATCH = 12
_LARGEST_BATCH = 512
_AVERAGED_ATTEMPTS = 100


class BatchSizer:
    """Sizes the batches of suggestions from the number of idle workers and the length of a trial.

    The points of a batch are chosen with less care, so the size is 1 while the searcher keeps up or trials are long.

    Args:
        cells: The number of cells, among which the workers are shared.
    """

    def __init__(self, cells: int) -> None:
        self._cells = cells
        self._attempts = 0
        self._mean_seconds = 0.0

    def observe(self, trial: Trial) -> None:
        """Update the moving average of a trial's time, after one of its attempts has ended."""
        self._attempts += 1
        self._mean_seconds += (trial.seconds - self._mean_seconds) / min(self._attempts, _AVERAGED_ATTEMPTS)

    def batch_size(self, idle_workers: int, busy_workers: int = 0) -> int:
        """Return how many points a cell's searcher should be asked for."""
        if not self._attempts:  # there is usually no model yet, and suggestions are quick
            return 1
        wait_seconds = idle_workers * _SUGGESTION_SECONDS
        if idle_workers < _SMALLEST_BATCH or wait_seconds < _ACCEPTABLE_WAIT * self._mean_seconds:
            return 1
        wanted = max(idle_workers, int(_SOON_IDLE * busy_workers))
        return min(max(wanted // self._cells, _SMALLEST_BATCH), _LARGEST_BATCH)
