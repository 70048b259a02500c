"""What a sweep runs: checking that it is there, and naming it."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from besom.binding.commands import Command
from besom.common.errors import InputError, Problems, brief, nearest
from besom.common.paths import typed_path, with_own_python
from besom.spec.settings import Settings
from besom.spec.source import Source, function_name

INTERPRETER = re.compile(r"python[\d.]*|(ba|z|da)?sh|Rscript|julia|node|perl|ruby")


@dataclass(frozen=True)
class Program:
    identity: str = ""  # a change in it is a change of experiment
    reference: str = ""  # of a function that is named and not given
    command: Command | None = None
    files: tuple[Path, ...] = ()  # of its code, as far as they are known


def read_program(source: Source, settings: Settings) -> Program:
    if settings.command is not None:
        if source.function or settings.function:
            raise InputError("a sweep has a function or a command, not both; remove one", "command")
        problems = Problems()
        with problems.at("command"):
            return _command(source, settings)
        problems.raise_any()
    if source.function:
        return Program((source.function_name or function_name(source.function)) + _bound_arguments(source.function))
    if settings.function is None:
        raise source.missing_target()
    reference, file = resolve_reference(settings.function, source.root, "function")
    if file is None:
        return Program(reference, reference)
    inside = file.relative_to(source.root) if file.is_relative_to(source.root) else Path(file.name)
    return Program(
        ".".join(inside.with_suffix("").parts) + ":" + reference.rpartition(":")[2], reference, files=(file,)
    )


def _bound_arguments(function: object) -> str:
    """Those of a partial, as far as they are plain values, which read the same in every run."""
    if not isinstance(function, partial):
        return ""
    named = [*(("", value) for value in function.args), *sorted((f"{k}=", v) for k, v in function.keywords.items())]
    plain = (name + repr(value) for name, value in named if isinstance(value, str | int | float | None))
    return f"({', '.join(plain)})"


def resolve_reference(text: str, root: Path, key: str) -> tuple[str, Path | None]:
    """ "file.py:name" with the file's whole path, and that file; or "module:name" and None."""
    place, _, name = (part.strip() for part in text.rpartition(":"))
    name = name.removesuffix("()")
    if not place or not name:
        raise InputError(f'{brief(text)} is not of the form "train.py:train" or "package.module:name"', key)
    if not place.endswith(".py"):
        return f"{place}:{name}", None
    file = Path(os.path.normpath(root / typed_path(place)))
    require_file(file, key)
    return f"{file}:{name}", file


def require_file(file: Path, key: str = "") -> None:
    if not os.path.isfile(file):
        match = nearest(file.name, (item.name for item in file.parent.glob("*.*")))
        remedy = f"did you mean {match}?" if match else "check the path; in a sweep file it is relative to that file"
        raise InputError(f"there is no file {file}; {remedy}", key)


def _command(source: Source, settings: Settings) -> Program:
    if not isinstance(settings.command, str | list):
        raise InputError(f"it must be text or a list of arguments, not {brief(settings.command)}")
    command, workdir = Command(settings.command), source.workdir or source.root
    program, *arguments = command.words
    # A cluster's setup lines may put the program on the PATH.
    if "{" not in program and ("/" in program or "setup" not in settings.slurm):
        path = settings.env.get("PATH", os.environ.get("PATH", os.defpath))
        require_program(program, workdir, with_own_python(path))
    script = arguments[0] if arguments and INTERPRETER.fullmatch(os.path.basename(program)) else ""
    if re.fullmatch(r"[^-{][^{]*\.\w{1,3}", script):
        require_file(workdir / script)
    files = [workdir / word for word in command.words[:8] if word != sys.executable and not os.path.isabs(word)]
    files += [workdir / script] if os.path.isabs(script) else []
    return Program(shlex.join(command.words), command=command, files=tuple(filter(os.path.isfile, files)))


def require_program(program: str, workdir: Path, path: str) -> None:
    if re.match(r"\w+=", program):
        raise InputError(f"no shell runs, so {program} sets no variable; move it to [env]")
    if "/" not in program:
        if shutil.which(program, path=os.pathsep.join(str(workdir / part) for part in path.split(os.pathsep))) is None:
            local = os.path.isfile(workdir / program)
            remedy = f"write ./{program}, or put its interpreter first" if local else "install it or give its path"
            raise InputError(f"the program {program!r} is not on PATH; {remedy}")
        return
    require_file(workdir / program)
    if not os.access(workdir / program, os.X_OK):
        raise InputError(f"{program} is not executable; run `chmod +x` on it, or put its interpreter first")
