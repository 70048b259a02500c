"""A supervisor serves one slot. It outlives the controller, so that a running trial always ends with a record."""

from __future__ import annotations

import os
import select
import signal
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from besom.runner.attempt_monitor import AttemptMonitor
from besom.runner.channel import Channel, RunJob, Wakeup
from besom.runner.children import Child, Starter, why_not_started
from besom.runner.descendants import adopt_orphans, die_with, end_descendants
from besom.runner.forking import DEFAULT, set_handler
from besom.runner.job_queue import JobQueue
from besom.runner.ranks import Followers, Lead, join, rank_job, with_rendezvous
from besom.runner.reporter import WAKEUP_SIGNAL
from besom.state.attempts import Cause, Closed, CorrectedOutcome, Job, Outcome, Started
from besom.store.attempt_files import AttemptReader, RecordWriter, claim, rank_file
from besom.store.checkpoints import remove_unfinished
from besom.store.files import make_inside, publish
from besom.store.outages import is_folders_fault, retry_io
from besom.store.processes import this_process

_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_WORTH_SYNCING_SECONDS = 1.0
_RANKS_SECONDS = 0.02  # between looks at the other ranks


class Supervisor:
    def __init__(self, channel: Channel, start: Starter) -> None:
        os.setsid()
        adopt_orphans()
        self._channel, self._start = channel, start
        self._identity, self._backlog = this_process(), JobQueue(channel)
        self._idle: Child | None = None  # a worker that is to be reused
        self._leaving = False
        self._job: Job | None = None
        self._signals, self._signal_writer = os.pipe()
        os.set_blocking(self._signal_writer, False)
        signal.set_wakeup_fd(self._signal_writer, warn_on_full_buffer=False)
        handled = (signal.SIGCHLD, WAKEUP_SIGNAL, *_ENDING_SIGNALS)
        self._handlers = [(int(number), set_handler(number, lambda *_: None) or DEFAULT) for number in handled]

    def serve(self) -> None:
        while self._channel.open and not self._leaving:
            if self._backlog.jobs:
                self._backlog.done(ran=self._run(self._backlog.take()))
            else:
                self._hear(self._wait([], None))
        if self._idle:
            self._idle.close()
            os.waitpid(self._idle.pid, 0)

    def _disown(self) -> None:
        signal.set_wakeup_fd(-1)
        for number, handler in self._handlers:
            set_handler(number, handler)
        os.close(self._signals)
        os.close(self._signal_writer)
        self._channel.close()

    def _wait(self, descriptors: Iterable[int], seconds: float | None) -> set[int]:
        poller = select.poll()
        for descriptor in (self._signals, *descriptors, *([self._channel.fileno()] if self._channel.open else [])):
            poller.register(descriptor, select.POLLIN)
        ready = {descriptor for descriptor, _ in poller.poll(None if seconds is None else seconds * 1000)}
        if self._signals in ready:
            numbers = os.read(self._signals, 512)
            if self._job and self._job.notice:  # the agent answers the scheduler's SIGTERM
                numbers = numbers.replace(bytes([signal.SIGTERM]), b"")
            self._leaving |= any(number in numbers for number in _ENDING_SIGNALS)
            if WAKEUP_SIGNAL in numbers:
                self._channel.send(Wakeup())
        return ready

    def _run(self, job: Job) -> bool:
        self._job = job
        if job.process_group:
            if (joined := join(job, self._pause) if job.rank else with_rendezvous(job)) is None:
                return False
            job = joined
        writer = claim(job, self._identity)
        if writer is None:
            return False
        began = time.monotonic()
        peers = (Lead(job) if job.rank else Followers(job)) if job.process_group else None
        try:
            retry_io(_furnish, job)
            self._fork_ranks(job)
            child = self._launch(job)
        except (OSError, ValueError) as error:
            cause: Cause = "killed" if is_folders_fault(job.file, str(error)) else "error"
            writer.write(Outcome(time.time(), cause, f"cannot start: {why_not_started(job, error)}"))
        else:
            self._tend(job, child, writer, peers)
        if job.rank or not job.allocation:
            writer.write(Closed())
        if time.monotonic() - began > _WORTH_SYNCING_SECONDS:
            with suppress(OSError):
                os.fsync(writer.descriptor)
        writer.close()
        return True

    def _hear(self, ready: set[int]) -> bool:
        """Whether it has been told to look at the attempt's orders."""
        messages = self._channel.drain() if self._channel.open and self._channel.fileno() in ready else []
        self._backlog.jobs.extend(message.job for message in messages if isinstance(message, RunJob))
        # On a cluster, the attempt's resources are gone once the process that was given them is.
        self._leaving |= not self._channel.open and bool(self._job and (self._job.tethered or self._job.allocation))
        return any(isinstance(message, Wakeup) for message in messages)

    def _pause(self) -> bool:
        """Returns whether to go on waiting."""
        self._hear(self._wait([], _RANKS_SECONDS))
        return not self._leaving

    def _fork_ranks(self, job: Job) -> None:
        for rank in range(job.rank + 1, job.rank + 1 + job.process_group.forks) if job.process_group else ():
            if os.fork() == 0:
                try:
                    die_with(self._identity.pid)
                    self._disown()
                    unheard = Channel(socket.socket(socket.AF_UNIX))
                    unheard.close()
                    Supervisor(unheard, self._start)._run(replace(rank_job(job, rank), tethered=False))
                finally:
                    os._exit(0)

    def _launch(self, job: Job) -> Child:
        child, self._idle = self._idle, None
        if child and child.channel and not os.waitpid(child.pid, os.WNOHANG)[0]:
            child.channel.send(RunJob(job))
            return child
        if child:
            child.close()
        return self._start(job, self._disown)

    def _tend(self, job: Job, child: Child, writer: RecordWriter, peers: Followers | Lead | None) -> None:
        writer.write(Started(child.pid))
        watch = AttemptMonitor(job, child, writer, lambda: self._channel.send(Wakeup()), peers)
        try:
            while not watch.over:
                ready = self._wait(watch.descriptors(), min(watch.patience(), self._backlog.patience()))
                watch.advance(ready, self._hear(ready), self._leaving)
            if job.process_group:
                self._await_ranks(job, writer, peers)
        finally:
            watch.close()
            if watch.reusable:
                self._idle = child
            else:
                end_descendants(child.pid, job.file, job.sweep_dir)
                with suppress(OSError):
                    child.close()

    def _await_ranks(self, job: Job, writer: RecordWriter, peers: Followers | Lead | None) -> None:
        assert job.process_group
        if isinstance(peers, Followers):
            while not peers.are_over() and self._pause():
                os.utime(writer.descriptor)
            if cause := peers.root_cause():
                writer.write(CorrectedOutcome(cause))
            return
        for rank in range(job.rank + 1, job.rank + 1 + job.process_group.forks):
            reader = AttemptReader(rank_file(job.lead, rank))
            while not reader.closed and (reader.claim is None or reader.is_supervised()) and self._pause():
                reader.read()


def _furnish(job: Job) -> None:
    make_inside(job.sweep_dir, job.dir)
    if job.attempt > 1 and job.rank == 0:
        remove_unfinished(job.dir)
    for name, text in job.files.items():
        publish(Path(job.dir, name), text.encode(), durable=False)  # whole, since another rank may be reading it
