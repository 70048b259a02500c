"""What a cell has spent of `budget.steps`, and what its trials under way may still spend."""

from __future__ import annotations

from besom.state.trials import Configuration


class StepAccount:
    """Totals a cell's steps of training, a configuration at a time.

    Args:
        max_step: The length of a full training, if a schedule gives one.
    """

    def __init__(self, max_step: float | None) -> None:
        self._max_step = max_step
        self._active: dict[Configuration, None] = {}  # whose steps may still grow
        self._spent: dict[Configuration, float] = {}
        self._spent_total = 0.0
        self._longest_trial = 0.0

    def mark_changed(self, configuration: Configuration) -> None:
        """Note that a configuration's trials have changed."""
        self._active[configuration] = None

    def spent_and_promised(self) -> tuple[float, float]:
        """Return the steps that the cell has trained, and those that its trials under way may still train."""
        unfinished = []
        for configuration in list(self._active):
            spent = [trial.steps_spent for trial in configuration.trials]
            self._spent_total += sum(spent) - self._spent.get(configuration, 0.0)
            self._spent[configuration] = sum(spent)
            self._longest_trial = max([self._longest_trial, *spent])
            under_way = [trial for trial in configuration.reps if trial.status in ("queued", "running")]
            unfinished += under_way
            if not under_way:
                del self._active[configuration]
        end = self._max_step or max(self._longest_trial, 1.0)
        limits = (end if trial.configuration.until is None else trial.configuration.until for trial in unfinished)
        promised = sum(max(limit - (trial.step or 0), 0) for trial, limit in zip(unfinished, limits, strict=True))
        return self._spent_total, promised
