"""Comparisons in expressions, which forgive the rounding errors of floats: 0.1 + 0.2 == 0.3."""

from __future__ import annotations

import ast
import math
from typing import Any, NamedTuple

from besom.common.trees import is_number

#: Numbers are equal if they differ by no more than this share of the largest term that went into either.
TOLERANCE = 1e-14


class _Operand(NamedTuple):
    """A value, and the scale of its rounding error."""

    value: Any
    scale: float = 0.0  # the size of its largest term; 1 - 0.9 - 0.1 has the error of 1, not that of 0


def compare(evaluator: Any, node: ast.Compare) -> bool:
    """Evaluate a chain of comparisons for a simpleeval evaluator."""
    left = _operand(evaluator, node.left)
    for operation, comparator in zip(node.ops, node.comparators, strict=True):
        right = _operand(evaluator, comparator)
        if not _holds(evaluator, operation, left, right):
            return False
        left = right
    return True


def _holds(evaluator: Any, operation: ast.cmpop, left: _Operand, right: _Operand) -> bool:
    scale = max(left.scale, right.scale)
    if isinstance(operation, ast.In | ast.NotIn) and isinstance(right.value, list | tuple):
        found = any(_equal(left.value, item, scale) for item in right.value)
        return found == isinstance(operation, ast.In)
    by_value = not isinstance(operation, ast.In | ast.NotIn | ast.Is | ast.IsNot)
    exact = bool(evaluator.operators[type(operation)](left.value, right.value))
    if by_value and _equal(left.value, right.value, scale):
        return isinstance(operation, ast.Eq | ast.LtE | ast.GtE)
    return exact


def _equal(left: Any, right: Any, scale: float) -> bool:
    if left == right:
        return True
    if isinstance(left, list | tuple) and type(left) is type(right) and len(left) == len(right):
        return all(_equal(one, other, scale) for one, other in zip(left, right, strict=True))
    if not (_is_finite(left) and _is_finite(right)) or (left % 1 == 0 and right % 1 == 0):
        return False
    return bool(abs(left - right) <= TOLERANCE * max(scale, abs(left), abs(right)))


def _is_finite(value: Any) -> bool:
    return is_number(value) and abs(value) < 1e300


def _operand(evaluator: Any, node: ast.expr) -> _Operand:
    match node:
        case ast.BinOp(first, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as operation, second):
            left = _operand(evaluator, first)
            right = _operand(evaluator, second)
            value = evaluator.operators[type(operation)](left.value, right.value)
            return _Operand(value, _scale(operation, left, right) if isinstance(value, float) else 0.0)
        case ast.UnaryOp(ast.USub(), inner):
            operand = _operand(evaluator, inner)
            return _Operand(-operand.value, operand.scale)
        case ast.Call(ast.Name("abs"), [inner]):
            operand = _operand(evaluator, inner)
            return _Operand(abs(operand.value), operand.scale)
    return _Operand(evaluator._eval(node))


def _scale(operation: ast.operator, left: _Operand, right: _Operand) -> float:
    if isinstance(operation, ast.Mult):
        scale = max(left.scale * abs(right.value), right.scale * abs(left.value))
    elif isinstance(operation, ast.Div):
        scale = left.scale / abs(right.value)
    elif left.value % 1 == 0 and right.value % 1 == 0:  # nothing was rounded here
        scale = max(left.scale, right.scale)
    else:
        scale = max(left.scale, right.scale, abs(left.value), abs(right.value))
    return scale if math.isfinite(scale) else 0.0
