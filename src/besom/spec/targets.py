"""Reading a sweep's `function`, `command` or `optuna`: checking that it is there, and naming it."""

from __future__ import annotations

import os
import re
import shlex
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from besom.binding.commands import Command
from besom.common.errors import InputError, Problems, brief
from besom.common.paths import typed_path, with_own_python
from besom.spec.program import INTERPRETER, Program, require_file, require_program
from besom.spec.settings import Settings
from besom.spec.source import Source, function_name

_WORDS_THAT_MAY_BE_CODE = 8  # at the start of a command


def read_program(source: Source, settings: Settings, to_run: bool, warnings: list[str]) -> Program:
    """Return what the sweep runs.

    Args:
        source: The sweep as it was written.
        settings: Its keys.
        to_run: Whether the sweep is about to run, and is not only being planned.
        warnings: Gains the likely mistakes in the command.

    Raises:
        InputError: There is no target, there are two, or its file or program is missing.
    """
    workdir = source.workdir or source.root
    if settings.optuna is not None:
        return _read_objective(source, settings, settings.optuna)
    has_function = bool(source.function or settings.function)
    if not has_function:
        program = source.format.read_program(settings, workdir, to_run, warnings)
        if program is not None:
            return program
    if settings.command is not None:
        if has_function:
            raise InputError("a sweep has a function or a command, not both; remove one", "command")
        problems = Problems()
        with problems.at("command"):
            return _read_command(settings, workdir)
        problems.raise_any()
    if source.function:
        name = source.function_name or function_name(source.function)
        return Program(identity=name + _bound_arguments(source.function))
    if settings.function is None:
        raise source.missing_target()
    return _read_reference(settings.function, source.root, "function")


def resolve_reference(text: str, root: Path, key: str) -> tuple[str, Path | None]:
    """Resolve "file.py:name" to the same with the file's whole path, and that file; "module:name" has no file."""
    place, _, name = (part.strip() for part in text.rpartition(":"))
    name = name.removesuffix("()")
    if not place or not name:
        raise InputError(f'{brief(text)} is not of the form "train.py:train" or "package.module:name"', key)
    if not place.endswith(".py"):
        return f"{place}:{name}", None
    file = Path(os.path.normpath(root / typed_path(place)))
    require_file(file, key)
    return f"{file}:{name}", file


def _read_objective(source: Source, settings: Settings, text: str) -> Program:
    for key in ("function", "command"):
        if getattr(settings, key) is not None:
            raise InputError(f"a sweep has an Optuna objective or a {key}, not both; remove one", "optuna")
    if source.function:
        program = Program(identity=text + _bound_arguments(source.function))
    else:
        program = _read_reference(text, source.root, "optuna")
    return replace(program, identity=f"{program.identity} (Optuna)")


def _read_reference(text: str, root: Path, key: str) -> Program:
    reference, file = resolve_reference(text, root, key)
    if file is None:
        return Program(identity=reference, reference=reference)
    relative = file.relative_to(root) if file.is_relative_to(root) else Path(file.name)
    module = ".".join(relative.with_suffix("").parts)
    name = reference.rpartition(":")[2]
    return Program(identity=f"{module}:{name}", reference=reference, files=(file,))


def _bound_arguments(function: object) -> str:
    """Spell out a partial's arguments, as far as they are plain values, which read the same in every run."""
    if not isinstance(function, partial):
        return ""
    positional = [("", value) for value in function.args]
    keywords = sorted((f"{name}=", value) for name, value in function.keywords.items())
    plain = [name + repr(value) for name, value in positional + keywords if isinstance(value, str | int | float | None)]
    return f"({', '.join(plain)})"


def _read_command(settings: Settings, workdir: Path) -> Program:
    if not isinstance(settings.command, str | list):
        raise InputError(f"it must be text or a list of arguments, not {brief(settings.command)}")
    command = Command(settings.command)
    program, *arguments = command.words
    if "{" not in program and ("/" in program or not settings.has_setup_lines):
        path = settings.env.get("PATH", os.environ.get("PATH", os.defpath))
        require_program(program, workdir, with_own_python(path))
    script = arguments[0] if arguments and INTERPRETER.fullmatch(os.path.basename(program)) else ""
    if re.fullmatch(r"[^-{][^{]*\.\w{1,3}", script):
        require_file(workdir / script)
    first_words = command.words[:_WORDS_THAT_MAY_BE_CODE]
    files = [workdir / word for word in first_words if word != sys.executable and not os.path.isabs(word)]
    if os.path.isabs(script):
        files.append(workdir / script)
    return Program(identity=shlex.join(command.words), command=command, files=tuple(filter(os.path.isfile, files)))
