"""The statements that the calling script has run so far."""

from __future__ import annotations

import ast
import inspect
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from besom.common.paths import PACKAGE_DIR
from besom.engine.sources.syntax import FunctionNode, parse, source_of

_Position = tuple[int, int]  # a line and a column
_TOOLS = tuple(folder + os.sep for folder in (PACKAGE_DIR, *map(os.path.dirname, (os.__file__, sys.executable))))


@dataclass(frozen=True)
class Statement:
    """One statement of the script.

    Attributes:
        node: Its syntax.
        file: Its file, or its notebook's cell.
        values: The variables that it sees, as they are now.
        in_running_loop: Whether it lies in a loop that is under way.
        is_certain: False for such a loop itself, any part of which may have run in an earlier round.
    """

    node: ast.stmt
    file: str
    values: Mapping[str, Any]
    in_running_loop: bool = False
    is_certain: bool = True


def place_of(file: str, node: ast.AST) -> str:
    """Name the place of a statement or a call, for a message."""
    return f"{os.path.basename(file)}, line {getattr(node, 'lineno', 0)}"


def script_file() -> str:
    """Return the file of the running script, or "" if it has none."""
    return getattr(sys.modules["__main__"], "__file__", None) or ""


def is_installed(file: str) -> bool:
    """Return whether a file is a library's or a tool's, and not the user's own."""
    return "/site-packages/" in file or "/dist-packages/" in file or file.startswith(_TOOLS)


def is_users_module(name: str) -> bool:
    """Return whether a module that has been imported is one of the user's own, other than the script."""
    module = sys.modules.get(name)
    if type(module) is not ModuleType or module is sys.modules["__main__"]:  # a lazy one would load if it were asked
        return False
    file = vars(module).get("__file__")
    return isinstance(file, str) and not is_installed(file)


def is_users_function(candidate: object) -> bool:
    """Return whether an object is a function, method or class of the script or of the user's own modules."""
    is_wrapper = "__wrapped__" in getattr(candidate, "__dict__", ())
    if not is_wrapper and not isinstance(candidate, FunctionType | MethodType | type):
        return False
    module = getattr(candidate, "__module__", None) or ""
    return module == "__main__" or is_users_module(module)


def is_notebook() -> bool:
    """Return whether this process is a notebook's kernel, or IPython."""
    return "get_ipython" in vars(sys.modules["__main__"])


def has_unreadable_imports() -> bool:
    """Return whether code that Python keeps no source of has imported a library, and so may have set it up."""
    if sys.argv[:1] not in ([""], ["-"]) or is_notebook():
        return False
    modules = (each for each in vars(sys.modules["__main__"]).values() if isinstance(each, ModuleType))
    return any(each.__name__.partition(".")[0] not in (*sys.stdlib_module_names, "besom") for each in modules)


def statements_run() -> list[Statement]:
    """Return a notebook's earlier cells, what precedes each call that is under way, and the loops around those."""
    if script_file() and is_installed(script_file()):
        return []
    names = vars(sys.modules["__main__"])
    found = list(_earlier_cells(names)) if is_notebook() else []
    loops: list[Statement] = []
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_globals is names]
    for frame in reversed(frames):
        file = frame.f_code.co_filename
        values = names if frame.f_locals is names else frame.f_globals | frame.f_locals
        position = _position_of(frame)
        for node in _statements_up_to(_body_of(frame, position), position):
            if _holds(node, position):
                loops.append(Statement(node, file, values, in_running_loop=True, is_certain=False))
            else:
                found.append(Statement(node, file, values, in_running_loop=bool(loops)))
    return found + loops


def _earlier_cells(names: Mapping[str, Any]) -> Iterator[Statement]:
    """A statement that was run again counts once, at its last place."""
    latest: dict[str, Statement] = {}
    for number, cell in enumerate(names.get("_ih", [])[:-1]):
        for node in parse(cell).body:
            text = ast.dump(node)
            if not isinstance(node, ast.Import | ast.ImportFrom):  # which later statements need before them
                latest.pop(text, None)
            latest.setdefault(text, Statement(node, f"cell {number}", names))
    yield from latest.values()


def _position_of(frame: FrameType) -> _Position:
    positions = inspect.getframeinfo(frame, context=0).positions
    column = positions.col_offset if positions else None
    return frame.f_lineno, column or 0


def _body_of(frame: FrameType, position: _Position) -> list[ast.stmt]:
    code = frame.f_code
    tree = parse(source_of(code.co_filename))
    if code.co_name == "<module>":
        return tree.body
    functions = (node for node in ast.walk(tree) if isinstance(node, FunctionNode))
    running = [node for node in functions if node.name == code.co_name and _holds(node, position)]
    return running[-1].body if running else []


def _end(node: ast.stmt) -> _Position:
    return node.end_lineno or 0, node.end_col_offset or 0


def _holds(node: ast.stmt, position: _Position) -> bool:
    return (node.lineno, node.col_offset) <= position < _end(node)


def _statements_up_to(body: list[ast.stmt], position: _Position) -> Iterator[ast.stmt]:
    """Yield the statements that end before a position, and each loop around it as it is entered."""
    for node in body:
        if _end(node) <= position:
            yield node
        elif _holds(node, position):
            if isinstance(node, ast.For | ast.While):
                yield node
            for block in blocks(node):
                if any(_holds(inner, position) for inner in block):
                    yield from _statements_up_to(block, position)


def blocks(node: ast.stmt) -> list[list[ast.stmt]]:
    """Return the lists of statements directly inside a compound one."""
    owners = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    found = (getattr(owner, field, None) for owner in owners for field in ("body", "orelse", "finalbody"))
    return [block for block in found if block]
