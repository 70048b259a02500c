"""From the suggestions that were found to the parameters, conditions and `where` of a sweep file."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from besom.binding.suggestions import choice_table, range_table
from besom.common.errors import InputError
from besom.common.trees import Tree
from besom.space.expressions import Expression
from besom.spec.starter.optuna.recorder import Range, Recorder
from besom.spec.starter.optuna.values import Formula, Guard, Variable


@dataclass
class Space:
    """An objective's search space.

    Attributes:
        params: The table of each parameter, by its name.
        where: The conditions that keep a number within the range that is asked for, where that range varies.
        unreadable: The suggestions that the file cannot hold.
    """

    params: dict[str, Tree] = field(default_factory=dict)
    where: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def space_of(recorder: Recorder) -> Space:
    """Return the space that holds every suggestion which was recorded."""
    space = Space(unreadable=list(recorder.unreadable))
    bounds: dict[str, tuple[float, float]] = {}
    for name in recorder.values:
        if name in recorder.choices:
            variable, guards = recorder.choices[name]
            table = choice_table(variable.values)
        else:
            ranges = recorder.ranges[name]
            guards = [guard for each in ranges.values() for guard in each]
            try:
                table = _envelope(name, list(ranges), bounds)
            except (InputError, KeyError, ArithmeticError):
                space.unreadable.append(name)
                continue
            if isinstance(recorder.values[name], Formula):
                space.where += _limits(name, ranges, bounds[name])
        # A name may be asked for again after a later one, and conditions must not form a cycle.
        when = condition([_on_earlier(guard, space.params) for guard in guards])
        space.params[name] = table | {"when": when} if when else table
    return space


def _envelope(name: str, ranges: list[Range], bounds: dict[str, tuple[float, float]]) -> Tree:
    """Return the table that spans all of a number's ranges, and add its ends to `bounds`."""
    low = min(min(_extremes(each.low, bounds)) for each in ranges)
    high = max(max(_extremes(each.high, bounds)) for each in ranges)
    bounds[name] = (low, high)
    is_int = all(each.is_int for each in ranges)
    log = any(each.log for each in ranges) and low > 0
    is_one_grid = len({(each.low, each.step) for each in ranges}) == 1 and not isinstance(ranges[0].low, Formula)
    return range_table(low, high, step=ranges[0].step if is_one_grid else None, log=log, is_int=is_int)


def _extremes(bound: Any, bounds: dict[str, tuple[float, float]]) -> list[float]:
    """Return a bound's values at the corners of the ranges that it reads."""
    if not isinstance(bound, Formula):
        return [bound]
    names = sorted(bound.names)
    corners = (dict(zip(names, corner, strict=True)) for corner in product(*(bounds[name] for name in names)))
    return [Expression(bound.text).evaluate(corner.__getitem__) for corner in corners]


def _limits(name: str, ranges: dict[Range, list[Guard]], envelope: tuple[float, float]) -> Iterator[str]:
    is_one_grid = len({(each.low, each.step) for each in ranges}) == 1
    for asked, guards in ranges.items():
        limits = []
        if asked.low != envelope[0]:
            limits.append(f"{name} >= {_text(asked.low)}")
        if asked.high != envelope[1]:
            limits.append(f"{name} <= {_text(asked.high)}")
        if asked.is_int and (asked.step or 1) > 1 and (isinstance(asked.low, Formula) or not is_one_grid):
            limits.append(f"({name} - {_text(asked.low)}) % {asked.step} == 0")
        when = condition(guards)
        if limits and (when or len(ranges) == 1):
            inside = " and ".join(limits)
            yield _tidied(f"not ({when}) or ({inside})" if when else inside)


def _text(bound: Any) -> str:
    return bound.text if isinstance(bound, Formula) else repr(bound)


def _on_earlier(guard: Guard, earlier: dict[str, Tree]) -> Guard:
    return {
        variable: indices
        for variable, indices in guard.items()
        if variable.text and earlier.keys() >= set(Expression(variable.text).names)
    }


def condition(guards: list[Guard]) -> str:
    """Return an expression that is true where any of the guards is. It is empty if that is everywhere."""
    terms = _simplified([{key: value for key, value in guard.items() if key.text} for guard in guards])
    texts = [" and ".join(_test(variable, indices) for variable, indices in term.items()) for term in terms]
    return _tidied(" or ".join(texts)) if all(texts) else ""


def _simplified(guards: list[Guard]) -> list[Guard]:
    """Join guards that differ in one variable, and drop those that others cover, until nothing changes."""
    terms: list[Guard] = []
    waiting = list(guards)
    while waiting:
        term = {
            variable: indices for variable, indices in waiting.pop(0).items() if len(indices) < len(variable.values)
        }
        if any(_covers(other, term) for other in terms):
            continue
        terms = [other for other in terms if not _covers(term, other)]
        for other in terms:
            differing = [variable for variable in term | other if term.get(variable) != other.get(variable)]
            if len(differing) == 1:
                terms.remove(other)
                waiting.insert(0, other | {differing[0]: term[differing[0]] | other[differing[0]]})
                break
        else:
            terms.append(term)
    return terms


def _covers(wide: Guard, narrow: Guard) -> bool:
    return all(variable in narrow and narrow[variable] <= indices for variable, indices in wide.items())


def _test(variable: Variable, indices: frozenset[int]) -> str:
    """An absent parameter reads as None. The guard's earlier tests rule that out, so these need not."""
    name = variable.text
    if variable.kind == "condition":
        return f"({name})" if 1 in indices else f"not ({name})"
    values = [variable.values[index] for index in sorted(indices)]
    if any(isinstance(value, dict) for value in values):
        return "True"  # an expression cannot spell a table
    if len(values) == 1:
        return f"{name} is None" if values[0] is None else f"{name} == {values[0]!r}"
    if variable.kind == "range" and max(indices) - min(indices) + 1 == len(indices):
        lower = [f"{name} >= {values[0]}"] if min(indices) > 0 else []
        upper = [f"{name} <= {values[-1]}"] if max(indices) < len(variable.values) - 1 else []
        return " and ".join(lower + upper)
    return f"{name} in {values!r}"


def _tidied(text: str) -> str:
    """Without needless brackets."""
    return ast.unparse(ast.parse(text, mode="eval"))
