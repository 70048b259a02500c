"""From a sweep to the plain data that a backend takes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from besom.common.trees import Tree, flatten
from besom.executors.workload import TrialResources, TrialSetup, Workload
from besom.runner.channel import Target
from besom.spec.settings import Settings
from besom.spec.source import Source
from besom.spec.sweep import Spec


def make_trial_setup(
    source: Source, settings: Settings, target: Target, sweep_dir: Path, workers: int | None
) -> TrialSetup:
    """Describe how a trial's process is started."""
    resources = settings.resources
    return TrialSetup(
        target=target,
        sweep_dir=sweep_dir,
        workdir=source.workdir or source.root,
        env=settings.env,
        resources=TrialResources(
            cpus=resources.cpus,
            gpus=resources.gpus,
            memory=resources.memory,
            nodes=resources.nodes,
            ranks=resources.ranks,
            timeout=resources.timeout,
        ),
        workers=workers,
    )


def make_workload(
    spec: Spec, setup: TrialSetup, code_files: list[Path], fork_hazard: str = "", examples: Sequence[Tree] = ()
) -> Workload:
    """Describe the trials of a sweep that has been checked.

    Args:
        spec: The sweep.
        setup: How a trial's process is started.
        code_files: The files that the target is known to be in.
        fork_hazard: Why trials cannot be forked, if they cannot.
        examples: The parameters of its first trials.
    """
    parameters: dict[str, Any] = dict.fromkeys(spec.keys)
    for example in reversed(examples):
        parameters |= flatten(example)
    settings = spec.settings
    command = spec.program.command
    words_to_first_argument = 2 if spec.source.format.is_native else 3  # W&B's commands begin with `env`
    return Workload(
        **vars(setup),
        name=spec.name,
        is_fixed=spec.is_fixed,
        reuse_workers=settings.reuse_workers,
        retries=settings.retries,
        keep_checkpoints=None if settings.schedule else settings.checkpoints.keep,
        code_files=code_files,
        command_start=command.words[:words_to_first_argument] if command else None,
        fork_hazard=fork_hazard,
        parameters=parameters,
    )
