"""From the objects of an imported module to the source that can be followed, and the calls that are safe to make."""

from __future__ import annotations

import ast
import builtins
import inspect
import linecache
import math
import warnings
from contextlib import suppress
from functools import cache
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType
from typing import Any

from besom.spec.starter.optuna.values import UNKNOWN, Closure, Scope

_PURE_BUILTINS = (abs, all, any, bool, float, int, isinstance, max, min, pow, round, set, sorted, str, sum, range)
_PURE_IN_NUMPY = {
    "arange",
    "array",
    "linspace",
    "logspace",
    "geomspace",
    "log",
    "log2",
    "log10",
    "sqrt",
    "ceil",
    "floor",
}
#: These only rearrange a collection, so its items need not be known.
REARRANGING = (dict, enumerate, len, list, reversed, tuple, zip)


@cache
def parsed(file: str) -> ast.Module:
    """Return a file's syntax tree, which is empty if the file cannot be read."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


@cache
def _functions_in(file: str) -> dict[tuple[str, int], ast.FunctionDef | ast.Lambda]:
    """By name and first line, as a code object has them."""
    found: dict[tuple[str, int], ast.FunctionDef | ast.Lambda] = {}
    for node in ast.walk(parsed(file)):
        if isinstance(node, ast.FunctionDef):
            found[node.name, min([node.lineno, *(each.lineno for each in node.decorator_list)])] = node
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), node)
    return found


def closure_of(function: Any) -> Closure | None:
    """Return a Python function, less its decorators, with its source; or None if there is none."""
    function = inspect.unwrap(function)
    if not isinstance(function, FunctionType):
        return None
    code = function.__code__
    node = _functions_in(code.co_filename).get((code.co_name, code.co_firstlineno))
    if node is None:
        return None
    enclosing = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty cell
            enclosing[name] = cell.cell_contents
    scope = Scope(enclosing, Scope(function.__globals__, Scope(vars(builtins))))
    parameters = inspect.signature(function).parameters.values()
    return Closure(node, scope, {each.name: each.default for each in parameters if each.default is not each.empty})


def attribute_of(owner: Any, name: str) -> Any:
    """Return an ordinary object's attribute, unless that would run a property, which may load data."""
    found = inspect.getattr_static(owner, name, UNKNOWN)
    is_inert = isinstance(
        found, FunctionType | staticmethod | classmethod | GetSetDescriptorType | MemberDescriptorType
    )
    if found is not UNKNOWN and (is_inert or name == "shape" or not hasattr(type(found), "__get__")):
        return getattr(owner, name, UNKNOWN)
    return UNKNOWN


def method_of(cls: type, name: str, owner: Any) -> Any:
    """Return a class's attribute as an instance would have it."""
    found = inspect.getattr_static(cls, name, UNKNOWN)
    return MethodType(found, owner) if isinstance(found, FunctionType) else attribute_of(cls, name)


def is_pure(function: Any) -> bool:
    """Return whether a function is quick, and does nothing but compute its result."""
    name = getattr(function, "__name__", "")
    if any(function is each for each in (*_PURE_BUILTINS, *REARRANGING)) or getattr(math, str(name), None) is function:
        return True
    return name in _PURE_IN_NUMPY and getattr(function, "__module__", "numpy") == "numpy"
