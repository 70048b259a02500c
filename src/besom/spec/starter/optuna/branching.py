"""Computing with values that depend on suggestions, by taking each case in turn."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from besom.common.errors import InputError
from besom.space.expressions import Expression
from besom.spec.starter.optuna.values import UNKNOWN, Cases, Formula, Guard, Variable

_MOST_CASES = 600  # of one value; past that it counts as unknown


class Branching:
    """Keeps the condition under which the present line runs.

    Attributes:
        guard: That condition.
        ranges: The suggested integers that have few enough values to take in turn, by name.
    """

    def __init__(self) -> None:
        self.guard: Guard = {}
        self.ranges: dict[str, Variable] = {}
        self._conditions: dict[str, Variable] = {}

    def each(self, value: Any, function: Callable[[Any], Any]) -> Any:
        """Call a function on each case of a value that is possible here, under its condition, and join the results."""
        if not isinstance(value, Cases):
            return function(value)
        variable = value.variable
        possible = self.guard.get(variable, value.cases.keys())
        groups: dict[int, list[int]] = {}
        for index, case in value.cases.items():
            if index in possible:
                groups.setdefault(id(case), []).append(index)
        results: dict[int, Any] = {}
        for indices in groups.values():
            with self._assuming(variable, indices):
                results |= dict.fromkeys(indices, self.each(value.cases[indices[0]], function))
        return _joined(variable, results)

    def combine(self, values: Sequence[Any], function: Callable[..., Any]) -> Any:
        """Call a function on each combination of the cases of several values."""
        combinations = 1
        for value in values:
            combinations *= _size(value)
        if combinations > _MOST_CASES and sum(isinstance(value, Cases) for value in values) > 1:
            return UNKNOWN

        def rest(chosen: tuple[Any, ...]) -> Any:
            if len(chosen) == len(values):
                return function(*chosen)
            return self.each(values[len(chosen)], lambda case: rest((*chosen, case)))

        return rest(())

    def merged(self, new: Any, old: Any, since: Guard) -> Any:
        """Return a value that is `new` where the present line runs, and elsewhere `old`.

        Args:
            new: The value that is assigned.
            old: The value so far.
            since: The condition under which the variable came to exist, which need not be told apart.
        """
        narrowed = [(variable, indices) for variable, indices in self.guard.items() if since.get(variable) != indices]

        def replace(value: Any, conditions: list[tuple[Variable, frozenset[int]]], known: dict[Variable, int]) -> Any:
            if not conditions:
                return new
            (variable, indices), *others = conditions
            cases = {}
            for index in range(len(variable.values)):
                before = _given(value, known | {variable: index})
                cases[index] = replace(before, others, known | {variable: index}) if index in indices else before
            return _joined(variable, cases)

        if _size(old) > _MOST_CASES:
            return UNKNOWN
        return replace(old, narrowed, {})

    def expanded(self, value: Any) -> Any:
        """Return a formula as its cases, or as unknown if it reads a number with many values."""
        if isinstance(value, Cases):
            return self.each(value, self.expanded)
        if not isinstance(value, Formula):
            return value
        if not value.names <= self.ranges.keys():
            return UNKNOWN
        names = sorted(value.names)
        expression = Expression(value.text)

        def evaluate(*numbers: int) -> Any:
            try:
                return expression.evaluate(dict(zip(names, numbers, strict=True)).__getitem__)
            except InputError:
                return UNKNOWN

        variables = (self.ranges[name] for name in names)
        return self.combine([Cases(each, dict(enumerate(each.values))) for each in variables], evaluate)

    def truth(self, formula: Formula) -> Any:
        """Return the cases in which a formula is true."""
        if len(formula.names) == 1 and formula.names <= self.ranges.keys():
            return self.each(self.expanded(formula), lambda case: case if case is UNKNOWN else bool(case))
        variable = self._conditions.setdefault(formula.text, Variable(formula.text, (False, True), "condition"))
        return Cases(variable, {0: False, 1: True})

    @contextmanager
    def _assuming(self, variable: Variable, indices: list[int]) -> Iterator[None]:
        before = self.guard
        self.guard = before | {variable: frozenset(indices)}
        try:
            yield
        finally:
            self.guard = before


def _joined(variable: Variable, cases: dict[int, Any]) -> Any:
    first = next(iter(cases.values()), UNKNOWN)
    return first if all(case is first for case in cases.values()) else Cases(variable, cases)


def _given(value: Any, known: dict[Variable, int]) -> Any:
    while isinstance(value, Cases) and value.variable in known:
        value = value.cases.get(known[value.variable], UNKNOWN)
    return value


def _size(value: Any) -> int:
    if not isinstance(value, Cases):
        return 1
    return sum(map(_size, {id(case): case for case in value.cases.values()}.values()))
