"""What the trial's methods are called with, and under which conditions."""

from __future__ import annotations

import keyword
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Any

from besom.binding.suggestions import plain_choice, plain_choices
from besom.spec.starter.optuna.branching import Branching
from besom.spec.starter.optuna.values import UNKNOWN, Cases, Formula, Guard, Variable, is_concrete

_LARGEST = 1e300
_MOST_LISTED = 100_000
_MOST_VALUES = 256  # of an integer whose values are taken in turn
#: For each method, its arguments after the name, and those that it implies.
_RANGES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "suggest_float": (("low", "high"), {}),
    "suggest_int": (("low", "high", "step", "log"), {}),
    "suggest_uniform": (("low", "high"), {}),
    "suggest_loguniform": (("low", "high"), {"log": True}),
    "suggest_discrete_uniform": (("low", "high", "q"), {}),
}


@dataclass(frozen=True)
class Range:
    """The arguments of a suggested number. A bound is a number, or a Formula of other suggestions."""

    low: Any
    high: Any
    step: float | None
    log: bool
    is_int: bool


class Recorder:
    """Stands for the trial.

    Args:
        branching: Knows the condition under which the present line runs.

    Attributes:
        ranges: For each suggested number, its ranges, with the guards under which each is asked for.
        choices: For each suggested choice, its variable, and the guards under which it is asked for.
        values: What each suggestion stands for, in the order in which they were first made.
        unreadable: The source of each suggestion whose arguments cannot be known without running the objective.
        steps: The steps that it reports. One that cannot be known is None.
        prunes: Whether it asks whether to prune.
        has_pruning_callback: Whether it hands the trial to a framework's callback, which reports in its place.
    """

    def __init__(self, branching: Branching) -> None:
        self.ranges: dict[str, dict[Range, list[Guard]]] = {}
        self.choices: dict[str, tuple[Variable, list[Guard]]] = {}
        self.values: dict[str, Any] = {}
        self.unreadable: dict[str, None] = {}
        self.steps: set[int | None] = set()
        self.prunes = False
        self.has_pruning_callback = False
        self._branching = branching

    def call(self, method: str, arguments: list[Any], keywords: dict[str, Any], source: str) -> Any:
        """Note a call of one of the trial's methods, and return what it gives."""
        branching = self._branching
        if method == "should_prune":
            self.prunes = True
            return False
        if method == "report":
            step = (dict(zip(("value", "step"), arguments, strict=False)) | keywords).get("step")
            branching.each(step, lambda case: self.steps.add(case if type(case) is int else None))
            return None
        names, implied = _RANGES.get(method, (("choices",), {}))
        given = implied | dict(zip(("name", *names), arguments, strict=False)) | keywords
        was_called = False

        def suggest(*cases: Any) -> Any:
            nonlocal was_called
            was_called = True
            known = dict(zip(given, cases, strict=True))
            value = UNKNOWN
            if isinstance(known.get("name"), str):
                value = self._range(known, method == "suggest_int") if method in _RANGES else self._choice(known)
            if value is UNKNOWN:
                self.unreadable[source] = None
            return value

        result = branching.combine(list(given.values()), suggest)
        if not was_called:
            self.unreadable[source] = None
        return result

    def _range(self, given: dict[str, Any], is_int: bool) -> Any:
        name = given["name"]
        low, high, step = (
            _plain(each) for each in (given.get("low"), given.get("high"), given.get("step", given.get("q")))
        )
        log = given.get("log", False)
        are_bounds_known = all(isinstance(bound, Real | Formula) for bound in (low, high))
        if not (are_bounds_known and isinstance(step, Real | None) and isinstance(log, bool)) or name in self.choices:
            return UNKNOWN
        if not _fits_a_file(low, high, step):
            return UNKNOWN
        asked = Range(low, high, step, log, is_int)  # type: ignore[arg-type]
        self.ranges.setdefault(name, {}).setdefault(asked, []).append(self._branching.guard)
        is_first = name not in self.values
        few = None
        if is_int and len(self.ranges[name]) == 1 and isinstance(low, Real) and isinstance(high, Real):
            few = range(int(asked.low), int(asked.high) + 1, int(asked.step or 1) or 1)
        if not few or few[_MOST_VALUES:]:  # `len` overflows on a range of 64-bit seeds
            self._branching.ranges.pop(name, None)
        elif is_first:
            self._branching.ranges[name] = Variable(_text(name), tuple(few), "range")
        if _text(name):
            self.values[name] = Formula(name, frozenset([name]))
        elif variable := self._branching.ranges.get(name):
            self.values[name] = Cases(variable, dict(enumerate(variable.values)))
        else:
            self.values[name] = _OPAQUE
        return self.values[name]

    def _choice(self, given: dict[str, Any]) -> Any:
        name = given["name"]
        choices = given.get("choices")
        is_sequence = isinstance(choices, list | tuple | range) or type(choices).__name__ == "ndarray"
        is_vast = isinstance(choices, range) and bool(choices[_MOST_LISTED:])
        if is_vast or not (is_sequence and is_concrete(choices) and len(choices)) or name in self.ranges:  # type: ignore[arg-type]
            return UNKNOWN
        listed = list(choices)  # type: ignore[arg-type]
        variable, guards = self.choices.setdefault(
            name, (Variable(_text(name), tuple(plain_choices(listed)), "choice"), [])
        )
        if list(variable.values) != plain_choices(listed):  # Optuna refuses that too
            return UNKNOWN
        guards.append(self._branching.guard)
        return self.values.setdefault(name, Cases(variable, dict(enumerate(listed))))


_OPAQUE = Cases(Variable("", (None,), "choice"), {0: UNKNOWN})  # a number that no expression can name


def _plain(value: Any) -> Any:
    return plain_choice(value) if isinstance(value, Real) else value


def _text(name: str) -> str:
    """Return a parameter's name if an expression can hold it, and else nothing."""
    parts = name.split(".")
    is_name = all(part.isidentifier() and not keyword.iskeyword(part) for part in parts)
    return name if is_name and name not in ("true", "false", "null") else ""


def _fits_a_file(low: Any, high: Any, step: Any) -> bool:
    """Return whether a sweep file can hold a range. It has to list the values of one whose steps miss zero."""
    numbers: list[Any] = [each for each in (low, high, step) if each is not None and not isinstance(each, Formula)]
    if not all(abs(each) < _LARGEST for each in numbers) or (step is not None and step <= 0):
        return False
    if len(numbers) < 3 or (high - low) / step <= _MOST_LISTED:
        return True
    return Fraction(str(+low)) % Fraction(str(+step)) == 0  # the signs turn True into 1
