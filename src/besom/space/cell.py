"""One cell of a sweep: its fixed values, and the way from a searched point to a whole configuration."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from besom.common.errors import InputError
from besom.common.trees import MISSING, LiteralTable, Tree, lookup, nest, overlaps
from besom.space.distributions import Distribution
from besom.space.expressions import Expression
from besom.space.parameters import Setting

Point = Sequence[float]
"""A coordinate in [0, 1] for each searched parameter of a cell; NaN where the parameter is absent."""


@dataclass(frozen=True)
class Scope:
    """What the expressions of a sweep can read besides a configuration's own values, and the sweep's `where`."""

    background: Tree  # `base` over the target's defaults
    where: Expression | None = None
    derived: frozenset[str] = frozenset()  # the paths whose value or presence depends on other values

    def evaluate(self, expression: Expression, values: Tree, key: str) -> Any:
        """Evaluate an expression on a configuration's flat values. An error is reported at `key`."""
        try:
            return expression.evaluate(lambda name: self.read(name, values))
        except InputError as error:
            raise InputError(error.problems[0][1], key) from None

    def apply(self, path: str, setting: Setting, values: Tree, draw: Callable[[str], Any] | None = None) -> None:
        """Add a setting's value to `values`, or MISSING if its condition is false.

        Args:
            path: The parameter's dotted path.
            setting: How it is set.
            values: The flat values so far, which must hold all that the setting reads.
            draw: Gives the value of a searched parameter, from its path.
        """
        if setting.when and not self.evaluate(setting.when, values, setting.key):
            values[path] = MISSING
        elif setting.expression:
            values[path] = self.evaluate(setting.expression, values, setting.key)
        else:
            values[path] = draw(path) if draw and setting.distribution else setting.value
        if type(values[path]) is dict:  # one that was computed, or read from the journal, is one value too
            values[path] = LiteralTable(values[path])

    def read(self, name: str, values: Tree) -> Any:
        """Return what a name means in an expression: a value, a group of them, a part of one, or None if absent."""
        if name in values:
            return None if values[name] is MISSING else values[name]
        related = {path: value for path, value in values.items() if overlaps(name, path)}
        if related:
            return lookup(nest(present(related)), name, None)
        return lookup(self.background, name, None)


def present(values: Tree) -> Tree:
    """Return flat values without those that a `when` has switched off."""
    return {path: value for path, value in values.items() if value is not MISSING}


@dataclass(frozen=True, slots=True)
class Cell:
    """One of the things that a sweep compares: a point of its grid, with a search space of its own."""

    label: Tree  # the flat values that tell it from the other cells
    fixed: Tree  # by path; MISSING where a condition is false
    varying: Mapping[str, Setting]  # searched, or dependent on what is; each after those that it reads
    dimensions: Mapping[str, Distribution]  # the searched ones, sorted by path
    scope: Scope
    seeds: tuple[int, ...] | None = None  # the reps' seeds, if the sweep lists them

    def resolve(self, searched: Mapping[str, Any]) -> Tree:
        """Return every value by path, given those of the searched parameters. An absent one is MISSING."""
        values = dict(self.fixed)
        for path, setting in self.varying.items():
            self.scope.apply(path, setting, values, searched.__getitem__)
        return values

    def configure(self, searched: Mapping[str, Any]) -> Tree | None:
        """Return the flat configuration with these searched values, or None if `where` rejects it."""
        values = self.resolve(searched)
        if self.varying and self.scope.where and not self.scope.evaluate(self.scope.where, values, "where"):
            return None
        return present(values)

    def decode(self, point: Point) -> Tree:
        """Return the searched values at a point. An absent coordinate stands at the centre."""
        return {
            path: distribution.value(0.5 if math.isnan(unit) else min(max(unit, 0.0), 1.0))
            for (path, distribution), unit in zip(self.dimensions.items(), point, strict=True)
        }

    def encode(self, values: Tree) -> tuple[float, ...]:
        """Return the point of a configuration, flat or nested, with NaN for a value that is absent or out of range."""
        point = []
        for path, distribution in self.dimensions.items():
            value = lookup(values, path)
            unit = None if value is MISSING else distribution.unit(value)
            point.append(math.nan if unit is None else unit)
        return tuple(point)

    @property
    def size(self) -> int | None:
        """This is an upper bound on the number of configurations, or None if there is no end to them."""
        sizes = [distribution.size for distribution in self.dimensions.values()]
        return None if None in sizes else math.prod(size or 0 for size in sizes)

    def every_choice(self) -> Iterator[Tree]:
        """Yield all combinations of searched values. The cell's `size` must be known."""
        for combination in product(*(distribution.values() for distribution in self.dimensions.values())):
            yield dict(zip(self.dimensions, combination, strict=True))


def paths_read(cell: Cell, names: tuple[str, ...]) -> list[str]:
    """Return the cell's varying paths that these names depend on, each after those that it reads."""
    wanted = set(names)
    read = []
    for path in reversed(list(cell.varying)):
        if any(overlaps(name, path) for name in wanted):
            read.append(path)
            wanted.update(cell.varying[path].reads)
    return read[::-1]
