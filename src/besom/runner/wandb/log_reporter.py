"""What a script logs to wandb, as its trial's reports."""

from __future__ import annotations

import math
from _thread import RLock
from typing import Any

from besom.common.trees import is_number
from besom.runner.reporter import Reporter
from besom.runner.stop import Stop
from besom.store.attempt_files import AttemptReader


class LogReporter:
    """Turns the messages of the wandb hook into reports, and W&B's row numbers into steps."""

    def __init__(self, reporter: Reporter) -> None:
        job = reporter.job
        self._reporter = reporter
        self._leader = AttemptReader(job.lead)
        self._objective = job.objectives[0].name if job.objectives else ""
        self._counts_values = bool(job.wandb and job.wandb.counts_values)
        self._row: float = 0  # W&B's step, at which the next log stands
        self._step_offset = 1  # besom counts from 1, until the script gives a step
        self._step: float = job.step or 0
        self._scored_row: float | None = None
        self._lock = RLock()

    def __call__(self, message: dict[str, Any]) -> bool:
        """Report one message, and return whether the script is to stop."""
        with self._lock:
            if message["rank"]:
                return self._has_leader_stopped()
            metrics = message["metrics"]
            self._derive_objective(metrics)
            if message["kind"] == "log":
                self._advance_step(metrics, message["step"], message["commit"])
            try:
                if metrics:
                    self._reporter.report(metrics, self._step, save=None, is_leader=message["ranks"] > 1)
            except Stop:
                return True
            return self._reporter.ended

    def _has_leader_stopped(self) -> bool:
        """Look without waiting: an unedited script's ranks need not log alike, and might wait for each other."""
        self._leader.read()
        return self._leader.has_stopped_ranks()

    def _derive_objective(self, metrics: dict[str, Any]) -> None:
        """With define_metric("loss", summary="min"), a sweep names its metric loss.min."""
        name, _, summary = self._objective.rpartition(".")
        if summary in ("min", "max", "best") and name in metrics:
            metrics.setdefault(self._objective, metrics[name])

    def _advance_step(self, metrics: dict[str, Any], step: float | None, commit: bool) -> None:
        if step is not None:
            self._row = max(self._row, step)
            self._step_offset = 0
        value = metrics.get(self._objective, math.nan)
        # What a script logs after max_step, such as its test results, takes a new row without being more training.
        is_after_training = step is None and self._objective not in metrics and self._reporter.last_step is not None
        if not self._counts_values and not is_after_training:
            row_step = self._row + self._step_offset
            self._step = max(row_step, self._step) if step is None else row_step
        elif self._counts_values and is_number(value) and math.isfinite(value) and self._row != self._scored_row:
            self._step = self._step + 1
            self._scored_row = self._row
        if commit:
            self._row += 1
