"""How the fold changes one trial's metrics and curves. Only `SweepState` calls these functions.

They change dicts and arrays in place, so each needs its trial paged in. Those that may be given a finished trial call
`keep_in_memory`.
"""

from __future__ import annotations

import math

from besom.state import events
from besom.state.curves import Curve
from besom.state.measures import reported_cost
from besom.state.paging import keep_in_memory
from besom.state.trials import Trial

_NUMBERS = (float, int)


def apply_report(trial: Trial, report: events.Reported) -> None:
    """Add a report to the metrics and curves of a trial that has been paged in."""
    trial.records += 1
    trial.saves |= report.saves
    step = report.step or 0
    if report.step is not None and not report.own_steps:
        trial.steps_spent += max(step - (trial.step or 0), 0)
        trial.step = step
    trial.metrics.update(report.metrics)
    if report.suggestions:
        configuration = trial.configuration
        configuration.asked = (configuration.asked or {}) | report.suggestions.values
    if report.returned:
        trial.returned = next(iter(report.metrics))
    seconds = trial.seconds + report.time - (trial.launched or 0.0)
    for name, value in report.metrics.items():
        curve = trial.curves.get(name)
        if not isinstance(value, _NUMBERS):
            if curve is None and value is not None:
                continue
            value = math.nan  # or an earlier number would pass for the last
        if curve is None:
            curve = Curve()
            trial.curves[name] = curve
        elif curve.attempt != trial.launches:  # a resumed program may repeat the step that it restored
            curve.cut(step, keep_equal=False)
        curve.attempt = trial.launches
        curve.steps.append(step)
        curve.seconds.append(seconds)
        try:
            curve.values.append(value)
        except OverflowError:
            curve.values.append(math.inf if value > 0 else -math.inf)


def inherit_metrics(clone: Trial, parent: Trial, step: float) -> None:
    """A clone that was made at the last step has nothing left to train, and is as good as its parent was."""
    for name, curve in parent.curves.items():
        earlier = [value for at, value in zip(curve.steps, curve.values, strict=True) if at <= step]
        if earlier:
            own = Curve()
            clone.curves[name] = own
            own.steps.append(step)
            own.seconds.append(0.0)
            own.values.append(earlier[-1])
            clone.metrics[name] = earlier[-1]


def rename_returned_metric(trial: Trial, definition: events.Definition) -> None:
    """A number that the function returned is the objective, whatever that is called now."""
    if len(definition.objectives) != 1:
        return
    name = definition.objectives[0].name
    if name in trial.metrics:
        return
    old_name = trial.returned
    if old_name in trial.curves and trial.curves[old_name].length == 1:
        keep_in_memory(trial)
        trial.returned = name
        trial.metrics[name] = trial.metrics.pop(old_name)
        trial.curves[name] = trial.curves.pop(old_name)


def forget_reports(trial: Trial, step: float | None) -> None:
    """Forget what was reported past a step, or with None all of it."""
    keep_in_memory(trial)
    trial.step = step
    if step is None:
        trial.metrics.clear()
        trial.curves.clear()
        return
    for name, curve in list(trial.curves.items()):
        if curve.last_step > step:
            curve.cut(step, keep_equal=True)
            if curve.values:
                trial.metrics[name] = curve.values[-1]
            else:
                del trial.curves[name], trial.metrics[name]


def rewind(trial: Trial, step: float | None, cost_metric: str) -> None:
    """Take a trial back to a step, or with None to its start. What it has cost since stays spent."""
    before = reported_cost(trial, cost_metric) or 0.0
    forget_reports(trial, step)
    discarded = before - (reported_cost(trial, cost_metric) or 0.0)
    if discarded > 0:
        costs = trial.discarded_costs or {}
        trial.discarded_costs = costs | {cost_metric: costs.get(cost_metric, 0.0) + discarded}
