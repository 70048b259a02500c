"""Reading the bounds of `require`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from besom.common.errors import InputError, brief
from besom.state.events import Bound

_COMPARISON = re.compile(r"(<=|>=|<|>)")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_ARITHMETIC = re.compile(r"[*+=!,]|\s[-/]\s|\s(or|not)\s|^(-|not\s)")
_EXAMPLE = 'write a metric, one of <=, <, >= and >, and a number, as in "latency_ms <= 20"'


def read_bounds(texts: Iterable[str]) -> list[Bound]:
    """Return the bounds in texts such as "latency_ms <= 20", "0.1 < sparsity < 0.5" or "a < 1 and b < 2".

    Raises:
        InputError: One of them is no such comparison, or no value could keep them all.
    """
    bounds = []
    for text in texts:
        for comparison in " ".join(text.split()).split(" and "):
            parts = [part.strip() for part in _COMPARISON.split(comparison)]
            if len(parts) < 3:
                raise InputError(f"{brief(text)} is no bound; {_EXAMPLE}")
            bounds += [_bound(text, *parts[index : index + 3]) for index in range(0, len(parts) - 1, 2)]
    bounds = list(dict.fromkeys(bounds))
    for upper in bounds:
        for lower in bounds:
            is_pair = upper.metric == lower.metric and upper.sign > lower.sign
            if is_pair and not (upper.holds(lower.limit) and lower.holds(upper.limit)):
                raise InputError(f"no value keeps both {lower} and {upper}; correct one")
    return bounds


def _bound(text: str, left: str, operator: str, right: str) -> Bound:
    if _number(left) is not None:
        left, operator, right = right, _MIRRORED[operator], left
    limit = _number(right)
    if limit is None or not left or _number(left) is not None:
        raise InputError(f"{brief(text)} does not compare a metric with a plain number; {_EXAMPLE}")
    if _ARITHMETIC.search(left):
        raise InputError(f"{brief(left)} is no metric's name; have the trial report that value, and {_EXAMPLE}")
    return Bound(left, operator, limit)  # type: ignore[arg-type]


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
