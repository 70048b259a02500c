"""Which variables a script's statements change, and so whether one still holds what an earlier statement read."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

#: A variable, and the attributes and literal keys that lead into it: ("args", "seed") for `args.seed`.
AccessPath = tuple[object, ...]

MUTATING_METHODS = frozenset(
    {"append", "extend", "insert", "add", "update", "setdefault", "pop", "popitem", "remove", "discard", "clear"}
    | {"sort", "reverse"}
)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_READERS = ("print", "len", "str", "repr", "list", "tuple", "dict", "sorted")


def access_path(node: ast.expr) -> AccessPath:
    """Return an expression's path, up to the first key that is not a literal. It is empty if there is no variable."""
    parts: list[object] = []
    while isinstance(node, ast.Attribute | ast.Subscript):
        if isinstance(node, ast.Attribute):
            parts.insert(0, node.attr)
        elif isinstance(node.slice, ast.Constant):
            parts.insert(0, node.slice.value)
        else:
            parts.clear()
        node = node.value
    return (node.id, *parts) if isinstance(node, ast.Name) else ()


def nodes_run(node: ast.AST) -> Iterator[ast.AST]:
    """Yield a node and those inside it, innermost first, without the bodies of definitions and lambdas."""
    if not isinstance(node, (*DEFINITIONS, ast.Lambda)):
        for child in ast.iter_child_nodes(node):
            yield from nodes_run(child)
    yield node


def declared_global(function: ast.AST) -> set[str]:
    """Return the names in a function's `global` statements."""
    return {name for node in ast.walk(function) if isinstance(node, ast.Global) for name in node.names}


def passed_paths(call: ast.Call) -> list[AccessPath]:
    """Return the variables that a call is given, and so might change."""
    if isinstance(call.func, ast.Name) and call.func.id in _READERS:
        return []
    arguments = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg)]
    return list(filter(None, map(access_path, arguments)))


class ChangeIndex:
    """The last statement to change each variable, or each part of one.

    Args:
        statements: Those that have run, in order.
    """

    def __init__(self, statements: Sequence[ast.stmt]) -> None:
        self._changed: dict[object, dict[AccessPath, int]] = {}  # by variable
        self._passed: dict[AccessPath, int] = {}
        globals_of = {node.name: declared_global(node) for node in statements if isinstance(node, ast.FunctionDef)}
        for index, statement in enumerate(statements):
            for node in nodes_run(statement):
                for path in filter(None, _changed_by(node, globals_of)):
                    self._changed.setdefault(path[0], {})[path] = index
                if isinstance(node, ast.Call):
                    self._passed.update(dict.fromkeys(passed_paths(node), index))

    def is_changed(self, path: AccessPath, since: int) -> bool:
        """Return whether the statement with this index, or a later one, changes what a path names."""
        changes = self._changed.get(path[0], {})
        return any(index >= since and _overlap(path, changed) for changed, index in changes.items())

    def is_passed(self, path: AccessPath, after: int) -> bool:
        """Return whether a statement after this index hands what a path names to a function."""
        return self._passed.get(path, -1) > after


def _changed_by(node: ast.AST, globals_of: dict[str, set[str]]) -> list[AccessPath]:
    match node:
        case ast.Name() | ast.Attribute() | ast.Subscript() if not isinstance(node.ctx, ast.Load):
            return [access_path(node)]
        case ast.Call(ast.Attribute(owner, method)) if method in MUTATING_METHODS:
            return [access_path(owner)]
        case ast.Call(ast.Name("setattr"), [owner, *_]):
            return [access_path(owner)]
        case ast.Call(ast.Name(function)):
            return [(name,) for name in globals_of.get(function, ())]
    return []


def _overlap(one: AccessPath, other: AccessPath) -> bool:
    return one[: len(other)] == other[: len(one)]
