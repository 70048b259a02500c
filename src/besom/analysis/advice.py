"""What to change before the next run, each with the evidence for it."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, NamedTuple

from besom.analysis.axes import Axis, axes_of, label, level_of, value_at, values_at
from besom.analysis.ranking import Ranked, mixed_revisions
from besom.analysis.uncertainty import digits_for, log_chance_of_as_many, rank_correlation
from besom.common.errors import InputError
from besom.common.trees import MISSING
from besom.space.expressions import Expression
from besom.state.events import Definition
from besom.state.scoring import Standing, value_of
from besom.state.sweep_state import SweepState
from besom.state.trials import UNFINISHED, Configuration

_LEAST_RESULTS = 8
_EDGE, _NEAR_EDGE = 0.05, 0.2  # shares of a range: for the best value, and for the typical leader's
_LATE = 0.2  # the share of a search that counts as its end
_WORTHWHILE = 0.05  # of the way from the median result to the best
_SURPRISING = 0.01
_MOST_CUTS, _MOST_LABELS = 100, 20
_EARLY = 0.25  # of a training
_UNINFORMATIVE = 0.3
_LEAST_TRAININGS, _LEAST_REPORTS = 12, 4
_FULLY_TRAINED = (Standing.COMPLETE, Standing.PARTIAL)


@dataclass(frozen=True)
class Advice:
    kind: str  # identical, edge, improving, irrelevant, failures, misleading or code
    text: str
    evidence: str
    edit: str


def edges(complete: Sequence[Ranked], axes: Sequence[Axis]) -> Iterator[Advice]:
    """`complete` is best first."""
    if has_distinct_scores(complete, 3):
        yield from filter(None, (_edge(complete, axis) for axis in axes if axis.numeric))


def has_distinct_scores(results: Sequence[Ranked], least: int) -> bool:
    seen = set()
    for each in results:
        seen.add(each.score.values[0])
        if len(seen) >= least:
            return True
    return False


def _edge(complete: Sequence[Ranked], axis: Axis) -> Advice | None:
    best = value_at(complete[0].configuration, axis.path)
    present = (value for each in complete if (value := value_at(each.configuration, axis.path)) is not MISSING)
    values = list(islice(present, _LEAST_RESULTS))
    listed = not axis.bounded
    if best is MISSING or (len(axis.levels) < 3 if listed else len(values) < _LEAST_RESULTS):
        return None
    rival = next((each for each in complete if value_at(each.configuration, axis.path) != best), None)
    if rival is None or rival.score.values[0] == complete[0].score.values[0]:
        return None
    upper, leaders = axis.unit(best) > 0.5, values[: 1 if listed else 3]
    distances = [abs(axis.unit(value) - upper) for value in leaders]
    at_edge = distances[0] <= (0 if listed else _EDGE) and sorted(distances)[len(distances) // 2] <= _NEAR_EDGE
    if not at_edge or _is_natural_end(axis, upper):
        return None
    beyond, key = _beyond(axis, upper, listed), "max" if upper else "min"
    return Advice(
        "edge",
        f"The best {axis.path} lies at the {'top' if upper else 'bottom'} of its {'list' if listed else 'range'}",
        f"the best {'is' if listed else 'three are'} {', '.join(map(label, leaders))}, "
        f"of {label(axis.low)} to {label(axis.high)}",
        f"add {beyond} to {axis.path}" if listed else f"set {axis.path}.{key} = {beyond}, and raise samples",
    )


def _is_natural_end(axis: Axis, upper: bool) -> bool:
    """Zero, all of a share, or a count of one: there is probably nothing beyond it."""
    end = axis.high if upper else axis.low
    return end == 0 or (upper and 0.99 <= end <= 1 and not axis.log) or (end == 1 and isinstance(end, int))


def _beyond(axis: Axis, upper: bool, listed: bool) -> str:
    reach = 1 / (len(axis.levels) - 1) if listed else 0.5
    value = axis.value(1 + reach if upper else -reach)
    if value <= 0 < axis.low:
        value = axis.low / 2
    if not axis.log and axis.low >= 0 and axis.high < 1 <= value:  # probably a share, or a momentum
        value = (1 + axis.high) / 2
    if all(isinstance(each, int) for each in (axis.low, axis.high, *axis.levels)):
        return str(max(round(value), 1) if axis.low > 0 else round(value))
    return f"{value:.{max(3, digits_for((axis.low, axis.high)) - 1)}g}"


def still_improving(cell: Sequence[Ranked], definition: Definition) -> Iterator[Advice]:
    """`cell` is a search in the order that it was planned."""
    if definition.schedule.get("method") == "pbt" or definition.search.get("method") == "ladder":
        return
    objective = definition.objectives[0]
    sign = objective.loss(1)
    losses = [
        sign * score.values[0]
        for configuration, score in cell
        if configuration.searched and score.standing in _FULLY_TRAINED
    ]
    if len(losses) < _LEAST_RESULTS:
        return
    late = math.ceil(_LATE * len(losses))
    before, best, median = min(losses[:-late]), min(losses), sorted(losses)[len(losses) // 2]
    if before - best > _WORTHWHILE * (median - best):
        yield Advice(
            "improving",
            "The search was still improving",
            f"its last {late} of {len(losses)} results took {objective.name} "
            f"from {label(objective.loss(before))} to {label(objective.loss(best))}",
            f"set samples = {2 * len(cell)}, or double the budget; only the new trials run",
        )


def irrelevant(shares: dict[str, float], fit: float, best: Configuration) -> Iterator[Advice]:
    for path, share in shares.items():
        if (value := value_at(best, path)) is not MISSING:
            evidence = f"it accounts for {share:.1%} of the variation, in a model with R² {fit:.2f}"
            yield Advice(
                "irrelevant", f"{path} made no difference", evidence, f"fix it at {label(value)} in later sweeps"
            )


class _Region(NamedTuple):
    condition: str
    size: int
    hits: int  # the configurations in it that broke


def failure_regions(planned: Sequence[Ranked], state: SweepState) -> Iterator[Advice]:
    if state.counts["failed"] + state.counts["diverged"] < 3:
        return
    ended, broken = [], []
    for configuration, score in planned:
        states = {"done"} if score.standing is Standing.COMPLETE else {trial.state for trial in configuration.reps}
        if not states.issubset(UNFINISHED):
            ended.append(configuration)
        if "failed" in states or "diverged" in states:
            broken.append(configuration)
    if not 3 <= len(broken) < len(ended):
        return
    regions = [
        (log_chance_of_as_many(region.hits, region.size, len(broken), len(ended)), region)
        for axis in axes_of(ended, state.definition)
        for region in _regions(axis, values_at(ended, axis.path), values_at(broken, axis.path))
        if 2 * region.hits >= region.size
    ]
    if regions and min(regions)[0] < math.log(_SURPRISING / len(regions)):
        condition, size, hits = min(regions)[1]
        yield Advice(
            "failures",
            f"Trials fail or diverge where {condition}",
            f"{hits} of {size} configurations there did, and {len(broken) - hits} of {len(ended) - size} elsewhere",
            f'narrow it, or require where = "not ({condition})"' if _is_expression(condition, state) else "narrow it",
        )


def _is_expression(condition: str, state: SweepState) -> bool:
    try:
        return set(Expression(condition).names) <= set(state.definition.varying)
    except InputError:
        return False


def _regions(axis: Axis, values: list[Any], broken: list[Any]) -> Iterator[_Region]:
    present, broken = ([value for value in some if value is not MISSING] for some in (values, broken))
    if not axis.numeric:
        levels = list(map(level_of, present))
        sizes, hits = Counter(levels), Counter(map(level_of, broken))
        for level, value in islice(dict(zip(levels, present, strict=True)).items(), _MOST_LABELS):
            yield _Region(f"{axis.path} == {value!r}", sizes[level], hits[level])
        return
    present.sort()
    broken.sort()
    distinct = [value for value, _ in groupby(present)]
    guard = f"{axis.path} is not None and " if len(present) < len(values) else ""
    for index in range(1, len(distinct), math.ceil(len(distinct) / _MOST_CUTS)):
        cut = _short_between(distinct[index - 1], distinct[index])
        below, hits_below = bisect_left(present, cut), bisect_left(broken, cut)
        yield _Region(f"{guard}{axis.path} >= {cut:.15g}", len(present) - below, len(broken) - hits_below)
        yield _Region(f"{guard}{axis.path} < {cut:.15g}", below, hits_below)


def _short_between(low: float, high: float) -> float:
    """A number of few digits, above low and up to high."""
    rounded = (float(f"{near:.{digits}g}") for digits in range(1, 16) for near in (high, (low + high) / 2))
    return next((number for number in rounded if low < number <= high), high)


def misleading_starts(complete: Sequence[Ranked], definition: Definition) -> Iterator[Advice]:
    objective = definition.objectives[0]
    trials = [next(t for t in each.configuration.reps if t.state == "done") for each in complete]
    trials = [t for t in trials if not t.parent and len(t.curves[objective.name].steps) >= _LEAST_REPORTS]
    if len(trials) < _LEAST_TRAININGS:
        return
    end = min(trial.curves[objective.name].steps[-1] for trial in trials)
    pairs = [(value_of(t, objective, "last", _EARLY * end), value_of(t, objective, definition.score)) for t in trials]
    known = [
        (early, final) for early, final in pairs if early is not None and final is not None and math.isfinite(early)
    ]
    agreement = rank_correlation([early for early, _ in known], [final for _, final in known])
    if agreement is not None and agreement < _UNINFORMATIVE:
        yield Advice(
            "misleading",
            "Early values did not predict final ones",
            f"over {len(known)} full trainings, their rank correlation at step {_EARLY * end:g} is {agreement:.2f}",
            f"{'set' if definition.schedule else 'if you add a schedule, set'} schedule.min_step = {end / 2:g} or more",
        )


def mixed_code(state: SweepState) -> Iterator[Advice]:
    if warning := mixed_revisions(state):
        evidence = warning.partition("; ")[0]
        yield Advice(
            "code", "Trials ran under different code", evidence, "if that matters, change `version` and run again"
        )
