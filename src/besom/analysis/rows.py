"""Trials and configurations as the records that users get, in Python and as JSON."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from besom.analysis.listing import Listing, ListingHeader, ScoreValue, TrialResult, pack
from besom.analysis.ranking import Ranked, best_rep, is_tied, mixed_revisions
from besom.analysis.uncertainty import Interval, interval
from besom.common.garbage import uncollected
from besom.common.trees import flatten, with_value
from besom.common.units import tidy
from besom.state.events import Definition
from besom.state.scoring import error_of, scored_checkpoint, value_of
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.store.checkpoints import whole_path

_BATCH = 1000


@dataclass(frozen=True)
class ConfigurationResult:
    cell: dict[str, Any]
    params: dict[str, Any]
    score: ScoreValue
    n: int
    spread: ScoreValue
    interval: Interval | None  # 95%, of the first objective
    tied: bool | None  # whether it cannot be told from the best
    state: str  # confirmed, complete, partial, stopped, unfinished, failed or diverged
    step: float | None
    checkpoint: Path | None
    trials: list[str]  # the one whose step and checkpoint these are comes first
    schedule: list[dict[str, Any]] | None  # for a clone: the params that held from each step on


def _score(values: Iterable[float | None], definition: Definition) -> ScoreValue:
    known = [None if value is None or math.isnan(value) else value for value in values]
    if len(known) > 1:
        return {objective.name: value for objective, value in zip(definition.objectives, known, strict=True)}
    return known[0] if known else None


def flat_params(trial: Trial) -> dict[str, Any]:
    """With its seed."""
    params, seed_param = trial.configuration.params, trial.configuration.seed_param
    return flatten(with_value(params, seed_param, trial.seed) if seed_param else params)


def trial_score(trial: Trial, definition: Definition) -> ScoreValue:
    return _score([value_of(trial, each, definition.score) for each in definition.objectives], definition)


class _Lister:
    def __init__(self, state: SweepState, root: Path | None) -> None:
        definition = self._definition = state.definition
        warning, place = mixed_revisions(state) or "", str(root) if root else None
        self.heading = ListingHeader(definition.seed_param, state.began, warning, definition.tags, [(None, {})], place)
        self._codes = {id(None): 0}

    def __call__(self, trial: Trial) -> TrialResult:
        configuration, definition, code = trial.configuration, self._definition, trial.code
        if code and id(code) not in self._codes:
            self._codes[id(code)] = len(self.heading.codes)
            self.heading.codes.append((code.revision, code.versions))
        stop = configuration.stop if trial.status == "stopped" else None
        return TrialResult(
            id=trial.id,
            name=trial.name,
            state=trial.state,
            params=flat_params(trial),
            rep=trial.rep,
            seed=trial.seed,
            step=tidy(trial.step),
            metrics=trial.metrics.copy(),
            attempts=trial.attempts,
            parent=trial.parent,
            cell=configuration.cell.copy(),
            score=trial_score(trial, definition),
            seconds=round(trial.seconds, 3),
            error=error_of(trial, definition),
            stop={"step": stop.step, "value": stop.value, "reason": stop.reason} if stop else None,
            aside=trial.aside or None,
            confirmation=configuration.confirms is not None,
            _dir=trial.path,
            _checkpoint=scored_checkpoint(trial, definition),
            _code=self._codes[id(code)],
        )


def listing_of(state: SweepState, root: Path | None, trials: Iterable[Trial] | None = None) -> Listing:
    """By default of all its trials, set aside or not."""
    lister = _Lister(state, root)
    with uncollected():
        return Listing(lister.heading, list(map(lister, state.trials.values() if trials is None else trials)))


def packed_listing(state: SweepState, segments: list[Path]) -> bytes | None:
    """A batch at a time, so that the records of a big sweep are never all in memory."""
    lister, trials = _Lister(state, None), iter(state.trials.values())
    return pack(lister.heading, iter(lambda: list(map(lister, islice(trials, _BATCH))), []), segments)


def configuration_result(
    ranked: Ranked, best: Ranked, definition: Definition, root: Path | None
) -> ConfigurationResult:
    configuration, score = ranked
    trial = best_rep(configuration, definition)
    curve = trial.curves.get(definition.objectives[0].name) if definition.objectives else None
    step = curve.steps[curve.scored(definition.objectives[0], definition.score)] if curve and trial.step else trial.step
    return ConfigurationResult(
        cell=dict(configuration.cell),
        params=flatten(configuration.params),
        score=_score(score.values, definition),
        n=score.n,
        spread=_score(score.spreads, definition),
        interval=interval(score.values[0], score.spreads[0], score.n, definition.aggregate) if score.values else None,
        tied=is_tied(ranked, best, definition),
        state=score.standing.name.lower(),
        step=tidy(step),
        checkpoint=whole_path(root, scored_checkpoint(trial, definition)),
        trials=[trial.id, *(other.id for other in configuration.reps if other is not trial)],
        schedule=_lineage(trial) if trial.parent or definition.schedule.get("method") == "pbt" else None,
    )


def _lineage(trial: Trial) -> list[dict[str, Any]]:
    stages: list[dict[str, Any]] = []
    configuration = trial.configuration
    while True:
        first = configuration.trials[0]
        step = first.origin.step if first.origin else 0
        # A parent that had saved nothing of its own passed on its parent's state, and none of its training.
        if not stages or step < stages[-1]["step"]:
            stages.append({"step": tidy(step), "trial": first.id, "params": flatten(configuration.params)})
        if configuration.parent is None:
            return stages[::-1]
        configuration = configuration.parent


def curve_rows(trials: Iterable[Trial]) -> Iterator[dict[str, Any]]:
    for trial in trials:
        for metric, curve in trial.curves.items():
            for step, value in zip(curve.steps, curve.values, strict=True):
                shown = None if trial.step is None else tidy(step)
                yield {"id": trial.id, "name": trial.name, "metric": metric, "step": shown, "value": value}
