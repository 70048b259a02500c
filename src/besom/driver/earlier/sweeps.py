"""The results of another besom sweep, or those that a new `version` has set aside in this one."""

from __future__ import annotations

import math

from msgspec.structs import replace

from besom.common.hashing import exact_text
from besom.common.trees import flatten, is_within
from besom.driver.earlier.rows import Reading, Row, bounded_metrics, match_names, match_objectives, wanted_paths
from besom.spec.sweep import Spec
from besom.state.attempts import Objective
from besom.state.events import Definition
from besom.state.measures import SECONDS, bounded_value
from besom.state.scoring import aggregate, value_of
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration, Trial


def read_sweep(state: SweepState, spec: Spec, is_own: bool = False) -> Reading:
    """Return a sweep's results, a configuration to a row.

    Args:
        state: The earlier sweep.
        spec: The sweep that is to learn.
        is_own: Whether the two are the same, so that only the results of other versions are earlier ones.
    """
    reading = Reading()
    configurations = []
    for configuration in state.configurations:
        if configuration.confirms or (is_own and configuration.version == spec.settings.version):
            continue
        if configuration.aside and configuration.version != state.definition.version and not is_own:
            reading.left_out["it is of an earlier version of that sweep"] += 1
        elif not is_own and (path := _changed_constant(configuration)):
            reading.left_out[f"that sweep set it aside when {path} changed"] += 1
        elif configuration.parent:
            reading.left_out["it is a clone, whose result is its ancestors' work too"] += 1
        else:
            configurations.append(configuration)
    if is_own and not configurations:
        reading.remarks.append("it is this sweep, in which no `version` has set results aside yet")
    metrics = {name: None for each in configurations for trial in each.trials for name in trial.curves}
    if not metrics:
        reading.left_out.update("it has no result" for _ in configurations)
        return reading

    definition = state.definition
    window = definition.objectives[0].window if definition.objectives else 1
    objectives = match_objectives(spec, metrics, definition.objectives, reading)
    objectives = [replace(objective, window=window) for objective in objectives]
    paths = {path for each in configurations for path in flatten(each.used_params)}
    reading.names = match_names(wanted_paths(spec), paths)
    lengths: dict[str, float] = {}
    for configuration in configurations:
        group = _group_of(configuration)
        lengths[group] = max([lengths.get(group, 0.0), *(trial.step or 0 for trial in configuration.trials)])
    for configuration in configurations:
        row = _row_of(configuration, definition, objectives, lengths[_group_of(configuration)], spec)
        if isinstance(row, str):
            reading.left_out[row] += 1
        else:
            reading.rows.append(row)
    return reading


def _changed_constant(configuration: Configuration) -> str:
    """Return the fixed parameter whose edit set a configuration aside. Its loss is not comparable with the others."""
    path = configuration.changed_param
    return "" if path and any(is_within(path, own) for own in flatten(configuration.searched)) else path


def _group_of(configuration: Configuration) -> str:
    return exact_text([configuration.version, configuration.cell])


def _row_of(
    configuration: Configuration, definition: Definition, objectives: list[Objective], length: float, spec: Spec
) -> Row | str:
    """Return a configuration's result, or the reason why it has none."""
    trials = [trial for trial in configuration.trials if not trial.cancelled]
    reps = [trial for trial in trials if trial.status == "done"]
    progress = 1.0
    if not reps:
        reps = [trial for trial in trials if trial.status in ("stopped", "paused") and trial.step and trial.step > 0]
        progress = min((trial.step or 0 for trial in reps), default=0.0) / (length or 1.0)
    if not reps:
        if not trials:
            return "it was cancelled"
        return "it failed" if any(trial.status == "failed" for trial in trials) else "it has no result"
    losses = []
    for objective in objectives:
        values = [value for trial in reps if (value := value_of(trial, objective, definition.score)) is not None]
        if not values:
            return f"it did not report {objective.name}"
        is_finite = all(map(math.isfinite, values))
        losses.append(objective.loss(aggregate(values, definition.aggregate)) if is_finite else math.nan)
    metrics = {name: _measured(reps, name, definition, progress) for name in bounded_metrics(spec)}
    return Row(configuration.used_params, losses, metrics, _group_of(configuration), progress)


def _measured(reps: list[Trial], name: str, definition: Definition, progress: float) -> float | None:
    found = (bounded_value(trial, name, definition) for trial in reps)
    values = [value for value in found if value is not None and math.isfinite(value)]
    return aggregate(values, "mean") / (progress if name == SECONDS else 1.0) if values else None
