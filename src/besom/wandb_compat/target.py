"""What a W&B sweep runs, and what in its command is likely a mistake."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from besom.binding.commands import Command
from besom.common.errors import InputError, Problems, nearest
from besom.common.paths import with_own_python
from besom.spec.settings import Settings
from besom.spec.source import Source
from besom.spec.targets import INTERPRETER, Program, read_program, require_file, require_program
from besom.wandb_compat.arguments import ENV, HYDRA_MACROS, MACROS, MacroCommand, environment_names
from besom.wandb_compat.sweep import WandbSweep

_MACRO = re.compile(r"\$\{([^{}]*)\}")


def read_wandb_program(source: Source, settings: Settings, to_run: bool, warnings: list[str]) -> Program:
    """A plan only warns of a program that is not there, since files are often read away from their code."""
    sweep, given = source.wandb, settings.command
    assert sweep
    has_macros = isinstance(given, str) and any(
        name in MACROS or name.startswith("envvar:") for name in _MACRO.findall(given)
    )
    if source.function or settings.function or (given is not None and not has_macros):
        return read_program(source, settings)
    problems, program = Problems(), Program()
    words = [str(word) for word in (Command(given).words if has_macros else sweep.command)]
    warnings += _doubts(words, sweep, settings)
    with problems.at("program" if "${program}" in words else "command"):
        if "${program}" in words and sweep.program is None:
            raise InputError("nothing says what to run; add program: train.py, or pass --function or --command")
        command, workdir = MacroCommand(words, sweep.program or "", sweep.names), source.workdir or source.root
        files = [workdir / word for word in command.words[:8] if not os.path.isabs(word)]
        program = Program(shlex.join(command.words), command=command, files=tuple(filter(os.path.isfile, files)))
        _require(command.words, workdir, settings)
    try:
        problems.raise_any()
    except InputError as error:
        if to_run:
            raise
        warnings.append(f"`besom run` will refuse this. {error}")
    return program


def _require(words: list[str], workdir: Path, settings: Settings) -> None:
    path = with_own_python(settings.env.get("PATH", os.environ.get("PATH", os.defpath)))
    if words[:1] == [ENV]:
        words = words[1:]
        while words and re.match(r"\w+=", words[0]):
            path = words[0].removeprefix("PATH=") if words[0].startswith("PATH=") else path
            words = words[1:]
    if not words:
        raise InputError("it names no program; add ${program}")
    program, script = words[0], next(iter(words[1:]), "")
    if "${" in program or program.startswith("-"):
        return
    if "/" in program or "setup" not in settings.slurm or shutil.which(program, path=path):
        require_program(program, workdir, path)
    if INTERPRETER.fullmatch(os.path.basename(program)) and re.fullmatch(r"[^-$][^$]*\.\w{1,3}", script):
        if "\\" in script and not os.path.isfile(workdir / script):
            raise InputError(f"there is no file {script}, which is a Windows path; write it with /")
        require_file(workdir / script)


def _doubts(words: list[str], sweep: WandbSweep, settings: Settings) -> Iterator[str]:
    for word in words:
        for name in (name for name in _MACRO.findall(word) if not environment_names([f"${{{name}}}"])):
            meant = nearest(name, MACROS, cutoff=0.75)
            remedy = f"; did you mean ${{{meant}}}?" if meant else ""
            if re.fullmatch(r"[A-Z\d_]+", name):
                remedy = f"; for the environment variable, write ${{envvar:{name}}}"
            if word == f"${{{name}}}" and name not in MACROS:
                yield f"command: {word} is no macro, and is left out as W&B leaves it out{remedy}"
            elif word != f"${{{name}}}" and name in MACROS:
                yield f"command: ${{{name}}} stays as it is in {word}; a macro must be a whole item"
            elif word != f"${{{name}}}" and name.isupper():
                yield f"command: ${{{name}}} stays as it is in {word}{remedy}"
    for name in environment_names(words):
        if name not in settings.env:
            yield f"command: the variable {name} is not set here; where it is not, its name is passed, as W&B does"
    if any(f"${{{macro}}}" in words for macro in HYDRA_MACROS) and (names := _beyond_hydra(sweep)):
        yield (
            f"command: W&B writes None and tables as Python does, which Hydra cannot read back ({', '.join(names)}); "
            'for Hydra, give the command as text with besom\'s {overrides}: "python train.py {overrides}"'
        )


def _beyond_hydra(sweep: WandbSweep) -> list[str]:
    found = {}
    for path, parameter in sweep.parameters.items():
        laws = [law for each in parameter.settings if (law := each.distribution) and not law.ordered]
        values = [*(each.value for each in parameter.settings), *(value for law in laws for value in law.values())]
        if len(sweep.keys[path]) > 1 or any(isinstance(value, dict | None) for value in values):
            found[sweep.keys[path][0]] = True
    return list(found)
