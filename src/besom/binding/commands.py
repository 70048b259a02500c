"""A command line for each trial."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from besom.binding.formatting import EXPANSIONS, Parameter, json_text, portable, python_text
from besom.binding.script_options import ScriptOptions
from besom.binding.tags import leaves, tagged_at
from besom.binding.templates import Placeholder, Template, as_text, within_limit
from besom.common.errors import InputError, suggest
from besom.common.trees import MISSING, Tree

_OPTION = re.compile(r"--?[A-Za-z][\w.\-]*")
_ASSIGNMENT = re.compile(r"[\w.+~\-/@]+=")
_SHELL_OPERATORS = {"|", "||", "&&", ";", ">", ">>", "<", "2>&1", "&"}
_LONGEST_LINE = 100_000  # shlex takes quadratic time over one word


class Command:
    """The template of a trial's command line.

    Args:
        command: Its arguments, or text to split as a shell would.

    Attributes:
        words: Its arguments, with their placeholders.
        paths: What the placeholders name.

    Raises:
        InputError: It is empty, needs a shell, or names an unknown style.
    """

    def __init__(self, command: str | Sequence[Any]) -> None:
        if isinstance(command, str) and len(command) > _LONGEST_LINE:
            raise InputError(f"it is over {_LONGEST_LINE:,} characters long; put it in a script")
        try:
            # In a multi-line string, a backslash that ends a line joins it to the next, as in a shell.
            words = shlex.split(re.sub(r"\\\r?\n", " ", command)) if isinstance(command, str) else command
        except ValueError as error:
            raise InputError(f"cannot be split into arguments ({error}); check its quotes") from None
        self.words = [as_text(word) for word in words]
        if not self.words:
            raise InputError("it is empty; name the program to run")
        if isinstance(command, str) and (operators := _SHELL_OPERATORS.intersection(command.split(), self.words)):
            raise InputError(
                f"no shell runs, so {min(operators)!r} would be passed as an argument; put the line in a script, "
                "or give the command as a list if you do mean an argument"
            )
        self._templates = [Template(word) for word in self.words]
        self.paths = {path for template in self._templates for path in template.paths}
        for path, style in self.fields:
            if path in EXPANSIONS and style not in EXPANSIONS[path]:
                raise InputError(f"{{{path}}} has no style {style!r}; {suggest(style, filter(None, EXPANSIONS[path]))}")

    @property
    def fields(self) -> list[Placeholder]:
        """Its placeholders, in order."""
        return [part for template in self._templates for part in template.parts if isinstance(part, Placeholder)]

    def render(
        self, params: Tree, special: Mapping[str, Any], objects: Mapping[str, Any], script: ScriptOptions | None = None
    ) -> list[str]:
        """Return a trial's arguments.

        Args:
            params: The trial's parameters, tagged.
            special: The values of {config} and {trial.*}; MISSING for one that is absent.
            objects: The objects that tags stand for.
            script: How the command's script declares its options.
        """
        arguments = within_limit(self._arguments(params, special, objects, script or ScriptOptions()))
        if any("\0" in argument for argument in arguments):
            raise InputError(
                "an argument holds a NUL character, which no program can receive; remove it, or use {config}"
            )
        return arguments

    def _arguments(
        self, params: Tree, special: Mapping[str, Any], objects: Mapping[str, Any], script: ScriptOptions
    ) -> Iterator[str]:
        def expand(field: Placeholder) -> list[str]:
            style = EXPANSIONS[field.path][field.format]
            parameters = (Parameter(path, value, objects, script) for path, value in leaves(params).items())
            return [word for parameter in parameters for word in style(parameter)]

        def read(path: str) -> Any:
            return special[path] if path in special else tagged_at(params, path)

        def text(part: str | Placeholder) -> str:
            if isinstance(part, str):
                return part
            if part.path in EXPANSIONS:  # inside a longer argument, which is presumably for a shell
                return shlex.join(expand(part))
            value = None if read(part.path) is MISSING else read(part.path)
            if part.format in ("", "json", "python"):
                return (python_text if part.format == "python" else json_text)(value, objects)
            return part.render(portable(value, objects))

        def is_absent(template: Template) -> bool:
            match template.parts:
                case [Placeholder(path)]:
                    return path not in EXPANSIONS and read(path) is MISSING
            return False

        for index, template in enumerate(self._templates):
            if any(map(is_absent, self._templates[index + 1 : index + 2])) and _OPTION.fullmatch(self.words[index]):
                continue  # an option goes with its value
            match template.parts:
                case [Placeholder(path) as field] if path in EXPANSIONS:
                    yield from expand(field)
                case [str(name), Placeholder(path)] if (
                    path not in EXPANSIONS and read(path) is MISSING and _ASSIGNMENT.fullmatch(name)
                ):
                    pass
                case _ if not is_absent(template):
                    yield "".join(within_limit(map(text, template.parts)))
