"""What each task of a Slurm job runs: `python -m besom.executors.slurm.agent SUBMISSION [FAILED_SETUP_LINE]`."""

from __future__ import annotations

import os
import select
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from besom.executors.environment import trial_environment
from besom.executors.node_runner import NodeRunner
from besom.executors.slurm import job_files, last_job, own_job
from besom.executors.slurm.checkpoint_cleaner import CheckpointCleaner
from besom.executors.slurm.commands import SlurmError
from besom.executors.slurm.own_job import Fate
from besom.executors.slurm.requeue import JOB_WARNED, close_attempt, due_attempt
from besom.executors.snapshot import SOURCE_SUFFIXES
from besom.runner.descendants import kill_orphans
from besom.runner.loading import in_copy
from besom.runner.ranks import rank_job
from besom.state.attempts import Closed, EvictionNotice, Job, Outcome
from besom.store.attempt_files import AttemptReader, RecordWriter, control_path, forbid
from besom.store.files import publish
from besom.store.folder import SweepFolder
from besom.store.lease import live_holder

IDLE_SECONDS = 120.0  # after which a pool's job gives its allocation back
_CLEAN_SECONDS = 5.0  # between deletions of old checkpoints
_EARLY_WARNING_SECONDS = 70.0  # by which Slurm's warning may come early
_REQUEUE_SECONDS = 8.0  # that a job keeps for requeueing itself
# The time between looks at a pool's list of attempts: at first, and after a long wait.
_SHORTEST_PAUSE_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 0.5
# Slurm signals a job's processes one after another, so a trial may die of a signal that its agent has yet to get.
_LATE_SIGNAL_SECONDS = {"finished": 0.05, "obeyed": 0.0}


class Agent:
    """Runs a job's attempts in one of its tasks.

    Args:
        submission: The folder of the job's script.

    Attributes:
        rank: The task's number in the job.
    """

    def __init__(self, submission: Path) -> None:
        self._signals, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in own_job.WARNING_SIGNALS:
            signal.signal(number, lambda *_: None)
        self.rank = int(os.environ.get("SLURM_PROCID", 0))
        self._submission = submission
        self._run = job_files.run_of(submission)
        self._settings = job_files.read_settings(self._run)
        self._id = own_job.own_id()
        self._allocation = f"{self._id}.{own_job.restarts()}"
        self._notice = submission / f"{self._allocation}.notice"
        self._rank_jobs = submission / f"{self._allocation}.ranks"  # the attempts that the other tasks are to join
        self._is_terminated = False
        self._had_controller = False  # when its latest attempt ended

    def run_first_rank(self) -> None:
        """Run the job's attempts, and requeue it if it is warned before they are done."""
        is_done = all(self._run_trial(job) for job in self._submitted_jobs())
        if int(os.environ.get("SLURM_NTASKS", 1)) > 1:
            job_files.append_jobs(self._rank_jobs, [None])
        if is_done:
            self._leave()
        else:
            # A job that runs out of time before any attempt has begun would otherwise be requeued for ever.
            own_job.requeue(after_time_limit=own_job.restarts() < self._settings.max_requeues)

    def run_other_rank(self) -> None:
        """Join each attempt that the first rank begins."""
        node_runner = self._node_runner
        follower = job_files.follow_jobs(self._rank_jobs)
        while True:
            # Listing makes NFS forget that the file was missing.
            jobs = follower.read() if self._rank_jobs.name in os.listdir(self._submission) else []
            for job in jobs:
                if job is None:
                    return
                own = rank_job(job, self.rank)
                self._run_to_end(own, cleaner=None)
                if node_runner.lost_supervisor:
                    kill_orphans(None, own.file, own.sweep_dir)
                    with closing(RecordWriter(own.file, create=True, exclusive=False)) as writer:
                        writer.write(Outcome(time.time(), "lost", "it vanished", node_runner.log_tail()), Closed())
            self._wait_for_warning(0.05)

    def report_failed_setup(self, line: int) -> None:
        """Fail the job's trial because of a setup line, by its index. A pool's job leaves the trials to others."""
        with suppress(SlurmError):
            if own_job.fate() not in (Fate.RUNNING, Fate.TIMED_OUT):  # the line was only cut short
                own_job.requeue()
                return
        error = f"the setup line `{self._settings.setup[line]}` failed; correct slurm.setup"
        outcome = Outcome(time.time(), "error", error, job_files.log_tail(self._submission, self._id))
        print(f"besom: {error}", flush=True)
        due = (due_attempt(job, self._settings, self._id) for job in self._submitted_jobs(waits=False))
        job = next(filter(None, due), None)
        if job_files.is_pool(self._submission):
            if self._leave() and job:
                with SweepFolder(self._settings.sweep_dir).controller_log.open("a", encoding="utf-8") as log:
                    print(f"error: {' '.join(error.splitlines())}. The jobs' logs are in {self._submission}", file=log)
            return
        self._had_controller = last_job.has_controller(self._settings)
        if job and forbid(job.file, outcome):
            os.makedirs(job.dir, exist_ok=True)
            Path(job.log).write_text(f"{outcome.detail}\nbesom error: {error}\n", encoding="utf-8")
        self._leave()

    def close(self) -> None:
        """End the fork server, if one was started."""
        if "_node_runner" in vars(self):
            vars(self).pop("_node_runner").close()

    def _leave(self) -> bool:
        """Do what a controller would at the job's end. Return whether there is none, and no other job either."""
        if last_job.has_controller(self._settings):
            return False
        last_job.mark_as_leaving(self._submission)
        if self._had_controller:  # which has just ended, and has written the results
            return False
        self.close()  # its memory may be needed
        return last_job.wrap_up(self._submission)

    @cached_property
    def _node_runner(self) -> NodeRunner:
        settings = self._settings
        target = replace(settings.target, deaf_to=[signal.SIGUSR2])
        if target.payload is not None:
            target.payload = os.open(self._run / job_files.PAYLOAD, os.O_RDONLY)
        variables = {name: os.environ[name] for name in settings.own_variables if name in os.environ}
        if target.copy and not target.is_function and (paths := self._import_paths(target.copy)):
            variables["PYTHONPATH"] = os.pathsep.join(paths)
        environment = trial_environment(settings.sweep_dir, settings.threads, variables, keeps_task=True)
        return NodeRunner(target, settings.cwd, environment)

    def _import_paths(self, copy: tuple[str, str]) -> list[str]:
        """Where the copy of the code has the folders of PYTHONPATH, and the packages installed as editable."""
        listed = [self._in_copy(copy, path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
        editable = [copied for path in sys.path if (copied := in_copy(path, *copy)) != path]
        return listed + editable

    def _submitted_jobs(self, waits: bool = True) -> Iterator[Job]:
        """The one attempt of an array's element, or those of a pool for as long as more may come."""
        if not job_files.is_pool(self._submission):
            yield job_files.read_array_job(self._submission, int(os.environ.get("SLURM_ARRAY_TASK_ID", 0)))
            return
        follower = job_files.follow_jobs(self._run / job_files.POOL_JOBS)
        idle_since = time.monotonic()
        while True:
            idle = time.monotonic() - idle_since
            may_get_more = idle < 1 or live_holder(Path(self._settings.sweep_dir, "journal"), self._settings.epoch)
            if jobs := follower.read():
                yield from jobs
                idle_since = time.monotonic()
            elif not (waits and may_get_more) or idle > IDLE_SECONDS or self._is_warned():
                return
            else:
                self._wait_for_warning(min(max(idle / 10, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))

    def _run_trial(self, submitted: Job) -> bool:
        """Run a trial's attempts. Return false if the job has been warned, and one is still due."""
        while job := due_attempt(submitted, self._settings, self._id):
            if self._is_warned():
                return False
            if not self._run_attempt(job):
                return not (self._is_warned() and due_attempt(submitted, self._settings, self._id))
        return True

    def _run_attempt(self, job: Job) -> bool:
        """Run an attempt, unless another job has taken it. Return whether its trial goes on."""
        job = replace(job, allocation=self._allocation, notice=str(self._notice), edited=self._is_edited(job))
        copy = self._settings.target.copy
        if job.command and copy:
            job.command = [self._in_copy(copy, word) if _is_source(word) else word for word in job.command]
        Path(control_path(job.file)).touch()  # NFS would remember a name that the trial looked for and did not find
        if job.process_group:
            job.process_group = replace(job.process_group, host=socket.gethostname())
            job_files.append_jobs(self._rank_jobs, [job])
        cleaner = CheckpointCleaner(job, self._settings.keep) if self._settings.keep else None
        self._run_to_end(job, cleaner)

        reader = AttemptReader(job.file)
        reader.read()
        if reader.claim is None and self._node_runner.lost_supervisor and not self._is_warned(1.0):
            sys.exit(f"besom: the trial's process could not start:\n{self._node_runner.log_tail()}")
        if reader.claim is None or reader.claim.job.allocation != self._allocation:
            return False
        if self._node_runner.lost_supervisor:
            kill_orphans(reader.pid, job.file, job.sweep_dir)
        if cleaner:
            cleaner.clean()
        cause = reader.outcome.cause if reader.outcome else "lost"
        has_returned = cause == "finished" and not job.command
        is_warned = self._is_warned(0.0 if has_returned else _LATE_SIGNAL_SECONDS.get(cause, 1.0))
        self._had_controller = last_job.has_controller(self._settings)
        eviction = JOB_WARNED if is_warned else ""
        goes_on = close_attempt(job, self._settings, eviction, detail=self._node_runner.log_tail())
        if not (goes_on or job.process_group):  # nothing reads them any more, and clusters limit the number of files
            with suppress(OSError):
                os.unlink(control_path(job.file))
        return goes_on

    def _in_copy(self, copy: tuple[str, str], name: str) -> str:
        path = os.path.normpath(os.path.join(self._settings.cwd, name))
        copied = in_copy(path, *copy)
        return name if copied == path else copied

    def _is_edited(self, job: Job) -> bool:
        """A function is imported once, for all the attempts of this job."""
        return job_files.is_edited(self._settings) if job.command else self._was_edited_at_import

    @cached_property
    def _was_edited_at_import(self) -> bool:
        return job_files.is_edited(self._settings)

    def _run_to_end(self, job: Job, cleaner: CheckpointCleaner | None) -> None:
        self._node_runner.begin(job)
        while self._node_runner.wait(_CLEAN_SECONDS, [self._signals]) is None:
            if self._wait_for_warning(0):
                self._node_runner.wake()
                if self._is_terminated and not self.rank:  # now, since the job may be killed before the trial has saved
                    own_job.requeue_if_preempted()
            if cleaner:
                cleaner.clean()

    def _is_warned(self, seconds_to_wait: float = 0.0) -> bool:
        return self._wait_for_warning(0) or self._notice.exists() or self._wait_for_warning(seconds_to_wait)

    def _wait_for_warning(self, seconds: float) -> bool:
        """Return whether Slurm has just warned the job, which the trial then learns from the notice."""
        readable, _, _ = select.select([self._signals], [], [], seconds)
        if not readable:
            return False
        self._is_terminated |= signal.SIGTERM in os.read(self._signals, 512)
        if self._is_terminated or not self.rank:  # otherwise the other ranks follow rank 0
            notice = EvictionNotice(self._seconds_to_save(), self._is_terminated)
            with suppress(OSError):
                publish(self._notice, msgspec.json.encode(notice), durable=False)
        return True

    def _seconds_to_save(self) -> float:
        """Slurm warns of a time limit up to a minute early, and that minute can be used."""
        promised = self._settings.warning_seconds
        left = None if self._is_terminated else own_job.seconds_left()
        if left and left < 2 * promised + _EARLY_WARNING_SECONDS:
            return max(promised, left - _REQUEUE_SECONDS)
        return promised


def _is_source(word: str) -> bool:
    return os.path.splitext(word)[1].lower() in SOURCE_SUFFIXES


def main(submission: str, failed_line: str = "") -> None:
    """Run this task's share of a job.

    Args:
        submission: The folder of the job's script.
        failed_line: The index of a setup line that failed, if the job is only to report that.
    """
    with closing(Agent(Path(submission))) as agent:
        if failed_line:
            agent.report_failed_setup(int(failed_line))
        elif agent.rank:
            agent.run_other_rank()
        else:
            agent.run_first_rank()


if __name__ == "__main__":
    main(*sys.argv[1:])
