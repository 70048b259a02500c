"""The part of `besom init` that imports an Optuna objective, in a process of its own, and reads its source."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from importlib.machinery import PathFinder
from pathlib import Path

import msgspec

from besom.common.errors import InputError
from besom.runner.fork_server import import_failure
from besom.runner.loading import find, optuna_function
from besom.runner.optuna.importing import find_objective
from besom.spec.starter.optuna.study import is_objective, study_settings
from besom.spec.starter.optuna.writing import Starter, objective_starter


def names_an_objective(reference: str, root: Path) -> bool:
    """Return whether a reference names an Optuna objective. Importing its file might train, so that is only read."""
    return is_objective(_source_file(reference, root), reference.replace(":", ".").rpartition(".")[2])


def read_objective(reference: str, root: Path) -> Starter:
    """Return the sweep for an objective.

    Args:
        reference: The objective, as "/path/file.py:name" or "module:name".
        root: The folder in which trials will start.

    Raises:
        InputError: It cannot be imported.
    """
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "starter.json")
        command = [sys.executable, "-P", "-m", __name__, reference, str(answer)]
        ended = subprocess.run(command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if not answer.exists():
            last_line = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(f"Python died while reading it (exit code {ended.returncode}): {last_line}", "optuna")
        starter: Starter | str = msgspec.json.decode(answer.read_bytes(), type=Starter | str)
    if isinstance(starter, str):
        raise InputError(starter, "optuna")
    return starter


def _source_file(reference: str, root: Path) -> str:
    place = reference.rpartition(":")[0]
    if place.endswith(".py"):
        return place
    folders = [str(root), *sys.path]
    origin = None
    for name in place.split("."):
        spec = PathFinder.find_spec(name, folders)
        if spec is None:
            return ""
        folders = [os.path.join(folder, name) for folder in folders]
        origin = spec.origin
    return origin or ""


def _answer(reference: str) -> Starter | str:
    """Import the objective into this process, and return its sweep, or why it cannot be imported."""
    file = _source_file(reference, Path.cwd())
    sys.argv = [file]  # a module that parses arguments finds none
    sys.path.insert(0, os.getcwd())
    try:
        objective = find_objective(reference, find)
        optuna_function(objective, {}, [])
    except BaseException as error:
        return import_failure(error)
    script = next(
        (each for each in list(sys.modules.values()) if getattr(each, "__dict__", {}).get("__file__") == file), None
    )
    name = reference.rpartition(":")[2].partition(".")[0]
    return objective_starter(objective, study_settings(file, name, vars(script) if script else {}))


if __name__ == "__main__":
    _, _reference, _answer_file = sys.argv
    Path(_answer_file).write_bytes(msgspec.json.encode(_answer(_reference)))
    os._exit(0)  # the script's threads must not hold this up
