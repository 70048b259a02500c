"""What a backend is told of a run. It is plain data, since executors know nothing of sweep files or of the search."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from besom.runner.channel import Target

MOST_WORKERS = 4096


@dataclass(frozen=True, kw_only=True)
class TrialResources:
    """What one trial needs, over all its nodes. None stands for what the sweep does not say.

    Attributes:
        cpus: Cores.
        gpus: A whole number of GPUs, or a share of one.
        memory: Bytes.
        nodes: Machines.
        ranks: Processes.
        timeout: The seconds that an attempt may take.
    """

    cpus: float | None
    gpus: float | None
    memory: int | None
    nodes: int
    ranks: int
    timeout: float | None

    @property
    def threads_per_rank(self) -> int:
        """The threads that each process gets on a cluster."""
        return math.ceil((self.cpus or 1) / self.ranks)


@dataclass(frozen=True, kw_only=True)
class TrialSetup:
    """How to start a trial's process, which is known before the target has been imported.

    Attributes:
        target: What trials run.
        sweep_dir: The sweep's folder.
        workdir: The folder in which trials start.
        env: The sweep's own variables. A backend must write none of their values to a file.
        resources: What one trial needs.
        workers: How many trials may run at once, if the user has said.
    """

    target: Target
    sweep_dir: Path
    workdir: Path
    env: Mapping[str, str]
    resources: TrialResources
    workers: int | None

    def read_payload(self) -> bytes | None:
        """Return the pickled function and objects, for sending to another machine, if the target has any."""
        if self.target.payload is None:
            return None
        with open(self.target.payload, "rb", closefd=False) as file:
            file.seek(0)
            return file.read()


@dataclass(frozen=True, kw_only=True)
class Workload(TrialSetup):
    """The trials of a sweep that has been checked.

    Attributes:
        name: The sweep's name.
        is_fixed: Whether every trial is known before any has run, and nothing can end the sweep early.
        reuse_workers: Whether one process may run several trials.
        retries: How often a failed trial is tried again.
        keep_checkpoints: How many checkpoints a trial keeps. It is None if only the controller can tell which.
        code_files: The files that the target is known to be in.
        command_start: A command's words, up to the program's first argument. It is None for a function.
        fork_hazard: Why trials cannot be forked from a process that has imported the function, if they cannot.
        parameters: A value of each parameter, or None, by its dotted path. It is for checking the backend's table.
    """

    name: str
    is_fixed: bool
    reuse_workers: bool
    retries: int
    keep_checkpoints: int | None
    code_files: list[Path]
    command_start: list[str] | None
    fork_hazard: str
    parameters: Mapping[str, Any]
