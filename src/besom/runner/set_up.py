"""Repeating the calling script's set-up in a trial's process. `function.pickle` names this module's classes."""

from __future__ import annotations

import os
import sys
import zlib
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

_PLAIN = (bool, int, float, str, type(None))
_MAX_ITEMS = 1000
_MAX_NAMED = 5


@dataclass
class SetUpStep:
    """One piece of the calling script's set-up: an import, a value for a module's variable, or a call of a setter."""

    code: str
    file: str
    place: str  # names it in messages
    values: bytes = b""  # the pickled variables that the code reads
    is_import: bool = False


@dataclass
class SetUp:
    """What a trial's process does before it loads the function, to be set up as the calling script is."""

    arguments: list[str] = field(default_factory=list)  # for sys.argv
    package: str | None = None  # of a script that was started with -m
    steps: list[SetUpStep] = field(default_factory=list)
    modules: dict[str, dict[str, int]] = field(default_factory=dict)  # the user's own, as `checksums` found them

    def apply(self) -> list[str]:
        """Run the steps in this process, and return a warning for each one that failed."""
        if self.arguments:
            sys.argv = list(self.arguments)
        warnings = []
        for step in self.steps:
            try:
                self._run(step)
            except (Exception, SystemExit) as error:
                warnings.append(f"the set-up at {step.place} does not hold in trials, since it fails there ({error!r})")
        return warnings

    def differences(self) -> list[str]:
        """Return a warning about any set-up that no step stands for. Call it once the function is loaded."""
        changed = []
        for name, in_script in self.modules.items():
            in_trial = checksums(sys.modules[name]) if name in sys.modules else in_script
            changed += [f"{name}.{variable}" for variable in in_script if in_trial.get(variable) != in_script[variable]]
        if not changed:
            return []
        named = ", ".join(changed[:_MAX_NAMED]) + (" and more" if changed[_MAX_NAMED:] else "")
        return [f"trials see another value of {named} than the script does; if that matters, set it in the function"]

    def _run(self, step: SetUpStep) -> None:
        import pickle

        names: dict[str, Any] = {"__name__": "__main__", "__package__": self.package}
        names |= pickle.loads(step.values) if step.values else {}
        # A variable that is set came from the script already, or is the trial's own, as its GPUs are.
        variables = {} if step.is_import else dict(os.environb)
        try:
            exec(compile(step.code, step.file, "exec"), names)
        finally:
            os.environb.update(variables)


def checksums(module: ModuleType) -> dict[str, int]:
    """Return a checksum of each of a module's settings and registries.

    Those are its variables that hold a plain value or a built-in container.
    """
    return {
        name: zlib.crc32(ascii(_fingerprint(value)).encode())
        for name, value in vars(module).items()
        if type(value) in (*_PLAIN, dict, list, set) and not name.startswith("__") and "cache" not in name.lower()
    }


def _fingerprint(value: Any) -> Any:
    """Summarize a value alike in every process: one level deep, and with no object's address or path."""
    if type(value) not in (dict, list, set):
        return _item_fingerprint(value)
    if len(value) > _MAX_ITEMS:
        return len(value)
    if type(value) is dict:
        return sorted(_item_fingerprint(key) + _item_fingerprint(item) for key, item in value.items())
    return sorted(map(_item_fingerprint, value))


def _item_fingerprint(value: Any) -> str:
    if type(value) is int:
        return hex(value)  # which, unlike repr, takes any size
    is_path = type(value) is str and os.path.isabs(value)  # a cluster runs a copy of the code
    return repr(value) if type(value) in _PLAIN and not is_path else "?"
