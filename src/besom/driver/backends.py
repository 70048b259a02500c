"""Where a run's trials go."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from besom.common.units import counted
from besom.driver.prepare import Prepared
from besom.engine.provenance import CodeTracker
from besom.engine.sources.functions import fingerprint
from besom.engine.sources.survey import survey
from besom.executors.protocol import Executor
from besom.state.events import CodeSeen
from besom.store.folder import SweepFolder
from besom.store.writing import FolderWriter

Note = Callable[[str], None]


@dataclass
class Backend:
    size: str  # for the run's first line
    code: Callable[[], CodeSeen]
    executor: Callable[[FolderWriter, Note], AbstractContextManager[Executor]]


def code_files(prepared: Prepared) -> list[Path]:
    """Those that the target is known to be in."""
    defined_in = [Path(prepared.loaded.file)] if prepared.loaded and os.path.isfile(prepared.loaded.file) else []
    return list(prepared.spec.program.files) or defined_in


def code_watch(prepared: Prepared, frozen: bool) -> CodeTracker:
    versions = prepared.loaded.versions if prepared.loaded else {}
    files = code_files(prepared)
    function = fingerprint(prepared.spec.source.function, prepared.spec.workdir)
    look = partial(survey, prepared.spec, files, prepared.folder.root, function)
    return CodeTracker(prepared.spec.workdir, files, versions, frozen, look)


def payload_of(prepared: Prepared) -> bytes | None:
    descriptor = prepared.target.payload
    if descriptor is None:
        return None
    with open(descriptor, "rb", closefd=False) as file:
        file.seek(0)
        return file.read()


@contextmanager
def open_backend(prepared: Prepared, on: str, workers: int | None) -> Iterator[Backend]:
    """Refuses what cannot run there, before the folder is touched."""
    if on == "local":
        code = code_watch(prepared, frozen=prepared.loaded is not None and not prepared.loaded.fork_hazard)
        yield Backend(
            counted(len(prepared.slots.devices), "worker"), code.current, lambda *_: nullcontext(prepared.executor)
        )
        return
    prepared.executor.first_fork_server().close()
    if on == "slurm":
        from besom.driver.on_slurm import SlurmRun

        run = SlurmRun.checked(prepared, workers)
        yield Backend(run.size, lambda: run.code, lambda writer, note: closing(run.executor(writer, note)))
    else:
        from besom.driver.on_ray import ray_backend

        with ray_backend(prepared, workers) as backend:
            yield backend


def take_over_from_slurm(folder: SweepFolder) -> None:
    """Jobs that have yet to start would find their trials taken. Those that run are adopted."""
    if (folder.root / "slurm").is_dir():
        from besom.executors.slurm import commands, job_files

        commands.cancel(job_files.jobs_of(folder.root), "--state=PENDING")
