"""The metrics that a table of configurations shows beside their scores."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from besom.common.trees import MISSING, is_number
from besom.state.events import Definition
from besom.state.scoring import aggregate, scored_metrics
from besom.state.trials import Configuration, Trial


class AggregatedMetrics:
    """The metrics of a table's configurations, from the step of each score and aggregated over the reps."""

    def __init__(self, configurations: Sequence[Configuration], definition: Definition) -> None:
        self._configurations = configurations
        self._definition = definition
        self._scored: dict[Trial, dict[str, Any]] = {}
        self._shows_last: dict[str, bool] = {}

    def shows_last(self, name: str) -> bool:
        """Whether the whole column shows last values, since some trial has none from the step of its score."""
        if name not in self._shows_last:
            trials = (trial for each in self._configurations for trial in each.reps if trial.state != "failed")
            is_missing = (name in trial.metrics and name not in self._scored_metrics(trial) for trial in trials)
            self._shows_last[name] = self._definition.score == "best" and any(is_missing)
        return self._shows_last[name]

    def value(self, row: int, name: str) -> Any:
        """Return one row's value of a metric, or MISSING."""
        values = []
        for trial in self._configurations[row].reps:
            if trial.state == "failed":
                continue
            metrics = trial.metrics if self.shows_last(name) else self._scored_metrics(trial)
            if name in metrics:
                values.append(metrics[name])
        if len(values) > 1 and all(is_number(value) and math.isfinite(value) for value in values):
            return aggregate(values, self._definition.aggregate)
        return values[0] if values else MISSING

    def _scored_metrics(self, trial: Trial) -> dict[str, Any]:
        if trial not in self._scored:
            self._scored[trial] = scored_metrics(trial, self._definition)
        return self._scored[trial]
