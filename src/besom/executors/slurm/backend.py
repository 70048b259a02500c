"""`besom run --on slurm`."""

from __future__ import annotations

import json
import os
import re
import sys
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from besom.common.errors import InputError
from besom.common.hashing import digest
from besom.common.units import counted
from besom.executors.backend import BackendPlan, Note, Placement, QueueBackend
from besom.executors.slurm import commands, job_files, requests
from besom.executors.slurm.code_copy import CodeCopy, copy_code
from besom.executors.slurm.executor import SlurmExecutor
from besom.executors.slurm.sbatch import JobRequest, TransientSubmitError
from besom.executors.slurm.submitter import AGENT_MODULE, array_option
from besom.executors.workload import Workload

if TYPE_CHECKING:  # `besom status` and `besom cancel` do without pydantic
    from besom.executors.slurm.options import SlurmOptions

DEFAULT_WORKERS = 8  # where trials learn from one another, or allocations are reused
_REQUEUE_SHARE = 0.1  # of the warning, for the job to requeue itself


class SlurmBackend(QueueBackend):
    """Runs trials as Slurm jobs.

    Args:
        options: The [slurm] table.
        code_copy: The copy of the code, if the run that submitted this controller has made it.
    """

    options: SlurmOptions

    def __init__(self, options: SlurmOptions, code_copy: CodeCopy | None = None) -> None:
        super().__init__(options)
        self._code_copy = code_copy

    def plan(self, workload: Workload, trials: int | None) -> BackendPlan:
        """Show the job script, and the most that the run could cost."""
        hours, sentence = requests.worst_cost(workload, self.options, trials)
        folder = job_files.submission_folder(workload.sweep_dir / job_files.FOLDER / "RUN", 0)
        array = array_option(trials or 1, workload.workers)
        script = requests.trial_request(workload, self.options).script(folder, AGENT_MODULE, array)
        script_lines = [f"  {line}" for line in script.splitlines() if line]
        return BackendPlan(
            lines=["", f"Cost: {sentence}", "", "Job script", *script_lines],
            facts={"gpu_hours": hours, "script": script},
        )

    def check(self, workload: Workload) -> Placement:
        """Refuse jobs that Slurm would never run, and a sweep that has a controller's job already."""
        sweep_dir = workload.sweep_dir
        if re.search(r"[%\\\n'\"]", str(sweep_dir)):
            raise InputError(f"sbatch cannot take %, \\ or quotes in {sweep_dir}; choose another folder", "--dir")
        requests.trial_request(workload, self.options).check(sweep_dir)
        for entry in commands.queue(sweep_dir / job_files.FOLDER).values():
            if job_files.is_controller(entry.submission) and entry.state != "COMPLETING":
                remedy = "watch it with `besom status`, or stop it with `besom cancel`"
                message = f"the sweep is already running (Slurm job {entry.id}); {remedy}"
                raise InputError(message, source=str(sweep_dir))
        workers = _workers(workload)
        summary = f"{counted(workers, 'worker')} on Slurm" if workers else "on Slurm"
        return Placement(summary=summary, code_is_frozen=True)

    def open_executor(self, workload: Workload, epoch: int, note: Note) -> SlurmExecutor:
        """Return an executor that queues all of a fixed sweep at once, and of any other as many as may run."""
        slots = sys.maxsize if workload.is_fixed else _workers(workload)
        return self._new_executor(workload, epoch, note, slots or 0)

    def check_controller(self, workload: Workload) -> None:
        """Ask sbatch whether it would take the controller's job."""
        requests.controller_request(workload, self.options).check(workload.sweep_dir)

    def open_submitter(self, workload: Workload, epoch: int, note: Note) -> SlurmExecutor:
        """Return an executor that queues all of a fixed sweep, and none of any other."""
        return self._new_executor(workload, epoch, note, sys.maxsize if workload.is_fixed else 0)

    def dump_state(self, workload: Workload) -> dict[str, Any]:
        """Return the options, the copy of the code, and the names of the variables."""
        variables = requests.controller_request(workload, self.options).variables
        return {
            "options": self.options.model_dump(exclude={"env"}, exclude_none=True),
            "code_copy": msgspec.to_builtins(self._code_copy),
            "variables": [name for name, value in variables.items() if value is not None],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Rebuild a backend in the controller's job, which has inherited the variables and hands them on to trials."""
        from besom.executors.slurm.options import SlurmOptions

        env = {name: os.environ[name] for name in state["variables"] if name in os.environ}
        options = SlurmOptions.model_validate(state["options"] | {"env": env})
        return cls(options, msgspec.convert(state["code_copy"], CodeCopy))

    def submit_controller(self, workload: Workload, module: str, content: bytes, note: Note) -> None:
        """Submit the controller's job, waiting for as long as Slurm says that it may take it later."""
        request = requests.controller_request(workload, self.options)
        submission = job_files.controller_folder(job_files.new_run_folder(workload.sweep_dir))
        submission.mkdir(parents=True)
        (submission / job_files.SWEEP).write_bytes(content)
        (submission / job_files.SETUP).write_text(json.dumps(request.setup), encoding="utf-8")
        job = self._submit_until_taken(request, submission, module, note)
        entry = job_files.jobs_of(workload.sweep_dir).get(job)
        if entry and entry.is_stuck:
            commands.cancel([job])
            raise entry.refusal()
        note(f"The controller is Slurm job {job}")

    @staticmethod
    def count_jobs(sweep_dir: Path) -> Counter[str]:
        """Count the sweep's jobs by the states that squeue gives."""
        return Counter(entry.state for entry in job_files.jobs_of(sweep_dir).values())

    @staticmethod
    def revoke_controllers(sweep_dir: Path) -> None:
        """Delete the files without which a queued controller, of this release or an earlier one, does nothing."""
        for submission in (sweep_dir / job_files.FOLDER).glob(f"*/*/{job_files.CONTROLLER}"):
            if submission.is_dir():
                job_files.revoke_controller(submission)

    @staticmethod
    def cancel_jobs(sweep_dir: Path, only_pending: bool) -> bool:
        """Cancel the sweep's jobs with scancel."""
        jobs = job_files.jobs_of(sweep_dir)
        commands.cancel(jobs, only_pending=only_pending)
        return bool(jobs)

    def _new_executor(self, workload: Workload, epoch: int, note: Note, slots: int) -> SlurmExecutor:
        request = requests.trial_request(workload, self.options)
        run = job_files.new_run_folder(workload.sweep_dir)
        if self._code_copy is None:
            self._code_copy = copy_code(workload, self.options.snapshot, note)
        settings = job_files.RunSettings(
            target=msgspec.structs.replace(workload.target, copy=self._code_copy.folders),
            cwd=str(workload.workdir),
            sweep_dir=str(workload.sweep_dir),
            threads=int(request.options.get("cpus-per-task", 1)),
            own_variables=list(request.variables),
            setup=self.options.setup,
            max_requeues=self.options.max_requeues,
            warning_seconds=self._seconds_to_save(workload),
            keep=workload.keep_checkpoints,
            watched=self._code_copy.watched,
            request=digest(request.options, request.setup, request.python, workload.reuse_workers) >> 1,
            epoch=epoch,
        )
        job_files.write_settings(run, settings)
        payload = workload.read_payload()
        if payload is not None:
            (run / job_files.PAYLOAD).write_bytes(payload)
        return SlurmExecutor(
            request=request,
            run=run,
            slots=slots,
            workers=_workers(workload),
            pooled=workload.reuse_workers,
            poll_seconds=self.options.poll,
            note=note,
        )

    def _seconds_to_save(self, workload: Workload) -> float:
        """What a trial gets of the warning before a time limit."""
        delay = requests.signal_delay(requests.time_limit(workload, self.options), self.options.signal_delay)
        seconds_to_requeue = max(_REQUEUE_SHARE * delay, min(5, delay / 2))
        return delay - seconds_to_requeue

    def _submit_until_taken(self, request: JobRequest, submission: Path, module: str, note: Note) -> str:
        has_noted = False
        while True:
            try:
                return request.submit(submission, module, {})
            except TransientSubmitError as refusal:
                if not has_noted:
                    note(f"Waiting for Slurm to take the controller's job ({refusal})")
                has_noted = True
                time.sleep(self.options.poll)


def _workers(workload: Workload) -> int | None:
    """None leaves it to Slurm how many jobs run at once."""
    if workload.workers is None and (workload.reuse_workers or not workload.is_fixed):
        return DEFAULT_WORKERS
    return workload.workers
