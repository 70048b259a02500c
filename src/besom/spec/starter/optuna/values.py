"""What a variable of an objective may hold while its source is followed, beside ordinary Python values."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any, Final

#: Stands for any value that only running the code would give.
UNKNOWN: Final[Any] = object()
#: Stands for the Optuna trial.
TRIAL: Final[Any] = object()

#: For some variables, the indices of the values that they may have. It is true where all of them do.
Guard = dict["Variable", frozenset[int]]


@dataclass(frozen=True, eq=False)
class Variable:
    """A parameter with few values, or a condition on other parameters, whose values are False and True.

    Attributes:
        text: How an expression of a sweep file refers to it. It is empty if none can.
        values: Its plain values.
        kind: "choice", "range" or "condition".
    """

    text: str
    values: tuple[Any, ...]
    kind: str


@dataclass(frozen=True, eq=False)
class Cases:
    """A value that depends on a variable. The cases are keyed by the index of its value, and may be Cases again."""

    variable: Variable
    cases: dict[int, Any]


@dataclass(frozen=True)
class Formula:
    """A suggested number, or a calculation on such numbers, as an expression of a sweep file."""

    text: str
    names: frozenset[str]


@dataclass(eq=False)
class Scope:
    """The variables of one call, or of a module."""

    variables: dict[str, Any]
    outer: Scope | None = None


@dataclass(frozen=True, eq=False)
class Closure:
    """A function whose source is known, with the scope in which it was defined and the values of its defaults."""

    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Method:
    """An attribute of a value that is about to be called on it."""

    owner: Any
    name: str


@dataclass(eq=False)
class Instance:
    """An object that was given the trial when it was made, and so may suggest values in any of its methods."""

    cls: type
    attributes: dict[str, Any] = field(default_factory=dict)


def is_concrete(value: Any, depth: int = 0) -> bool:
    """Return whether a value is an ordinary one, with only ordinary values in it."""
    if value is UNKNOWN or value is TRIAL or isinstance(value, Cases | Formula | Closure | Method | Instance):
        return False
    if type(value) in (list, tuple, dict) and depth < 4:
        return all(is_concrete(item, depth + 1) for item in (value.values() if type(value) is dict else value))
    return True


def reaches_trial(value: Any, depth: int = 0) -> bool:
    """Return whether code that is given this value could get at the trial through it."""
    if value is TRIAL or isinstance(value, Instance | Closure):
        return True
    if isinstance(value, Method):
        return reaches_trial(value.owner, depth + 1)
    if isinstance(value, Cases):
        value = value.cases
    if type(value) in (list, tuple, dict) and depth < 3:
        return any(reaches_trial(item, depth + 1) for item in (value.values() if type(value) is dict else value))
    return False
