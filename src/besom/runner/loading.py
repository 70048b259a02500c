"""Importing the user's function."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from besom.binding.builder import build
from besom.binding.shapes import Shape, Signature, signature_of
from besom.common.errors import InputError, suggest
from besom.runner.channel import Target
from besom.runner.optuna.importing import find_objective

_PACKAGE = str(Path(__file__).parent.parent)


@dataclass
class Function:
    """The user's function, with what it takes to build its config from a trial's parameters."""

    call: Callable[..., Any]
    signature: Signature
    objects: dict[str, Any]
    warnings: list[str] = field(default_factory=list)  # about the calling script's set-up

    def config(self, params: dict[str, Any]) -> Any:
        """Build the object that the function takes, which also runs its validators."""
        return build(self.signature, params, self.objects)

    def __call__(self, params: dict[str, Any]) -> Any:
        for warning in self.warnings:  # a cluster's node may lack what the script's machine had
            print(f"besom warning: {warning}", file=sys.stderr)
        return self.call(self.config(params)) if self.signature.takes_config else self.call()


def is_loading() -> bool:
    """Return whether the caller is code that runs because a sweep is importing its function."""
    return any(frame.f_code is load_function.__code__ for frame, _ in traceback.walk_stack(None))


def load_function(target: Target, set_up: bool = True) -> Function:
    """Import or unpickle the target's function.

    Args:
        target: Where the function is.
        set_up: Whether to repeat the calling script's set-up first. The script's own process is set up already.
    """
    warnings: list[str] = []
    script = None
    sys.path[:0] = [path for path in target.paths if path not in sys.path]
    if target.copy:
        sys.path[:] = [in_copy(path, *target.copy) for path in sys.path]
    if target.payload is None:
        call = None
        signature = None
        objects = {}
    else:
        import mmap

        from besom.common.legacy_pickle import Unpickler

        with mmap.mmap(target.payload, 0, access=mmap.ACCESS_READ) as data:
            content = Unpickler(data).load()
            if not isinstance(content, tuple):  # the first release wrote the function alone
                script = content if set_up else None
                warnings = script.apply() if script else []
                content = Unpickler(data).load()
        call, signature, objects = content
    if call is None:
        place, _, name = target.reference.rpartition(":")
        reference = f"{in_copy(place, *target.copy)}:{name}" if target.copy else target.reference
        call = find_objective(reference, find) if target.optuna else find(reference)
    if script:
        warnings += script.differences()
    if target.optuna:
        return optuna_function(call, objects, warnings)
    return Function(call, signature or signature_of(call), objects, warnings)


def optuna_function(objective: Callable[..., Any], objects: dict[str, Any], warnings: list[str]) -> Function:
    """Return an Optuna objective as a function that takes a trial's parameters."""
    from besom.runner.optuna.objective import as_function

    return Function(as_function(objective), Signature(Shape(), []), objects, warnings)


def in_copy(path: str, original: str, copy: str) -> str:
    """Return the same place in a copy of the code, if the copy holds it and does not just link to it.

    Any other path is returned as it is.
    """
    if not os.path.isabs(path):
        return path
    for form in (path, os.path.realpath(path)):
        if Path(form).is_relative_to(original):
            copied = Path(copy, Path(form).relative_to(original))
            if copied.exists() and copied.resolve().is_relative_to(os.path.realpath(copy)):
                return str(copied)
    return path


def find(reference: str) -> Callable[..., Any]:
    """Import and return the callable that "file.py:name" or "module:name" names.

    Raises:
        InputError: The module has no such name, or it cannot be called.
    """
    place, _, name = reference.rpartition(":")
    found: Any = _import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    for part in name.split("."):
        if not hasattr(found, part):
            own = [key for key, value in vars(found).items() if callable(value) and not key.startswith("_")]
            raise InputError(f"{os.path.basename(place)} has no {part!r}; {suggest(part, own)}")
        found = getattr(found, part)
    if not callable(found):
        raise InputError(f"{name} is a {type(found).__name__}, which cannot be called; name a function")
    return found  # type: ignore[no-any-return]


def _import_file(file: Path) -> ModuleType:
    """Import it as Python would, so that its siblings, its relative imports and pickle all find it."""
    top = file.parent
    parts = [file.stem]
    while (top / "__init__.py").is_file() and top.name.isidentifier():
        parts.insert(0, top.name)
        top = top.parent
    sys.path.insert(0, str(file.parent))
    if len(parts) > 1:
        sys.path.insert(0, str(top))
        return importlib.import_module(".".join(parts))
    name = file.stem.replace(".", "_")
    if name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(file):
            return sys.modules[name]
        name = f"besom_target_{name}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    # Compiled from the source: cached bytecode misses an edit that keeps the file's size and second.
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def one_line(error: BaseException) -> str:
    """Describe an exception by its type and message, in one short line."""
    text = " ".join(str(error).split())
    return (f"{type(error).__name__}: {text}" if text else type(error).__name__)[:500]


def users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the frames of an exception's traceback that are neither besom's nor the import system's."""
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not frame.filename.startswith((_PACKAGE + os.sep, "<frozen"))]


def users_traceback(error: BaseException) -> str:
    """Format an exception's traceback without besom's own frames."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack = traceback.StackSummary.from_list(users_frames(error))
    return "".join(summary.format())
