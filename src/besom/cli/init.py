"""`besom init`: a first sweep file for a function."""

from __future__ import annotations

import os
import shlex
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import tomli_w

from besom.binding.coercion import bind
from besom.binding.shapes import Shape
from besom.cli.init_optuna import names_an_objective, read_objective
from besom.common.errors import InputError, reading
from besom.common.paths import typed_path
from besom.common.trees import Tree, nest
from besom.driver.plan import plan
from besom.executors.fork_server import ForkServer
from besom.runner.channel import Target
from besom.spec.schema import SCHEMA_FILE, schema_text
from besom.spec.source import Source
from besom.spec.starter.drafting import SEED, Block, draft
from besom.spec.starter.guesses import objective
from besom.spec.starter.skimming import Skimmed, skim
from besom.spec.starter.writing import starter_text
from besom.spec.targets import resolve_reference
from besom.terminal.text import printable, say


def write_starter(function: str, name: str) -> None:
    """Write a first sweep file for a function, with the JSON schema beside it, and say what to check in it.

    Args:
        function: The function or Optuna objective, as "train.py:train" or "package.module:name".
        name: The file to write.

    Raises:
        InputError: If the function cannot be loaded, or the file exists or cannot be written.
    """
    file = typed_path(name)
    _check_destination(file)
    root = file.absolute().parent
    reference, written = _references(function, root)
    with reading(function):
        starter = _objective_starter if names_an_objective(reference, root) else _function_starter
        text, warnings = starter(reference, written, root)
    _create(file, text)
    with suppress(InputError):  # one that is there will do, and the sweep runs without any
        _create(root / SCHEMA_FILE, schema_text())
    for warning in warnings:
        say(f"warning: {warning}")
    shown = shlex.quote(str(file))
    try:
        _, plan_lines = plan(Source.from_file(file), None)
    except InputError as error:
        for line in str(error).split("\n"):
            say(f"warning: {line}")
        print(printable(f"Wrote {shown}. Correct the above in it, then check it with `besom plan {shown}`"))
    else:
        overview = plan_lines[0].partition(": ")[2]
        print(printable(f"Wrote {shown}: {overview}\nLook it over, then start it with `besom run {shown}`"))


def _function_starter(reference: str, written: str, root: Path) -> tuple[str, list[str]]:
    """Return the file's text, and the warnings that go with it."""
    with closing(ForkServer(Target(reference, paths=[str(root)]), str(root), os.environ)) as fork_server:
        loaded = fork_server.loaded()
        function_name = reference.replace(":", ".").rpartition(".")[2]
        skimmed = skim(loaded.file, function_name)
        typed = loaded.shape.kind != "any"
        blocks = draft(loaded.shape if typed else skimmed.shape, partial(_refused_paths, fork_server, loaded.shape))
    return starter_text(written, blocks, skimmed.metrics, typed, SCHEMA_FILE), _warnings(blocks, skimmed, typed)


def _objective_starter(reference: str, written: str, root: Path) -> tuple[str, list[str]]:
    starter = read_objective(reference, root)
    target = tomli_w.dumps({"optuna": written})
    return f"#:schema ./{SCHEMA_FILE}\n{target}{starter.text}", starter.warnings


def _check_destination(file: Path) -> None:
    with reading(str(file)):
        if file.suffix != ".toml":
            raise InputError("init writes TOML; give a name that ends in .toml")
        if os.path.lexists(file):
            raise InputError("it exists, and is left as it is; give another name after the function, or remove it")
        if not os.path.isdir(file.parent):
            raise InputError(f"there is no folder {file.parent}; create it first")


def _references(function: str, root: Path) -> tuple[str, str]:
    """Return the reference by which to import the function, and the one by which a sweep file in `root` names it."""
    if ":" not in function:
        example = f"{function}:train" if function.endswith(".py") else "train.py:train"
        raise InputError(f"name a file or module and a function in it, as in {example}", source=function)
    module, _, name = function.rpartition(":")
    as_file = module.replace(".", "/") + ".py"
    if root != Path.cwd() and os.path.isfile(as_file):
        module = as_file  # from there, a module in the shell's folder cannot be imported by its name
    reference, file = resolve_reference(f"{module}:{name}", Path.cwd(), "")
    if file is None:
        return reference, reference
    return reference, f"{os.path.relpath(file, root)}:{reference.rpartition(':')[2]}"


def _refused_paths(fork_server: ForkServer, shape: Shape, values: Tree) -> list[str]:
    """Return the paths of the values that the function's config does not accept."""
    try:
        return [path for _, path, _ in fork_server.refusals([bind(shape, {}, nest(values))])]
    except InputError as error:
        return [path for path, _ in error.problems]


def _create(file: Path, text: str) -> None:
    try:
        with file.open("x", encoding="utf-8") as out:
            out.write(text)
    except OSError as error:
        raise InputError(f"cannot be written ({error.strerror}); name another file", source=str(file)) from None


def _warnings(blocks: list[Block], skimmed: Skimmed, typed: bool) -> list[str]:
    lines = [line for block in blocks if block.active for line in block.lines]
    warnings = []
    guessed = [line.path for line in lines if line.required and not line.swept and line.path != SEED]
    if guessed:
        warnings.append(f"the function has no default for {', '.join(guessed)}, so the file holds a guess; check it")
    if not typed and skimmed.attributes:
        warnings.append(
            f"the function reads .{skimmed.attributes[0]} from its config, which will be a dict; "
            "annotate the argument with a dataclass or pydantic model, and run init again"
        )
    elif not typed and not lines:
        warnings.append("the function's source shows no keys of its config; list them under [params]")
    if not objective(skimmed.metrics):
        warnings.append("the function's source does not show which metric to optimise; set minimize or maximize")
    return warnings
