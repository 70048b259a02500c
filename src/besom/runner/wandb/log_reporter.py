"""What a script logs to wandb, as its trial's reports."""

from __future__ import annotations

import math
from _thread import RLock
from typing import Any

from besom.common.trees import is_number
from besom.runner.context import Stop
from besom.runner.reporter import Reporter
from besom.store.attempt_files import AttemptReader


class LogReporter:
    def __init__(self, reporter: Reporter) -> None:
        job = reporter.job
        self._reporter, self._lead = reporter, AttemptReader(job.lead)
        self._objective = job.objectives[0].name if job.objectives else ""
        self._counts_values = bool(job.wandb and job.wandb.counts_values)
        self._row: float = 0  # W&B's step, at which the next log stands
        self._shift = 1  # besom counts from 1, until the script gives a step
        self._step: float = job.step or 0
        self._scored_row: float | None = None
        self._lock = RLock()

    def __call__(self, message: dict[str, Any]) -> bool:
        """Returns whether the script is to stop."""
        with self._lock:
            if message["rank"]:
                return self._has_lead_stopped()
            metrics = message["metrics"]
            self._derive_objective(metrics)
            if message["kind"] == "log":
                self._place(metrics, message["step"], message["commit"])
            try:
                if metrics:
                    self._reporter.report(metrics, self._step, None, leads=message["ranks"] > 1)
            except Stop:
                return True
            return self._reporter.ended

    def _has_lead_stopped(self) -> bool:
        """Without waiting: an unedited script's ranks need not log alike, and might then wait for each other."""
        self._lead.read()
        return any(verdict.stop for verdict in self._lead.verdicts)

    def _derive_objective(self, metrics: dict[str, Any]) -> None:
        """With define_metric("loss", summary="min"), a sweep names its metric loss.min."""
        name, _, summary = self._objective.rpartition(".")
        if summary in ("min", "max", "best") and name in metrics:
            metrics.setdefault(self._objective, metrics[name])

    def _place(self, metrics: dict[str, Any], step: float | None, commit: bool) -> None:
        if step is not None:
            self._row, self._shift = max(self._row, step), 0
        value = metrics.get(self._objective, math.nan)
        # What a script logs after max_step, such as its test results, takes a new row without being more training.
        is_after_training = step is None and self._objective not in metrics and self._reporter.last_step is not None
        if not self._counts_values and not is_after_training:
            place = self._row + self._shift
            self._step = max(place, self._step) if step is None else place
        elif self._counts_values and is_number(value) and math.isfinite(value) and self._row != self._scored_row:
            self._step, self._scored_row = self._step + 1, self._row
        if commit:
            self._row += 1
