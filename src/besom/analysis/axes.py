"""The parameters that vary, each as a scale on which configurations can be placed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from besom.common.hashing import canonical
from besom.common.trees import MISSING, lookup
from besom.state.events import Definition
from besom.state.trials import Configuration

FEW_LEVELS = 12
HUGE = 1e300  # past which arithmetic on a scale overflows
_LEAST_LOG_SPAN = 4


def value_at(configuration: Configuration, path: str) -> Any:
    return lookup(configuration.params, path, configuration.cell.get(path, MISSING))


def values_at(configurations: Sequence[Configuration], path: str) -> list[Any]:
    """`value_at` for many. Taking each step of the path for all at once is several times faster."""
    values: list[Any] = [each.params for each in configurations]
    try:
        for key in path.split("."):
            values = [tree[key] for tree in values]
    except (KeyError, TypeError):
        return [value_at(each, path) for each in configurations]
    return values


def label(value: Any, digits: int = 4) -> str:
    if value is MISSING:
        return "absent"
    return f"{value:.{digits}g}" if isinstance(value, float) else value if isinstance(value, str) else canonical(value)


def level_of(value: Any) -> str:
    """On an axis that is not all numbers."""
    return label(value, digits=12)


@dataclass(frozen=True)
class Axis:
    path: str
    searched: bool
    levels: list[Any]  # the distinct values, unless they are numbers from a range
    numeric: bool
    low: float = 0.0
    high: float = 1.0
    log: bool = False
    bounded: bool = False  # whether low and high are the range's ends, and not just the least and greatest seen

    def unit(self, value: Any) -> float:
        """From 0 to 1 along the scale. NaN if the parameter is absent."""
        if value is MISSING:
            return math.nan
        if not self.numeric:
            return self._places[level_of(value)] / max(len(self.levels) - 1, 1)
        scale = math.log if self.log else float
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}

    def value(self, unit: float) -> float:
        return self.low * (self.high / self.low) ** unit if self.log else self.low + unit * (self.high - self.low)


def axes_of(configurations: Sequence[Configuration], definition: Definition) -> list[Axis]:
    """Of the parameters that differ among these."""
    axes = (_axis(configurations, path, definition) for path in definition.varying)
    return [axis for axis in axes if axis]


def _axis(configurations: Sequence[Configuration], path: str, definition: Definition) -> Axis | None:
    values = [value for value in values_at(configurations, path) if value is not MISSING]
    if not values:
        return None
    searched = any(path in each.searched for each in configurations)
    if not _are_numbers(values):
        distinct = {id(value): value for value in values}.values()
        labels = sorted(set(map(level_of, distinct)))
        return Axis(path, searched, labels, numeric=False) if len(labels) > 1 else None
    low, high = min(values), max(values)
    if high - low <= 1e-12 * abs(low):
        return None
    if (known := definition.ranges.get(path)) and known.low <= low and high <= known.high:
        steps = set(values) if known.stepped else set()
        levels = sorted(steps) if len(steps) <= FEW_LEVELS else []
        return Axis(path, searched, levels, True, known.low, known.high, known.log, bounded=True)
    levels = sorted(set(values))
    from_a_range = searched and len(levels) > FEW_LEVELS
    return Axis(path, searched, [] if from_a_range else levels, True, low, high, _is_geometric(levels))


def _are_numbers(values: list[Any]) -> bool:
    kinds = set(map(type, values))
    numbers = all(issubclass(kind, int | float) and kind is not bool for kind in kinds)
    return numbers and all(-HUGE < value < HUGE for value in values)


def _is_geometric(levels: list[float]) -> bool:
    """Whether they are spread more evenly on a logarithmic scale than on a linear one."""

    def widest_gap(places: list[float]) -> float:
        return max(after - before for before, after in pairwise(places)) / (places[-1] - places[0])

    wide = levels[0] > 0 and levels[-1] >= _LEAST_LOG_SPAN * levels[0]
    return wide and widest_gap(list(map(math.log, levels))) < widest_gap(levels)
