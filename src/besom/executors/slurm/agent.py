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
from besom.executors.slurm import commands, job_files
from besom.executors.slurm.checkpoint_cleaner import CheckpointCleaner
from besom.executors.slurm.requeue import JOB_WARNED, close_attempt, due_attempt
from besom.executors.snapshot import SOURCE_SUFFIXES
from besom.runner.descendants import kill_orphans
from besom.runner.loading import in_copy
from besom.runner.ranks import rank_job
from besom.state.attempts import Closed, EvictionNotice, Job, Outcome
from besom.store.attempt_files import AttemptReader, RecordWriter, control_path, forbid
from besom.store.files import publish
from besom.store.lease import live_holder

IDLE_SECONDS = 120.0  # after which a pool's job gives its allocation back
_PRUNE_SECONDS = 5.0
_EARLY_SECONDS, _LEAVING_SECONDS = 70.0, 8.0
_LOOK_SECONDS = (0.005, 0.5)  # between looks at a feed: at first, and after a long wait
# Slurm signals a job's processes one after another, so a trial may die of a signal that its agent has yet to get.
_LATE_SIGNAL_SECONDS = {"finished": 0.05, "obeyed": 0.0}


class Agent:
    def __init__(self, submission: Path) -> None:
        self._signals, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in commands.WARNING_SIGNALS:
            signal.signal(number, lambda *_: None)
        self._submission, self._run = submission, job_files.run_of(submission)
        self._setting = job_files.read_settings(self._run)
        self._id = commands.own_id()
        self._allocation = f"{self._id}.{os.environ.get('SLURM_RESTART_COUNT', 0)}"
        self._notice = submission / f"{self._allocation}.notice"
        self._calls = submission / f"{self._allocation}.ranks"  # the attempts that the other tasks are to join
        self.rank = int(os.environ.get("SLURM_PROCID", 0))
        self._terminated = False

    def lead(self) -> None:
        work_left = not all(map(self._see_through, self._tickets()))
        if int(os.environ.get("SLURM_NTASKS", 1)) > 1:
            job_files.append_jobs(self._calls, [None])
        if work_left:
            commands.requeue_self()

    def follow(self) -> None:
        node_runner, calls = self._node_runner, job_files.follow_jobs(self._calls)
        while True:
            seen = self._calls.name in os.listdir(self._submission)  # listing makes NFS forget that it was missing
            for job in calls.read() if seen else ():
                if job is None:
                    return
                self._wait_for(own := rank_job(job, self.rank), None)
                if node_runner.lost_supervisor:
                    kill_orphans(None, own.file, own.sweep_dir)
                    with closing(RecordWriter(own.file, create=True, exclusive=False)) as writer:
                        writer.write(Outcome(time.time(), "lost", "it vanished", node_runner.log_tail()), Closed())
            self._sleep(0.05)

    def fail(self, line: int) -> None:
        """In place of a trial that cannot start."""
        error = f"the setup line `{self._setting.setup[line]}` failed; correct slurm.setup"
        outcome = Outcome(time.time(), "error", error, job_files.log_tail(self._submission, self._id))
        for ticket in self._tickets(patient=False):
            if (job := due_attempt(ticket, self._setting, self._id)) and forbid(job.file, outcome):
                os.makedirs(job.dir, exist_ok=True)
                Path(job.log).write_text(f"{outcome.detail}\nbesom error: {error}\n", encoding="utf-8")
                return

    @cached_property
    def _node_runner(self) -> NodeRunner:
        setting, payload = self._setting, self._run / job_files.PAYLOAD
        target = replace(setting.target, deaf_to=[signal.SIGUSR2])
        target.payload = None if target.payload is None else os.open(payload, os.O_RDONLY)
        own = {name: os.environ[name] for name in setting.own_variables if name in os.environ}
        if target.copy and not target.is_function and (paths := self._import_paths(target.copy)):
            own["PYTHONPATH"] = os.pathsep.join(paths)
        environment = trial_environment(setting.sweep_dir, setting.threads, own, keeps_task=True)
        return NodeRunner(target, setting.cwd, environment)

    def _import_paths(self, copy: tuple[str, str]) -> list[str]:
        """The copy's twins of PYTHONPATH, and of the project's packages that are installed as editable."""
        listed = [self._copied(copy, path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
        return listed + [twin for path in sys.path if (twin := in_copy(path, *copy)) != path]

    def _tickets(self, patient: bool = True) -> Iterator[Job]:
        if not job_files.is_pool(self._submission):
            yield job_files.read_array_job(self._submission, int(os.environ.get("SLURM_ARRAY_TASK_ID", 0)))
            return
        feed, busy = job_files.follow_jobs(self._run / job_files.POOL_JOBS), time.monotonic()
        while True:
            idle = time.monotonic() - busy
            fed = idle < 1 or live_holder(Path(self._setting.sweep_dir, "journal"), self._setting.epoch)
            if tickets := feed.read():
                yield from tickets
                busy = time.monotonic()
            elif not (patient and fed) or idle > IDLE_SECONDS or self._is_warned():
                return
            else:
                self._sleep(min(max(idle / 10, _LOOK_SECONDS[0]), _LOOK_SECONDS[1]))

    def _see_through(self, ticket: Job) -> bool:
        """Run a ticket's attempts. Returns false if the job has been warned, and one is still due."""
        while job := due_attempt(ticket, self._setting, self._id):
            if self._is_warned():
                return False
            if not self._attend(job):
                return not (self._is_warned() and due_attempt(ticket, self._setting, self._id))
        return True

    def _attend(self, job: Job) -> bool:
        """Returns whether the trial goes on."""
        job = replace(job, allocation=self._allocation, notice=str(self._notice), edited=self._edited(job))
        if job.command and (copy := self._setting.target.copy):
            job.command = [self._copied(copy, word) if _is_source(word) else word for word in job.command]
        Path(control_path(job.file)).touch()  # NFS would remember a name that the trial looked for and did not find
        if job.process_group:
            job.process_group = replace(job.process_group, host=socket.gethostname())
            job_files.append_jobs(self._calls, [job])
        cleaner = CheckpointCleaner(job, self._setting.keep) if self._setting.keep else None
        self._wait_for(job, cleaner)
        reader = AttemptReader(job.file)
        reader.read()
        if reader.claim is None and self._node_runner.lost_supervisor and not self._is_warned(1.0):
            sys.exit(f"besom: the trial's process could not start:\n{self._node_runner.log_tail()}")
        if reader.claim is None or reader.claim.job.allocation != self._allocation:
            return False
        if self._node_runner.lost_supervisor:
            kill_orphans(reader.pid, job.file, job.sweep_dir)
        cause = reader.outcome.cause if reader.outcome else "lost"
        patience = 0.0 if cause == "finished" and not job.command else _LATE_SIGNAL_SECONDS.get(cause, 1.0)
        if cleaner:
            cleaner.clean()
        eviction = JOB_WARNED if self._is_warned(patience) else ""
        return close_attempt(job, self._setting, eviction, self._node_runner.log_tail())

    def _copied(self, copy: tuple[str, str], name: str) -> str:
        path = os.path.normpath(os.path.join(self._setting.cwd, name))
        return name if (twin := in_copy(path, *copy)) == path else twin

    def _edited(self, job: Job) -> bool:
        """A function is imported once, for all the attempts of this job."""
        return job_files.is_edited(self._setting) if job.command else self._edited_at_import

    @cached_property
    def _edited_at_import(self) -> bool:
        return job_files.is_edited(self._setting)

    def _wait_for(self, job: Job, cleaner: CheckpointCleaner | None) -> None:
        self._node_runner.begin(job)
        while self._node_runner.wait(_PRUNE_SECONDS, [self._signals]) is None:
            if self._sleep(0):
                self._node_runner.wake()
            if cleaner:
                cleaner.clean()

    def _is_warned(self, patience: float = 0.0) -> bool:
        return self._sleep(0) or self._notice.exists() or self._sleep(patience)

    def _sleep(self, seconds: float) -> bool:
        """Returns whether Slurm has just warned the job, which the trial then learns from the notice."""
        if not select.select([self._signals], [], [], seconds)[0]:
            return False
        self._terminated |= signal.SIGTERM in os.read(self._signals, 512)
        if self._terminated or not self.rank:  # otherwise the other ranks follow rank 0
            with suppress(OSError):
                publish(
                    self._notice, msgspec.json.encode(EvictionNotice(self._grace(), self._terminated)), durable=False
                )
        return True

    def _grace(self) -> float:
        """Slurm warns of a time limit up to a minute early, and that minute can be used."""
        promised = self._setting.warning_seconds
        left = None if self._terminated else commands.seconds_left()
        return max(promised, left - _LEAVING_SECONDS) if left and left < 2 * promised + _EARLY_SECONDS else promised

    def close(self) -> None:
        if "_node_runner" in vars(self):
            self._node_runner.close()


def _is_source(word: str) -> bool:
    return os.path.splitext(word)[1].lower() in SOURCE_SUFFIXES


def main(submission: str, failed_line: str = "") -> None:
    with closing(Agent(Path(submission))) as agent:
        if failed_line:
            agent.fail(int(failed_line))
        elif agent.rank:
            agent.follow()
        else:
            agent.lead()


if __name__ == "__main__":
    main(*sys.argv[1:])
