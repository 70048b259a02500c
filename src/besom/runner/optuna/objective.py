"""Calling an objective with an Optuna trial, and recording what it returns or raises."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

import optuna

from besom.common.errors import InputError, brief
from besom.common.units import counted
from besom.runner import context
from besom.runner.metrics import scalar
from besom.runner.optuna.trial import VALUE, SweepTrial
from besom.runner.stop import Stop
from besom.state.attempts import PRUNED

_BY_POSITION = re.compile(rf"{VALUE}_\d+")


def as_function(objective: Callable[..., Any]) -> Callable[[dict[str, Any]], Any]:
    """Return a function that takes a trial's parameters, and runs the objective with them.

    Raises:
        InputError: The objective cannot be called with a trial alone.
    """
    try:
        inspect.signature(objective).bind(None)
    except TypeError as error:
        raise InputError(
            f"an objective takes the trial as its one argument, and this one does not ({error}); "
            "name a wrapper such as `def tune(trial): return objective(trial, X, y)`"
        ) from None

    def run(params: dict[str, Any]) -> Any:
        return _run(objective, params)

    run.__wrapped__ = objective  # type: ignore[attr-defined]
    return run


def _run(objective: Callable[..., Any], params: dict[str, Any]) -> Any:
    reporter = context.attached()
    trial = SweepTrial(reporter.job, params)
    pruned = None
    with reporter.delaying_outcome():
        try:
            result = objective(trial)
            metrics = None if trial.is_stopped else _returned_metrics(trial, result)
        except optuna.TrialPruned as error:
            pruned = " ".join(str(error).split())[:200]
        finally:
            trial.record_suggestions()
    if trial.is_stopped:
        raise Stop
    if pruned is not None:
        reporter.end("finished", f"{PRUNED}: {pruned}" if pruned else PRUNED)
        raise Stop
    return metrics


def _returned_metrics(trial: SweepTrial, result: Any) -> Any:
    """Return the objective's values by name, or a bare number if that is the sweep's one objective."""
    is_sequence = isinstance(result, Sequence) and not isinstance(result, str | bytes)
    try:
        values = [scalar(value) for value in (result if is_sequence else [result])]
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"the objective returned {brief(result)}; return a number, or a tuple of numbers") from None
    by_position = [VALUE] if len(values) == 1 else [f"{VALUE}_{index}" for index in range(len(values))]
    names = trial.objectives
    if len(names) == len(values) and not any(map(_BY_POSITION.fullmatch, names)):
        metrics = dict(zip(names, values, strict=True))
        attributes = trial.attribute_metrics
        differing = [name for name in names if name in attributes and attributes[name] != metrics[name]]
        if not differing:
            return values[0] if len(values) == 1 else metrics
        trial.rank_by_attributes(differing)
        metrics = {name: value for name, value in metrics.items() if name not in differing}
        return metrics | dict(zip(by_position, values, strict=True))
    if not {*by_position, *trial.attribute_metrics}.issuperset(names):
        raise InputError(
            f"the objective returned {counted(len(values), 'value')}, and the sweep optimizes {', '.join(names)}; "
            f"name {', '.join(by_position)} in minimize and maximize"
        )
    return dict(zip(by_position, values, strict=True))
