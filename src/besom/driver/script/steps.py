"""Collecting the steps that set a trial's process up."""

from __future__ import annotations

import ast
import dis
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any

from besom.common.errors import InputError
from besom.driver import pickling
from besom.driver.script.statements import place_of
from besom.driver.script.values import Reference, Value
from besom.runner.set_up import SetUpStep

_EMPTYING_MODES = ("w", "wb", "wt", "w+")


class StepList:
    """The steps so far, and what could not be made into one.

    Attributes:
        steps: In the order of the script.
        failures: For the place of each set-up that trials lack, the reason.
        settings: For each thing that is set up, what it is set to, as far as that is alike in every run.
    """

    def __init__(self) -> None:
        self.steps: list[SetUpStep] = []
        self.failures: dict[str, str] = {}
        self.settings: dict[str, Any] = {}
        self._copied: set[Reference] = set()  # since the last call, which may change anything

    def add_import(self, module: str, file: str, node: ast.stmt) -> None:
        """Import a module, for its side effects."""
        code = Reference(module).code
        if all(step.code != code for step in self.steps):
            self.steps.append(SetUpStep(code, file, place_of(file, node), is_import=True))

    def add_copy(self, reference: Reference, content: Any, in_place: bool, file: str, node: ast.AST) -> None:
        """Give a module's variable, or a part of one, the value that it has now.

        Args:
            reference: The variable.
            content: Its value.
            in_place: Whether to refill the dict, list or set that is there, which other modules may hold too.
            file: The file of the statement that changes it.
            node: That statement.
        """
        if reference in self._copied:
            return
        self._copied.add(reference)
        if not in_place:
            code = f"{reference.code} = value"
        elif isinstance(content, list):
            code = f"{reference.code}[:] = value"
        else:
            code = f"{reference.code}.clear()\n{reference.code}.update(value)"
        self._add(code, {"value": content}, file, node)

    def add_call(self, reference: Reference, arguments: Value, may_fail: bool, file: str, node: ast.AST) -> None:
        """Call a library's setter.

        Args:
            reference: The setter.
            arguments: Its positional arguments and its keywords.
            may_fail: Whether the script would have caught its error.
            file: The file of the call.
            node: The call.
        """
        positional, keywords = arguments.content
        if keywords.get("mode", keywords.get("filemode")) in _EMPTYING_MODES:
            self.failures[place_of(file, node)] = "repeating it would empty a file"
            return
        code = f"{reference.code}(*positional, **keywords)"
        if may_fail:
            code = f"try:\n    {code}\nexcept Exception:\n    pass"
        self._copied.clear()
        self._add(code, {"positional": positional, "keywords": keywords}, file, node)

    def add_code(self, nodes: list[ast.stmt], variables: Mapping[str, Value], file: str, node: ast.stmt) -> None:
        """Run a definition of the script again, or its decorators.

        Args:
            nodes: The statements to run.
            variables: The script's variables, of which those that the statements read are sent.
            file: The file of the definition.
            node: The definition.
        """
        source = "\n".join(map(ast.unparse, nodes))
        # Annotations stay unevaluated, since they may name what only a type checker imports.
        lines = ["from __future__ import annotations"]
        values = {}
        for name in sorted(set(_globals_read(compile(f"{lines[0]}\n{source}", file, "exec"))) & variables.keys()):
            if reference := variables[name].reference:
                lines.append(f"{name} = {reference.code}")
            else:
                values[name] = variables[name].content
        self._copied.clear()
        self._add("\n".join([*lines, source]), values, file, node)

    def _add(self, code: str, values: dict[str, Any], file: str, node: ast.AST) -> None:
        place = place_of(file, node)
        try:
            pickled = pickling.dumps(values, None) if values else b""
        except InputError:
            self.failures[place] = "it uses something that cannot be sent to another process"
            return
        self.steps.append(SetUpStep(code, file, place, pickled))


def _globals_read(code: CodeType, own: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yield the globals that some code reads, less those that it has set itself by then."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "STORE_NAME":
            own |= {instruction.argval}
        elif instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL") and instruction.argval not in own:
            yield instruction.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_read(inner, own)
