"""How far many points are from what `where` allows, computed for all of them at once.

It only guides the search for allowed points. Whatever it finds is put to `where` itself before it runs.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from besom.common.errors import InputError
from besom.space.cell import Cell, paths_read
from besom.space.columns import LARGEST_EXACT, Column, Floats, NotNumeric, as_numbers
from besom.space.comparisons import TOLERANCE
from besom.space.expressions import Expression

_LEAST_VIOLATION = 1e-9  # of a strict comparison between equal numbers
_RARE = 0.02  # a share of the box
_MOST_ALTERNATIVES = 8
_MOST_CACHED = 100_000
_ARITHMETIC: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "float": np.positive,
    "floor": np.floor,
    "ceil": np.ceil,
    "int": np.trunc,
    "round": np.rint,
}
_ROUNDING = ("floor", "ceil", "int", "round")
_OPPOSITES: dict[type[ast.AST], type[ast.AST]] = {
    ast.Lt: ast.GtE,
    ast.LtE: ast.Gt,
    ast.Gt: ast.LtE,
    ast.GtE: ast.Lt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
}


class ConstraintViolation:
    """Measures how far points are from satisfying a cell's `where`.

    The points have a coordinate for each of `names`, the searched parameters that `where` depends on.

    Args:
        cell: A cell that has a `where`.
        condition: A part of that `where`, to be measured in place of the whole.
    """

    def __init__(self, cell: Cell, condition: ast.expr | None = None) -> None:
        assert cell.scope.where
        self.cell = cell
        self._where = condition or cell.scope.where.tree
        self.names = sorted(cell.dimensions.keys() & paths_read(cell, cell.scope.where.names))
        self.columns = {name: Column(cell.dimensions[name]) for name in self.names}
        #: How often a part of an expression had to be evaluated for a single point, which is slow.
        self.single_evaluations = 0
        self._scalar_expressions: dict[ast.expr, _ScalarExpression] = {}

    def __call__(self, points: Floats, cautious: bool = False) -> Floats:
        """Return 0 for each allowed point, and more for each other, the further off it is.

        If `cautious`, nothing is approximated, and a comparison that cannot be computed is taken to hold.
        """
        with np.errstate(all="ignore"):
            return _BatchEvaluator(self, points, cautious).violation(self._where, True) + np.zeros(len(points))

    def alternatives(self, sample: Floats) -> list[ConstraintViolation]:
        """Split the condition into several, one of which holds wherever it does. `sample` has uniform points."""

        def is_rare(node: ast.expr) -> bool:
            return bool(np.mean(ConstraintViolation(self.cell, node)(sample) == 0) < _RARE)

        return [ConstraintViolation(self.cell, each) for each in _alternatives(self._where, is_rare)]

    def scalar_expression(self, node: ast.expr) -> _ScalarExpression:
        """Return the cached evaluator of a node that numpy cannot compute."""
        if node not in self._scalar_expressions:
            self._scalar_expressions[node] = _ScalarExpression(self, node)
        return self._scalar_expressions[node]


class _ScalarExpression:
    """A part of an expression that numpy cannot compute. It is evaluated once for each combination of its inputs."""

    def __init__(self, owner: ConstraintViolation, node: ast.expr) -> None:
        self._owner = owner
        self._expression = Expression(ast.unparse(node))
        self._paths = paths_read(owner.cell, self._expression.names)
        self._names = [name for name in owner.names if name in self._paths]
        self._cache: dict[bytes, Any] = {}

    def values(self, units: dict[str, Floats]) -> tuple[list[Any], NDArray[np.intp]]:
        """Return its values, with None where it fails, and for each point the index of its own."""
        columns = self._owner.columns
        inputs = [
            columns[name].bin_indices(units[name]) if columns[name].discrete else units[name] for name in self._names
        ]
        table = np.column_stack(inputs or [np.zeros(1)]).astype(float)
        keys = table.view(np.dtype((np.void, table.itemsize * table.shape[1]))).ravel()
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        if len(self._cache) > _MOST_CACHED:
            self._cache.clear()
        values = []
        for first in firsts:
            key = keys[first].tobytes()
            if key not in self._cache:
                self._cache[key] = self._value({name: units[name][first] for name in self._names})
            values.append(self._cache[key])
        return values, inverse

    def _value(self, units: dict[str, float]) -> Any:
        self._owner.single_evaluations += 1
        cell = self._owner.cell
        values = dict(cell.fixed)
        try:
            for path in self._paths:
                cell.scope.apply(path, cell.varying[path], values, lambda own: cell.dimensions[own].value(units[own]))
            return cell.scope.evaluate(self._expression, values, "where")
        except InputError:
            return None


class _BatchEvaluator:
    """Evaluates the nodes of an expression for one array of points."""

    def __init__(self, owner: ConstraintViolation, points: Floats, cautious: bool) -> None:
        self._owner = owner
        self._units = dict(zip(owner.names, points.T, strict=True))
        self._cautious = cautious
        self._numbers: dict[str, Floats] = {}

    def violation(self, node: ast.expr, wanted: bool) -> Floats:
        """Return how far the node is from being true, or if `wanted` is false, from being false."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return self.violation(operand, not wanted)
            case ast.BoolOp(operation, operands):
                all_needed = isinstance(operation, ast.And) == wanted  # by De Morgan's laws
                return _combined([self.violation(each, wanted) for each in operands], all_needed)
            case ast.IfExp(test, body, otherwise):
                chosen = self.violation(test, True) + self.violation(body, wanted)
                return np.minimum(chosen, self.violation(test, False) + self.violation(otherwise, wanted))
            case ast.Name(name) if definition := self._definition(name):
                return self.violation(definition, wanted)
            case ast.Compare(first, operations, others):
                pairs = zip(operations, [first, *others], others, strict=False)
                try:
                    return _combined(
                        [self._compare(type(op), left, right, wanted) for op, left, right in pairs], wanted
                    )
                except NotNumeric:
                    pass
        values, inverse = self._owner.scalar_expression(node).values(self._units)
        return np.array([bool(value) != wanted for value in values], float)[inverse]

    def _compare(self, operation: type[ast.AST], first: ast.expr, second: ast.expr, wanted: bool) -> Floats:
        if operation in (ast.In, ast.NotIn) and isinstance(second, ast.List | ast.Tuple) and second.elts:
            inside = wanted == (operation is ast.In)
            return _combined([self._compare(ast.Eq, first, each, inside) for each in second.elts], not inside)
        if operation in (ast.Is, ast.IsNot) and isinstance(second, ast.Constant) and second.value is None:
            return np.where(np.isnan(self._number(first)) == (wanted == (operation is ast.Is)), 0.0, 1.0)
        if operation not in _OPPOSITES:
            raise NotNumeric
        operation = operation if wanted else _OPPOSITES[operation]
        left = self._number(first)
        right = self._number(second)
        equal = _are_close(left, right) | (np.isnan(left) & np.isnan(right))
        if operation is ast.NotEq:
            return np.where(equal, 1.0, 0.0)
        apart = np.abs(left - right)
        # Relative, so that ranges of any size count alike; the second term still falls where the first is flat.
        distance = apart / np.maximum(np.abs(left) + np.abs(right), 1e-300) + 0.01 * np.log1p(apart) + _LEAST_VIOLATION
        if operation is ast.Eq:
            # Of a smooth function only a sliver of rounding errors is equal, so the violation must not lead there.
            guides = np.isfinite(distance) & (not (self._is_smooth(first) or self._is_smooth(second)))
            return np.where(equal, 0.0, np.where(guides, distance, 1.0))
        beyond = left < right if operation in (ast.Lt, ast.LtE) else left > right
        holds = np.where(_are_close(left, right), operation in (ast.LtE, ast.GtE), beyond)
        unknown = 0.0 if self._cautious else 1.0
        return np.where(holds, 0.0, np.where(np.isfinite(distance), distance, unknown))

    def _is_smooth(self, node: ast.expr) -> bool:
        """Tell whether the node's value varies continuously with some searched parameter."""
        match node:
            case ast.Name(name):
                setting = self._owner.cell.varying.get(name)
                if setting and setting.expression:
                    return self._is_smooth(setting.expression.tree)
                return name in self._owner.columns and self._owner.columns[name].continuous
            case ast.BinOp(left, operation, right) if not isinstance(operation, ast.FloorDiv):
                return self._is_smooth(left) or self._is_smooth(right)
            case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
                return self._is_smooth(operand)
            case ast.Call(ast.Name(name), arguments) if name not in _ROUNDING:
                return any(map(self._is_smooth, arguments))
        return False

    def _number(self, node: ast.expr) -> Floats:
        """Return the node's values, with NaN where it is None or cannot be computed."""
        match node:
            case ast.Constant(value):
                return as_numbers([value])
            case ast.Name(name) if name in self._owner.cell.varying:
                if name not in self._numbers:
                    self._numbers[name] = self._parameter(name)
                return self._numbers[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -self._number(operand)
            case ast.BinOp(left, operation, right):
                return _arithmetic(operation, self._number(left), self._number(right))
            case ast.IfExp(test, body, otherwise):
                return np.where(self._is_true(test), self._number(body), self._number(otherwise))
            case ast.Compare():
                return self._is_true(node).astype(float)
            case ast.Call(ast.Name(name), [argument]) if name in _FUNCTIONS:
                return np.asarray(_FUNCTIONS[name](self._number(argument)))
            case ast.Call(ast.Name("log"), [argument, base]):
                return np.log(self._number(argument)) / np.log(self._number(base))
            case ast.Call(ast.Name("min" | "max" as name), [first, *others]):
                items = [first, *others] if others else self._items(first)
                if items:
                    return reduce(np.minimum if name == "min" else np.maximum, map(self._number, items))
            case ast.Subscript(owner, ast.Constant(int(index))) if index < len(self._items(owner)):
                return self._number(self._items(owner)[index])
            case ast.Call(ast.Name("round"), [argument, ast.Constant(int(digits))]):  # numpy's differs at ties
                return np.array([round(number, digits) for number in self._number(argument).tolist()])
        values, inverse = self._owner.scalar_expression(node).values(self._units)
        return as_numbers(values)[inverse]

    def _items(self, node: ast.expr) -> list[ast.expr]:
        """Return the items of a list that is written out, here or as a derived parameter. Other nodes have none."""
        match node:
            case ast.List(items) | ast.Tuple(items):
                return items
            case ast.Name(name) if definition := self._definition(name):
                return self._items(definition)
        return []

    def _definition(self, name: str) -> ast.expr | None:
        """Return the expression of a derived parameter that has no `when`, or None for any other name."""
        setting = self._owner.cell.varying.get(name)
        if setting and setting.expression and not setting.when:
            return setting.expression.tree
        return None

    def _is_true(self, node: ast.expr) -> NDArray[np.bool_]:
        return np.asarray(self.violation(node, True) == 0)

    def _parameter(self, path: str) -> Floats:
        setting = self._owner.cell.varying[path]
        if setting.expression:
            numbers = self._number(setting.expression.tree)
        elif setting.distribution:
            numbers = self._owner.columns[path].numbers(self._units[path], exact=self._cautious)
        else:
            numbers = as_numbers([setting.value])
        return np.where(self._is_true(setting.when.tree), numbers, np.nan) if setting.when else numbers


def _are_close(left: Floats, right: Floats) -> NDArray[np.bool_]:
    close = np.abs(left - right) <= 2 * TOLERANCE * np.abs(left)
    if close.any():
        close &= (np.floor(left) != left) | (np.floor(right) != right)
    return np.asarray((left == right) | (close & np.isfinite(left)))


def _arithmetic(operation: ast.operator, left: Floats, right: Floats) -> Floats:
    if isinstance(operation, ast.Mod | ast.FloorDiv) and (np.abs(left) > LARGEST_EXACT).any():
        raise NotNumeric  # every digit counts here
    result: Floats = _ARITHMETIC[type(operation)](left, right)
    if isinstance(operation, ast.Add | ast.Sub):  # what is left when terms cancel is a rounding error
        return np.where(_are_close(left, -right if isinstance(operation, ast.Add) else right), 0.0, result)
    return result


def _combined(violations: list[Floats], all_needed: bool) -> Floats:
    return reduce(np.add if all_needed else np.minimum, violations)


def _alternatives(node: ast.expr, is_rare: Callable[[ast.expr], bool]) -> list[ast.expr]:
    """Multiply out each `or` that has a rare side, unless that makes too many."""
    found = [node]
    match node:
        case ast.BoolOp(ast.Or(), operands) if any(map(is_rare, operands)):
            found = [each for operand in operands for each in _alternatives(operand, is_rare)]
        case ast.BoolOp(ast.And(), operands):
            options = [_alternatives(operand, is_rare) for operand in operands]
            if math.prod(map(len, options)) <= _MOST_ALTERNATIVES:
                found = [ast.BoolOp(ast.And(), list(parts)) for parts in product(*options)]
        case ast.IfExp(test, body, otherwise) if is_rare(body) or is_rare(otherwise):
            found = [
                ast.BoolOp(ast.And(), [test, body]),
                ast.BoolOp(ast.And(), [ast.UnaryOp(ast.Not(), test), otherwise]),
            ]
    return found if len(found) <= _MOST_ALTERNATIVES else [node]
