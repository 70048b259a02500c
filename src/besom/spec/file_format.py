"""What differs between the formats that a sweep may be written in: besom's own, and W&B's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar

from besom.binding.commands import Command
from besom.common.registry import import_name
from besom.common.trees import Tree, nest
from besom.space.parameters import Parameter
from besom.spec.program import Program
from besom.spec.settings import Settings
from besom.state.attempts import Job

_WANDB_READER = "besom.wandb_compat.sweep:read_wandb"  # by name, since that package builds on this one


class FileFormat:
    """The rules of besom's own format. Another tool's format subclasses it, and holds what has no key in besom.

    Attributes:
        written: Its parameters as they were written, for the journal.
        parameters: Its parameters by dotted path. Those under [params] are added to them.
        most_cells: The number of cells at which a grid is cut off.
        labels: The project and the entity that it names for a tracker.
        warnings: What reading it has turned up.
    """

    #: Whether parameters and commands are in besom's syntax, so that hints about that syntax apply.
    is_native: ClassVar[bool] = True
    #: Whether a search may run until it is stopped, with neither `samples` nor a budget.
    may_be_endless: ClassVar[bool] = False
    #: How a log-uniform range is written.
    loguniform_syntax: ClassVar[str] = 'dist = "loguniform"'

    written: Tree | None = None
    parameters: Mapping[str, Parameter] = MappingProxyType({})
    most_cells: int | None = None
    labels: Mapping[str, str] = MappingProxyType({})
    warnings: Sequence[str] = ()

    def complete(self, settings: Settings, default_name: str) -> Settings:
        """Return the settings, with those that the format implies."""
        return settings

    def read_program(self, settings: Settings, workdir: Path, to_run: bool, warnings: list[str]) -> Program | None:
        """Return the command, if it is written in the format's own syntax.

        Args:
            settings: The sweep's keys.
            workdir: The folder in which trials start.
            to_run: Whether the sweep is about to run, and is not only being planned.
            warnings: Gains the likely mistakes in the command.
        """
        return None

    def nest(self, values: Tree) -> Tree:
        """Return the nested parameters for some values by dotted path."""
        return nest(values)

    def missing_objective(self, key: str) -> tuple[str, str]:
        """Return the key and the message of the error for a `key` that needs an objective, when there is none."""
        return key, 'it needs an objective; add minimize = "val_loss", or maximize'

    def add_to_job(self, job: Job, run_id: str, command: Command | None, objects: Mapping[str, Any]) -> None:
        """Give a job the files and the settings that a program written for this format expects."""


NATIVE = FileFormat()


def is_wandb(written: Mapping[Any, Any]) -> bool:
    """Whether a file is a W&B sweep. Beside a function or [params], `parameters` alone is more likely a slip."""
    return "parameters" in written and ("method" in written or written.keys().isdisjoint(("function", "params")))


def read_wandb(written: Tree) -> tuple[FileFormat, Tree]:
    """Read a W&B sweep into what besom has no key for, and the keys of a besom sweep."""
    return import_name(_WANDB_READER)(written)  # type: ignore[no-any-return]
