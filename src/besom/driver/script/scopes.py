"""The variables of the script and of the functions that it called, as they were at the statement being read."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from types import FunctionType
from typing import Any

from besom.driver.script.changes import AccessPath, ChangeIndex
from besom.driver.script.values import Reference, UnknownValueError, Value, value_of

CONTAINERS = (dict, list, set)


class ScriptScope:
    """The variables of the script's top level, or of a call of its function that is under way.

    A variable that nothing has changed since is read as it is now. Otherwise its latest assignment has to tell.

    Args:
        current: The variables as they are now.
        changes: What the script's statements change.
        volatile: The variables that differ at every run.
        outer: The scope of the top level, for that of a function.

    Attributes:
        assigned: What each variable was last given, or None if that is unknown.
        position: The index of the statement that is being read.
    """

    def __init__(
        self,
        current: Mapping[str, Any],
        changes: ChangeIndex,
        volatile: Collection[str],
        outer: ScriptScope | None = None,
    ) -> None:
        self.assigned: dict[str, Value | None] = dict(outer.assigned) if outer else {}
        self.position = 0
        self.current = current
        self._changes = changes
        self._volatile = volatile

    def read(self, path: AccessPath) -> Value:
        """Return the variable with which a path begins, or raise UnknownValueError."""
        name = str(path[0])
        assigned = self.assigned.get(name)
        if name not in self.current and name not in self.assigned:
            return _builtin(name)
        is_changed = name not in self.current or self._changes.is_changed(path, self.position)
        content = self.current.get(name)
        if isinstance(content, CONTAINERS) and self._changes.is_passed(path, self.position):
            is_changed = True
        if not is_changed:
            if assigned and assigned.content is content:
                return assigned
            return replace(value_of(content), is_volatile=name in self._volatile)
        if assigned is None:
            raise UnknownValueError
        # A part of an object that the scanner did not build itself may have been replaced since.
        is_shared = assigned.reference is not None or (assigned.content is content and len(path) > 1)
        return replace(assigned, is_outdated=True) if is_shared else assigned


class FunctionScope:
    """The variables of a call of the user's function that has returned.

    Args:
        function: The function.
        global_names: The names in its `global` statements.
        script: The scope that holds the globals of a function of the script.

    Attributes:
        assigned: What each variable was last given, or None if that is unknown.
        module: The module that holds its globals, unless that is the script.
    """

    def __init__(self, function: FunctionType, global_names: Collection[str], script: ScriptScope) -> None:
        code = function.__code__
        self.assigned: dict[str, Value | None] = dict.fromkeys([*code.co_varnames, *code.co_cellvars, *global_names])
        self.global_names = global_names
        self.script = script
        self._globals = function.__globals__
        name = self._globals.get("__name__", "__main__")
        is_imported = name != "__main__" and getattr(sys.modules.get(name), "__dict__", None) is self._globals
        self.module = Reference(name) if is_imported else None
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self.assigned[variable] = None
            with suppress(ValueError):  # it has no value yet
                self.assigned[variable] = value_of(cell.cell_contents)

    def read(self, path: AccessPath) -> Value:
        """Return the variable with which a path begins, or raise UnknownValueError."""
        name = str(path[0])
        if assigned := self.assigned.get(name):
            return assigned
        if name in self.assigned and name not in self.global_names:
            raise UnknownValueError
        if name not in self._globals:
            return _builtin(name)
        if self.module is None:
            value = self.script.read(path)
        else:
            value = value_of(self._globals[name])
            value = replace(value, reference=value.reference or self.module.followed_by(f".{name}"))
        return replace(value, is_outdated=True) if name in self.global_names else value


def _builtin(name: str) -> Value:
    if not hasattr(builtins, name):
        raise UnknownValueError
    return Value(getattr(builtins, name))
