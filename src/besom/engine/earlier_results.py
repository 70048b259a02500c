"""Placing imported results in a cell's search space, which need not be the one that they were found in."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from besom.common.hashing import canonical
from besom.common.trees import Tree, is_number
from besom.space.cell import Cell, Point
from besom.space.distributions import Distribution, Numeric
from besom.state.events import Bound, EarlierResult, Imported

if TYPE_CHECKING:
    from besom.search.measurements import Measurements
    from besom.space.cube import Cube

_MARGIN = 0.25  # of a range; a result so far outside it still says something about its edge
_GROUPS_PER_SOURCE = 4
_MOST_GROUPS = 8


def place(result: EarlierResult, cell: Cell) -> Point | str:
    """Return an earlier result's point in a cell's unit cube, or the reason why it has none.

    A coordinate is NaN where the result lacks the parameter, and may lie a little outside 0 to 1.
    """
    point = []
    for path, distribution in cell.dimensions.items():
        unit = _unit(distribution, result.params[path]) if path in result.params else math.nan
        if unit is None:
            value = result.params[path]
            if not isinstance(distribution, Numeric):
                return f"{path} is not among its choices"
            return f"{path} is outside its range" if is_number(value) else f"{path} is not a number"
        point.append(unit)
    return "it has none of the searched parameters" if all(map(math.isnan, point)) else point


def _unit(distribution: Distribution, value: Any) -> float | None:
    if isinstance(distribution, Numeric) and is_number(value):
        position = distribution.position(value)
        return position if -_MARGIN <= position <= 1 + _MARGIN else None
    unit = distribution.unit(value)
    if unit is None and value is None:
        return math.nan
    return unit


def groups_for(cell: Cell, sources: Iterable[Imported]) -> list[list[tuple[EarlierResult, Point]]]:
    """Return the groups of results that a cell learns from, each result with its point.

    From each source it takes the groups that have the cell's own values, or else those that are most like it.
    """
    chosen = []
    for source in sources:
        groups: dict[int, list[tuple[EarlierResult, Point]]] = {}
        for result in source.results:
            point = place(result, cell)
            if not isinstance(point, str):
                groups.setdefault(result.group, []).append((result, point))
        usable = [group for group in groups.values() if any(None not in result.losses for result, _ in group)]
        usable.sort(key=lambda group: (_distance(group[0][0].params, cell.label), -len(group)))
        same = [group for group in usable if _distance(group[0][0].params, cell.label) == 0]
        chosen.append((same or usable)[:_GROUPS_PER_SOURCE])
    by_turns = [groups[place] for place in range(_GROUPS_PER_SOURCE) for groups in chosen if place < len(groups)]
    return by_turns[: max(_MOST_GROUPS, len(chosen))]


def _distance(params: Tree, label: Tree) -> float:
    """How unlike a cell's own values those of a result are: up to 1 for each, and less for numbers that are near."""
    distance = 0.0
    for path, own in label.items():
        value: Any = params.get(path, own)
        if is_number(value) and is_number(own):
            distance += abs(value - own) / (abs(value) + abs(own) or 1)
        else:
            distance += canonical(value) != canonical(own)
    return distance


def as_measurements(group: Sequence[tuple[EarlierResult, Point]], cube: Cube, bounds: Sequence[Bound]) -> Measurements:
    """Return a group of placed results as the arrays that models read."""
    import numpy as np

    from besom.search.measurements import Measurements
    from besom.search.protocol import History

    results = [result for result, _ in group]
    points = np.array([point for _, point in group], float)
    points[np.isnan(cube.snap(points))] = np.nan  # a `when` switches these off here
    losses = np.array([[math.inf if loss is None else loss for loss in result.losses] for result in results])
    history = History(
        points=points,
        losses=losses,
        variances=np.full(losses.shape, np.nan),
        progress=np.array([result.progress for result in results]),
    )
    excess = [sum(bound.excess(each.metrics.get(bound.metric, bound.limit)) for bound in bounds) for each in results]
    return Measurements(history, np.array(excess, float), metrics={})
