"""The syntax trees of the user's files and functions."""

from __future__ import annotations

import ast
import linecache
import sys
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef


def parse(source: str) -> ast.Module:
    """Parse source code. What is no Python, such as a notebook's cell that never ran, gives an empty module."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def source_of(file: str) -> str:
    """Return the source code that has this file name: a file's, a notebook cell's, or that of `python -c`."""
    if file == "<string>" and sys.argv[:1] == ["-c"] and "-c" in sys.orig_argv[:-1]:
        return sys.orig_argv[sys.orig_argv.index("-c") + 1]
    return "".join(linecache.getlines(file))


def statements_in_scope(body: Iterable[ast.AST]) -> Iterator[ast.stmt]:
    """Yield the statements of a block and of the blocks inside it, but not those inside definitions."""
    for node in body:
        if isinstance(node, ast.stmt):
            yield node
        if not isinstance(node, ast.expr | FunctionNode | ast.ClassDef):
            yield from statements_in_scope(ast.iter_child_nodes(node))


class SyntaxTrees:
    """Parses each file once."""

    def __init__(self) -> None:
        self._modules: dict[str, ast.Module] = {}
        self._functions: dict[str, list[FunctionNode]] = {}

    def module(self, file: str) -> ast.Module:
        """Return a file's tree, which is empty if its source is not to be had."""
        if file not in self._modules:
            self._modules[file] = parse(source_of(file))
        return self._modules[file]

    def statements_in_scope(self, file: str) -> Iterator[ast.stmt]:
        """Yield the statements that importing a file may run in its global scope."""
        return statements_in_scope(self.module(file).body)

    def functions_around(self, file: str, line: int) -> list[FunctionNode]:
        """Return the definitions of the functions that span a line, outermost first."""
        if file not in self._functions:
            self._functions[file] = [node for node in ast.walk(self.module(file)) if isinstance(node, FunctionNode)]
        return [node for node in self._functions[file] if _first_line(node) <= line <= (node.end_lineno or 0)]

    def definition_of(self, code: CodeType) -> FunctionNode | None:
        """Return the definition of a function, if its source is to be had."""
        around = self.functions_around(code.co_filename, code.co_firstlineno)
        return next((node for node in reversed(around) if node.name == code.co_name), None)


def _first_line(function: FunctionNode) -> int:
    return min(node.lineno for node in (function, *function.decorator_list))
