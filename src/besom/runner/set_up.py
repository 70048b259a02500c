"""Repeating the calling script's set-up in a trial's process. `function.pickle` names this module's classes."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Step:
    code: str
    file: str
    place: str  # names it in messages
    values: bytes = b""  # the pickled variables of the script that the code reads
    is_import: bool = False


@dataclass
class SetUp:
    arguments: list[str] = field(default_factory=list)  # for sys.argv
    package: str | None = None  # of a script that was started with -m
    steps: list[Step] = field(default_factory=list)

    def apply(self) -> list[str]:
        """Returns a warning for each step that failed."""
        if self.arguments:
            sys.argv = list(self.arguments)
        warnings = []
        for step in self.steps:
            try:
                self._run(step)
            except (Exception, SystemExit) as error:
                warnings.append(f"the set-up at {step.place} does not hold in trials, since it fails there ({error!r})")
        return warnings

    def _run(self, step: Step) -> None:
        import pickle

        names: dict[str, Any] = {"__name__": "__main__", "__package__": self.package}
        names |= pickle.loads(step.values) if step.values else {}
        # A variable that is set came from the script already, or is the trial's own, as its GPUs are.
        variables = {} if step.is_import else dict(os.environb)
        try:
            exec(compile(step.code, step.file, "exec"), names)
        finally:
            os.environb.update(variables)
