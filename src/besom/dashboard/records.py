"""Trials and configurations as the page gets them. frontend/src/data/wire.ts has the same shapes."""

from __future__ import annotations

import math
import os
from collections.abc import Container
from pathlib import Path
from typing import Any

from msgspec import Struct

from besom.analysis.failures import cause_of
from besom.analysis.fields import own_fields
from besom.analysis.findings import SweepAnalysis
from besom.analysis.ranking import Ranked, has_result, standing_note
from besom.analysis.rows import flat_params
from besom.common.hashing import canonical
from besom.common.trees import MISSING
from besom.dashboard.front import shown_winners
from besom.state.events import Definition
from besom.state.measures import cost_of
from besom.state.scoring import Standing, error_of, rank_key, scored_checkpoint, scored_metrics, value_of
from besom.state.trials import Configuration, Trial

_LARGEST_EXACT = 2**53  # up to which JavaScript holds every whole number


def wire_value(value: Any) -> Any:
    """Return a value as JSON from which the page gets it back exactly, or else knows that it cannot."""
    kind = type(value)
    if kind is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if kind is int:
        is_exact = abs(value) <= _LARGEST_EXACT or (value.bit_length() < 1000 and float(value) == value)
        return value if is_exact else {"opaque": str(value)}
    if kind is str or kind is bool or value is None:
        return value
    if isinstance(value, list):
        return list(map(wire_value, value))
    return {"opaque": canonical(value)}


def wire_values(values: dict[str, Any]) -> dict[str, Any]:
    """Return `wire_value` of each value of a flat table."""
    return {name: wire_value(value) for name, value in values.items()}


class AttemptRecord(Struct, array_like=True):
    """One launch of a trial. One that never ran has no start, and one that still runs has no end."""

    start: float | None
    end: float | None
    cause: str
    error: str


class TrialRecord(Struct, omit_defaults=True):
    """One trial.

    Attributes:
        fields: Its values of the names that `--where` has of besom's own.
        params: Its parameters, but for those that have the sweep's constant value.
        scores: Its score for each objective.
        reports: Changes whenever its curves do.
        dir: Its folder, unless it has none, as when it has not begun or has left nothing there.
        absent: The constants that it does not have.
        scored: Its metrics as of its score, if those are not its last.
        why: Why it failed, or was ended by its schedule or by the user.
        cause: What its failure shares with those of the same cause.
        fork: The step at which it was cloned from its parent.
        checkpoint: The step and the path of the checkpoint that earned its score, or else of its newest.
    """

    number: int
    configuration: int
    fields: dict[str, Any]
    params: dict[str, Any]
    metrics: dict[str, Any]
    scores: list[Any]
    attempts: list[AttemptRecord]
    reports: str
    dir: str | None = None
    absent: list[str] = []
    scored: dict[str, Any] | None = None
    why: str | None = None
    cause: str | None = None
    aside: str = ""
    parent: str | None = None
    fork: float | None = None
    checkpoint: tuple[float, str] | None = None
    revision: str | None = None
    cost: float | None = None


class ConfigurationRecord(Struct, omit_defaults=True):
    """One configuration.

    Attributes:
        order: Sorts the configurations, best first. None is last.
        values: Each objective, aggregated over `n` reps.
        standing: What a table says of its standing.
        counts: Whether it is a full result, which may be the best so far.
        wins: Whether it is the winner of its cell, or on the Pareto front that the page shows.
        replaced: Whether a confirmation has taken its place in the ranking.
        bounded: The value that each of the sweep's bounds is held against.
    """

    number: int
    order: tuple[float, ...]
    values: tuple[float, ...]
    n: int = 1
    standing: str = ""
    counts: bool = True
    wins: bool = False
    replaced: bool = False
    bounded: tuple[float | None, ...] = ()


def constant_params(trial: Trial, definition: Definition) -> dict[str, Any]:
    """Return the parameters of one trial that others will mostly share, and that the page therefore gets once."""
    varying = {*definition.varying, definition.seed_param}
    return {path: value for path, value in flat_params(trial).items() if path not in varying}


def trial_record(trial: Trial, definition: Definition, constants: dict[str, Any], root: Path | None) -> TrialRecord:
    """Return the record of a trial. `constants` are the sweep's, from `constant_params`, and `root` is its folder."""
    params = flat_params(trial)
    own = {}
    for path, value in params.items():
        usual = constants.get(path, MISSING)
        if type(usual) is not type(value) or usual != value:
            own[path] = wire_value(value)
    scored = scored_metrics(trial, definition)
    stop = trial.stop_event
    checkpoint = (scored_checkpoint(trial, definition) or trial.checkpoints[-1]) if trial.checkpoints else None
    if checkpoint and root and not os.path.isdir(root / checkpoint.path):  # `besom clean` writes no event
        checkpoint = None
    folder = trial.path
    # One that has just been launched is about to get its folder.
    has_folder = root is None or trial.state == "running" or os.path.isdir(f"{root}/{folder}")
    return TrialRecord(
        number=trial.number,
        configuration=trial.configuration.number,
        fields=wire_values(own_fields(trial, definition)),
        params=own,
        metrics=wire_values(trial.metrics),
        scores=[wire_value(value_of(trial, each, definition.score)) for each in definition.objectives],
        attempts=_attempts(trial),
        reports=f"{trial.launches}.{trial.records}.{trial.step}",
        dir=folder if has_folder else None,
        absent=[path for path in constants if path not in params],
        scored=None if scored is trial.metrics else wire_values(scored),
        why=error_of(trial, definition) or (stop.reason if stop else None),
        cause=cause_of(trial, definition) if trial.state == "failed" else None,
        aside=trial.aside,
        parent=trial.parent,
        fork=trial.origin.step if trial.origin else None,
        checkpoint=(checkpoint.step, checkpoint.path) if checkpoint else None,
        revision=trial.code.revision if trial.code else None,
        cost=cost_of(trial, definition.cost) if definition.cost else None,
    )


def _attempts(trial: Trial) -> list[AttemptRecord]:
    if not trial.launches:
        return []
    starts = {end: start for start, end in trial.spans}
    records = [
        AttemptRecord(starts.get(end.time), end.time, end.cause, end.error)
        if end
        else AttemptRecord(None, None, "", "")
        for end in (*trial.earlier_ends, trial.end)
    ]
    if trial.end is None and not trial.waiting:
        records[-1].start = trial.launched
    return records


def configuration_records(
    analysis: SweepAnalysis, shown: Container[Configuration] | None = None
) -> list[ConfigurationRecord]:
    """Return the record of each configuration that is not set aside; or only of those that are `shown`."""
    definition = analysis.definition
    winners = {each.configuration for each in shown_winners(analysis) if has_result(each)}

    def select(results: list[Ranked]) -> dict[Configuration, Ranked]:
        return {each.configuration: each for each in results if shown is None or each.configuration in shown}

    ranked = select(analysis.ranked)
    # A confirmation takes the place of its original in the ranking, and the page shows the trials of both.
    scored = select(analysis.planned) | ranked
    return [
        ConfigurationRecord(
            number=each.configuration.number,
            order=rank_key(each.score, definition),
            values=each.score.values,
            n=each.score.n,
            standing=standing_note(each.score),
            counts=each.score.tier <= Standing.PARTIAL and has_result(each),
            wins=each.configuration in winners,
            replaced=each.configuration not in ranked,
            bounded=each.score.bounded,
        )
        for each in scored.values()
    ]
