"""A sweep in Python."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from besom.common.errors import Problems, suggest
from besom.spec.foreign_keys import remedy_for_key
from besom.spec.source import Source

if TYPE_CHECKING:
    from besom.api.results import Results

Place = str | os.PathLike[str]
_FLAGS = ("function", "command", "samples", "reps", "minimize", "maximize", "confirm")


class Sweep:
    """Takes a function, or a command, and the keys of a sweep file. Paths are relative to the working directory."""

    def __init__(self, function: Callable[..., Any] | str | Sequence[str] | None = None, **keys: Any) -> None:
        # Under `from __future__ import annotations`, a config class defined beside the call is known only there.
        self._source = Source.from_python(function, keys, sys._getframe(1).f_locals)

    @classmethod
    def from_file(cls, path: Place, **keys: Any) -> Self:
        """The sweep in a TOML, YAML or JSON file. Keys given here replace the file's."""
        sweep = cls.__new__(cls)
        sweep._source = Source.from_file(path).with_keys(keys, sys._getframe(1).f_locals)
        return sweep

    def plan(
        self,
        *,
        dir: Place | None = None,
        on: str = "local",
        workers: int | None = None,
        overrides: Mapping[str, Any] | None = None,
        **flags: Any,
    ) -> dict[str, Any]:
        """Check everything and run nothing. Returns what `besom plan --json` prints."""
        from besom.driver.plan import plan

        return plan(self._with(flags, overrides), dir, on, workers)[0]

    def run(
        self,
        *,
        workers: int | None = None,
        dir: Place | None = None,
        on: str = "local",
        overrides: Mapping[str, Any] | None = None,
        retry_failed: bool = False,
        keep_results: bool = False,
        detach: bool = False,
        debug: bool = False,
        **flags: Any,
    ) -> Results:
        """Run what is missing. Failed trials are in the results; bad input raises InputError before anything runs."""
        from besom.api.results import Results, load
        from besom.driver import run as running

        source, options = (
            self._with(flags, overrides),
            running.RunOptions(dir, workers, on, retry_failed, keep_results, bool(flags.get("confirm"))),
        )
        if debug:
            from besom.driver.debug import debug as run_one

            run_one(source, options)
            return load(source.folder() if dir is None else dir)
        if detach:
            from besom.driver.detach import detach as start

            return load(start(source, options).root)
        finished = running.run(source, options)
        if finished.ending.kind == "interrupted":
            raise KeyboardInterrupt
        return Results(finished.state, finished.folder.root)

    def _with(self, flags: Mapping[str, Any], overrides: Mapping[str, Any] | None) -> Source:
        problems = Problems()
        for flag in flags.keys() - set(_FLAGS):
            known = [*_FLAGS, *(Sweep.run.__kwdefaults__ or {})]
            problems.add(flag, f"unknown argument; {remedy_for_key(flag) or suggest(flag, known)}")
        problems.raise_any()
        # Text is parsed only when it comes from a command line.
        literal = {
            path: {"value": given} if isinstance(given, str) else given for path, given in (overrides or {}).items()
        }
        return self._source.with_flags(flags, literal)
