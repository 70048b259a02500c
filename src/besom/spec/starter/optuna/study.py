"""What a script's source says of its study: whether a function is its objective, the direction and the size."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field
from typing import Any

from besom.spec.starter.optuna.sources import parsed

_SCHEDULE_OF_PRUNER = {"HyperbandPruner": "asha", "SuccessiveHalvingPruner": "asha", "NopPruner": ""}


@dataclass
class StudySettings:
    """The arguments of `create_study` and `optimize`, as far as the source shows them.

    Attributes:
        directions: "minimize" or "maximize" for each value of the objective. It is empty if they cannot be told.
        trials: `n_trials`.
        schedule: The schedule that is most like the study's pruner. It is empty if the study has none.
        has_constraints: Whether its sampler is given a `constraints_func`.
    """

    directions: list[str] = field(default_factory=list)
    trials: int | None = None
    schedule: str = "median"
    has_constraints: bool = False


def is_objective(file: str, name: str) -> bool:
    """Return whether a function of a file takes an Optuna trial. Nothing is imported."""
    module = parsed(file)
    words = {getattr(node, "attr", None) or getattr(node, "id", None) for node in ast.walk(module)}
    imports = [ast.unparse(node) for node in ast.walk(module) if isinstance(node, ast.Import | ast.ImportFrom)]
    uses_optuna = any(re.search(r"\boptuna", line) for line in imports)
    suggests = any(str(word).startswith("suggest_") for word in words)
    function = next((n for n in ast.walk(module) if isinstance(n, ast.FunctionDef) and n.name == name), None)
    if function is None:  # a partial, a lambda or an object that can be called
        return uses_optuna and suggests
    arguments = [each for each in (*function.args.posonlyargs, *function.args.args) if each.arg != "self"]
    if not arguments:
        return False
    first = arguments[0]
    if first.annotation and ast.unparse(first.annotation).strip("'").endswith("Trial"):
        return True
    if re.search(rf"\b{first.arg}\.(suggest_|should_prune)", ast.unparse(function)):
        return True
    is_optimized = any(_mentions(call, name) for call in _calls(module, "optimize"))
    is_subscripted = re.search(rf"\b{first.arg}(\[|\.get\()", ast.unparse(function))
    return (uses_optuna and is_optimized) or (first.arg == "trial" and not is_subscripted)


def study_settings(file: str, name: str, constants: dict[str, Any]) -> StudySettings:
    """Read the study that optimizes an objective.

    Args:
        file: The script.
        name: The objective's name in it.
        constants: The script's global variables.
    """
    module = parsed(file)
    settings = StudySettings()
    studies = _calls(module, "create_study")
    runs = [call for call in _calls(module, "optimize") if _mentions(call, name)]
    if runs:
        trials = _evaluated(_argument(runs[0], "n_trials", position=1), constants)
        settings.trials = trials if type(trials) is int and trials > 0 else None
        studies = [call for call in studies if call.lineno <= runs[0].lineno][-1:] or studies
    found = {_directions(call, constants) for call in studies}
    if len(found) == 1:
        settings.directions = list(found.pop())
    words = {getattr(node, key, None) for node in ast.walk(module) for key in ("attr", "id", "arg")}
    pruners = [word for word in words if str(word).endswith("Pruner")]
    if len(pruners) == 1:
        settings.schedule = _SCHEDULE_OF_PRUNER.get(str(pruners[0]), settings.schedule)
    settings.has_constraints = "constraints_func" in words
    return settings


def _calls(module: ast.Module, name: str) -> list[ast.Call]:
    calls = [node for node in ast.walk(module) if isinstance(node, ast.Call)]
    named = [call for call in calls if ast.unparse(call.func).rpartition(".")[2] == name]
    return sorted(named, key=lambda call: call.lineno)


def _mentions(call: ast.Call, name: str) -> bool:
    return any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(call))


def _argument(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    if position is not None and len(call.args) > position:
        return call.args[position]
    return next((each.value for each in call.keywords if each.arg == name), None)


def _directions(call: ast.Call, constants: dict[str, Any]) -> tuple[str, ...]:
    node = _argument(call, "direction") or _argument(call, "directions")
    if node is None:
        has_unknown_keywords = any(each.arg is None for each in call.keywords)
        return () if has_unknown_keywords else ("minimize",)
    value = _evaluated(node, constants)
    names = tuple(
        str(getattr(each, "name", each)).lower() for each in (value if isinstance(value, list | tuple) else [value])
    )
    return names if {"minimize", "maximize"}.issuperset(names) else ()


def _evaluated(node: ast.expr | None, constants: dict[str, Any]) -> Any:
    """Return the value of a literal, a global variable or an attribute of one, or None."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return constants.get(name)
        case ast.Attribute(owner, name):
            return getattr(_evaluated(owner, constants), name, None)
        case ast.List(items) | ast.Tuple(items):
            return [_evaluated(item, constants) for item in items]
        case ast.BinOp(ast.List() as items, ast.Mult(), ast.Constant(int(count))):
            return _evaluated(items, constants) * count
    return None
