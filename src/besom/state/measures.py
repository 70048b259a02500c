"""What a trial cost, and whether a configuration keeps the sweep's bounds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

from besom.state.attempts import passed
from besom.state.curves import Curve
from besom.state.events import Bound, Definition
from besom.state.trials import Trial

#: The metric that besom measures itself, unless the trial reports it.
SECONDS = "seconds"


def cost_of(trial: Trial, metric: str) -> float | None:
    """Return what a trial has cost so far, with its `discarded_costs`; None if that is not known."""
    reported = reported_cost(trial, metric)
    if trial.discarded_costs and metric in trial.discarded_costs:
        return trial.discarded_costs[metric] + (reported or 0.0)
    return trial.seconds if reported is None and metric == SECONDS else reported


def reported_cost(trial: Trial, metric: str) -> float | None:
    """Return the cost that a trial's curve holds, or None if it holds no number from 0 up.

    The metric is a running total. Where it falls, a resumed attempt has begun to count from 0 again. If it falls more
    often than the trial was resumed, it is no total, and each report is the cost since the one before.
    """
    curve = trial.curves.get(metric)
    amounts = [value for value in curve.values if 0 <= value < math.inf] if curve else []
    if not amounts:
        return None
    totals_before_falls = [before for before, after in pairwise(amounts) if after < before]
    if len(totals_before_falls) >= max(trial.attempts, 1):
        return sum(amounts)
    inherited = inherited_cost(trial, metric)
    return sum(totals_before_falls) + amounts[-1] - (inherited if inherited <= amounts[0] else 0.0)


def inherited_cost(trial: Trial, metric: str) -> float:
    """Return the parent's running total, from which a clone's may go on. It has been counted already."""
    parent = trial.configuration.parent
    curve = parent.trials[0].curves.get(metric) if parent and parent.trials else None
    inherited = value_as_of(curve, trial.origin.step) if curve and trial.origin else None
    return inherited if inherited is not None and 0 <= inherited < math.inf else 0.0


def training_cost(trial: Trial, metric: str) -> float | None:
    """Return what it takes to train as far as a trial has, without the steps that it had to repeat."""
    cost = reported_cost(trial, metric)
    if cost is not None or metric != SECONDS:
        return cost
    if trial.step and trial.steps_spent > trial.step:
        return trial.seconds * trial.step / trial.steps_spent
    return trial.seconds


def value_as_of(curve: Curve, step: float) -> float | None:
    """Return a curve's latest value up to a step, or None if it begins later."""
    earlier = (index for index in reversed(range(len(curve.steps))) if not passed(curve.steps[index], step))
    return next((curve.values[index] for index in earlier), None)


def bounded_value(trial: Trial, metric: str, definition: Definition) -> float | None:
    """Return the value of a trial that a bound is held against, or None if it has not reported the metric.

    It is that of the report which earned the score, so that it describes the checkpoint that would win. A metric that
    was first reported later, as latency may be after the training, counts with its last value.
    """
    if metric == SECONDS:
        return training_cost(trial, metric) if trial.attempts else None
    curve = trial.curves.get(metric)
    if curve is None:
        return None
    for objective in definition.objectives:
        if objective.name == metric:
            return curve.score(objective, definition.score)
    scored = trial.curves.get(definition.objectives[0].name) if definition.objectives else None
    if scored is None or definition.score == "last":
        return curve.last_value
    value = value_as_of(curve, scored.scored_step(definition.objectives[0], definition.score))
    return curve.last_value if value is None else value


def check_bounds(
    bounds: Sequence[Bound], values: Sequence[float | None], is_fully_trained: bool
) -> tuple[bool | None, float]:
    """Return whether the values keep their bounds, or None if that is not known; and how far they are from it.

    Args:
        bounds: The sweep's bounds.
        values: For each, a configuration's value, or None if it has none.
        is_fully_trained: Whether the training is whole. If not, its seconds so far cannot show that it is quick enough.
    """
    is_broken = False
    is_known = True
    excess = 0.0
    for bound, value in zip(bounds, values, strict=True):
        if value is None:
            is_known = False
        elif not bound.holds(value):
            is_broken = True
            excess += bound.excess(value)
        elif bound.metric == SECONDS and not is_fully_trained:
            is_known = False
    if is_broken:
        return False, excess
    return (True, 0.0) if is_known else (None, math.inf)
