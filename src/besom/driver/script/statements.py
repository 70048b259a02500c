"""The statements that the calling script has run so far."""

from __future__ import annotations

import ast
import inspect
import linecache
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import FrameType, ModuleType
from typing import Any

import besom

_TOOLS = tuple(os.path.dirname(file) + os.sep for file in (besom.__file__, os.__file__, sys.executable))


@dataclass(frozen=True)
class Statement:
    node: ast.stmt
    file: str
    values: Mapping[str, Any]  # of the variables that it sees, as they are now
    repeatable: bool = False  # outside the script's `__main__` guard, where code expects to be imported

    @property
    def place(self) -> str:
        return f"{os.path.basename(self.file)}, line {self.node.lineno}"


def script_file() -> str:
    return getattr(sys.modules["__main__"], "__file__", None) or ""


def is_installed(file: str) -> bool:
    """Whether it is a library's or a tool's, and not the user's own."""
    return "/site-packages/" in file or "/dist-packages/" in file or file.startswith(_TOOLS)


def is_users_module(name: str) -> bool:
    module = sys.modules.get(name)
    if type(module) is not ModuleType or module is sys.modules["__main__"]:  # a lazy one would load if it were asked
        return False
    file = vars(module).get("__file__")
    return isinstance(file, str) and not is_installed(file)


def is_notebook() -> bool:
    return "get_ipython" in vars(sys.modules["__main__"])


def has_unreadable_imports() -> bool:
    """Whether code that Python keeps no source of has imported a library, and so may have set it up."""
    if sys.argv[:1] not in ([""], ["-"]) or is_notebook():
        return False
    modules = (each for each in vars(sys.modules["__main__"]).values() if isinstance(each, ModuleType))
    return any(each.__name__.partition(".")[0] not in (*sys.stdlib_module_names, "besom") for each in modules)


def statements_run() -> list[Statement]:
    """In order: a notebook's earlier cells, then what precedes each call that is under way."""
    if script_file() and is_installed(script_file()):
        return []
    names = vars(sys.modules["__main__"])
    found = list(_earlier_cells(names)) if is_notebook() else []
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_globals is names]
    for frame in reversed(frames):
        found += _of_frame(frame)
    return found


def _parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):  # a cell that never ran
        return ast.Module([], [])


def _earlier_cells(names: Mapping[str, Any]) -> Iterator[Statement]:
    """A statement that was run again counts once, at its last place."""
    latest: dict[str, Statement] = {}
    for number, cell in enumerate(names.get("_ih", [])[:-1]):
        for node in _parsed(cell).body:
            text = ast.dump(node)
            if not isinstance(node, ast.Import | ast.ImportFrom):  # which later statements need before them
                latest.pop(text, None)
            latest.setdefault(text, Statement(node, f"cell {number}", names))
    yield from latest.values()


def _source(frame: FrameType) -> str:
    file = frame.f_code.co_filename
    if file == "<string>" and "-c" in sys.orig_argv[:-1] and not script_file():
        return sys.orig_argv[sys.orig_argv.index("-c") + 1]
    return "".join(linecache.getlines(file, frame.f_globals))


def _of_frame(frame: FrameType) -> Iterator[Statement]:
    code, tree = frame.f_code, _parsed(_source(frame))
    positions = inspect.getframeinfo(frame, context=0).positions
    position = (frame.f_lineno, (positions and positions.col_offset) or 0)
    if code.co_name == "<module>":
        body, guarded = tree.body, any(map(_is_guard, tree.body))
    else:
        functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
        running = [node for node in functions if node.name == code.co_name and _holds(node, position)]
        body, guarded = running[-1].body if running else [], False
    values = frame.f_globals | frame.f_locals
    for node in _before(body, position):
        yield Statement(node, code.co_filename, values, repeatable=guarded and node in body and not _is_guard(node))


def _is_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "__name__" in (test := ast.unparse(node.test)) and "__main__" in test


def _end(node: ast.stmt) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def _holds(node: ast.stmt, position: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= position < _end(node)


def _before(body: list[ast.stmt], position: tuple[int, int]) -> Iterator[ast.stmt]:
    for node in body:
        if _end(node) <= position:
            yield node
        elif _holds(node, position):
            for block in blocks(node):
                if any(_holds(inner, position) for inner in block):
                    yield from _before(block, position)


def blocks(node: ast.stmt) -> list[list[ast.stmt]]:
    """The lists of statements directly inside a compound one."""
    owners = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    found = (getattr(owner, field, None) for owner in owners for field in ("body", "orelse", "finalbody"))
    return [block for block in found if block]
