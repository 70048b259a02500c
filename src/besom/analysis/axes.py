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

FEW_LEVELS = 12  # up to which a numeric parameter is shown as a list, and not as a range
MAX_MAGNITUDE = 1e300  # past which arithmetic on a scale overflows
_MIN_LOG_SPAN = 4  # the ratio of its ends from which a list may get a logarithmic scale
_BATCH_SIZE = 1000  # the parameters of a paged-out configuration take memory while they are held


def value_at(configuration: Configuration, path: str) -> Any:
    """Return a configuration's value of the parameter at a dotted path, or MISSING."""
    return lookup(configuration.used_params, path, configuration.cell.get(path, MISSING))


def values_at(configurations: Sequence[Configuration], path: str) -> list[Any]:
    """Return `value_at` for many configurations. Taking each step of the path for a batch at once is much faster."""
    values = []
    for start in range(0, len(configurations), _BATCH_SIZE):
        batch = configurations[start : start + _BATCH_SIZE]
        found: list[Any] = [each.used_params for each in batch]
        try:
            for key in path.split("."):
                found = [tree[key] for tree in found]
        except (KeyError, TypeError):
            found = [value_at(each, path) for each in batch]
        values += found
    return values


def format_value(value: Any, digits: int = 4) -> str:
    """Return a value as text for a sentence or a figure, with a float rounded to `digits` significant digits."""
    if value is MISSING:
        return "absent"
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return value if isinstance(value, str) else canonical(value)


def level_of(value: Any) -> str:
    """Return the level that stands for a value on an axis that is not all numbers."""
    return format_value(value, digits=12)


@dataclass(frozen=True)
class Axis:
    """One parameter that varies, as a scale.

    Attributes:
        path: The parameter's dotted path.
        searched: Whether a searcher chose its values, and not a list.
        levels: Its distinct values, unless they are numbers from a range.
        numeric: Whether all of its values are numbers.
        low: The lower end of a numeric scale.
        high: The upper end of a numeric scale.
        log: Whether the scale is logarithmic.
        bounded: Whether `low` and `high` are the range's ends, and not just the least and greatest values seen.
    """

    path: str
    searched: bool
    levels: list[Any]
    numeric: bool
    low: float = 0.0
    high: float = 1.0
    log: bool = False
    bounded: bool = False

    def to_unit(self, value: Any) -> float:
        """Return a value's place on the scale, from 0 to 1, or NaN if the parameter is absent."""
        if value is MISSING:
            return math.nan
        if not self.numeric:
            return self._places[level_of(value)] / max(len(self.levels) - 1, 1)
        scale = math.log if self.log else float
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}

    def from_unit(self, unit: float) -> float:
        """Return the number at a place on a numeric scale. The place may lie outside 0 to 1."""
        if self.log:
            return float(self.low * (self.high / self.low) ** unit)
        return self.low + unit * (self.high - self.low)


def axes_of(configurations: Sequence[Configuration], definition: Definition) -> list[Axis]:
    """Return an axis for each parameter that differs among these configurations."""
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
    low = min(values)
    high = max(values)
    if high - low <= 1e-12 * abs(low):
        return None
    known = definition.ranges.get(path)
    if known and known.low <= low and high <= known.high:
        steps = set(values) if known.stepped else set()
        levels = sorted(steps) if len(steps) <= FEW_LEVELS else []
        return Axis(path, searched, levels, numeric=True, low=known.low, high=known.high, log=known.log, bounded=True)
    levels = sorted(set(values))
    from_a_range = searched and len(levels) > FEW_LEVELS
    return Axis(
        path,
        searched,
        levels=[] if from_a_range else levels,
        numeric=True,
        low=low,
        high=high,
        log=_is_geometric(levels),
    )


def _are_numbers(values: list[Any]) -> bool:
    kinds = set(map(type, values))
    numbers = all(issubclass(kind, int | float) and kind is not bool for kind in kinds)
    return numbers and all(-MAX_MAGNITUDE < value < MAX_MAGNITUDE for value in values)


def _is_geometric(levels: list[float]) -> bool:
    """Whether they are spread more evenly on a logarithmic scale than on a linear one."""

    def widest_gap(places: list[float]) -> float:
        return max(after - before for before, after in pairwise(places)) / (places[-1] - places[0])

    wide = levels[0] > 0 and levels[-1] >= _MIN_LOG_SPAN * levels[0]
    return wide and widest_gap(list(map(math.log, levels))) < widest_gap(levels)
