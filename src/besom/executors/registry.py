"""The backends, by the names that `--on` takes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from besom.common.errors import InputError, brief, suggest
from besom.common.registry import Plugin

if TYPE_CHECKING:
    from besom.executors.protocol import QueueStatus

DEFAULT_BACKEND = "local"


@dataclass(frozen=True, kw_only=True)
class BackendPlugin(Plugin):
    """A place where trials run. Its class is a `Backend`, and its model of keys a `BackendOptions`.

    Its table is read only for a run on that backend.

    Args:
        title: Its name in a sentence.
        has_table: Whether a sweep file may have a table of its name, which holds the keys of its model.
        has_queue: Whether its jobs wait in a batch queue and outlive the process that submitted them. Its class is
            then a `QueueBackend`, which keeps its files under its own name in the sweep's folder.
    """

    title: str
    has_table: bool = True
    has_queue: bool = False


BACKENDS: dict[str, BackendPlugin] = {
    "local": BackendPlugin(
        title="this machine",
        summary="Trials run as processes on this machine.",
        implementation="besom.executors.local.backend:LocalBackend",
        options="besom.executors.options:BackendOptions",
        has_table=False,
    ),
    "slurm": BackendPlugin(
        title="Slurm",
        summary="Trials run as Slurm jobs. The table may also hold any long option of sbatch.",
        implementation="besom.executors.slurm.backend:SlurmBackend",
        options="besom.executors.slurm.options:SlurmOptions",
        has_queue=True,
    ),
    "ray": BackendPlugin(
        title="Ray",
        summary="Trials run on the nodes of a Ray cluster.",
        implementation="besom.executors.ray.backend:RayBackend",
        options="besom.executors.ray.options:RayOptions",
    ),
}


def find_backend(name: object) -> BackendPlugin:
    """Return the entry for a value of `--on`, or raise an InputError that names the nearest one."""
    if not isinstance(name, str) or name not in BACKENDS:
        raise InputError(f"unknown place {brief(name)}; {suggest(str(name), list(BACKENDS))}", "--on")
    return BACKENDS[name]


def queue_backends(sweep_dir: Path) -> dict[str, Any]:
    """Return, by name, the classes of the backends to whose queues this sweep has ever submitted."""
    return {name: entry.load() for name, entry in BACKENDS.items() if entry.has_queue and (sweep_dir / name).is_dir()}


def queue_statuses(sweep_dir: Path) -> dict[str, QueueStatus]:
    """Describe a sweep's jobs, under the title of each backend to whose queue it has ever submitted."""
    return {
        BACKENDS[name].title: backend.queue_status(sweep_dir) for name, backend in queue_backends(sweep_dir).items()
    }
