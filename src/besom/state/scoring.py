"""From reports to scores: of one trial, and of a configuration over its reps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from besom.common.errors import brief, nearest
from besom.state.attempts import Objective
from besom.state.events import Checkpoint, Definition
from besom.state.measures import bounded_value, check_bounds
from besom.state.retention import checkpoint_at
from besom.state.trials import UNFINISHED, Configuration, State, Trial

_MOST_NAMES_SHOWN = 20
_NO_SPREAD = (math.nan,)


def value_of(trial: Trial, objective: Objective, rule: str, mark: float | None = None) -> float | None:
    """Return a trial's score, or None if it has not reported the objective.

    Args:
        trial: The trial.
        objective: The metric to read, and the number of reports that are averaged.
        rule: Which report counts: "last" or "best".
        mark: The step as of which to score it. Defaults to now.
    """
    curve = trial.curves.get(objective.name)
    return curve.score(objective, rule, mark) if curve else None


def scored_metrics(trial: Trial, definition: Definition) -> dict[str, Any]:
    """Return a trial's metrics as of the report that counts. Under score = "best", later metrics are left out."""
    if definition.score == "last" or not definition.objectives:
        return trial.metrics
    objective = definition.objectives[0]
    scored = trial.curves.get(objective.name)
    if scored is None:
        return trial.metrics
    index = scored.scored(objective, definition.score)
    step = scored.steps[index]
    # Several reports may share a step, as all do that give none. Those are matched by their order.
    later = sum(each == step for each in scored.steps[index + 1 :])
    if step == (trial.step or 0) and not later:
        return trial.metrics
    metrics = {}
    for name, curve in trial.curves.items():
        known = [value for at, value in zip(curve.steps, curve.values, strict=True) if at <= step]
        if later and curve.steps.count(step) != scored.steps.count(step):
            continue
        if known:
            value = known[-1 - later]
            metrics[name] = type(trial.metrics[name])(value) if _was_whole(trial.metrics[name], value) else value
    return metrics


def _was_whole(latest: Any, value: float) -> bool:
    """Curves hold floats, whatever was reported."""
    return isinstance(latest, int) and value.is_integer()


def state_of(trial: Trial, definition: Definition) -> State:
    """Return a trial's status as the objectives read it: one that ended may have diverged, or lack a score."""
    if trial.cancelled:  # also while its attempt is still being ended
        return "stopped"
    if trial.status not in ("done", "stopped"):
        return "queued" if trial.waiting else trial.status
    # Under score = "best", too, a trial that was stopped at NaN has diverged.
    rule = definition.score if trial.status == "done" else "last"
    unscored = False
    for objective in definition.objectives:
        value = value_of(trial, objective, rule)
        if value is None:
            unscored = True
        elif not math.isfinite(value):
            return "diverged"
    return "failed" if unscored and trial.status == "done" else trial.status


def error_of(trial: Trial, definition: Definition) -> str | None:
    """Return why a trial failed, in one line, or None if it did not."""
    if trial.state != "failed":
        return None
    if trial.status == "failed":
        return trial.end.error if trial.end else ""
    objective = next(objective for objective in definition.objectives if objective.name not in trial.curves)
    key = "maximize" if objective.maximize else "minimize"
    if objective.name in trial.metrics:
        return f"the objective {objective.name!r} must be a number, but was {brief(trial.metrics[objective.name])}"
    if closest := nearest(objective.name, trial.metrics, cutoff=0):
        remedy = f"the nearest metric that was is {closest!r}. Correct `{key}`, or the name in your code"
        if others := sorted(trial.metrics.keys() - {closest}):
            rest = f", and {len(others) - _MOST_NAMES_SHOWN} more" if len(others) > _MOST_NAMES_SHOWN else ""
            remedy += f". The others were {', '.join(map(brief, others[:_MOST_NAMES_SHOWN]))}{rest}"
    else:
        remedy = (
            "nor was any other metric. Return it, pass it to besom.report, print it and add a [metrics] pattern, "
            "or name the file that has it in metrics_from. The trial's log has any line that could not be read"
        )
    return f"the objective {objective.name!r} was never reported; {remedy}"


def scored_checkpoint(trial: Trial, definition: Definition) -> Checkpoint | None:
    """Return the checkpoint of the report that counts, if one was saved there."""
    if not trial.checkpoints:
        return None
    curve = trial.curves.get(definition.objectives[0].name) if definition.objectives else None
    if curve is None:
        return trial.checkpoints[-1]
    step = curve.scored_step(definition.objectives[0], definition.score)
    return checkpoint_at(trial.checkpoints, step)


class Standing(IntEnum):
    """Configurations rank by this first, and by score within it."""

    CONFIRMED = -1  # measured again on fresh seeds
    COMPLETE = 0
    PARTIAL = 1  # some reps are done
    STOPPED = 2
    UNFINISHED = 3
    FAILED = 4
    DIVERGED = 5


_NOT_FEASIBLE = Standing.STOPPED + 0.5  # the tier below every result that can win


class Score(NamedTuple):
    """A configuration's result over its reps, of which `n` count."""

    standing: Standing
    values: tuple[float, ...]  # for each objective; NaN if there is none
    spreads: tuple[float, ...]  # standard deviations over the reps; NaN with fewer than two
    n: int
    settled: bool  # no rep will report again
    survivor: bool = False  # it is unfinished, in a sweep whose schedule has stopped others
    feasible: bool | None = True  # whether it keeps every bound; None if that is not known
    excess: float = 0.0  # how far it is beyond the bounds, in shares of them; infinite if that is not known
    bounded: tuple[float | None, ...] = ()  # the value that each bound is held against

    @property
    def tier(self) -> float:
        """The standing that it ranks by. A trial that was stopped for being worse must not win over a survivor."""
        standing = Standing.STOPPED if self.survivor else self.standing
        return standing if self.feasible else max(standing, _NOT_FEASIBLE)


def aggregate(values: Sequence[float], how: str) -> float:
    """Return the "mean" or the "median" of the values, or NaN if there are none."""
    if not values:
        return math.nan
    if how == "mean":
        return math.fsum(value / 2**20 for value in values) / len(values) * 2**20  # scaled, so as not to overflow
    ordered = sorted(values)
    return ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2


def spread(values: Sequence[float]) -> float:
    """Return the sample standard deviation, or NaN with fewer than two values."""
    if len(values) < 2:
        return math.nan
    centre = aggregate(values, "mean")
    return math.hypot(*(value - centre for value in values)) / math.sqrt(len(values) - 1)


def score_of(configuration: Configuration, definition: Definition) -> Score:
    """Return a configuration's standing, and its objectives aggregated over the reps that count."""
    reps = configuration.reps
    is_simple = len(reps) == 1 and len(definition.objectives) == 1 and not definition.require
    if is_simple and reps[0].state == "done":  # nearly all, in a big sweep
        only = reps[0].curves[definition.objectives[0].name].score(definition.objectives[0], definition.score)
        return Score(standing=Standing.COMPLETE, values=(only,), spreads=_NO_SPREAD, n=1, settled=True)
    states = {trial.state for trial in reps}
    settled = states.isdisjoint(UNFINISHED)
    standing, counted = _standing(reps, states, settled)
    # Stopped reps are compared at the step where they were judged, since one may have run ahead.
    mark = configuration.stop.step if configuration.stop and standing is Standing.STOPPED else None
    columns = []
    for objective in definition.objectives:
        scores = [value_of(trial, objective, definition.score, mark) for trial in counted]
        columns.append([score for score in scores if score is not None and math.isfinite(score)])
    values = tuple(aggregate(column, definition.aggregate) for column in columns)
    spreads = tuple(map(spread, columns))
    count = min(map(len, columns), default=len(counted))
    score = Score(standing, values, spreads, count, settled)
    if not definition.require:
        return score
    bounded = tuple(_bounded_over(counted, bound.metric, definition) for bound in definition.require)
    feasible, excess = check_bounds(definition.require, bounded, is_fully_trained=standing <= Standing.PARTIAL)
    return score._replace(feasible=feasible, excess=excess, bounded=bounded)


def _bounded_over(reps: list[Trial], metric: str, definition: Definition) -> float | None:
    values = [value for trial in reps if (value := bounded_value(trial, metric, definition)) is not None]
    if not values:
        return None
    if not all(map(math.isfinite, values)):
        return sum(values)
    # Equal values must not move across a limit by the rounding of their mean.
    return min(max(aggregate(values, definition.aggregate), min(values)), max(values))


def is_feasible(configuration: Configuration, definition: Definition) -> bool | None:
    """Return whether a configuration keeps every bound, or None if that is not known. It does if there are none."""
    return score_of(configuration, definition).feasible if definition.require else True


def _standing(reps: list[Trial], states: set[State], settled: bool) -> tuple[Standing, list[Trial]]:
    """Return a configuration's standing, and the reps that its score is taken from."""
    if "diverged" in states:
        return Standing.DIVERGED, []
    if "stopped" in states:
        # A cancelled rep got only part of the way, so it counts only if all were cancelled.
        wanted = [trial for trial in reps if not trial.cancelled]
        if 0 < len(wanted) < len(reps):
            standing, counted = _standing(wanted, {trial.state for trial in wanted}, settled)
            return max(standing, Standing.PARTIAL), counted
        return Standing.STOPPED, [trial for trial in reps if trial.state != "failed"]
    if "done" in states:
        done = [trial for trial in reps if trial.state == "done"]
        return Standing.COMPLETE if len(done) == len(reps) else Standing.PARTIAL, done
    return (Standing.FAILED, []) if settled else (Standing.UNFINISHED, reps)


def rank_key(score: Score, definition: Definition) -> tuple[float, ...]:
    """Return a sort key that puts the best score first."""
    losses = (objective.loss(value) for objective, value in zip(definition.objectives, score.values, strict=True))
    return (score.tier, score.excess, *(math.inf if math.isnan(loss) else loss for loss in losses))


def objective_rule(definition: Definition) -> str:
    """Return the rule of ranking in words, such as "lowest val_loss (last report, mean of reps)"."""
    if not definition.objectives:
        return "none"
    goals = " and ".join(f"{'highest' if each.maximize else 'lowest'} {each.name}" for each in definition.objectives)
    window = definition.objectives[0].window
    reports = f"{definition.score} report"
    if window > 1:
        reports = (
            f"mean of the last {window} reports" if definition.score == "last" else f"best mean of {window} reports"
        )
    bounds = f" with {' and '.join(map(str, definition.require))}" if definition.require else ""
    return f"{goals}{bounds} ({reports}, {definition.aggregate} of reps)"
