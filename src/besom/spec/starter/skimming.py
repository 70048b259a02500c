"""What a function's source gives away: the keys that it reads from a dict, and the metrics that it reports."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from besom.binding.encoder import ValueEncoder
from besom.binding.shapes import Field, Kind, Shape
from besom.common.trees import MISSING

_KINDS: dict[type, Kind] = {bool: "bool", int: "int", float: "float", str: "str"}
_CASTS: dict[str, Kind] = {"range": "int", "open": "path", "Path": "path", **{kind: kind for kind in _KINDS.values()}}


@dataclass
class Skimmed:
    """What a function's source shows of it.

    Attributes:
        shape: The keys that it reads from its config, as if the dict were a dataclass.
        attributes: The attributes that it reads from its config, and that a dict lacks.
        metrics: The names of the metrics that it reports or returns.
    """

    shape: Shape = field(default_factory=lambda: Shape("record"))
    attributes: list[str] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)


def skim(file: str, name: str) -> Skimmed:
    """Read a function's source. It finds nothing if the function is not written out in that file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(Path(file).read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return Skimmed()
    function = next((n for n in ast.walk(module) if isinstance(n, ast.FunctionDef) and n.name == name), None)
    if function is None:
        return Skimmed()
    metrics = [*_reported(function), *_returned(function)] or _reported(module)
    found = Skimmed(metrics=list(dict.fromkeys(metrics)))
    for argument in [*function.args.posonlyargs, *function.args.args][:1]:
        reader = _KeyReader(argument.arg, found)
        for statement in function.body:
            reader.visit(statement)
    return found


def _text(node: ast.AST | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _called(node: ast.AST) -> str:
    """The name of the function or method that a node calls, if it is a call."""
    if not isinstance(node, ast.Call):
        return ""
    return getattr(node.func, "attr", None) or getattr(node.func, "id", "")


def _keys(node: ast.AST | None) -> list[str]:
    if isinstance(node, ast.Dict):
        return list(filter(None, map(_text, node.keys)))
    return [each.arg for each in node.keywords if each.arg] if isinstance(node, ast.Call) else []


def _reported(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("report", "besom.report"):
            tables = [argument for argument in node.args if isinstance(argument, ast.Dict)]
            yield from (name for holder in (*tables, node) for name in _keys(holder) if name not in ("step", "save"))


def _returned(function: ast.AST) -> Iterator[str]:
    for node in ast.iter_child_nodes(function):
        if isinstance(node, ast.Return) and isinstance(node.value, ast.Name):
            yield node.value.id  # a bare number stands for the objective, whatever that is called
        elif isinstance(node, ast.Return) and node.value:
            yield from _keys(node.value) if isinstance(node.value, ast.Dict) or _called(node.value) == "dict" else ()
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _returned(node)


class _KeyReader(ast.NodeVisitor):
    """Follows config["a"]["b"] and config.get("a", 1), also through a variable that holds a part of the config."""

    def __init__(self, config: str, found: Skimmed) -> None:
        self._variables: dict[str, tuple[str, ...]] = {config: ()}
        self._config = config
        self._found = found
        self._has_defaults = False

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        path = self._path(node.value)
        for target in node.targets:
            if isinstance(target, ast.Name) and path is not None:
                self._variables[target.id] = path
            elif isinstance(target, ast.Name) and target.id == self._config:  # as in config = DEFAULTS | config
                self._has_defaults = True
            elif isinstance(target, ast.Name):
                self._variables.pop(target.id, None)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        self.generic_visit(node)
        if path := self._path(node):
            self._field(path, Field(Shape(), required=not self._has_defaults))
        elif isinstance(node.slice, ast.Constant | ast.UnaryOp):
            self._learn(node.value, Shape("list", parts=[Shape()]))

    def visit_For(self, node: ast.For) -> None:
        self.generic_visit(node)
        self._learn(node.iter, Shape("list", parts=[Shape()]))

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        if path := self._path(node):
            default = _literal(node.args[1]) if len(node.args) > 1 else None
            shape = Shape(_KINDS.get(type(default), "any"))
            self._field(path, Field(shape, default=[] if default is MISSING else [default]))
        elif _called(node) in _CASTS and node.args:
            self._learn(node.args[0], Shape(_CASTS[_called(node)]))

    def visit_Compare(self, node: ast.Compare) -> None:
        self.generic_visit(node)
        other = node.comparators[0]
        words = list(filter(None, map(_text, getattr(other, "elts", [other]))))
        if words and (path := self._path(node.left)):
            self._learn(node.left, Shape("literal"))
            if (shape := self._field(path, Field(Shape())).shape).kind == "literal":
                shape.options = list(dict.fromkeys([*shape.options, *words]))

    def visit_Attribute(self, node: ast.Attribute) -> None:
        self.generic_visit(node)
        if self._path(node.value) == () and not hasattr(dict, node.attr):
            self._found.attributes.append(node.attr)

    def _learn(self, node: ast.AST, shape: Shape) -> None:
        """The type of a key, from what is done with its value."""
        if (path := self._path(node)) and (known := self._field(path, Field(shape))).shape.kind == "any":
            known.shape = shape

    def _path(self, node: ast.AST) -> tuple[str, ...] | None:
        match node:
            case ast.Name(id=name):
                return self._variables.get(name)
            case ast.Subscript(owner, key) | ast.Call(ast.Attribute(owner, "get" | "setdefault"), [key, *_]):
                outer = self._path(owner)
                return (*outer, _text(key)) if outer is not None and _text(key) else None
        return None

    def _field(self, path: tuple[str, ...], first_sight: Field) -> Field:
        record = self._found.shape
        for name in path[:-1]:
            record = record.fields.setdefault(name, Field(Shape())).shape
            record.kind = "record"
        return record.fields.setdefault(path[-1], first_sight)


def _literal(node: ast.expr) -> Any:
    try:
        return ValueEncoder(lenient=True)(ast.literal_eval(node))
    except (ValueError, TypeError):
        return MISSING
