"""A sweep in Python."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, Unpack

from besom.api.keys import FileKeys, Flags, SweepKeys
from besom.common.errors import InputError, Problems, suggest
from besom.spec.foreign_keys import remedy_for_key
from besom.spec.source import Source

if TYPE_CHECKING:
    from besom.api.results import Results


class Sweep:
    """A sweep, as a sweep file would describe it. Paths are relative to the working directory.

    Args:
        function: What each trial runs: a function that takes a config, a reference such as "train.py:train", or a
            command, as text or as a list of arguments.
        **keys: The keys of a sweep file, such as `params`, `minimize` and `samples`. None leaves a key unset.

    Raises:
        InputError: The target is given twice, or a value cannot be recorded. The rest is checked by `plan` and `run`.

    Example:
        ```python
        def train(config):
            return {"loss": (config["lr"] - 0.01) ** 2}

        sweep = besom.Sweep(train, params={"lr": besom.loguniform(1e-4, 1e-1)}, minimize="loss", samples=20)
        print(sweep.run(workers=2).best.params)
        ```
    """

    def __init__(
        self, function: Callable[..., Any] | str | Sequence[str] | None = None, **keys: Unpack[SweepKeys]
    ) -> None:
        # Under `from __future__ import annotations`, a config class defined beside the call is known only there.
        namespace = sys._getframe(1).f_locals
        self._source = Source.from_python(function, keys, namespace)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **keys: Unpack[FileKeys]) -> Self:
        """Read a sweep file.

        Args:
            path: A TOML, YAML or JSON file: a sweep file, a file of parameters alone, or a W&B sweep file.
            **keys: Keys that replace the file's.

        Returns:
            The sweep. Its paths are relative to the file.

        Raises:
            InputError: The file is missing or cannot be parsed.
        """
        namespace = sys._getframe(1).f_locals
        sweep = cls.__new__(cls)
        sweep._source = Source.from_file(path).with_keys(keys, namespace)
        return sweep

    def plan(
        self,
        *,
        dir: str | os.PathLike[str] | None = None,
        on: str = "local",
        workers: int | None = None,
        overrides: Mapping[str, Any] | None = None,
        **flags: Unpack[Flags],
    ) -> dict[str, Any]:
        """Check everything, and run nothing.

        Args:
            dir: The sweep's folder. By default it is sweeps/NAME.
            on: Where trials would run: "local", "slurm" or "ray".
            workers: How many trials would run at once.
            overrides: Values, lists or ranges that replace those of parameters, by dotted path.
            **flags: The keys that `besom plan` takes as flags, such as `samples` and `reps`.

        Returns:
            What `besom plan --json` prints.

        Raises:
            InputError: The sweep cannot run as it is written. The message lists every problem.
        """
        from besom.driver.plan import plan

        facts, _ = plan(self._source_with(flags, overrides), dir, on, workers)
        return facts

    def run(
        self,
        *,
        workers: int | None = None,
        dir: str | os.PathLike[str] | None = None,
        on: str = "local",
        overrides: Mapping[str, Any] | None = None,
        retry_failed: bool = False,
        keep_results: bool = False,
        detach: bool = False,
        debug: bool = False,
        update: bool = False,
        **flags: Unpack[Flags],
    ) -> Results:
        """Run the trials that are missing. After a crash or an edit, call it again.

        Args:
            workers: How many trials run at once. By default, as many as the resources allow.
            dir: The sweep's folder. By default it is sweeps/NAME.
            on: Where trials run: "local", "slurm" or "ray".
            overrides: Values, lists or ranges that replace those of parameters, by dotted path.
            retry_failed: Whether to run failed trials again.
            keep_results: Whether to keep earlier results although the target or its code has changed.
            detach: Whether to start the sweep in the background and return at once.
            debug: Whether to run only one trial, unrecorded and in the foreground, where a debugger works.
            update: Whether to hand the sweep, and `workers`, to the run that holds its folder, and return once that
                has taken them.
            **flags: The keys that `besom run` takes as flags, such as `samples` and `reps`.

        Returns:
            The results so far. Failed trials are among them, and raise nothing.

        Raises:
            InputError: The sweep cannot run as it is written, or there is no run to update. Nothing has run.
            BesomError: The run cannot go on, as when another run holds the folder.
            KeyboardInterrupt: The run was interrupted. Its finished work is kept.
        """
        from besom.api.results import Results, load
        from besom.driver.run import RunOptions, run

        source = self._source_with(flags, overrides)
        if update:
            from besom.driver.update import send_update
            from besom.terminal.text import say

            if debug or keep_results:
                raise InputError("it goes with neither debug nor keep_results; leave those out", "update")
            for line in send_update(source, dir, workers=workers, on=on, retry_failed=retry_failed).lines:
                say(line)
            return load(source.folder() if dir is None else dir)
        options = RunOptions(
            dir=dir,
            workers=workers,
            on=on,
            retry_failed=retry_failed,
            keep_results=keep_results,
            confirm=bool(flags.get("confirm")),
        )
        if debug:
            from besom.driver.debug import debug as run_one_trial

            run_one_trial(source, options)
            return load(source.folder() if dir is None else dir)
        if detach:
            from besom.driver.detach import detach as start_detached

            return load(start_detached(source, options).root)
        finished = run(source, options)
        if finished.ending.kind == "interrupted":
            raise KeyboardInterrupt
        return Results(finished.state, finished.folder.root)

    def rerun(
        self,
        trial: str | os.PathLike[str] | None = None,
        *,
        overrides: Mapping[str, Any] | None = None,
        reps: int | None = None,
        resume: bool = False,
        max_step: float | None = None,
        dir: str | os.PathLike[str] | None = None,
        on: str = "local",
        workers: int | None = None,
    ) -> Results:
        """Train the winner, or one trial, again, with no search or schedule. It is `besom rerun`.

        Args:
            trial: A trial's name, id or folder. By default it is the winner. For the winner of a sweep that ran with
                `dir`, give that folder.
            overrides: Values that replace the recorded ones, by dotted path.
            reps: How many seeds to run: its own, and then new ones.
            resume: Whether to start from its checkpoint.
            max_step: The step at which to end the training, for a program that does not end it.
            dir: The rerun's folder. By default it is sweeps/NAME-rerun.
            on: Where trials run: "local", "slurm" or "ray".
            workers: How many trials run at once.

        Returns:
            The rerun's results. Their `reproduced` says whether they match the original's.

        Raises:
            InputError: There is no such trial, or it cannot be run again in this way. Nothing has run.
            KeyboardInterrupt: The run was interrupted. Its finished work is kept.

        Example:
            ```python
            sweep.run()
            final = sweep.rerun(overrides={"epochs": 100}, reps=5)
            ```
        """
        from besom.api.results import Results
        from besom.driver.rerun.original import RerunOptions
        from besom.driver.rerun.run import rerun
        from besom.driver.run import RunOptions

        finished, reproduced = rerun(
            self._source_with({}, overrides),
            what=RerunOptions(trial=trial, reps=reps, resume=resume, max_step=max_step),
            where=RunOptions(dir=dir, workers=workers, on=on),
        )
        if finished.ending.kind == "interrupted":
            raise KeyboardInterrupt
        results = Results(finished.state, finished.folder.root)
        results.reproduced = reproduced
        return results

    def rerun_command(
        self,
        trial: str | os.PathLike[str] | None = None,
        *,
        overrides: Mapping[str, Any] | None = None,
        resume: bool = False,
    ) -> str:
        """Return a shell command that runs the winner, or one trial, alone. It is `besom rerun --print`.

        Args:
            trial: A trial's name, id or folder, as for `rerun`.
            overrides: Values that replace the recorded ones, by dotted path.
            resume: Whether to start from its checkpoint.

        Raises:
            InputError: There is no such trial, or the target takes Python objects, which a command cannot hold.
        """
        from besom.driver.rerun.original import RerunOptions
        from besom.driver.rerun.shell import shell_command

        return shell_command(self._source_with({}, overrides), RerunOptions(trial=trial, resume=resume), dir=None)

    def _source_with(self, flags: Mapping[str, Any], overrides: Mapping[str, Any] | None) -> Source:
        problems = Problems()
        for flag in flags.keys() - Flags.__annotations__.keys():
            known = [*Flags.__annotations__, *(Sweep.run.__kwdefaults__ or {})]
            problems.add(flag, f"unknown argument; {remedy_for_key(flag) or suggest(flag, known)}")
        problems.raise_any()
        # Text is parsed only when it comes from a command line.
        literal = {
            path: {"value": given} if isinstance(given, str) else given for path, given in (overrides or {}).items()
        }
        return self._source.with_flags(flags, literal)
