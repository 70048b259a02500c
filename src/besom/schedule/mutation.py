"""How a clone's value differs from its parent's. It stays one that its distribution could have given."""

from __future__ import annotations

from typing import Any

import numpy as np

from besom.common.trees import is_number
from besom.space.distributions import MOST_BINS, Distribution, Numeric

_RESAMPLE_PROBABILITY = 0.25
_PERTURBATION_FACTORS = (0.8, 1.2)
# In shares of the range. A fifth of a momentum of 0.9 to 0.99 is twice its range, and a fifth of zero is nothing.
_MAX_MOVE = 0.25
_SMALL_MOVE = 0.05


def mutate(distribution: Distribution, value: Any, rng: np.random.Generator) -> Any:
    """Return a value near the given one, or now and then a fresh draw. This is PBT's "explore" step."""
    unit = distribution.unit(value)
    if unit is None:
        return distribution.value(rng.random())
    options = [] if isinstance(distribution, Numeric) else _ordered_options(distribution)
    if options:
        index = [distribution.unit(option) for option in options].index(unit)
        neighbours = [*options[max(index - 1, 0) : index], *options[index + 1 : index + 2]] or options
        return neighbours[rng.integers(len(neighbours))]
    if rng.random() < _RESAMPLE_PROBABILITY:
        return distribution.value(rng.random())
    if not is_number(value):
        return value
    factor = _PERTURBATION_FACTORS[rng.integers(2)]
    if isinstance(distribution, Numeric):
        return _perturbed(distribution, value, unit, factor)
    # A choice that holds ranges, such as "0, or 1e-5 to 0.1".
    if isinstance(value, float) and value and distribution.unit(value * factor) is not None:
        return value * factor
    move = _SMALL_MOVE if factor > 1 else -_SMALL_MOVE
    return distribution.value(min(max(unit + move, 0.0), 1.0))


def _ordered_options(choice: Distribution) -> list[Any]:
    """Its options, if they have an order. Numbers have one even if the sweep does not say so."""
    if choice.size is None or choice.size > MOST_BINS:
        return []
    options = list(choice.values())
    if choice.ordered:
        return options
    return sorted(options) if all(map(is_number, options)) else []


def _perturbed(distribution: Numeric, value: float, unit: float, factor: float) -> float:
    """The value times the factor, rounded away from the value so that a small integer moves too."""
    upwards = (factor > 1) == (value >= 0)
    move = (_MAX_MOVE if value else _SMALL_MOVE) * (1 if upwards else -1)
    limit = distribution.value(min(max(unit + move, 0.0), 1.0))
    if not value:
        target = limit
    elif upwards:
        target = min(value * factor, limit)
    else:
        target = max(value * factor, limit)
    if distribution.size is None and isinstance(value, float) and distribution.unit(target) is not None:
        return float(target)
    # Bisect for the nearest other value that is at or beyond the target.
    near = unit
    far = float(upwards)
    for _ in range(50):
        middle = (near + far) / 2
        found = distribution.value(middle)
        if found != value and (found >= target if upwards else found <= target):
            far = middle
        else:
            near = middle
    return distribution.value(far)
