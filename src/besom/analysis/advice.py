"""What to change before the next run, each with the evidence for it."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, NamedTuple

from besom.analysis.axes import Axis, axes_of, format_value, level_of, value_at, values_at
from besom.analysis.ranking import Ranked, has_population, mixed_revisions
from besom.analysis.uncertainty import digits_for, log_chance_of_as_many, rank_correlation
from besom.common.errors import InputError
from besom.common.trees import MISSING
from besom.search.registry import searcher_plugin
from besom.space.expressions import Expression
from besom.state.events import Definition
from besom.state.scoring import Standing, value_of
from besom.state.sweep_state import SweepState
from besom.state.trials import UNFINISHED, Configuration

_MIN_RESULTS = 8
_EDGE_SHARE = 0.05  # of a range, within which the best value is at its edge
_NEAR_EDGE_SHARE = 0.2  # the same, for the median of the best three
_LATE_SHARE = 0.2  # of a search, which counts as its end
_MIN_IMPROVEMENT = 0.05  # as a share of the way from the median result to the best
_SIGNIFICANCE_LEVEL = 0.01
_MIN_FAILURES = 3
_MAX_CUTS = 100
_MAX_LABELS = 20
_EARLY_SHARE = 0.25  # of a training
_MIN_CORRELATION = 0.3  # between early and final values, below which the early ones mislead
_MIN_TRAININGS = 12
_MAX_TRAININGS = 300
_MIN_REPORTS = 4
_FULLY_TRAINED = (Standing.COMPLETE, Standing.PARTIAL)


@dataclass(frozen=True)
class Advice:
    """One change to make before the next run, with the evidence for it.

    Attributes:
        kind: What it is about: "identical" (a parameter's values all give the same results), "seed" (all reps give
            the same results), "edge" (the best value lies at the end of its range), "improving" (the search had not
            levelled off), "irrelevant" (a parameter made no difference), "failures" (trials fail in one region),
            "misleading" (early values did not predict final ones), "stopping" (early stopping may have cut a winner),
            "noise" (the curves jitter enough to change the ranking) or "code" (trials ran under different code).
        text: What was found, in one sentence.
        evidence: The numbers that show it.
        edit: What to change.

    Example:
        ```python
        for advice in besom.load("sweep.toml").findings.advice:
            print(f"{advice.text}: {advice.edit}")
        ```
    """

    kind: str
    text: str
    evidence: str
    edit: str


def edges(complete: Sequence[Ranked], axes: Sequence[Axis]) -> Iterator[Advice]:
    """Advise widening each range or list whose best value lies at one end.

    Args:
        complete: The configurations that have a result, best first.
        axes: The parameters to look at.
    """
    if not has_distinct_scores(complete, 3):
        return
    for axis in axes:
        if axis.numeric and (advice := _edge(complete, axis)):
            yield advice


def has_distinct_scores(results: Sequence[Ranked], minimum: int) -> bool:
    """Whether the results have at least `minimum` different values of the first objective."""
    seen = set()
    for each in results:
        seen.add(each.score.values[0])
        if len(seen) >= minimum:
            return True
    return False


def _edge(complete: Sequence[Ranked], axis: Axis) -> Advice | None:
    best = value_at(complete[0].configuration, axis.path)
    all_values = (value_at(each.configuration, axis.path) for each in complete)
    values = list(islice((value for value in all_values if value is not MISSING), _MIN_RESULTS))
    is_list = not axis.bounded
    has_enough = len(axis.levels) >= 3 if is_list else len(values) >= _MIN_RESULTS
    if best is MISSING or not has_enough:
        return None
    rival = next((each for each in complete if value_at(each.configuration, axis.path) != best), None)
    if rival is None or rival.score.values[0] == complete[0].score.values[0]:
        return None

    upper = axis.to_unit(best) > 0.5
    end = 1.0 if upper else 0.0
    leaders = values[:1] if is_list else values[:3]
    distances = [abs(axis.to_unit(value) - end) for value in leaders]
    median_distance = sorted(distances)[len(distances) // 2]
    tolerance = 0 if is_list else _EDGE_SHARE
    at_edge = distances[0] <= tolerance and median_distance <= _NEAR_EDGE_SHARE
    if not at_edge or _is_natural_end(axis, upper):
        return None

    beyond = _value_beyond(axis, upper, is_list)
    key = "max" if upper else "min"
    return Advice(
        kind="edge",
        text=f"The best {axis.path} lies at the {'top' if upper else 'bottom'} of its {'list' if is_list else 'range'}",
        evidence=(
            f"the best {'is' if is_list else 'three are'} {', '.join(map(format_value, leaders))}, "
            f"of {format_value(axis.low)} to {format_value(axis.high)}"
        ),
        edit=f"add {beyond} to {axis.path}" if is_list else f"set {axis.path}.{key} = {beyond}, and raise samples",
    )


def _is_natural_end(axis: Axis, upper: bool) -> bool:
    """Zero, all of a share, or a count of one: there is probably nothing beyond it."""
    end = axis.high if upper else axis.low
    return end == 0 or (upper and 0.99 <= end <= 1 and not axis.log) or (end == 1 and isinstance(end, int))


def _value_beyond(axis: Axis, upper: bool, is_list: bool) -> str:
    """Suggest a value past one end of a numeric axis, as text."""
    overshoot = 1 / (len(axis.levels) - 1) if is_list else 0.5
    value = axis.from_unit(1 + overshoot if upper else -overshoot)
    if value <= 0 < axis.low:
        value = axis.low / 2
    if not axis.log and axis.low >= 0 and axis.high < 1 <= value:  # probably a share, or a momentum
        value = (1 + axis.high) / 2
    if all(isinstance(each, int) for each in (axis.low, axis.high, *axis.levels)):
        return str(max(round(value), 1) if axis.low > 0 else round(value))
    return f"{value:.{max(3, digits_for((axis.low, axis.high)) - 1)}g}"


def still_improving(cell: Sequence[Ranked], definition: Definition) -> Iterator[Advice]:
    """Advise more samples if the end of a search still brought a real gain.

    Args:
        cell: One cell's search, in the order that it was planned.
        definition: The sweep.
    """
    if has_population(definition) or searcher_plugin(definition.search.get("method")).builds_own_space:
        return
    objective = definition.objectives[0]
    sign = objective.loss(1)
    losses = [
        sign * score.values[0]
        for configuration, score in cell
        if configuration.searched and score.tier in _FULLY_TRAINED
    ]
    if len(losses) < _MIN_RESULTS:
        return
    late = math.ceil(_LATE_SHARE * len(losses))
    best_before = min(losses[:-late])
    best = min(losses)
    median = sorted(losses)[len(losses) // 2]
    if best_before - best > _MIN_IMPROVEMENT * (median - best):
        yield Advice(
            kind="improving",
            text="The search was still improving",
            evidence=(
                f"its last {late} of {len(losses)} results took {objective.name} "
                f"from {format_value(objective.loss(best_before))} to {format_value(objective.loss(best))}"
            ),
            edit=f"set samples = {2 * len(cell)}, or double the budget; only the new trials run",
        )


def irrelevant(shares: dict[str, float], fit: float, best: Configuration) -> Iterator[Advice]:
    """Advise fixing the parameters that made no difference.

    Args:
        shares: Those parameters, each with its share of the variation.
        fit: The R² of the model that gave the shares.
        best: The configuration whose values to keep.
    """
    for path, share in shares.items():
        value = value_at(best, path)
        if value is not MISSING:
            yield Advice(
                kind="irrelevant",
                text=f"{path} made no difference",
                evidence=f"it accounts for {share:.1%} of the variation, in a model with R² {fit:.2f}",
                edit=f"fix it at {format_value(value)} in later sweeps",
            )


class _Region(NamedTuple):
    """The configurations that meet a condition on one parameter."""

    condition: str
    size: int
    failures: int  # how many of them failed or diverged


def failure_regions(planned: Sequence[Ranked], state: SweepState) -> Iterator[Advice]:
    """Advise avoiding the region of one parameter in which trials fail or diverge more than chance explains."""
    if state.counts["failed"] + state.counts["diverged"] < _MIN_FAILURES:
        return
    ended = []
    failed = []
    for configuration, score in planned:
        states = {"done"} if score.standing is Standing.COMPLETE else {trial.state for trial in configuration.reps}
        if not states.issubset(UNFINISHED):
            ended.append(configuration)
        if "failed" in states or "diverged" in states:
            failed.append(configuration)
    if not _MIN_FAILURES <= len(failed) < len(ended):
        return
    tested = [
        (log_chance_of_as_many(region.failures, region.size, len(failed), len(ended)), region)
        for axis in axes_of(ended, state.definition)
        for region in _regions(axis, values_at(ended, axis.path), values_at(failed, axis.path))
        if 2 * region.failures >= region.size
    ]
    if not tested:
        return
    log_p_value, (condition, size, failures) = min(tested)
    if log_p_value < math.log(_SIGNIFICANCE_LEVEL / len(tested)):  # the Bonferroni correction
        edit = "narrow it"
        if _is_expression(condition, state):
            edit += f', or require where = "not ({condition})"'
        yield Advice(
            kind="failures",
            text=f"Trials fail or diverge where {condition}",
            evidence=(
                f"{failures} of {size} configurations there did, "
                f"and {len(failed) - failures} of {len(ended) - size} elsewhere"
            ),
            edit=edit,
        )


def _is_expression(condition: str, state: SweepState) -> bool:
    try:
        return set(Expression(condition).names) <= set(state.definition.varying)
    except InputError:
        return False


def _regions(axis: Axis, values: list[Any], failed_values: list[Any]) -> Iterator[_Region]:
    """Yield a region for each level of a categorical axis, or for both sides of each cut of a numeric one."""
    present = [value for value in values if value is not MISSING]
    failed = [value for value in failed_values if value is not MISSING]
    if not axis.numeric:
        levels = list(map(level_of, present))
        sizes = Counter(levels)
        failures = Counter(map(level_of, failed))
        value_of_level = dict(zip(levels, present, strict=True))
        for level, value in islice(value_of_level.items(), _MAX_LABELS):
            yield _Region(f"{axis.path} == {value!r}", sizes[level], failures[level])
        return
    present.sort()
    failed.sort()
    distinct = [value for value, _ in groupby(present)]
    guard = f"{axis.path} is not None and " if len(present) < len(values) else ""
    for index in range(1, len(distinct), math.ceil(len(distinct) / _MAX_CUTS)):
        cut = _round_number_between(distinct[index - 1], distinct[index])
        below = bisect_left(present, cut)
        failed_below = bisect_left(failed, cut)
        yield _Region(f"{guard}{axis.path} >= {cut:.15g}", len(present) - below, len(failed) - failed_below)
        yield _Region(f"{guard}{axis.path} < {cut:.15g}", below, failed_below)


def _round_number_between(low: float, high: float) -> float:
    """A number of few digits, above low and up to high."""
    rounded = (float(f"{near:.{digits}g}") for digits in range(1, 16) for near in (high, (low + high) / 2))
    return next((number for number in rounded if low < number <= high), high)


def misleading_starts(complete: Sequence[Ranked], definition: Definition) -> Iterator[Advice]:
    """Advise judging trials later if their early values ranked them unlike their final ones."""
    objective = definition.objectives[0]
    trials = []
    for each in complete:
        trial = next(rep for rep in each.configuration.reps if rep.state == "done")
        if not trial.parent and trial.curves[objective.name].length >= _MIN_REPORTS:
            trials.append(trial)
    if len(trials) < _MIN_TRAININGS:
        return
    trials = trials[:: math.ceil(len(trials) / _MAX_TRAININGS)]  # each one's curve has to be read
    last_step = min(trial.curves[objective.name].last_step for trial in trials)
    early_step = _EARLY_SHARE * last_step
    early_values = []
    final_values = []
    for trial in trials:
        early = value_of(trial, objective, "last", early_step)
        final = value_of(trial, objective, definition.score)
        if early is not None and final is not None and math.isfinite(early):
            early_values.append(early)
            final_values.append(final)
    correlation = rank_correlation(early_values, final_values)
    if correlation is not None and correlation < _MIN_CORRELATION:
        verb = "set" if definition.schedule else "if you add a schedule, set"
        yield Advice(
            kind="misleading",
            text="Early values did not predict final ones",
            evidence=(
                f"over {len(early_values)} full trainings, "
                f"their rank correlation at step {early_step:g} is {correlation:.2f}"
            ),
            edit=f"{verb} schedule.min_step = {last_step / 2:g} or more",
        )


def mixed_code(state: SweepState) -> Iterator[Advice]:
    """Advise a new `version` if the ranked trials ran different code."""
    if warning := mixed_revisions(state):
        yield Advice(
            kind="code",
            text="Trials ran under different code",
            evidence=warning.partition("; ")[0],
            edit="if that matters, change `version` and run again",
        )
