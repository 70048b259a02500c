"""The script's functions and classes that a decorator or a base class registers in another module."""

from __future__ import annotations

import ast
from typing import Any

from besom.driver.script.calls import Effect, effect_of
from besom.driver.script.statements import is_users_module
from besom.driver.script.values import Evaluator


def registering_code(
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, defined: Any, evaluator: Evaluator, pickled: bytes
) -> list[ast.stmt]:
    """Return the statements that register a definition in a trial's process, if it needs any.

    Args:
        node: The definition.
        defined: What its name holds now.
        evaluator: Finds its decorators.
        pickled: The pickle of the sweep's function.
    """
    decorators = [decorator for decorator in node.decorator_list if _registers(decorator, evaluator)]
    if not isinstance(defined, type):
        return [node] if decorators else []
    # Unpickling a class tells its bases of it, and they may refuse to hear of it twice.
    if _has_registering_base(defined) and node.name.encode() not in pickled:
        return [node]
    # On the pickled class itself, so that the registry and the function agree on which class it is.
    return [ast.Expr(ast.Call(decorator, [ast.Name(node.name)], [])) for decorator in reversed(decorators)]


def _registers(decorator: ast.expr, evaluator: Evaluator) -> bool:
    found = evaluator.locate(decorator.func if isinstance(decorator, ast.Call) else decorator)
    if found is None or found.reference is None:
        return False
    return is_users_module(found.reference.module) or effect_of(found.reference.name) is Effect.SET_UP


def _has_registering_base(cls: type) -> bool:
    """Return whether a base from the user's other modules may keep a registry of its subclasses."""
    hooked = (base for base in cls.__mro__[1:] if "__init_subclass__" in vars(base))
    return any(is_users_module(each.__module__) for each in (*hooked, type(cls)))
