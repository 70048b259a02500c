"""Hashes of a function that was given as an object: its file, if it has one, does not say all that it does."""

from __future__ import annotations

import ast
import datetime
import dis
import inspect
import sys
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import cache, partial
from hashlib import blake2b
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any
from uuid import UUID

from besom.engine.sources.paths import is_installed
from besom.engine.sources.syntax import SyntaxTrees
from besom.engine.sources.volatile import is_clock_reading, volatile_assignments

_MAX_DEPTH = 40
_MAX_ITEMS = 1000  # of one container, which may be a data set
_MAX_VALUES = 100_000
_VOLATILE_TYPES = (int, float, str, PurePath, datetime.date, UUID)  # a container may hold settings too
_CLOCK_READING = "<a time>"


@dataclass
class Fingerprint:
    """The hashes of a function, and what it leads to.

    Attributes:
        own: The hash of a lambda, closure, partial or instance, which its name does not tell from others.
        whole: The hash of the function with all that it uses of the user's code.
        files: The files of the user's modules that it uses.
        modules: The modules that it imports when it runs.
        names: The names through which it uses its script.
        attributes: The attributes that its code reads, of whatever object.
        texts: The texts and paths that it holds, which may name files.
    """

    own: str = ""
    whole: str = ""
    files: set[Path] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)


def fingerprint(function: Callable[..., Any] | None, root: Path) -> Fingerprint | None:
    """Hash a function, if there is one.

    Args:
        function: The sweep's function, if it was given as an object.
        root: The project's folder, which is left out of paths so that the project can move.
    """
    if function is None:
        return None
    found = Fingerprint()
    found.whole = _Hasher(found, root, follows_names=True).digest(function)
    if not (isinstance(function, FunctionType) and _is_named(function)):
        found.own = _Hasher(Fingerprint(), root, follows_names=False).digest(function)
    return found


def hash_value(value: object, root: Path) -> str:
    """Hash any value, alike in every run. `root` is the project's folder."""
    return _Hasher(Fingerprint(), root, follows_names=True).digest(value)


def _is_named(definition: FunctionType | type) -> bool:
    return "<" not in definition.__qualname__


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of some code, with those of the functions inside it."""
    for instruction in dis.get_instructions(code):
        yield instruction
        if isinstance(instruction.argval, CodeType):
            yield from _instructions(instruction.argval)


class _Hasher:
    """Hashes a value, without what differs between two runs of a script: addresses, times, line numbers and its folder.

    Args:
        found: Gains the files, modules and names that are met on the way.
        root: The project's folder.
        follows_names: Whether to hash the named functions and the globals that a function uses too.
    """

    def __init__(self, found: Fingerprint, root: Path, follows_names: bool) -> None:
        self._found = found
        self._root = str(root)
        self._follows_names = follows_names
        self._hash = blake2b(digest_size=8)
        self._seen: dict[int, object] = {}
        self._left = _MAX_VALUES
        self._trees = SyntaxTrees()
        self._volatile_globals = cache(lambda file: volatile_assignments(self._trees.module(file).body))

    def digest(self, value: object) -> str:
        """Return the hash. Call it once."""
        self._add(value, 0)
        return self._hash.hexdigest()

    def _write(self, text: str) -> None:
        self._hash.update(text.encode(errors="backslashreplace") + b"\0")

    def _add(self, value: object, depth: int, attributes: Collection[str] | None = None) -> None:
        """`attributes` are those that the code which holds the value can read of it."""
        self._left -= 1
        self._write(type(value).__name__)
        if is_clock_reading(value):
            self._write(_CLOCK_READING)
        elif isinstance(value, str | PurePath):
            self._found.texts.add(str(value))
            self._write(str(value).replace(self._root, ""))
        elif isinstance(value, bytes):
            self._hash.update(value)
        elif isinstance(value, int):
            self._write(hex(value))
        elif isinstance(value, float | complex | range | Enum):
            self._write(repr(value))
        elif depth < _MAX_DEPTH and self._left > 0 and id(value) not in self._seen:
            if not isinstance(value, tuple | frozenset):  # whether equal constants are one object is up to Python
                self._seen[id(value)] = value
            for part in self._parts(value, attributes):
                self._add(part, depth + 1)

    def _parts(self, value: Any, attributes: Collection[str] | None) -> list[Any]:
        if isinstance(value, list | tuple):
            return [len(value), *value[:_MAX_ITEMS]]
        if isinstance(value, dict):
            return [len(value), *list(value.items())[:_MAX_ITEMS]]
        if isinstance(value, set | frozenset):
            return sorted(repr(item) for item in value if isinstance(item, str | int | float))
        if isinstance(value, partial):
            return [value.func, value.args, sorted(value.keywords.items())]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, ModuleType):
            self._note_module(value.__name__)
            return [value.__name__]
        if isinstance(value, FunctionType | type):
            return self._definition(value)
        if inspect.isbuiltin(value) or type(value).__name__ == "ufunc":
            return [value.__name__]
        if type(value).__module__ == "numpy" and hasattr(value, "tobytes") and not value.dtype.hasobject:
            return [value.shape, value.flat[:_MAX_VALUES].tobytes()]
        return self._instance(value, attributes)

    def _instance(self, value: object, attributes: Collection[str] | None) -> list[Any]:
        state = getattr(value, "__dict__", {})
        if isinstance(value, Namespace | SimpleNamespace):  # a script's arguments also say how to run the sweep
            return [item for item in sorted(state.items()) if attributes is None or item[0] in attributes]
        if self._is_users(type(value).__module__):
            slots = getattr(type(value), "__slots__", ())
            return [
                type(value),
                self._stable_state(value),
                [getattr(value, slot, None) for slot in slots if not slot.startswith("__")],
            ]
        # A library's object may hold times and ids, so its state is grounds for a warning but not for a refusal.
        if not self._follows_names or type(value).__module__ == "logging":
            return [state.get("__wrapped__")]
        if hasattr(type(value), "__array__"):
            import numpy as np

            with suppress(TypeError, ValueError, RuntimeError):  # such as a tensor on a GPU
                array = np.asarray(value)
                return [array.flat[:_MAX_ITEMS].tolist() if array.dtype.hasobject else array]
        if not hasattr(value, "__dict__") and " at 0x" not in (text := repr(value)):  # such as a dtype or a date
            return [text]
        return [state.get("__wrapped__"), *(item for item in state.items() if not str(item[0]).startswith("_"))]

    def _stable_state(self, instance: object) -> dict[str, Any]:
        """Return an object's attributes, with a stand-in for each one that its `__init__` makes volatile."""
        code = getattr(type(instance).__init__, "__code__", None)
        definition = self._trees.definition_of(code) if code else None
        volatile = volatile_assignments(definition.body) if definition else {}
        state = getattr(instance, "__dict__", {})
        return {name: _stable_value(name, item, volatile.get(f"self.{name}")) for name, item in state.items()}

    def _volatile_variables(self, code: CodeType) -> tuple[dict[str, ast.expr], dict[str, ast.expr]]:
        """Return the volatile globals of a function's file, and the volatile variables of the functions around it."""
        around = self._trees.functions_around(code.co_filename, code.co_firstlineno)
        enclosing: dict[str, ast.expr] = {}
        for function in around:
            enclosing |= volatile_assignments(function.body)
        return self._volatile_globals(code.co_filename), enclosing

    def _is_users(self, module: str | None) -> bool:
        if module in sys.builtin_module_names:
            return False
        file = getattr(sys.modules.get(module or ""), "__file__", None)
        return module == "__main__" or file is None or not is_installed(file)

    def _note_module(self, name: str | None) -> bool:
        """Note a module's file, and return whether it is one of the user's."""
        return self._note_file(getattr(sys.modules.get(name or ""), "__file__", None))

    def _note_file(self, file: str | None) -> bool:
        if file is None or is_installed(file) or not Path(file).is_file():
            return False
        self._found.files.add(Path(file))
        return True

    def _definition(self, value: FunctionType | type) -> list[Any]:
        module = value.__module__
        if not self._is_users(module):
            return [module, value.__qualname__]
        self._found.names.add(value.__qualname__.partition(".")[0])
        has_file = self._note_module(module)
        if module == "__main__" and not has_file and isinstance(value, FunctionType):
            self._note_file(value.__code__.co_filename)  # a detached run has another __main__
        # A module is imported from its file, while a script's functions are sent with the values of their globals.
        if _is_named(value) and (not self._follows_names or (has_file and module != "__main__")):
            return [value.__qualname__]
        if isinstance(value, type):
            # What libraries attach under special names may hold addresses.
            members = vars(value).items()
            written = [(name, item) for name, item in members if name[:2] != "__" or isinstance(item, FunctionType)]
            return [value.__bases__, *written]
        if hasattr(value, "__wrapped__") and is_installed(value.__code__.co_filename):  # a library's decorator
            return [value.__wrapped__]
        return self._function(value)

    def _function(self, function: FunctionType) -> list[Any]:
        used: dict[str, Any] = {}
        attributes = set()
        volatile_globals, volatile_in_closure = self._volatile_variables(function.__code__)
        for instruction in _instructions(function.__code__):
            name = instruction.argval
            self._write(instruction.opname)
            if instruction.opcode in dis.hasconst:
                self._add(None if isinstance(name, CodeType) else name, 0)
            else:
                self._write(repr(name))
            if instruction.opname == "IMPORT_NAME":
                self._found.modules.add(name)
            elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                attributes.add(name)
            elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
                self._found.names.add(name)
                if self._follows_names or function.__name__ == "<lambda>":
                    value = function.__globals__[name]
                    used[name] = _stable_value(name, value, volatile_globals.get(name))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                used[name] = _stable_value(name, cell.cell_contents, volatile_in_closure.get(name))
            except ValueError:  # it has no value yet
                continue
        self._found.attributes |= attributes
        for value in used.values():
            self._add(value, 1, attributes or None)
        return [function.__defaults__, function.__kwdefaults__]


def _stable_value(name: str, value: Any, expression: ast.expr | None) -> Any:
    """Return a variable's value or, if that differs at every run, a stand-in.

    Args:
        name: The variable.
        value: Its value.
        expression: The volatile expression that it was given, if it was.
    """
    if expression is not None and isinstance(value, _VOLATILE_TYPES):
        return ast.unparse(expression)
    return _CLOCK_READING if is_clock_reading(value, name) else value
