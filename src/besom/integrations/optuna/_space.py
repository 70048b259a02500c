"""A study's search space, worked out from its trials, as the unit cube that besom's searchers take."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import Any

from optuna.distributions import CategoricalDistribution, IntDistribution
from optuna.trial import TrialState

from besom.common.errors import Problems
from besom.space.cell import Scope
from besom.space.cube import Cube
from besom.space.distributions import LINEAR, LOGARITHMIC, Numeric
from besom.space.expansion import Layout, expand
from besom.space.parameters import read_parameters

_FORGOTTEN_AFTER = 20  # complete trials in a row without a parameter, if no condition explains that
_CHANGES_OF_AN_EDIT = 2  # a range that has changed more often is taken to follow other parameters


class Scale:
    """Maps the values of one of Optuna's distributions to [0, 1] and back. Choices and steps go by their index.

    Attributes:
        table: The same as a parameter of a sweep.
    """

    def __init__(self, distribution: Any) -> None:
        self._distribution = distribution
        self._is_choice = isinstance(distribution, CategoricalDistribution)
        self._is_int = isinstance(distribution, IntDistribution)
        self._has_index = self._is_choice or (distribution.step is not None and not distribution.log)
        self.table: dict[str, Any]
        if self._has_index:
            count = len(distribution.choices) if self._is_choice else self._index(distribution.high) + 1
            self._numbers = Numeric("int", LINEAR, 0, count - 1, quantum=1)
            self.table = {"choice": list(range(count))} if self._is_choice else {"min": 0, "max": count - 1}
        else:
            name = "logint" if self._is_int else "loguniform" if distribution.log else "uniform"
            transform = LOGARITHMIC if distribution.log else LINEAR
            self._numbers = Numeric(name, transform, distribution.low, distribution.high, 1 if self._is_int else None)
            self.table = {"min": distribution.low, "max": distribution.high, "dist": name}

    def value(self, unit: float) -> Any:
        """Return the value at a point of [0, 1]."""
        distribution = self._distribution
        number = self._numbers.value(unit)
        if not self._has_index:
            return number
        if self._is_choice:
            return distribution.choices[number]
        if self._is_int:
            return distribution.low + number * distribution.step
        exact = Decimal(str(distribution.low)) + int(number) * Decimal(str(distribution.step))  # 3 × 0.1 is 0.3
        return min(float(exact), distribution.high)

    def number(self, value: Any) -> float | None:
        """Return a value as `table` has it, or None if it lies outside the distribution."""
        distribution = self._distribution
        try:
            internal = distribution.to_internal_repr(value)
        except ValueError:
            return None
        if self._is_choice:
            return int(internal)
        if not distribution.low <= internal <= distribution.high:
            return None
        return self._index(internal) if self._has_index else round(internal) if self._is_int else float(internal)

    def unit(self, value: Any) -> float | None:
        """Return the point of a value, or None if it lies outside the distribution."""
        return self._numbers.unit(self.number(value))

    def _index(self, number: float) -> int:
        return round(float(number - self._distribution.low) / float(self._distribution.step))


def scale_of(distribution: Any) -> Scale:
    """Return a distribution's scale. Those of numbers are kept, since every past trial needs one for each."""
    return Scale(distribution) if isinstance(distribution, CategoricalDistribution) else _numeric_scale(distribution)


_numeric_scale = lru_cache(maxsize=4096)(Scale)


@dataclass(frozen=True)
class Dimension:
    """One searched parameter of a study.

    Attributes:
        distribution: The distribution that it was last asked for with.
        scale: That distribution's scale.
        varies: Whether its range differs from trial to trial, as when it follows another parameter. A coordinate is
            then a share of whatever range a trial asks for. Otherwise the latest range holds for all trials.
    """

    distribution: Any
    scale: Scale
    varies: bool


class StudySpace:
    """The parameters that a study's trials have asked for, and the conditions under which they did.

    Args:
        trials: The trials so far, oldest first.
        required: Distributions that hold whatever the trials say.

    Attributes:
        dimensions: The searched parameters by name, in the order of the cube's columns.
        tables: The same as the parameters of a sweep. Optuna's names may be any text, so these have names of their own.
    """

    def __init__(self, trials: Sequence[Any], required: Mapping[str, Any]) -> None:
        self.dimensions = _dimensions(trials)
        for name, distribution in required.items():
            known = self.dimensions.get(name)
            if not distribution.single() and (known is None or known.distribution != distribution):
                self.dimensions[name] = Dimension(distribution, scale_of(distribution), varies=False)
        # A trial that ended early may not have come to all of its suggestions.
        complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
        since = complete[-_FORGOTTEN_AFTER].number if len(complete) > _FORGOTTEN_AFTER else 0
        latest = [trial for trial in trials if trial.number >= since]
        self._columns = {name: f"p{index:06d}" for index, name in enumerate(self.dimensions)}
        self.tables: dict[str, dict[str, Any]] = {}
        for name, dimension in list(self.dimensions.items()):
            when = self._condition(name, complete)
            if when or name in required or any(name in trial.params for trial in latest):
                table = {"min": 0.0, "max": 1.0} if dimension.varies else dimension.scale.table
                self.tables[self._columns[name]] = table | {"when": when} if when else table
            else:
                del self.dimensions[name]

    def cube(self) -> Cube:
        """Return the space as searchers see it."""
        problems = Problems()
        parameters = read_parameters(self.tables, "", lambda path: False, problems)
        problems.raise_any()
        (cell,) = expand(Layout(parameters), Scope({}))
        return Cube(cell)

    def point(self, trial: Any) -> list[float] | None:
        """Return a trial's point, with NaN for what it did not ask for; or None if it lies outside the space."""
        point = []
        for name, dimension in self.dimensions.items():
            unit: float | None = math.nan
            if name in trial.params:
                scale = scale_of(trial.distributions[name]) if dimension.varies else dimension.scale
                unit = scale.unit(trial.params[name])
            if unit is None:
                return None
            point.append(unit)
        return point

    def _condition(self, name: str, trials: Sequence[Any]) -> str:
        """Return a test of one earlier parameter that tells the trials which have this one from those which lack it."""
        having = [trial for trial in trials if name in trial.params]
        lacking = [trial for trial in trials if name not in trial.params]
        if not (having and lacking):
            return ""
        asked = list(having[-1].params)
        parents = [
            parent
            for parent in reversed(asked[: asked.index(name)])
            if self._columns.get(parent) in self.tables and not self.dimensions[parent].varies
        ]
        tests: list[tuple[bool, int, int, str]] = []
        for parent in parents:
            scale = self.dimensions[parent].scale
            if all(parent in trial.params for trial in having):
                present = {scale.number(trial.params[parent]) for trial in having}
                absent = {scale.number(trial.params[parent]) for trial in lacking if parent in trial.params}
                test = _separating_test(self._columns[parent], scale, present - {None}, absent - {None})  # type: ignore[arg-type]
                if test:
                    tests.append((not absent, len(present | absent), len(tests), test))
        # Of several that fit, the one with the fewest values is the least likely to fit by chance.
        return min(tests)[-1] if tests else ""


def _dimensions(trials: Sequence[Any]) -> dict[str, Dimension]:
    changes: dict[str, list[Any]] = {}  # each parameter's distributions, without repeats in a row
    for trial in trials:
        for name, distribution in trial.distributions.items():
            earlier = changes.setdefault(name, [])
            if not earlier or earlier[-1] != distribution:
                earlier.append(distribution)
    dimensions = {}
    for name, distributions in changes.items():
        latest = distributions[-1]
        has_returned = any(first == third for (first, _), (_, third) in pairwise(pairwise(distributions)))
        varies = has_returned or len(distributions) - 1 > _CHANGES_OF_AN_EDIT
        varies = varies and not any(isinstance(each, CategoricalDistribution) for each in distributions)
        if varies or not latest.single():
            dimensions[name] = Dimension(latest, scale_of(latest), varies)
    return dimensions


def _separating_test(column: str, scale: Scale, present: set[float], absent: set[float]) -> str:
    """Return an expression that is true for the one set of a parent's values and false for the other, if any is."""
    is_asked = f"{column} is not None"
    if not absent:
        return is_asked
    if not present or not present.isdisjoint(absent):
        return ""
    if "choice" in scale.table:
        return f"{is_asked} and {column} not in {sorted(absent)}"
    if max(absent) < min(present):
        return f"{is_asked} and {column} > {max(absent)!r}"
    if min(absent) > max(present):
        return f"{is_asked} and {column} < {min(absent)!r}"
    return ""
