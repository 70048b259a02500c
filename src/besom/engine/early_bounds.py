"""Telling from part of a training that a configuration will break a bound."""

from __future__ import annotations

import math
from statistics import median

from besom.state.events import Bound, Definition
from besom.state.measures import SECONDS, check_bounds
from besom.state.scoring import score_of
from besom.state.trials import Configuration

#: Begins the reason of such a stop.
BREAKS = "it breaks "
_MIN_TRAININGS = 3
_STEADY = 0.02  # the share of its value by which a metric that does not depend on training may seem to improve


class EarlyBounds:
    """Learns which bounded metrics stay as they are while a population trains, as latency and memory do.

    A bound on a metric that improves, such as accuracy, says nothing until the end.
    """

    def __init__(self) -> None:
        # For each bound and configuration, by what share of its first value the metric has improved since.
        self._gains: dict[Bound, dict[Configuration, float]] = {}

    def observe(self, configuration: Configuration, definition: Definition) -> None:
        """Take in a configuration's reports so far."""
        for bound in definition.require:
            gains = self._gains.setdefault(bound, {})
            gains.pop(configuration, None)
            curve = next(
                (trial.curves[bound.metric] for trial in configuration.reps if bound.metric in trial.curves), None
            )
            if curve and curve.steps[0] < curve.steps[-1]:
                first = curve.values[0]
                last = curve.values[-1]
                gain = bound.sign * (first - last) / (max(abs(first), abs(last)) or 1.0)
                if math.isfinite(gain):
                    gains[configuration] = gain

    def reason_to_stop(self, configuration: Configuration, definition: Definition) -> str | None:
        """Return why a configuration cannot become feasible, or None if it may."""
        if not definition.require:
            return None
        score = score_of(configuration, definition)
        for bound, value in zip(definition.require, score.bounded, strict=True):
            if value is None or not math.isfinite(value) or bound.holds(value):
                continue
            so_far = f"{BREAKS}{bound}, with {value:.6g}"
            if bound.metric == SECONDS and bound.sign > 0:
                return f"{so_far} already"
            gains = self._gains.get(bound, {}).values()
            is_steady = len(gains) >= _MIN_TRAININGS and median(gains) <= _STEADY
            needed = abs(value - bound.limit) / (max(abs(value), abs(bound.limit)) or 1.0)
            if is_steady and needed > max(gains):
                return f"{so_far}, and training has not improved that so much in any of {len(gains)} configurations"
        return None


def feasible_at_this_pace(configuration: Configuration, definition: Definition, max_step: float) -> bool | None:
    """Return whether it keeps the bounds if its metrics stay, and its seconds go on, as they are. None if unknown."""
    step = min((trial.step or 0 for trial in configuration.reps), default=0)
    scale = max_step / step if step > 0 and math.isfinite(max_step) else 1.0
    checked = zip(definition.require, score_of(configuration, definition).bounded, strict=True)
    values = [value * scale if value and bound.metric == SECONDS else value for bound, value in checked]
    feasible, _ = check_bounds(definition.require, values, is_fully_trained=True)
    return feasible


def broke_a_bound_late(configuration: Configuration, definition: Definition) -> bool:
    """Return whether its first reports kept every bound that it has broken since, as a metric that grows may."""
    checked = zip(definition.require, score_of(configuration, definition).bounded, strict=True)
    broken = [bound for bound, value in checked if value is not None and not bound.holds(value)]
    kept_at_first = (
        bound.metric in trial.curves and bound.holds(trial.curves[bound.metric].values[0])
        for bound in broken
        for trial in configuration.reps
    )
    return bool(broken) and all(kept_at_first)
