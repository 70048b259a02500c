"""Trials and configurations as the records that users get, in Python and as JSON."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from besom.analysis.listing import Listing, ListingHeader, ScoreValue, TrialResult, store
from besom.analysis.noise import NoiseModel
from besom.analysis.ranking import Ranked, best_rep, has_population, ranking_warning
from besom.analysis.uncertainty import Interval
from besom.common.garbage import uncollected
from besom.common.trees import flatten, with_value
from besom.common.units import tidy
from besom.state.events import Definition
from besom.state.scoring import error_of, is_feasible, scored_checkpoint, value_of
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.store.checkpoints import whole_path

_BATCH_SIZE = 1000


@dataclass(frozen=True)
class ConfigurationResult:
    """One configuration: a set of parameter values, scored over its reps.

    Attributes:
        cell: The values that tell its cell from the others.
        params: Its parameters, by dotted path.
        score: The aggregate of its reps' scores, or None if it has none. With several objectives, it is a dict by name.
        n: The number of reps in that aggregate.
        spread: The standard deviation of those reps' scores, in the shape of `score`. One rep gives None.
        interval: The 95% confidence interval of the first objective, or None with one rep.
        tied: Whether it cannot be told from the best configuration, or None if the noise is unknown.
        state: "confirmed", "complete", "partial", "stopped", "unfinished", "failed" or "diverged".
        step: The step at which its best trial earned its score.
        checkpoint: That trial's checkpoint of that step, if one was saved.
        trials: The ids of its trials, the best first.
        schedule: Under population-based training, the "step", "trial" and "params" of each stage of its training.
            Otherwise None.
        feasible: Whether it keeps every bound of `require`, as it does if there is none. None if that is not known.

    Example:
        ```python
        best = besom.load("sweep.toml").best
        print(best.params, best.score, best.checkpoint)
        ```
    """

    cell: dict[str, Any]
    params: dict[str, Any]
    score: ScoreValue
    n: int
    spread: ScoreValue
    interval: Interval | None
    tied: bool | None
    state: str
    step: float | None
    checkpoint: Path | None
    trials: list[str]
    schedule: list[dict[str, Any]] | None
    feasible: bool | None = True


def _score(values: Iterable[float | None], definition: Definition) -> ScoreValue:
    known = [None if value is None or math.isnan(value) else value for value in values]
    if len(known) > 1:
        return {objective.name: value for objective, value in zip(definition.objectives, known, strict=True)}
    return known[0] if known else None


def flat_params(trial: Trial) -> dict[str, Any]:
    """Return a trial's parameters by dotted path, with its seed among them if a parameter takes it."""
    params = trial.used_params
    seed_param = trial.configuration.seed_param
    return flatten(with_value(params, seed_param, trial.seed) if seed_param else params)


def trial_score(trial: Trial, definition: Definition) -> ScoreValue:
    """Return a trial's score; with several objectives, a dict by name."""
    return _score([value_of(trial, each, definition.score) for each in definition.objectives], definition)


class _RecordBuilder:
    """Turns trials into records, and collects the revisions that they ran in one header."""

    def __init__(self, state: SweepState, root: Path | None) -> None:
        self._definition = state.definition
        self.heading = ListingHeader(
            seed_param=state.definition.seed_param,
            began=state.began,
            warning=ranking_warning(state),
            tags=state.definition.tags,
            codes=[(None, {})],  # for the trials that have not run
            root=str(root) if root else None,
            has_bounds=bool(state.definition.require),
        )
        self._codes = {id(None): 0}  # the index in `heading.codes`, by the identity of a trial's `code`

    def __call__(self, trial: Trial) -> TrialResult:
        configuration = trial.configuration
        definition = self._definition
        code = trial.code
        if code and id(code) not in self._codes:
            self._codes[id(code)] = len(self.heading.codes)
            self.heading.codes.append((code.revision, code.versions))
        stop = trial.stop_event if trial.cancelled or trial.status == "stopped" else None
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
            feasible=is_feasible(configuration, definition),
            _dir=trial.path,
            _checkpoint=scored_checkpoint(trial, definition),
            _code=self._codes[id(code)],
        )


def listing_of(state: SweepState, root: Path | None, trials: Iterable[Trial] | None = None) -> Listing:
    """Return the records of a sweep's trials.

    Args:
        state: The sweep.
        root: Its folder, if it has one.
        trials: The trials to list. By default all are, set aside or not.
    """
    if trials is None:
        trials = state.trials.values()
    to_record = _RecordBuilder(state, root)
    with uncollected():
        return Listing(to_record.heading, list(map(to_record, trials)))


def store_listing(path: Path, state: SweepState, journal: list[tuple[str, int]]) -> None:
    """Write results.cache for a state, which the journal's files with these names and checksums gave."""
    to_record = _RecordBuilder(state, None)
    trials = iter(state.trials.values())

    def batches() -> Iterator[list[TrialResult]]:
        """Yield a batch at a time, so that the records of a big sweep are never all in memory."""
        while batch := list(map(to_record, islice(trials, _BATCH_SIZE))):
            yield batch

    store(path, to_record.heading, batches(), journal)


def configuration_result(
    ranked: Ranked, best: Ranked, noise: NoiseModel, definition: Definition, root: Path | None
) -> ConfigurationResult:
    """Return the record of a configuration.

    Args:
        ranked: The configuration and its score.
        best: The sweep's best, with which it is compared.
        noise: What the sweep's reps say about the noise.
        definition: The sweep.
        root: The sweep's folder, if it has one.
    """
    configuration, score = ranked
    trial = best_rep(configuration, definition)
    curve = trial.curves.get(definition.objectives[0].name) if definition.objectives else None
    step = trial.step
    if curve and trial.step:
        step = curve.scored_step(definition.objectives[0], definition.score)
    return ConfigurationResult(
        cell=dict(configuration.cell),
        params=flatten(configuration.used_params),
        score=_score(score.values, definition),
        n=score.n,
        spread=_score(score.spreads, definition),
        interval=noise.interval(ranked),
        tied=noise.is_tied(ranked, best),
        state=score.standing.name.lower(),
        step=tidy(step),
        checkpoint=whole_path(root, scored_checkpoint(trial, definition)),
        trials=[trial.id, *(other.id for other in configuration.reps if other is not trial)],
        schedule=_lineage(trial) if trial.parent or has_population(definition) else None,
        feasible=score.feasible,
    )


def _lineage(trial: Trial) -> list[dict[str, Any]]:
    """Return the stages of a clone's training, from its first ancestor's on."""
    stages: list[dict[str, Any]] = []
    configuration = trial.configuration
    while True:
        first = configuration.trials[0]
        step = first.origin.step if first.origin else 0
        # A parent that had saved nothing of its own passed on its parent's state, and none of its training.
        if not stages or step < stages[-1]["step"]:
            stages.append({"step": tidy(step), "trial": first.id, "params": flatten(configuration.used_params)})
        if configuration.parent is None:
            return stages[::-1]
        configuration = configuration.parent


def curve_rows(trials: Iterable[Trial]) -> Iterator[dict[str, Any]]:
    """Yield a row for each number that these trials reported."""
    for trial in trials:
        for metric, curve in trial.curves.items():
            has_steps = trial.has_steps(metric)
            for step, value in zip(curve.steps, curve.values, strict=True):
                shown = tidy(step) if has_steps else None
                yield {"id": trial.id, "name": trial.name, "metric": metric, "step": shown, "value": value}
