"""`besom run --on slurm`."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from besom.common.errors import InputError, Problems, brief
from besom.common.hashing import digest
from besom.common.units import counted
from besom.executors.backend import BackendPlan, ControllerJob, Note, Placement, QueueBackend
from besom.executors.fork_server import ForkServer
from besom.executors.protocol import QueueStatus
from besom.executors.slurm import job_files, requests, waiting
from besom.executors.slurm.code_copy import CodeCopy, copy_code
from besom.executors.slurm.commands import CLUSTER_VARIABLES, Cluster, SlurmError, is_cluster_name
from besom.executors.slurm.controller_job import SlurmControllerJob, submit_controller
from besom.executors.slurm.executor import SlurmExecutor, worker_limit
from besom.executors.slurm.gpus import mismatch_warning
from besom.executors.slurm.job_names import example_name
from besom.executors.slurm.sbatch import JobRequest
from besom.executors.slurm.status import queue_status
from besom.executors.slurm.submitter import AGENT_MODULE, array_option
from besom.executors.workload import TrialSetup, Workload

if TYPE_CHECKING:  # `besom status` and `besom cancel` do without pydantic
    from besom.executors.slurm.options import SlurmOptions

_REQUEUE_SHARE = 0.1  # of the warning, for the job to requeue itself


class SlurmBackend(QueueBackend):
    """Runs trials as Slurm jobs.

    Args:
        options: The [slurm] table.
        code_copy: The copy of the code. It is given in a controller's job, for which the submitting run has made it.
    """

    options: SlurmOptions

    def __init__(self, options: SlurmOptions, code_copy: CodeCopy | None = None) -> None:
        super().__init__(options)
        self._code_copy = code_copy
        self._is_in_controller_job = code_copy is not None
        self._cluster = Cluster()  # a controller's job runs on the chosen cluster, so to it that is this host's
        self._executor: SlurmExecutor | None = None

    def start_fork_server(self, setup: TrialSetup, to_run: bool, problems: Problems) -> ForkServer:
        """Choose the cluster, compare the two ways to ask for GPUs, and start importing the target."""
        self._cluster = self._choose_cluster(setup)
        if warning := mismatch_warning(setup.resources, self.options.options):
            self.warnings.append(warning)
        return super().start_fork_server(setup, to_run, problems)

    def plan(self, workload: Workload, trials: int | None) -> BackendPlan:
        """Show the job script, and the most that the run could cost."""
        hours, sentence = requests.worst_cost(workload, self.options, trials)
        folder = job_files.submission_folder(workload.sweep_dir / job_files.FOLDER / "RUN", 0)
        array = array_option(trials or 1, workload.workers)
        script = self._trial_request(workload).script(folder, AGENT_MODULE, array)
        script_lines = [f"  {line}" for line in script.splitlines() if line]
        return BackendPlan(
            lines=["", f"Cost: {sentence}", *self._describe_names(workload), "", "Job script", *script_lines],
            facts={"gpu_hours": hours, "script": script},
        )

    def check(self, workload: Workload) -> Placement:
        """Refuse jobs that Slurm would never run, and a sweep that has a controller's job already."""
        sweep_dir = workload.sweep_dir
        if re.search(r"[%\\\n'\"]", str(sweep_dir)):
            raise InputError(f"sbatch cannot take %, \\ or quotes in {sweep_dir}; choose another folder", "--dir")
        notes = self._describe_names(workload)
        self._trial_request(workload).check(sweep_dir)
        self._check_earlier_jobs(sweep_dir)
        workers = worker_limit(workload)
        summary = f"{counted(workers, 'worker')} on Slurm" if workers else "on Slurm"
        if self._cluster.name:
            summary += f" (cluster {self._cluster.name})"
        return Placement(summary=summary, code_is_frozen=True, notes=notes)

    def open_executor(self, workload: Workload, epoch: int, note: Note) -> SlurmExecutor:
        """Return an executor that queues all of a fixed sweep at once, and of any other as many as may run."""
        self._executor = self._new_executor(workload, epoch, note, is_detached=False)
        return self._executor

    def check_controller(self, workload: Workload) -> None:
        """Ask sbatch whether it would take the controller's job."""
        self._controller_request(workload).check(workload.sweep_dir)

    def open_submitter(self, workload: Workload, epoch: int, note: Note) -> SlurmExecutor:
        """Return an executor that queues all of a fixed sweep, and none of any other."""
        return self._new_executor(workload, epoch, note, is_detached=True)

    def dump_state(self, workload: Workload) -> dict[str, Any]:
        """Return the options, the copy of the code, and the names of the variables."""
        variables = self._controller_request(workload).variables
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
        """Submit the controller's job, waiting for as long as Slurm may take it later."""
        job_id = submit_controller(
            request=self._controller_request(workload),
            sweep_dir=workload.sweep_dir,
            module=module,
            content=content,
            poll_seconds=self.options.poll,
            note=note,
        )
        note(f"The controller is Slurm job {job_id}")

    def is_blocking_trials(self) -> bool:
        """Return whether the trials' jobs all wait, for the controller's node or for its share of a limit."""
        node = os.environ.get("SLURMD_NODENAME", "")
        return self._executor is not None and self._executor.queue.is_blocked_by(node)

    @staticmethod
    def controller_job(*arguments: str) -> ControllerJob:
        """Return the controller's job that this process runs in."""
        return SlurmControllerJob(*arguments)

    @staticmethod
    def queue_status(sweep_dir: Path) -> QueueStatus:
        """Count the sweep's jobs by the states that squeue gives, and say why they wait."""
        return queue_status(sweep_dir)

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
        job_files.cluster_of(sweep_dir).cancel(jobs, only_pending=only_pending)
        return bool(jobs)

    @staticmethod
    def cancel_waiting_trials(sweep_dir: Path, trials: Collection[str]) -> None:
        """Cancel the pending jobs that were submitted for these trials. A pool's jobs serve others too, and stay."""
        trials_in = cache(job_files.trials_in)
        ids = []
        for entry in job_files.jobs_of(sweep_dir).values():
            file = entry.submission / job_files.ARRAY_JOBS
            if entry.is_pending and file.exists():
                ids += [entry.id for trial in trials_in(file)[entry.element : entry.element + 1] if trial in trials]
        # Not `only_pending`: given a state, scancel takes an array's other waiting elements along with the named one.
        job_files.cluster_of(sweep_dir).cancel(ids)

    def _trial_request(self, workload: Workload) -> JobRequest:
        return requests.trial_request(workload, self.options, self._cluster)

    def _controller_request(self, workload: Workload) -> JobRequest:
        return requests.controller_request(workload, self.options, self._cluster)

    def _choose_cluster(self, setup: TrialSetup) -> Cluster:
        if self.options.clusters:
            return Cluster(self.options.clusters)
        environment = {**os.environ, **setup.env, **self.options.env}
        for variable in CLUSTER_VARIABLES:
            value = environment.get(variable, "")
            if is_cluster_name(value):
                return Cluster(value)
            if value:
                self.warnings.append(
                    f"{variable} is {brief(value)}, but a sweep runs on one cluster, so this host's is used; "
                    "choose one with slurm.clusters"
                )
                break
        return Cluster()

    def _describe_names(self, workload: Workload) -> list[str]:
        """Check a `job_name` that holds parameters, and say what comes of it."""
        template = requests.name_template(self.options)
        if template is None:
            return []
        example = example_name(template, workload.parameters)
        if workload.reuse_workers:
            return ["The jobs keep the sweep's name, since with reuse_workers each of them runs many trials"]
        if {"trial.id", "trial.name"}.intersection(template.paths):  # which no trial has yet
            return [f"Each job is named after its trial, by the pattern {self.options.options['job-name']}"]
        return [f"Each job is named after its trial, as in {example}"]

    def _check_earlier_jobs(self, sweep_dir: Path) -> None:
        """If the queue cannot be read, the run goes ahead: it revokes any controller, and adopts the jobs later."""
        earlier_cluster = job_files.cluster_of(sweep_dir)
        entries = job_files.jobs_of(sweep_dir)
        remedy = "watch it with `besom status`, or stop it with `besom cancel`"
        for entry in entries.values():
            is_broken = waiting.needs_release(entry) or waiting.needs_replacement(entry)
            if job_files.is_controller(entry.submission) and entry.state != "COMPLETING" and not is_broken:
                message = f"the sweep is already running (Slurm job {entry.id}); {remedy}"
                raise InputError(message, source=str(sweep_dir))
        if entries and earlier_cluster != self._cluster:
            with suppress(SlurmError):
                if not self._cluster.queue(sweep_dir / job_files.FOLDER):  # so it is not the same one by another name
                    place = f"the cluster {earlier_cluster.name}" if earlier_cluster.name else "this host's cluster"
                    raise InputError(f"the sweep still has jobs on {place}; {remedy}", "slurm.clusters")

    def _new_executor(self, workload: Workload, epoch: int, note: Note, is_detached: bool) -> SlurmExecutor:
        request = self._trial_request(workload)
        run = job_files.new_run_folder(workload.sweep_dir)
        if self._code_copy is None:
            self._code_copy = copy_code(workload, self.options.snapshot, note)
        if not self._is_in_controller_job:
            self.revoke_controllers(workload.sweep_dir)
            job_files.record_cluster(workload.sweep_dir, self._cluster)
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
            is_detached=is_detached,
        )
        job_files.write_settings(run, settings)
        payload = workload.read_payload()
        if payload is not None:
            (run / job_files.PAYLOAD).write_bytes(payload)
        executor = SlurmExecutor(
            request=request,
            run=run,
            workload=workload,
            is_detached=is_detached,
            poll_seconds=self.options.poll,
            note=note,
        )
        if not self._is_in_controller_job:
            entries = executor.queue.entries.values()
            revoked = [entry.id for entry in entries if job_files.is_controller(entry.submission)]
            self._cluster.cancel(revoked, only_pending=True)
        return executor

    def _seconds_to_save(self, workload: Workload) -> float:
        """What a trial gets of the warning before a time limit."""
        delay = requests.signal_delay(requests.time_limit(workload, self.options), self.options.signal_delay)
        seconds_to_requeue = max(_REQUEUE_SHARE * delay, min(5, delay / 2))
        return delay - seconds_to_requeue
