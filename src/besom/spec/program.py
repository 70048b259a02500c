"""What a sweep runs, and the checks that it is there."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from besom.binding.commands import Command
from besom.binding.script_options import ScriptOptions
from besom.common.errors import InputError, nearest

INTERPRETER = re.compile(r"python[\d.]*|(ba|z|da)?sh|Rscript|julia|node|perl|ruby")


@dataclass(frozen=True)
class Program:
    """The function or the command that a sweep runs.

    Attributes:
        identity: Its name in the journal. A change in it is a change of experiment.
        reference: The "file.py:name" or "module:name" of a function that is named, and not given as an object.
        command: The command, if it is one.
        files: The files of its code, as far as they are known.
    """

    identity: str = ""
    reference: str = ""
    command: Command | None = None
    files: tuple[Path, ...] = ()

    @cached_property
    def script_options(self) -> ScriptOptions:
        """How the command's script declares its options. Its files are read once, when that is first needed."""
        return ScriptOptions(self.files)


def require_file(file: Path, key: str = "") -> None:
    """Raise an InputError, with the nearest name, unless the file exists."""
    if os.path.isfile(file):
        return
    match = nearest(file.name, (item.name for item in file.parent.glob("*.*")))
    remedy = f"did you mean {match}?" if match else "check the path; in a sweep file it is relative to that file"
    raise InputError(f"there is no file {file}; {remedy}", key)


def require_program(program: str, workdir: Path, path: str) -> None:
    """Raise an InputError unless a trial that starts in `workdir`, with this PATH, could run the program."""
    if re.match(r"\w+=", program):
        raise InputError(f"no shell runs, so {program} sets no variable; move it to [env]")
    if "/" in program:
        require_file(workdir / program)
        if not os.access(workdir / program, os.X_OK):
            raise InputError(f"{program} is not executable; run `chmod +x` on it, or put its interpreter first")
        return
    folders = [str(workdir / part) for part in path.split(os.pathsep)]
    if shutil.which(program, path=os.pathsep.join(folders)) is None:
        is_local = os.path.isfile(workdir / program)
        remedy = f"write ./{program}, or put its interpreter first" if is_local else "install it or give its path"
        raise InputError(f"the program {program!r} is not on PATH; {remedy}")
