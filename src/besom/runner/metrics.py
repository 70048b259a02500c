"""Reported values as plain numbers, and the step that a report stands at."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from besom.common.errors import InputError, brief

MAX_METRICS = 10_000
MAX_REPORT_CHARACTERS = 1_000_000
_MAX_DEPTH = 20
_MAX_PREFIX_LENGTH = 1000
_WRAPPER = re.compile(r"^(?!nan)[A-Za-z][\w.]*\(")  # as in tensor(0.3) and np.float32(0.3)


def plain_metrics(metrics: Mapping[Any, Any], warn: Callable[[str], None]) -> dict[str, Any]:
    """Return the metrics with flat names and plain values.

    A value that cannot be kept is left out and passed to `warn`: that is no reason to lose a trial.

    Raises:
        InputError: The report is too large.
    """
    plain: dict[str, Any] = {}
    _flatten_into(metrics, "", plain, warn)
    size = sum(len(name) + (len(str(value)) if isinstance(value, str | list) else 8) for name, value in plain.items())
    if len(plain) > MAX_METRICS or size > MAX_REPORT_CHARACTERS:
        raise InputError(
            f"a report may hold {MAX_METRICS:,} metrics and {MAX_REPORT_CHARACTERS:,} characters; "
            "write anything larger to a file in besom.trial().dir"
        )
    return plain


def _flatten_into(metrics: Mapping[Any, Any], prefix: str, plain: dict[str, Any], warn: Callable[[str], None]) -> None:
    for key, value in metrics.items():
        name = f"{prefix}{key}"
        if type(value) is float:
            plain[name] = value
        elif isinstance(value, Mapping) and prefix.count(".") < _MAX_DEPTH:
            if len(name) > _MAX_PREFIX_LENGTH:  # which each of its metrics would repeat
                raise InputError(f"the name {brief(name)} is over {_MAX_PREFIX_LENGTH:,} characters long; shorten it")
            _flatten_into(value, name + ".", plain, warn)
        else:
            try:
                plain[name] = _plain_value(value, 0)
            except (TypeError, ValueError, RuntimeError):
                warn(f"the metric {name!r} is left out: {brief(value)} is not a single number, text or a list of them")


def _plain_value(value: Any, depth: int) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, list | tuple) and depth < _MAX_DEPTH:
        return [_plain_value(item, depth + 1) for item in value]
    return scalar(value)


def scalar(value: Any) -> float:
    """Convert a Python, numpy, torch or JAX number to an int or a float."""
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, str | bytes):
        raise TypeError("text is not a number")
    if isinstance(value, int):
        if abs(value) < 1e308:
            return value
        return math.inf if value > 0 else -math.inf
    return float(value)


def parse_number(text: str) -> Any:
    """Return the number in a text, or else the text. A pattern's `\\S+` takes in punctuation, so that is dropped."""
    unwrapped = _WRAPPER.sub("", text.strip()).removesuffix("(ind)")
    bare = unwrapped.lstrip("'\"([").rstrip("'\",;:)]}%|.")
    for kind in (int, float):
        try:
            return kind(bare)
        except ValueError:
            continue
    return text


class StepCounter:
    """Gives each report its step. Until a step is given, it moves on by one whenever a metric is reported again."""

    def __init__(self, start: float | None) -> None:
        self.step = start
        self._counting = True
        self._seen: set[str] = set()

    def assign(self, step: Any, names: Collection[str]) -> float | None:
        """Return the step of a report of these metrics. `step` is the one that the user gave, or None."""
        if step is not None:
            self.step = checked_step(step)
            self._counting = False
        elif self._counting:
            if not self._seen or not self._seen.isdisjoint(names):
                self.step = (self.step or 0) + 1
                self._seen.clear()
            self._seen.update(names)
        return self.step


def checked_step(step: Any) -> float:
    """Return a step as a plain number, or raise `InputError` if it is not a finite one."""
    try:
        number = scalar(step)
        if math.isfinite(number) and not isinstance(number, bool):
            return number if abs(number) < 2**62 else float(number)
    except (TypeError, ValueError, RuntimeError):
        pass
    raise InputError(f"step must be a finite number, not {brief(step)}")
