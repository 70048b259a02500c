"""A supervisor serves one slot. It outlives the controller, so that a running trial always ends with a record."""

from __future__ import annotations

import os
import select
import signal
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from besom.runner.attempt_monitor import AttemptMonitor
from besom.runner.channel import Channel, RunJob, Wakeup
from besom.runner.children import Child, Starter, why_not_started
from besom.runner.descendants import adopt_orphans, die_with, end_descendants
from besom.runner.forking import DEFAULT, set_handler
from besom.runner.job_queue import JobQueue
from besom.runner.ranks import FollowerMonitor, LeaderMonitor, join, rank_job, with_rendezvous
from besom.runner.reporter import WAKEUP_SIGNAL
from besom.runner.trial_folders import TrialFolders
from besom.runner.waiting_workers import WaitingWorkers
from besom.state.attempts import Cause, Closed, CorrectedOutcome, Job, Outcome, Started
from besom.store.attempt_files import AttemptReader, RecordWriter, claim, rank_file
from besom.store.outages import is_folders_fault, retry_io
from besom.store.processes import this_process

if TYPE_CHECKING:
    from besom.runner.metric_files.follower import MetricFiles

_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_MIN_SYNCED_SECONDS = 1.0  # a shorter attempt is not worth an fsync
_RANK_POLL_SECONDS = 0.02  # between looks at the other ranks


class Supervisor:
    """Runs one slot's attempts in turn: it claims each, starts its process, monitors it and cleans up after it.

    Args:
        channel: Where the controller sends jobs.
        start: Starts an attempt's process.
        waiting: Forks the processes of queued attempts ahead of their turn, where that can be done.
    """

    def __init__(self, channel: Channel, start: Starter, waiting: WaitingWorkers | None = None) -> None:
        os.setsid()
        adopt_orphans()
        self._channel = channel
        self._start = start
        self._waiting = waiting
        self._identity = this_process()
        self._queue = JobQueue(channel)
        self._folders = TrialFolders()
        self._idle_worker: Child | None = None  # a worker that is to be reused
        self._shutting_down = False
        self._job: Job | None = None
        self._signals, self._signal_writer = os.pipe()
        os.set_blocking(self._signal_writer, False)
        signal.set_wakeup_fd(self._signal_writer, warn_on_full_buffer=False)
        handled = (signal.SIGCHLD, WAKEUP_SIGNAL, *_ENDING_SIGNALS)
        self._handlers = [(int(number), set_handler(number, lambda *_: None) or DEFAULT) for number in handled]

    def serve(self) -> None:
        """Run jobs until the channel closes or a signal asks this process to end."""
        while self._channel.open and not self._shutting_down:
            if self._queue.jobs:
                if self._waiting and len(self._queue.jobs) > 1:
                    self._waiting.fork(self._queue.jobs, self._release_in_fork)
                self._queue.done(ran=self._run(self._queue.take()))
                self._end_unwanted_workers()
            else:
                self._folders.drop_spare()
                self._receive(self._wait([], None))
        self._folders.drop_spare()
        if self._idle_worker:
            self._idle_worker.close()
            os.waitpid(self._idle_worker.pid, 0)

    def _end_unwanted_workers(self) -> None:
        """End the waiting workers whose jobs were handed back, or were not this supervisor's to run."""
        if self._waiting:
            self._waiting.keep_only(self._queue.jobs)

    def _release_in_fork(self) -> None:
        """Drop the supervisor's sockets and signal handlers, in a process that it has forked."""
        signal.set_wakeup_fd(-1)
        for number, handler in self._handlers:
            set_handler(number, handler)
        os.close(self._signals)
        os.close(self._signal_writer)
        self._channel.close()

    def _wait(self, descriptors: Iterable[int], seconds: float | None) -> set[int]:
        """Wait for a signal, a message or one of the descriptors, and return those that are readable."""
        poller = select.poll()
        for descriptor in (self._signals, *descriptors):
            poller.register(descriptor, select.POLLIN)
        if self._channel.open:
            poller.register(self._channel.fileno(), select.POLLIN)
        ready = {descriptor for descriptor, _ in poller.poll(None if seconds is None else seconds * 1000)}
        if self._signals in ready:
            numbers = os.read(self._signals, 512)
            if self._job and self._job.notice:  # the agent answers the scheduler's SIGTERM
                numbers = numbers.replace(bytes([signal.SIGTERM]), b"")
            self._shutting_down |= any(number in numbers for number in _ENDING_SIGNALS)
            if WAKEUP_SIGNAL in numbers:
                self._channel.send(Wakeup())
        return ready

    def _run(self, job: Job) -> bool:
        """Run one attempt to its end. Returns False if it was not this supervisor's to run."""
        self._job = job
        if job.process_group:
            joined = join(job, self._wait_briefly) if job.rank else with_rendezvous(job)
            if joined is None:
                return False
            job = joined
        writer = claim(job, self._identity)
        if writer is None:
            return False
        began = time.monotonic()
        peers: FollowerMonitor | LeaderMonitor | None = None
        if job.process_group:
            peers = LeaderMonitor(job) if job.rank else FollowerMonitor(job)
        try:
            retry_io(self._folders.prepare, job)
            files = _metric_files(job)
            self._fork_ranks(job)
            child = self._launch(job)
        except (OSError, ValueError) as error:
            cause: Cause = "killed" if is_folders_fault(job.file, str(error)) else "error"
            writer.write(Outcome(time.time(), cause, f"cannot start: {why_not_started(job, error)}"))
        else:
            self._monitor(job, child, writer, peers, files)
            self._folders.tidy(job, more_jobs=bool(self._queue.jobs))
        if job.rank or not job.allocation:
            writer.write(Closed())
        if time.monotonic() - began > _MIN_SYNCED_SECONDS:
            with suppress(OSError):
                os.fsync(writer.descriptor)
        writer.close()
        return True

    def _receive(self, ready: set[int]) -> bool:
        """Queue the jobs that have arrived, and return whether the attempt has a new control message."""
        messages = self._channel.drain() if self._channel.open and self._channel.fileno() in ready else []
        self._queue.jobs.extend(message.job for message in messages if isinstance(message, RunJob))
        # On a cluster, the attempt's resources are gone once the process that was given them is.
        if not self._channel.open and self._job and (self._job.tethered or self._job.allocation):
            self._shutting_down = True
        return any(isinstance(message, Wakeup) for message in messages)

    def _wait_briefly(self) -> bool:
        """Wait between two looks at the other ranks, and return whether to go on waiting."""
        self._receive(self._wait([], _RANK_POLL_SECONDS))
        return not self._shutting_down

    def _fork_ranks(self, job: Job) -> None:
        """Fork a supervisor for each further rank that this one starts."""
        if not job.process_group:
            return
        for rank in range(job.rank + 1, job.rank + 1 + job.process_group.forks):
            if os.fork() == 0:
                try:
                    die_with(self._identity.pid)
                    self._release_in_fork()
                    closed_channel = Channel(socket.socket(socket.AF_UNIX))
                    closed_channel.close()
                    Supervisor(closed_channel, self._start)._run(replace(rank_job(job, rank), tethered=False))
                finally:
                    os._exit(0)

    def _launch(self, job: Job) -> Child:
        """Give the job to a waiting or idle worker, if that still lives, or else start a process for it."""
        if self._waiting and (child := self._waiting.start(job)):
            return child
        child = self._idle_worker
        self._idle_worker = None
        if child:
            if child.channel and os.waitpid(child.pid, os.WNOHANG)[0] == 0:
                child.channel.send(RunJob(job))
                return child
            child.close()
        return self._start(job, self._release_in_fork)

    def _monitor(
        self,
        job: Job,
        child: Child,
        writer: RecordWriter,
        peers: FollowerMonitor | LeaderMonitor | None,
        files: MetricFiles | None,
    ) -> None:
        writer.write(Started(child.pid))
        monitor = AttemptMonitor(
            job, child, writer, wake_controller=lambda: self._channel.send(Wakeup()), peers=peers, files=files
        )
        try:
            while not monitor.ended:
                timeout = min(monitor.poll_timeout(), self._queue.poll())
                if not self._queue.jobs:
                    self._end_unwanted_workers()
                ready = self._wait(monitor.descriptors(), timeout)
                has_control_message = self._receive(ready)
                monitor.advance(ready, has_control_message, self._shutting_down)
            if job.process_group:
                self._await_ranks(job, writer, peers)
        finally:
            monitor.close()
            if monitor.reusable:
                self._idle_worker = child
            else:
                # This ends any waiting workers too, and their jobs get new ones.
                if not (self._waiting and self._waiting.are_the_only_children()):
                    end_descendants(child.pid, job.file, job.sweep_dir)
                with suppress(OSError):
                    child.close()

    def _await_ranks(self, job: Job, writer: RecordWriter, peers: FollowerMonitor | LeaderMonitor | None) -> None:
        assert job.process_group
        if isinstance(peers, FollowerMonitor):
            while not peers.have_ended() and self._wait_briefly():
                os.utime(writer.descriptor)
            if cause := peers.root_cause():
                writer.write(CorrectedOutcome(cause))
            return
        for rank in range(job.rank + 1, job.rank + 1 + job.process_group.forks):
            reader = AttemptReader(rank_file(job.lead, rank))
            while not reader.closed and (reader.claim is None or reader.is_supervised()) and self._wait_briefly():
                reader.read()


def _metric_files(job: Job) -> MetricFiles | None:
    if job.rank or not (job.metrics_from or job.wandb):
        return None
    from besom.runner.metric_files.follower import MetricFiles  # which most trials do not need

    return MetricFiles(job)
