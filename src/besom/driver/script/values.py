"""The values that a script's expressions had, found without calling any of the user's code."""

from __future__ import annotations

import ast
import copy
import inspect
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, Protocol

from besom.driver.script.changes import AccessPath, access_path
from besom.driver.script.statements import is_users_function

_SCALARS = (type(None), bool, int, float, str, bytes, PurePath)
_OPERANDS = (*_SCALARS, tuple, list, dict, set, frozenset)
_PURE_FUNCTIONS = (
    *(int, float, bool, str, len, min, max, abs, round, dict, list, tuple, range, vars, isinstance, hasattr),
    *(Path, os.getenv, os.cpu_count, os.path.join, os.path.dirname, os.path.abspath, os.path.expanduser),
)
_PURE_METHODS = ("get", "items", "keys", "values", "lower", "upper", "strip", "split", "startswith", "endswith")
_PURE_IN_A_LIBRARY = re.compile(r".*\.(is_available|device_count|device|dtype)")
# They return a library's own object, which is the same at each call.
_SHARED_GETTERS = ("getLogger", "get_logger", "getcontext", "instance", "get_registry")


class UnknownValueError(Exception):
    """The value that an expression had cannot be told."""


@dataclass(frozen=True)
class Reference:
    """The way to an object from a module, which another process can follow to its own such object.

    Attributes:
        module: The module's name.
        accessors: The rest, as source code, such as ".backends.cudnn" or "['key']".
    """

    module: str
    accessors: str = ""

    def followed_by(self, accessor: str) -> Reference:
        """Return the reference to a part of the object."""
        return Reference(self.module, self.accessors + accessor)

    @property
    def name(self) -> str:
        """The dotted name, for messages and for telling what it is."""
        return self.module + self.accessors

    @property
    def code(self) -> str:
        """An expression that gives the object."""
        return f"__import__('importlib').import_module({self.module!r}){self.accessors}"


@dataclass(frozen=True)
class Value:
    """What an expression gave.

    Attributes:
        content: The object.
        reference: The way to it, if it belongs to a module other than the script.
        is_volatile: Whether it differs at every run, as the time does.
        is_outdated: Whether a module's variable may have held something else then.
    """

    content: Any
    reference: Reference | None = None
    is_volatile: bool = False
    is_outdated: bool = False


class Scope(Protocol):
    """The variables that a statement sees."""

    def read(self, path: AccessPath) -> Value:
        """Return the variable with which a path begins, or raise UnknownValueError."""


def value_of(content: Any) -> Value:
    """Wrap an object. A module, function or class knows its own way."""
    if isinstance(content, ModuleType) and content.__name__ in sys.modules and content.__name__ != "__main__":
        return Value(content, Reference(content.__name__))
    if isinstance(content, FunctionType | BuiltinFunctionType | type):
        module = content.__module__ or "__main__"
        name = content.__name__
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is content:
            return Value(content, Reference(module, f".{name}"))
    return Value(content)


class Evaluator:
    """Evaluates the expressions that only read: names, attributes, items, literals, operators and a few pure calls.

    Args:
        scope: The variables.
        results: What the calls of the user's functions are known to have returned.
    """

    def __init__(self, scope: Scope, results: Mapping[ast.Call, Value | None]) -> None:
        self._scope = scope
        self._results = results

    def locate(self, node: ast.expr) -> Value | None:
        """Return the object that an expression names, as it is now, or None if that is unknown."""
        try:
            return self._evaluate(node)
        except Exception:  # also whatever it raises in a branch that the script did not take
            return None

    def evaluate(self, node: ast.expr) -> Value | None:
        """Return the value that an expression had when it ran, or None if that is unknown."""
        value = self.locate(node)
        return None if value is None or value.is_outdated else value

    def _data(self, node: ast.expr) -> Value:
        value = self._evaluate(node)
        if value.is_outdated:
            raise UnknownValueError
        return value

    def _evaluate(self, node: ast.expr, path: AccessPath | None = None) -> Value:
        path = path or access_path(node)
        match node:
            case ast.Constant(content):
                return Value(content)
            case ast.Name(name):
                return self._scope.read(path or (name,))
            case ast.Attribute(owner, name):
                return _attribute(self._evaluate(owner, path), name)
            case ast.Subscript(owner, key):
                return _item(self._evaluate(owner, path), self._data(key).content)
            case ast.Call():
                return self._call(node)
            case ast.IfExp(test, if_true, if_false):
                return self._data(if_true if self._data(test).content else if_false)
            case ast.BoolOp(operator, [*operands, last]):
                for operand in map(self._data, operands):
                    if bool(operand.content) == isinstance(operator, ast.Or):
                        return operand
                return self._data(last)
            case ast.Tuple() | ast.List() | ast.Set() | ast.Dict():
                return self._combine(node, (object,))
            case ast.Compare(_, [ast.Is() | ast.IsNot()]):
                return self._combine(node, (object,))
            case ast.BinOp() | ast.UnaryOp() | ast.Compare():
                return self._combine(node, _OPERANDS)
            case ast.JoinedStr(parts):
                texts = list(map(self._data, parts))
                return Value("".join(text.content for text in texts), is_volatile=_any_volatile(texts))
            case ast.FormattedValue():
                return self._combine(node, _OPERANDS)
            case ast.Lambda():
                return self._lambda(node)
        raise UnknownValueError

    def _lambda(self, node: ast.Lambda) -> Value:
        """Make the function again, with the variables that it reads."""
        if any(isinstance(part, ast.Call) for part in ast.walk(node.args)):  # a default, which would be computed again
            raise UnknownValueError
        parts = list(ast.walk(node))
        names = [part for part in parts if isinstance(part, ast.Name)]
        own = {part.arg for part in parts if isinstance(part, ast.arg)}
        own |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        variables = {name.id: self._data(name).content for name in names if name.id not in own}
        code = compile(ast.Expression(node), "<set-up>", "eval")
        return Value(eval(code, {"__name__": "__main__", **variables}))

    def _combine(self, node: ast.expr, allowed: tuple[type, ...]) -> Value:
        """Let Python apply an operator or build a container, with the operands' values put in."""
        operands: dict[str, Value] = {}

        def put_in(part: Any) -> Any:
            if isinstance(part, list):
                return list(map(put_in, part))
            if isinstance(part, ast.Starred):
                raise UnknownValueError
            if not isinstance(part, ast.expr):
                return part
            name = f"operand{len(operands)}"
            operands[name] = self._data(part)
            if not isinstance(operands[name].content, allowed):
                raise UnknownValueError
            return ast.Name(name, ast.Load())

        filled = copy.copy(node)
        for field, part in ast.iter_fields(node):
            setattr(filled, field, put_in(part))
        code = compile(ast.fix_missing_locations(ast.Expression(filled)), "<set-up>", "eval")
        content = eval(code, {name: operand.content for name, operand in operands.items()})
        return Value(content, is_volatile=_any_volatile(list(operands.values())))

    def arguments(self, call: ast.Call) -> Value | None:
        """Return a call's arguments as a list and a dict, or None if one of them is unknown."""
        try:
            return self._arguments(call)
        except Exception:
            return None

    def _arguments(self, call: ast.Call) -> Value:
        values = []
        positional: list[Any] = []
        keywords: dict[str, Any] = {}
        for argument in call.args:
            if isinstance(argument, ast.Starred):
                values.append(self._data(argument.value))
                if not isinstance(values[-1].content, list | tuple):  # an iterator would be used up
                    raise UnknownValueError
                positional.extend(values[-1].content)
            else:
                values.append(self._data(argument))
                positional.append(values[-1].content)
        for keyword in call.keywords:
            values.append(self._data(keyword.value))
            keywords.update({keyword.arg: values[-1].content} if keyword.arg else values[-1].content)
        return Value((positional, keywords), is_volatile=_any_volatile(values))

    def _call(self, call: ast.Call) -> Value:
        if result := self._results.get(call):
            return result
        callee = self._data(call.func)
        function = callee.content
        if is_users_function(function):
            raise UnknownValueError
        arguments = self._arguments(call)
        positional, keywords = arguments.content
        name = getattr(function, "__name__", "")
        if function is getattr and len(call.args) == 2:
            return _attribute(self._data(call.args[0]), positional[1])
        if callee.reference and name in _SHARED_GETTERS and not keywords:
            if not all(isinstance(each, str | None) for each in positional):
                raise UnknownValueError
            accessor = f"({', '.join(map(repr, positional))})"
            return Value(function(*positional), callee.reference.followed_by(accessor))
        owner = getattr(function, "__self__", None)
        is_pure = (
            any(function is each for each in _PURE_FUNCTIONS)
            or (name in _PURE_METHODS and (type(owner) in (dict, str) or owner is os.environ))
            or (callee.reference is not None and _PURE_IN_A_LIBRARY.fullmatch(callee.reference.name))
        )
        only_inspects = function in (vars, isinstance, hasattr)
        if not is_pure or not (only_inspects or all(isinstance(each, _OPERANDS) for each in positional)):
            raise UnknownValueError
        return Value(function(*positional, **keywords), is_volatile=arguments.is_volatile or callee.is_volatile)


def _any_volatile(values: list[Value]) -> bool:
    return any(value.is_volatile for value in values)


def _attribute(owner: Value, name: str) -> Value:
    declared = inspect.getattr_static(type(owner.content), name, None)
    if isinstance(declared, property | cached_property):  # which may do any amount of work
        getter = declared.fget if isinstance(declared, property) else declared.func
        if is_users_function(getter) or not (owner.reference or isinstance(owner.content, PurePath)):
            raise UnknownValueError
    content = getattr(owner.content, name)
    if owner.reference is None or isinstance(content, ModuleType):
        reference = value_of(content).reference or (owner.reference and owner.reference.followed_by(f".{name}"))
    else:
        reference = owner.reference.followed_by(f".{name}")
    return replace(owner, content=content, reference=reference)


def _item(owner: Value, key: Any) -> Value:
    container = owner.content
    is_stored = key in container if isinstance(container, Mapping) else isinstance(container, list | tuple | str)
    if not is_stored:  # a data set would load the item, and a defaultdict would add it
        raise UnknownValueError
    has_way = type(key) in (str, int)
    reference = owner.reference.followed_by(f"[{key!r}]") if owner.reference and has_way else None
    return replace(owner, content=container[key], reference=reference)
