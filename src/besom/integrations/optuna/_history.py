"""A study's trials as the history that a searcher learns from."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from optuna.study import StudyDirection
from optuna.trial import TrialState

from besom.integrations.optuna._space import StudySpace
from besom.search.protocol import History


def history_of(
    trials: Sequence[Any],
    directions: Sequence[Any],
    space: StudySpace,
    proposed: Mapping[int, Mapping[str, float]],
    memo: Any,
) -> History:
    """Return the trials that lie in a space, with their results.

    Args:
        trials: The trials that have started, oldest first.
        directions: Those of the study.
        space: The present space.
        proposed: By their numbers, the coordinates chosen for running trials, which may not have asked for them yet.
        memo: The searcher's latest memo.
    """
    signs = [-1.0 if direction == StudyDirection.MAXIMIZE else 1.0 for direction in directions]
    longest = max((trial.last_step or 0 for trial in trials), default=0)
    rows = []
    for trial in trials:
        point = space.point(trial)
        if point is None:
            continue
        if trial.state == TrialState.RUNNING:
            planned = proposed.get(trial.number, {})
            columns = zip(space.dimensions, point, strict=True)
            point = [planned.get(name, unit) if math.isnan(unit) else unit for name, unit in columns]
        if not all(map(math.isnan, point)):
            progress = 1.0
            if trial.state == TrialState.PRUNED and trial.last_step is not None:
                progress = min((trial.last_step + 1) / (longest + 1), 0.99)
            rows.append([*point, *_losses(trial, signs), progress])
    table = np.array(rows, float).reshape(-1, len(space.dimensions) + len(signs) + 1)
    losses = table[:, len(space.dimensions) : -1]
    return History(
        points=table[:, : len(space.dimensions)],
        losses=losses,
        variances=np.full(losses.shape, np.nan),
        progress=table[:, -1],
        memo=memo,
    )


def _losses(trial: Any, signs: Sequence[float]) -> list[float]:
    """NaN while it runs, and infinity if it failed, broke a constraint or was pruned before any report."""
    if trial.state == TrialState.RUNNING:
        return [math.nan] * len(signs)
    values = trial.values if trial.state == TrialState.COMPLETE else None
    if trial.state == TrialState.PRUNED and trial.last_step is not None and len(signs) == 1:
        values = [trial.intermediate_values[trial.last_step]]
    is_feasible = all(value <= 0 for value in getattr(trial, "constraints", {}).values())  # Optuna 5 has them
    if values is None or not is_feasible or not all(map(math.isfinite, values)):
        return [math.inf] * len(signs)
    return [sign * value for sign, value in zip(signs, values, strict=True)]
