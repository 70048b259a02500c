"""Configurations as a schedule sees them: one curve each, aggregated over the reps."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from besom.engine.early_bounds import BREAKS
from besom.engine.rung_control import is_due
from besom.schedule.protocol import Run
from besom.search.protocol import History
from besom.state.attempts import Objective, least_reaching, passed
from besom.state.events import Definition
from besom.state.scoring import aggregate, is_feasible
from besom.state.trials import UNFINISHED, Configuration, Trial
from besom.state.windows import window_mean

LIVE = ("training", "due", "held")  # the statuses of a run that may train on


def _losses(trial: Trial, objective: Objective, rule: str) -> list[float]:
    """Return the trial's loss at each of its reports of an objective, as the sweep's `score` reads it."""
    curve = trial.curves[objective.name]
    window = objective.window
    values: Sequence[float] = curve.values
    if window > 1:
        last = len(values) - 1 - curve.ends_in_repeat()
        values = [window_mean(curve.values, min(end, last), window) for end in range(len(values))]
    sign = objective.loss(1.0)
    losses = [sign * value if math.isfinite(value) else math.inf for value in values]
    if rule != "best":
        return losses
    # The mean of fewer reports than a window stands in only until there is a full one.
    bests = [*losses[: window - 1], *accumulate(losses[window - 1 :], min)]
    # An earlier best must not hide that a trial has diverged since, lest it be continued or cloned.
    pairs = zip(losses, bests, strict=True)
    return [loss if loss == math.inf and trial.status != "done" else best for loss, best in pairs]


def _curve(reps: list[Trial], definition: Definition) -> tuple[list[float], list[float]]:
    """Return the steps, and the losses of the first objective there, aggregated over the reps."""
    objective = definition.objectives[0]
    name = objective.name
    if len(reps) == 1 and name in reps[0].curves:
        return reps[0].curves[name].steps.tolist(), _losses(reps[0], objective, definition.score)
    unfinished = [trial for trial in reps if trial.status != "done"]
    if not reps or any(name not in trial.curves for trial in reps):
        return [], []
    # The slowest rep sets the steps. One that ended sooner by itself stays at its last loss.
    if unfinished:
        pace = min(unfinished, key=lambda trial: trial.curves[name].steps[-1])
    else:
        pace = max(reps, key=lambda trial: trial.curves[name].steps[-1])
    steps = pace.curves[name].steps.tolist()
    columns = []
    for trial in reps:
        own = trial.curves[name].steps
        losses = _losses(trial, objective, definition.score)
        firsts = (bisect_left(own, least_reaching(step)) for step in steps)
        columns.append([losses[min(index, len(losses) - 1)] for index in firsts])
    return steps, _aggregated(columns, definition)


def _further_curve(reps: list[Trial], objective: Objective, steps: list[float], definition: Definition) -> list[float]:
    """Return another objective's latest loss as of each step, which is infinite before its first report."""
    columns = []
    for trial in reps:
        curve = trial.curves.get(objective.name)
        losses = [math.inf, *(_losses(trial, objective, definition.score) if curve else ())]
        own = curve.steps if curve else ()
        counts = (bisect_left(own, True, key=lambda at, mark=step: passed(at, mark)) for step in steps)
        columns.append([losses[count] for count in counts])
    return _aggregated(columns, definition)


def _aggregated(columns: list[list[float]], definition: Definition) -> list[float]:
    rows = zip(*columns, strict=True)
    return [math.inf if math.inf in row else aggregate(row, definition.aggregate) for row in rows]


def _is_infeasible(configuration: Configuration, status: str, definition: Definition) -> bool:
    if not definition.require:
        return False
    is_final = status == "done" or (configuration.stop is not None and configuration.stop.reason.startswith(BREAKS))
    return is_final and is_feasible(configuration, definition) is False


def _status(configuration: Configuration, definition: Definition) -> Any:
    """To a schedule, a cancelled configuration has failed: it ranks last, and is never continued."""
    reps = configuration.wanted_reps
    if configuration.stop:
        return "stopped"
    if any(trial.status in UNFINISHED for trial in reps):
        if configuration.held:
            return "held"
        return "due" if is_due(configuration, definition.objectives) else "training"
    states = {trial.state for trial in reps}
    return "done" if "done" in states and "diverged" not in states else "failed"


def is_decided(configurations: Iterable[Configuration], definition: Definition) -> bool:
    """Return whether they have all ended, and a feasible one is done. Unlike `run_of`, it needs no whole curves."""
    has_winner = False
    for configuration in configurations:
        status = _status(configuration, definition)
        if status in LIVE:
            return False
        if status == "done" and not has_winner:
            has_winner = not _is_infeasible(configuration, status, definition)
    return has_winner


def run_of(
    configuration: Configuration, point: tuple[float, ...], values: dict[str, Any], definition: Definition
) -> Run:
    """Return what a schedule may know of a configuration, whose searched `values` lie at `point` of the unit cube."""
    reps = configuration.wanted_reps or configuration.reps
    saved = []
    counted = []
    any_saves = False
    any_ran_without_saving = False
    restarts = False
    for trial in reps:
        if trial.checkpoints:
            saved.append(trial.checkpoints[-1].step)
        if trial.state != "failed":
            counted.append(trial)
        if trial.saves:
            any_saves = True
        else:
            any_ran_without_saving |= trial.attempts > 0
            restarts |= configuration.held or trial.status == "paused"
    steps, losses = _curve(counted, definition)
    status = _status(configuration, definition)
    return Run(
        number=configuration.number,
        status=status,
        until=configuration.until,
        group=configuration.group,
        steps=steps,
        losses=losses,
        resumable=any_saves and not any_ran_without_saving,
        checkpoint_step=min(saved) if saved and len(saved) == len(reps) else None,
        point=point,
        values=values,
        parent=configuration.parent.number if configuration.parent else None,
        restarts=restarts,
        memo=configuration.schedule_memo,
        first_step=reps[0].origin.step if reps and reps[0].origin else 0.0,
        more_losses=[_further_curve(counted, each, steps, definition) for each in definition.objectives[1:]],
        infeasible=_is_infeasible(configuration, status, definition),
    )


def history_at(runs: Sequence[Run], mark: float, parameters: int) -> History:
    """Return a searcher's history as of the step `mark`.

    It holds the runs that reached the step, with their losses there; those that failed; and, as pending, those in
    training.
    """
    rows = []
    for run in runs:
        loss = math.inf if run.broken else run.loss_at(mark)
        if loss is not None or run.status == "training":
            rows.append((*run.point, math.nan if loss is None else loss))
    table = np.array(rows, float).reshape(-1, parameters + 1)
    return History(
        points=table[:, :-1],
        losses=table[:, -1:],
        variances=np.full((len(rows), 1), np.nan),
        progress=np.ones(len(rows)),
    )
