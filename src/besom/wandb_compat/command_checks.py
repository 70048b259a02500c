"""Checking a W&B command: that its program is there, and what in it is likely a mistake."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from besom.common.errors import InputError, Problems, nearest
from besom.common.paths import with_own_python
from besom.space.parameters import Parameter
from besom.spec.program import INTERPRETER, Program, require_file, require_program
from besom.spec.settings import Settings
from besom.wandb_compat.arguments import ENV, HYDRA_MACROS, MACRO, MACROS, MacroCommand, Names, environment_names


def checked_program(
    words: list[str], script: str | None, names: Names, workdir: Path, settings: Settings, problems: Problems
) -> Program:
    """Return the program that these words run, as far as it is known, and add to `problems` if it is missing."""
    uses_script = "${program}" in words
    if uses_script and script is None:
        problems.add("program", "nothing says what to run; add program: train.py, or pass --function or --command")
        return Program()
    command = MacroCommand(words, script or "", names)
    with problems.at("program" if uses_script else "command"):
        _require_runnable(command.words, workdir, settings)
    files = [workdir / word for word in command.words[:8] if not os.path.isabs(word)]
    return Program(identity=shlex.join(command.words), command=command, files=tuple(filter(os.path.isfile, files)))


def _require_runnable(words: list[str], workdir: Path, settings: Settings) -> None:
    path = with_own_python(settings.env.get("PATH", os.environ.get("PATH", os.defpath)))
    if words[:1] == [ENV]:
        words = words[1:]
        while words and re.match(r"\w+=", words[0]):
            if words[0].startswith("PATH="):
                path = words[0].removeprefix("PATH=")
            words = words[1:]
    if not words:
        raise InputError("it names no program; add ${program}")
    program = words[0]
    script = words[1] if len(words) > 1 else ""
    if "${" in program or program.startswith("-"):
        return
    if "/" in program or not settings.has_setup_lines or shutil.which(program, path=path):
        require_program(program, workdir, path)
    if INTERPRETER.fullmatch(os.path.basename(program)) and re.fullmatch(r"[^-$][^$]*\.\w{1,3}", script):
        if "\\" in script and not os.path.isfile(workdir / script):
            raise InputError(f"there is no file {script}, which is a Windows path; write it with /")
        require_file(workdir / script)


def macro_warnings(words: list[str], settings: Settings) -> Iterator[str]:
    """Yield a warning for each macro that W&B would drop or leave as it is, and each variable that is not set."""
    for word in words:
        for name in MACRO.findall(word):
            macro = f"${{{name}}}"
            if environment_names([macro]):
                continue
            if word == macro and name not in MACROS:
                yield f"command: {word} is no macro, and is left out as W&B leaves it out{_remedy(name)}"
            elif word != macro and name in MACROS:
                yield f"command: {macro} stays as it is in {word}; a macro must be a whole item"
            elif word != macro and name.isupper():
                yield f"command: {macro} stays as it is in {word}{_remedy(name)}"
    for name in environment_names(words):
        if name not in settings.env:
            yield f"command: the variable {name} is not set here; where it is not, its name is passed, as W&B does"


def _remedy(name: str) -> str:
    if re.fullmatch(r"[A-Z\d_]+", name):
        return f"; for the environment variable, write ${{envvar:{name}}}"
    meant = nearest(name, MACROS, cutoff=0.75)
    return f"; did you mean ${{{meant}}}?" if meant else ""


def hydra_warnings(
    words: list[str], parameters: Mapping[str, Parameter], keys: Mapping[str, tuple[str, ...]]
) -> Iterator[str]:
    """Yield a warning if a macro for Hydra would write values that Hydra cannot read."""
    if not any(f"${{{macro}}}" in words for macro in HYDRA_MACROS):
        return
    unreadable = {
        keys[path][0]: None
        for path, parameter in parameters.items()
        if len(keys[path]) > 1 or _may_be_none_or_a_table(parameter)
    }
    if unreadable:
        yield (
            "command: W&B writes None and tables as Python does, which Hydra cannot read back "
            f"({', '.join(unreadable)}); "
            'for Hydra, give the command as text with besom\'s {overrides}: "python train.py {overrides}"'
        )


def _may_be_none_or_a_table(parameter: Parameter) -> bool:
    values = [setting.value for setting in parameter.settings]
    for setting in parameter.settings:
        if setting.distribution and not setting.distribution.ordered:
            values += setting.distribution.values()
    return any(isinstance(value, dict | None) for value in values)
