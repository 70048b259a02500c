"""Packing the calling script's set-up for its trials."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from besom.driver.script.statements import (
    Statement,
    has_unreadable_imports,
    is_notebook,
    is_users_module,
    script_file,
    statements_run,
)
from besom.engine.sources.syntax import SyntaxTrees
from besom.runner.set_up import SetUp, checksums

_REMEDY = "if trials need that, move it into the function, or into a module that the script imports"
_MAX_NAMED = 5
_EMPTY_CONTAINERS = ("dict()", "list()", "set()")


@dataclass
class CapturedScript:
    """What besom takes from the script that starts a sweep.

    Attributes:
        set_up: What a trial does before it loads the function.
        warnings: About the set-up that trials lack.
        digest: A hash of the set-up, by which a change is noticed. It is empty if there is no script.
    """

    set_up: SetUp = field(default_factory=SetUp)
    warnings: list[str] = field(default_factory=list)
    digest: str = ""


_inherited: CapturedScript | None = None


def inherit_script(captured: CapturedScript) -> None:
    """Make `capture_script` return this, in a detached controller, which has no script of its own."""
    global _inherited
    _inherited = captured


def capture_script(function: Callable[..., Any] | None, pickled: bytes, reference: str = "") -> CapturedScript:
    """Read the set-up that the calling script has done so far.

    Args:
        function: The sweep's function, if it is given as an object.
        pickled: Its pickle.
        reference: Its "file.py:name" or "module:name", if it is named.
    """
    if _inherited:
        return _inherited
    if reference and _names_the_script(reference):  # which trials then import whole
        return CapturedScript()
    package = getattr(sys.modules["__main__"], "__package__", None)
    arguments = list(sys.argv) if function and not is_notebook() else []  # a kernel's are not the user's
    captured = CapturedScript(SetUp(arguments, package))
    if statements := statements_run():
        _add_statements(captured, statements, function, pickled)
    if has_unreadable_imports():
        captured.warnings.append(f"trials do not repeat what was set up at the prompt or on standard input; {_REMEDY}")
    return captured


def _add_statements(
    captured: CapturedScript, statements: list[Statement], function: Callable[..., Any] | None, pickled: bytes
) -> None:
    # `besom run` has no script, and so need not wait for these imports.
    from besom.driver.script.scanner import SetUpScanner
    from besom.engine.sources.fingerprint import hash_value

    for name in filter(is_users_module, list(sys.modules)):
        captured.set_up.modules[name] = _comparable_checksums(sys.modules[name])
    scanner = SetUpScanner(statements, function, pickled)
    scanner.scan()
    captured.set_up.steps = scanner.found.steps
    captured.digest = hash_value(sorted(scanner.found.settings.items()), Path.cwd())
    for place, reason in scanner.found.failures.items():
        captured.warnings.append(f"the set-up at {place} does not hold in trials: {reason}; {_REMEDY}")
    if calls := list(dict.fromkeys(scanner.unrecognised)):
        named = "; ".join(calls[:_MAX_NAMED]) + ("; and more" if calls[_MAX_NAMED:] else "")
        captured.warnings.append(f"trials do not repeat {named}, so nothing that is set up there holds; {_REMEDY}")


def _comparable_checksums(module: ModuleType) -> dict[str, int]:
    """Leave out the variables that the import computes, such as a start time or a device: each process has its own."""
    found = checksums(module)
    for node in SyntaxTrees().statements_in_scope(str(module.__file__)):
        if isinstance(node, ast.ImportFrom):  # it is compared in the module that it comes from
            names = [alias.asname or alias.name for alias in node.names]
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value and not _is_literal(node.value):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names = [part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]
        else:
            continue
        for name in names:
            found.pop(name, None)
    return found


def _is_literal(node: ast.expr) -> bool:
    is_computed = any(isinstance(part, ast.Name) for part in ast.walk(node))
    return not is_computed or ast.unparse(node) in _EMPTY_CONTAINERS


def _names_the_script(reference: str) -> bool:
    location = reference.rpartition(":")[0]
    script = Path(script_file()).resolve()
    if location.endswith(".py"):
        return Path(location).resolve() == script
    return str(script).endswith(f"/{location.replace('.', '/')}.py")
