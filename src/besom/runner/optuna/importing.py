"""Importing an objective from a script that may start its own study as it is imported."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from besom.common.errors import InputError


class _StudyStarted(BaseException):
    """Ends an import at the line where the script would start to train. `except Exception` does not catch it."""

    def __init__(self, modules: dict[str, ModuleType]) -> None:
        self.modules = modules


def find_objective(reference: str, find: Callable[[str], Callable[..., Any]]) -> Callable[..., Any]:
    """Import an objective, without running the script's study or touching its storage.

    Args:
        reference: The objective, as "file.py:name" or "module:name".
        find: Imports a reference.
    """
    name = reference.rpartition(":")[2].partition(".")[0]
    with _studies_disabled(name):
        try:
            return find(reference)
        except _StudyStarted as started:
            sys.modules.update(started.modules)  # Python forgets a module whose import did not finish
        try:
            return find(reference)
        except _StudyStarted:
            remedy = 'put what the script does under `if __name__ == "__main__":`'
            raise InputError(f"importing it starts a study; {remedy}") from None


@contextmanager
def _studies_disabled(name: str) -> Iterator[None]:
    """Keep new studies in memory, and end the import once one is to run and `name` has been defined."""
    import optuna

    create_study = optuna.create_study
    is_importing = True

    def in_memory(*arguments: Any, **keys: Any) -> Any:
        return create_study(direction=keys.get("direction"), directions=keys.get("directions"))

    def halt_if_defined(*arguments: Any, **keys: Any) -> None:
        frames = [frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "<module>"]
        if any(name in frame.f_globals for frame in frames):
            names = [frame.f_globals.get("__name__") for frame in frames]
            raise _StudyStarted({each: sys.modules[each] for each in names if each in sys.modules})

    def halt_or_ask(*arguments: Any, **keys: Any) -> Any:
        halt_if_defined()
        return ask(*arguments, **keys)

    def during_import(stand_in: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
        # `from optuna import create_study` keeps this function after the import.
        return lambda *arguments, **keys: (stand_in if is_importing else original)(*arguments, **keys)

    ask = optuna.Study.ask
    replacements = [
        *((module, key, in_memory) for module in (optuna, optuna.study) for key in ("create_study", "load_study")),
        *((module, "delete_study", lambda *arguments, **keys: None) for module in (optuna, optuna.study)),
        (optuna.Study, "optimize", halt_if_defined),
        (optuna.Study, "ask", halt_or_ask),
    ]
    originals = [(owner, key, getattr(owner, key)) for owner, key, _ in replacements]
    for owner, key, stand_in in replacements:
        setattr(owner, key, during_import(stand_in, getattr(owner, key)))
    try:
        yield
    finally:
        is_importing = False
        for owner, key, original in originals:
            setattr(owner, key, original)
