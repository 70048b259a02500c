"""Packing the calling script's set-up, with the values that it reads."""

from __future__ import annotations

import ast
import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import Any

from besom.common.errors import InputError
from besom.driver import pickling
from besom.driver.script.sifting import Sifter, bound_names
from besom.driver.script.statements import (
    Statement,
    has_unreadable_imports,
    is_notebook,
    is_users_module,
    script_file,
    statements_run,
)
from besom.runner.set_up import SetUp, SetUpStep, checksums
from besom.spec.source import function_name

_REMEDY = "if trials need that, move it into the function, or into a module that the script imports"
_MOST_NAMED = 5


@dataclass
class Captured:
    set_up: SetUp = field(default_factory=SetUp)
    warnings: list[str] = field(default_factory=list)


_inherited: Captured | None = None


def inherit(captured: Captured) -> None:
    """In a detached controller, which has no script of its own."""
    global _inherited
    _inherited = captured


def capture(function: Callable[..., Any] | None, pickled: bytes, reference: str = "") -> Captured:
    """For a function that is given, with its pickle, or for one that `reference` names."""
    if _inherited:
        return _inherited
    if reference and _names_the_script(reference):  # which trials then import whole
        return Captured()
    package = getattr(sys.modules["__main__"], "__package__", None)
    arguments = list(sys.argv) if function and not is_notebook() else []  # a kernel's are not the user's
    captured = Captured(SetUp(arguments, package))
    sifter = Sifter(package, function_name(function).rpartition(":")[2] if function else "", pickled)
    statements = statements_run()
    if statements:
        own = filter(is_users_module, list(sys.modules))
        captured.set_up.modules = {name: checksums(sys.modules[name]) for name in own}
    for index, statement in enumerate(statements):
        if not (kept := sifter.sift(statement.node, statement)):
            continue
        try:
            captured.set_up.steps.append(_step(kept, sifter, statements, index))
        except _Unsendable as reason:
            captured.warnings.append(f"the set-up at {statement.place} does not hold in trials: {reason}; {_REMEDY}")
    if doubts := list(dict.fromkeys(sifter.doubts)):
        named = "; ".join(doubts[:_MOST_NAMED]) + ("; and more" if doubts[_MOST_NAMED:] else "")
        captured.warnings.append(f"trials do not repeat {named}, so nothing that is set up there holds; {_REMEDY}")
    if has_unreadable_imports():
        captured.warnings.append(f"trials do not repeat what was set up at the prompt or on standard input; {_REMEDY}")
    return captured


def _names_the_script(reference: str) -> bool:
    place = reference.rpartition(":")[0]
    script = Path(script_file()).resolve()
    if place.endswith(".py"):
        return Path(place).resolve() == script
    return str(script).endswith(f"/{place.replace('.', '/')}.py")


class _Unsendable(Exception):
    pass


def _step(kept: list[ast.stmt], sifter: Sifter, statements: list[Statement], index: int) -> SetUpStep:
    statement = statements[index]
    is_import = all(isinstance(node, ast.Import | ast.ImportFrom) for node in kept)
    runs_later = isinstance(statement.node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    values: dict[str, Any] = {}
    seen: set[str] = set()
    while names := sorted(set(_globals_read(_compiled(kept))) - seen):
        seen.update(names)
        for name in names:
            if name in sifter.sources and sifter.sources[name] is not statement.node:
                kept = [sifter.sources[name], *kept]
            elif name in statement.values and not name.startswith("__builtins"):
                values[name] = statement.values[name] if runs_later else _value_then(name, statements, index)
    if not runs_later and any(_empties_a_file(part) for node in kept for part in ast.walk(node)):
        raise _Unsendable("repeating it would empty a file")
    try:
        pickled = pickling.dumps(values, None) if values else b""
    except InputError:
        raise _Unsendable("it uses something that cannot be sent to another process") from None
    return SetUpStep(_text(kept), statement.file, statement.place, pickled, is_import)


def _empties_a_file(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    modes = [*node.args[1:], *(keyword.value for keyword in node.keywords if keyword.arg in ("mode", "filemode"))]
    return any(isinstance(mode, ast.Constant) and mode.value in ("w", "wb", "wt", "w+") for mode in modes)


def _value_then(name: str, statements: list[Statement], index: int) -> Any:
    """The variable's value when the statement ran."""
    statement = statements[index]

    def binds(other: Statement) -> bool:
        return other.values is statement.values and name in bound_names(other.node)

    if not any(map(binds, statements[index + 1 :])):
        return statement.values[name]
    latest = next((other.node for other in reversed(statements[:index]) if binds(other)), None)
    if isinstance(latest, ast.Assign) and isinstance(latest.targets[0], ast.Name):
        with suppress(ValueError):
            return ast.literal_eval(latest.value)
    raise _Unsendable(f"{name} has had another value since")


def _text(nodes: list[ast.stmt]) -> str:
    """Annotations stay unevaluated, since they may name what only a type checker imports."""
    return "\n".join(["from __future__ import annotations", *(ast.unparse(node) for node in nodes)])


def _compiled(nodes: list[ast.stmt]) -> CodeType:
    try:
        return compile(_text(nodes), "<set-up>", "exec")
    except SyntaxError:  # such as a `return`
        raise _Unsendable("it cannot run apart from the code around it") from None


def _globals_read(code: CodeType, own: frozenset[str] = frozenset()) -> Iterator[str]:
    """Less those that the code itself has set by then."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "STORE_NAME":
            own |= {instruction.argval}
        elif instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL") and instruction.argval not in own:
            yield instruction.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_read(inner, own)
