"""Optuna's suggestions in the terms of a sweep file."""

from __future__ import annotations

import enum
import json
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from besom.common.trees import Tree

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_BARE_KEY = re.compile(r"[\w-]+", re.ASCII)


def plain_choice(choice: Any) -> Any:
    """Return the value that stands for a choice in a file: the choice itself, or else its name or text."""
    if isinstance(choice, enum.Enum):
        return choice.name
    if isinstance(choice, list | tuple):
        return [plain_choice(item) for item in choice]
    if isinstance(choice, dict):
        return {str(key): plain_choice(item) for key, item in choice.items()}
    if getattr(choice, "shape", None) == () and not isinstance(choice, type):  # one of numpy's scalars
        choice = choice.item()
    if isinstance(choice, float) and not math.isfinite(choice):
        return repr(choice)
    if isinstance(choice, str | int | float | None):
        return choice
    return getattr(choice, "__name__", None) or _ADDRESS.sub("", repr(choice))


def plain_choices(choices: Sequence[Any]) -> list[Any]:
    """Return a value for each choice. Objects that would share one, as lambdas do, are told apart by their position."""
    values = [plain_choice(choice) for choice in choices]
    return [
        f"{value} #{index}"
        if isinstance(value, str) and not isinstance(choice, str) and values.count(value) > 1
        else value
        for index, (choice, value) in enumerate(zip(choices, values, strict=True))
    ]


def choice_table(values: Sequence[Any]) -> Tree:
    """Return the parameter that chooses among plain values."""
    return {"choice": literal_options(values)}


def literal_options(values: Sequence[Any]) -> list[Any]:
    """Return values as the options of a choice or a grid, where a bare table would be read as a distribution."""
    return [{"value": value} if isinstance(value, dict) else value for value in values]


def range_table(low: float, high: float, step: float | None, log: bool, is_int: bool) -> Tree:
    """Return the parameter that has the values of `suggest_int` or `suggest_float` with these arguments."""
    number = int if is_int else float
    if log:
        return {"min": number(low), "max": number(high), "dist": "logint" if is_int else "loguniform"}
    if step is None or (is_int and step == 1):
        return {"min": number(low), "max": number(high)}
    start = Decimal(str(low))
    stride = Decimal(str(step))
    count = int((Decimal(str(high)) - start) // stride) + 1
    if start % stride == 0:
        return {"min": number(low), "max": number(start + (count - 1) * stride), "quantum": number(step)}
    # Optuna counts its steps from `low`, and a quantum counts from zero.
    return {"choice": [number(start + index * stride) for index in range(count)], "ordered": True}


def parameter_line(name: str, table: Tree) -> str:
    """Return the line of TOML that declares a parameter."""
    return f"{_key(name)} = {_toml(table)}"


def _key(name: str) -> str:
    return name if _BARE_KEY.fullmatch(name) else _toml(name)


def _toml(value: Any) -> str:
    if value is None:
        return '{ expr = "None" }'
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_toml(item)}' for key, item in value.items())} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
