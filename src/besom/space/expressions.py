"""The expressions of `where`, `when` and `expr`: parsed, limited in cost, and never passed to eval."""

from __future__ import annotations

import ast
import math
import operator
import warnings
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from besom.common.errors import InputError, brief, suggest
from besom.common.trees import is_number
from besom.space.comparisons import compare

MOST_CHARACTERS = 10_000
MOST_NODES = 1_000
MOST_DEPTH = 100
MOST_BITS = 1_000
MOST_ITEMS = 10_000
MOST_RESULT_DEPTH = 50

_CONSTANTS = {"true": True, "false": False, "null": None}
_SYNTAX = (
    *(ast.Constant, ast.Name, ast.List, ast.Tuple, ast.Subscript, ast.Slice, ast.Call, ast.IfExp, ast.Load),
    *(ast.BoolOp, ast.boolop, ast.Compare, ast.cmpop, ast.UnaryOp, ast.Not, ast.USub, ast.UAdd),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
)


def _size(value: Any, depth: int = 0) -> int:
    """Count a value's items and characters. Lists may share their parts, so counting stops at the limit."""
    if isinstance(value, str):
        return len(value) or 1
    if not isinstance(value, list | tuple | dict):
        return 1
    items = value.items() if isinstance(value, dict) else value
    total = 1
    for item in items:
        if depth > MOST_RESULT_DEPTH:
            raise OverflowError
        total += _size(item, depth + 1)
        if total > MOST_ITEMS:
            raise OverflowError
    return total


def _bounded(result: Any) -> Any:
    if (isinstance(result, int) and result.bit_length() > MOST_BITS) or _size(result) > MOST_ITEMS:
        raise OverflowError
    return result


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and (abs(base).bit_length() - 1) * exponent > MOST_BITS:
        raise OverflowError
    result = base**exponent
    if isinstance(result, complex):
        raise ValueError("the result is not a real number")
    return _bounded(result)


def _multiply(left: Any, right: Any) -> Any:
    for items, count in ((left, right), (right, left)):
        if not is_number(items) and isinstance(count, int) and _size(items) * count > 2 * MOST_ITEMS:
            raise OverflowError
    return _bounded(left * right)


def _remainder(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        raise TypeError("% does not format text here; join it with + and str()")
    return left % right


def _round(number: float, digits: int | None = None) -> float:
    return round(number, None if digits is None else max(digits, -MOST_BITS))


_OPERATORS = {
    ast.Add: lambda left, right: _bounded(operator.add(left, right)),
    ast.Mult: _multiply,
    ast.Mod: _remainder,
    ast.Pow: _power,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (abs, min, max, len, int, float, bool)},
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "log2", "log10", "floor", "ceil")},
    "round": _round,
    "str": lambda value: _bounded(str(_bounded(value))),
}


class _JoinDottedNames(ast.NodeTransformer):
    """Turns `model.width` into one name with a dot in it, and `group["val/loss"]` too, for any of `groups`."""

    def __init__(self, groups: Collection[str]) -> None:
        self._groups = groups

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        """Return the joined name, or the node itself if it is an ordinary index."""
        match node:
            case ast.Subscript(ast.Name(group), ast.Constant(str(name))) if group in self._groups:
                return ast.Name(f"{group}.{name}", ast.Load())
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        """Return the joined name, or the node itself if its owner is no name."""
        owner = self.visit(node.value)
        return ast.Name(f"{owner.id}.{node.attr}", ast.Load()) if isinstance(owner, ast.Name) else node


class Expression:
    """An expression that has been parsed and checked.

    Args:
        source: Its text.
        groups: The prefixes after which any name may stand in quotes: `metrics["val/loss"]` reads `metrics.val/loss`.

    Attributes:
        source: Its text.
        names: The dotted paths that it reads.

    Raises:
        InputError: If it is not valid, too large, or uses anything but arithmetic, comparisons and the known functions.
    """

    def __init__(self, source: Any, groups: Collection[str] = ()) -> None:
        if not isinstance(source, str):
            raise InputError(f"an expression is text, not {brief(source)}; put it in quotes")
        self.source = source
        self._tree = _parse(source, groups)
        called = {node.func for node in ast.walk(self._tree) if isinstance(node, ast.Call)}
        read = (node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name) and node not in called)
        self.names = tuple(dict.fromkeys(name for name in read if name not in _CONSTANTS))

    @property
    def tree(self) -> ast.expr:
        """This is its syntax tree, in which a dotted path is one name."""
        return self._tree

    def evaluate(self, read: Callable[[str], Any]) -> Any:
        """Return its value, given a function from each of `names` to a value.

        Raises:
            InputError: If it cannot be computed, or the result is too large.
        """
        from simpleeval import DEFAULT_OPERATORS, EvalWithCompoundTypes, InvalidExpression

        names = {name: read(name) for name in self.names}
        evaluator = EvalWithCompoundTypes(DEFAULT_OPERATORS | _OPERATORS, dict(_FUNCTIONS), names | _CONSTANTS)
        evaluator.nodes[ast.Compare] = partial(compare, evaluator)
        try:
            return _as_lists(_bounded(evaluator.eval(self.source, self._tree)))
        except OverflowError:
            cause = (
                f"the result is too large (over {MOST_BITS} bits, {MOST_ITEMS} items or {MOST_RESULT_DEPTH} levels); "
                "make it smaller"
            )
        except (ArithmeticError, LookupError, TypeError, ValueError, InvalidExpression) as error:
            cause = str(error)
        if absent := [name for name, value in names.items() if value is None]:
            cause += f"; {absent[0]} is None there, so test `{absent[0]} is not None` first"
        raise InputError(f"cannot evaluate {brief(self.source)}: {cause}")


def _as_lists(value: Any) -> Any:
    return [_as_lists(item) for item in value] if isinstance(value, list | tuple) else value


def _parse(source: str, groups: Collection[str]) -> ast.expr:
    if len(source) > MOST_CHARACTERS:
        raise InputError(f"the expression is over {MOST_CHARACTERS} characters long; shorten it")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(f"({source}\n)", mode="eval").body  # the brackets let it span lines
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", "it is nested too deeply")
        raise InputError(f"cannot read {brief(source)}: {cause}; write it in Python's syntax") from None
    if not source.strip():
        raise InputError("the expression is empty; write one or remove the key")
    level: list[ast.AST] = [tree]
    for _ in range(MOST_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level or sum(isinstance(node, ast.expr) for node in ast.walk(tree)) > MOST_NODES:
        raise InputError(f"the expression has over {MOST_NODES} parts or {MOST_DEPTH} levels; simplify it")
    joined: ast.expr = _JoinDottedNames(groups).visit(tree)
    for node in ast.walk(joined):
        _check_node(node, source)
    return joined


def _check_node(node: ast.AST, source: str) -> None:
    odd_constant = isinstance(node, ast.Constant) and not isinstance(node.value, str | int | float | None)
    if odd_constant or not isinstance(node, _SYNTAX):
        remedy = "use ** for a power" if isinstance(node, ast.BitXor) else "use arithmetic, comparisons, and, or, not"
        raise InputError(f"{type(node).__name__} is not allowed in {brief(source)}; {remedy}")
    if isinstance(node, ast.Call):
        name = node.func.id if isinstance(node.func, ast.Name) else ast.unparse(node.func)
        if name not in _FUNCTIONS:
            raise InputError(f"unknown function {brief(name)} in {brief(source)}; {suggest(name, _FUNCTIONS)}")
