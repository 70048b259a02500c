"""`besom run --on slurm`."""

from __future__ import annotations

import os
import re
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from besom.common.errors import InputError
from besom.common.hashing import digest
from besom.common.units import counted
from besom.driver import slurm_requests
from besom.driver.backends import Note, code_files, code_watch, payload_of
from besom.driver.prepare import Prepared
from besom.executors.slurm import commands, job_files
from besom.executors.slurm.executor import SlurmExecutor
from besom.executors.slurm.sbatch import Request
from besom.executors.snapshot import CODE, TooLarge, find_project, take_snapshot
from besom.runner.channel import Target
from besom.spec.clusters import SlurmOptions
from besom.spec.sweep import Spec
from besom.state.events import CodeSeen
from besom.store.folder import SweepFolder
from besom.store.writing import FolderWriter

USUAL_WORKERS = 8  # where trials learn from one another, or allocations are reused
_SAVING_MARGIN = 0.1  # of the warning, for the job to requeue itself


@dataclass
class SlurmRun:
    """All that a controller needs, so that one in a job reads neither the sweep file nor the user's code."""

    spec: Spec
    options: SlurmOptions
    folder: SweepFolder
    target: Target
    payload: bytes | None
    files: list[Path]
    code: CodeSeen
    workers: int | None
    watched: dict[str, int] | None = None  # known once the code has been copied

    @classmethod
    def checked(cls, prepared: Prepared, workers: int | None) -> Self:
        spec, folder = prepared.spec, prepared.folder
        if re.search(r"[%\\\n'\"]", str(folder.root)):
            raise InputError(f"sbatch cannot take %, \\ or quotes in {folder.root}; choose another folder", "--dir")
        if workers is None and (spec.settings.reuse_workers or not spec.is_fixed):
            workers = USUAL_WORKERS
        code, target = code_watch(prepared, frozen=True).current(), replace(prepared.target)
        run = cls(spec, prepared.slurm, folder, target, payload_of(prepared), code_files(prepared), code, workers)
        run.request.check(folder.root)
        for entry in commands.queue(folder.root / job_files.FOLDER).values():
            if job_files.is_controller(entry.submission) and entry.state != "COMPLETING":
                remedy = "watch it with `besom status`, or stop it with `besom cancel`"
                raise InputError(
                    f"the sweep is already running (Slurm job {entry.id}); {remedy}", source=str(folder.root)
                )
        return run

    @property
    def request(self) -> Request:
        return slurm_requests.trial_request(self.spec, self.options)

    @property
    def size(self) -> str:
        return f"{counted(self.workers, 'worker')} on Slurm" if self.workers else "on Slurm"

    def new_run_folder(self) -> Path:
        return self.folder.root / job_files.FOLDER / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"

    def executor(self, writer: FolderWriter, note: Note, idle: bool = False) -> SlurmExecutor:
        """An idle one starts nothing."""
        settings, options, run, request = self.spec.settings, self.options, self.new_run_folder(), self.request
        if self.watched is None:
            self.watched = self._copy_code(note)
        delay = slurm_requests.signal_delay(options, slurm_requests.minutes(self.spec, options))
        setting = job_files.RunSettings(
            target=self.target,
            cwd=str(self.spec.workdir),
            sweep_dir=str(self.folder.root),
            threads=int(request.options.get("cpus-per-task", 1)),
            own_variables=list(request.variables),
            setup=options.setup,
            max_requeues=options.max_requeues,
            warning_seconds=delay - max(_SAVING_MARGIN * delay, min(5, delay / 2)),
            keep=None if settings.schedule else settings.checkpoints.keep,
            watched=self.watched,
            request=digest(request.options, request.setup, request.python, settings.reuse_workers) >> 1,
            epoch=writer.epoch,
        )
        job_files.write_setting(run, setting)
        if self.payload is not None:
            (run / job_files.PAYLOAD).write_bytes(self.payload)
        slots = sys.maxsize if self.spec.is_fixed else self.workers or 0
        return SlurmExecutor(
            request, run, 0 if idle else slots, self.workers, settings.reuse_workers, options.poll, note
        )

    def _copy_code(self, note: Note) -> dict[str, int]:
        """Returns the files that jobs will still run from their own places, so that an edit can be flagged."""
        live = self.files
        try:
            project = find_project(self.spec.workdir, self.files)
            project.check_size(project.sources)
            live = [*live, *(project.top / file for file in project.sources if file.suffix.lower() in CODE)]
            if self.options.snapshot:
                self.target.copy = (str(project.top), str(take_snapshot(project, self.folder.root / "code")))
                live = [] if self._runs_only_the_copy() else live
        except TooLarge as error:
            if self.options.snapshot:
                note(f"warning: jobs will run the code as they find it, since it is too large to copy: {error}")
        watched = {}
        for file in live:
            with suppress(OSError):
                watched[str(file)] = file.stat().st_mtime_ns
        return watched

    def _runs_only_the_copy(self) -> bool:
        """A Python script imports from beside itself; a shell script or `python -m`, from the working directory."""
        command = self.spec.program.command
        scripts = [file.suffix for file in self.files if file.suffix.lower() in CODE]
        return command is None or (
            scripts[:1] == [".py"] and "-m" not in command.words[: 3 if self.spec.source.wandb else 2]
        )
