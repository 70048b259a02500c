"""The tables of a W&B file, which are read as leniently as W&B reads them unless a key looks misspelt."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from besom.common.errors import InputError, Problems, brief, nearest
from besom.common.trees import is_number

Warn = Callable[[str], None]

#: A number that PyYAML reads as text.
EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+")


def check_keys(table: Mapping[str, Any], known: Collection[str], place: str, warn: Warn) -> None:
    """Refuse an unknown key that looks like a slip for a known one, and warn of any other."""
    problems = Problems()
    for name in (name for name in table if name not in known):
        key = ".".join(filter(None, (place, name)))
        if (meant := nearest(name, known, cutoff=0.78)) and meant not in table:
            problems.add(key, f"unknown key; did you mean {meant!r}?")
        else:
            warn(f"{key} has no meaning here, to W&B or to besom, and is ignored")
    problems.raise_any()


def as_table(value: Any, example: str) -> dict[str, Any]:
    """Return the value if it is a table. Otherwise raise an InputError that shows the `example`."""
    if not isinstance(value, dict):
        colon = "; a colon and a space must follow each key" if isinstance(value, str) and " " in value else ""
        raise InputError(f"expected keys such as `{example}`, got {brief(value)}{colon}")
    return value


def number(table: Mapping[str, Any], name: str, default: float | None = None, above: float | None = None) -> float:
    """Return the finite number under a key, which must be above `above` if that is given."""
    value = table.get(name, default)
    if value is None:
        raise InputError(f"{name} is missing; add it")
    if isinstance(value, str) and EXPONENT.fullmatch(value):
        value = float(value)
    if not is_number(value) or not abs(value) < 1e300:
        raise InputError(f"{name} must be a finite number without quotes, not {brief(value)}")
    if above is not None and value <= above:
        raise InputError(f"{name} must be above {above:g}, not {value:g}")
    return value  # type: ignore[no-any-return]


def count(table: Mapping[str, Any], name: str) -> int:
    """Return the whole number above 0 under a key."""
    value = number(table, name, above=0)
    if value != int(value):
        raise InputError(f"{name} must be a whole number, not {value}")
    return int(value)
