"""Earlier results as any kind of source gives them, and turning them into those that the journal keeps."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from besom.common.errors import InputError, nearest
from besom.common.hashing import canonical
from besom.common.trees import MISSING, Tree, is_number, lookup
from besom.spec.sweep import Spec
from besom.state.attempts import Objective
from besom.state.events import EarlierResult
from besom.state.scoring import aggregate

#: The most results that are kept of one group. Models take a few hundred, but an edit of the ranges changes which.
MOST_PER_GROUP = 1000
_MOST_NAMES_SHOWN = 40


@dataclass(frozen=True)
class Row:
    """One result of a source, in the source's own names.

    Attributes:
        params: Its parameters, nested or by dotted path.
        values: Its objectives, in this sweep's order, signed so that lower is better. NaN if it diverged.
        metrics: Its other metrics.
        group: Tells the results whose losses can be compared, such as those of one cell.
        progress: The share of a full training at which it was measured.
    """

    params: Tree
    values: list[float]
    metrics: Tree = field(default_factory=dict)
    group: str = ""
    progress: float = 1.0


@dataclass
class Reading:
    """What was read from a source.

    Attributes:
        rows: Its usable results.
        names: The source's name for each of this sweep's parameters that it has.
        left_out: How many results cannot be used, by reason.
        remarks: What the user should know of how it was read.
        doubts: The remarks on a direction that may be the wrong one.
    """

    rows: list[Row] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def doubt(self, remark: str) -> None:
        """Remark on a direction that may be the wrong one."""
        self.remarks.append(remark)
        self.doubts.append(remark)


def wanted_paths(spec: Spec) -> list[str]:
    """Return the parameters that place a result in a sweep: the searched ones, and those that make its cells."""
    return list(dict.fromkeys([*spec.searched_paths, *spec.varying]))


def bounded_metrics(spec: Spec) -> list[str]:
    """Return the metrics that are read beside the objectives."""
    return [bound.metric for bound in spec.bounds]


def match_names(paths: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Return the known name for each path that has one: its own, or the only one that differs by a leading group."""
    names = {}
    for path in paths:
        if any(name == path or name.startswith(f"{path}.") for name in known):
            names[path] = path
            continue
        alike = [name for name in known if name not in paths and _is_tail(path, name)]
        if len(alike) == 1 and sum(_is_tail(other, alike[0]) for other in paths) == 1:
            names[path] = alike[0]
    return names


def _is_tail(one: str, other: str) -> bool:
    return one.endswith(f".{other}") or other.endswith(f".{one}")


def match_objectives(
    spec: Spec, metrics: Collection[str], own: list[Objective], reading: Reading, are_named: bool = True
) -> list[Objective]:
    """Return the source's metric and direction for each of the sweep's objectives.

    Args:
        spec: The sweep.
        metrics: The names of the metrics that the source has.
        own: The source's objectives. They stand in for those of the sweep that it lacks.
        reading: Gains a remark on each that does.
        are_named: Whether the user named the source's objectives. If not, an equal name is no sign of an equal metric.

    Raises:
        InputError: There is no telling what stands for an objective.
    """
    missing = [objective for objective in spec.objectives if objective.name not in metrics]
    spare = [each for each in own if each.name not in spec.objectives_as_written]
    if missing and len(missing) != len(spare):
        name = missing[0].name
        raise InputError(f"it has no {name!r}, which is this sweep's objective; {_remedy_for(name, metrics)}")
    missing.sort(key=lambda objective: spec.objectives_as_written.index(objective.name))
    stand_ins = dict(zip(missing, spare, strict=False))
    for objective in spec.objectives:
        contrary = next((each for each in own if _is_contrary(each, objective)), None)
        if contrary and are_named:
            reading.doubt(f"it optimized {objective.name} in the other direction; this sweep's is used")
        elif contrary:
            stand_ins[objective] = contrary
    for objective, other in stand_ins.items():
        reading.remarks.append(
            f"its {'highest' if other.maximize else 'lowest'} {other.name} stands for {objective.name}"
        )
    return [stand_ins.get(objective, objective) for objective in spec.objectives]


def _is_contrary(one: Objective, other: Objective) -> bool:
    return one.name == other.name and one.maximize != other.maximize


def _remedy_for(objective: str, metrics: Collection[str]) -> str:
    names = sorted(filter(None, metrics))
    if match := nearest(objective, names):
        return f"did you mean {match!r}? The name must be the same in both"
    if not names:
        return "name a source that has results"
    shown = ", ".join(names[:_MOST_NAMES_SHOWN]) + (", ..." if len(names) > _MOST_NAMES_SHOWN else "")
    return f"the name must be the same in both, and it has {shown}"


def to_results(reading: Reading, spec: Spec) -> list[EarlierResult]:
    """Return a source's results in the sweep's names. Rows that are reps of one another are averaged."""
    labels = [path for path in reading.names if path not in spec.searched_paths]
    groups: dict[str, dict[str, list[tuple[Tree, Row]]]] = {}
    for row in reading.rows:
        found = ((path, lookup(row.params, name)) for path, name in reading.names.items())
        params = {path: value for path, value in found if value is not MISSING}
        group = groups.setdefault(canonical([row.group, [params.get(path) for path in labels]]), {})
        group.setdefault(canonical([params, row.progress]), []).append((params, row))
    results = []
    for number, group in enumerate(groups.values()):
        merged = [_merge(reps, number, bounded_metrics(spec)) for reps in group.values()]
        if repeats := sum(map(len, group.values())) - len(merged):
            reading.left_out["it repeats another's values, and is averaged with it"] += repeats
        if len(merged) > MOST_PER_GROUP:
            reading.left_out[f"the best and an even spread of the rest, {MOST_PER_GROUP:,} in all, are enough"] += (
                len(merged) - MOST_PER_GROUP
            )
            merged = _best_and_spread(merged)
        results += merged
    return results


def _merge(reps: list[tuple[Tree, Row]], group: int, metrics: Iterable[str]) -> EarlierResult:
    params, first = reps[0]
    losses = [_mean(column) for column in zip(*(row.values for _, row in reps), strict=True)]
    means = {name: _mean([row.metrics.get(name) for _, row in reps]) for name in metrics}
    return EarlierResult(
        params=params,
        losses=[None] * len(losses) if None in losses else losses,
        group=group,
        progress=first.progress,
        metrics={name: mean for name, mean in means.items() if mean is not None},
    )


def _mean(values: Collection[Any]) -> float | None:
    return aggregate(list(values), "mean") if all(is_number(value) and abs(value) < 1e300 for value in values) else None


def _best_and_spread(results: list[EarlierResult]) -> list[EarlierResult]:
    ranked = sorted(results, key=lambda each: (-each.progress, math.inf if each.losses[0] is None else each.losses[0]))
    half = MOST_PER_GROUP // 2
    rest = ranked[half:]
    return ranked[:half] + [rest[place * len(rest) // half] for place in range(half)]
