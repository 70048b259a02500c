"""Trials of several ranks. Each rank has a supervisor and a report file; they agree through rank 0's file."""

from __future__ import annotations

import math
import os
import socket
import time
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from besom.runner.metrics import StepCounter
from besom.runner.stop import Stop
from besom.state.attempts import Job, Outcome
from besom.store.attempt_files import AttemptReader, rank_file, read_claim
from besom.store.processes import is_alive

STOP_SECONDS = 10.0  # for the other ranks to end by themselves once rank 0 was stopped


def rank_job(job: Job, rank: int, forks: int = 0) -> Job:
    """Return the job of one rank of an attempt, whose supervisor starts the next `forks` ranks."""
    assert job.process_group
    lead = job.lead
    process_group = replace(job.process_group, rank=rank, forks=forks, lead=lead)
    return replace(job, file=rank_file(lead, rank), process_group=process_group)


def with_rendezvous(job: Job) -> Job:
    """Return rank 0's job with a port that is free now, so that no attempt meets the ranks of an earlier one."""
    assert job.process_group
    return replace(job, process_group=replace(job.process_group, port=free_port()))


def free_port() -> int:
    """Return a TCP port that is free now."""
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def join(job: Job, wait: Callable[[], bool]) -> Job | None:
    """Wait for rank 0 to claim the attempt, and return another rank's job with rank 0's rendezvous.

    Args:
        job: The job of a rank other than 0.
        wait: Sleeps briefly, and returns whether to go on waiting.

    Returns:
        The job, or None if the attempt is over, another allocation has it, or `wait` gives up.
    """
    assert job.process_group
    while (claim := read_claim(job.lead)) is None:
        reader = AttemptReader(job.lead)
        reader.read()
        if reader.closed or not wait():
            return None
    if claim.job.allocation != job.allocation or claim.job.process_group is None:
        return None
    leader = claim.job.process_group
    return replace(job, process_group=replace(job.process_group, host=leader.host, port=leader.port))


class FollowerMonitor:
    """Follows the report files of the other ranks, for rank 0's supervisor."""

    def __init__(self, job: Job) -> None:
        assert job.process_group
        self._leader = AttemptReader(job.file)
        self._forks = job.process_group.forks
        self._readers = {rank: AttemptReader(rank_file(job.file, rank)) for rank in range(1, job.process_group.size)}
        for reader in self._readers.values():  # NFS would remember a name that it looked for and did not find
            os.close(os.open(reader.path, os.O_WRONLY | os.O_CREAT, 0o666))
        self._deadline = math.inf

    def check(self) -> Outcome | None:
        """Return the earliest failure of another rank, if any has failed."""
        failures = []
        for rank, reader in self._readers.items():
            died = rank <= self._forks and reader.claim is not None and is_alive(reader.claim.supervisor) is False
            reader.read()
            if died and not reader.closed:
                reader.outcome = reader.outcome or Outcome(time.time(), "lost", "it vanished")
                reader.closed = True
            if reader.outcome and reader.outcome.cause not in ("finished", "obeyed"):
                failures.append(replace(reader.outcome, error=f"rank {rank}: {reader.outcome.error}"))
        return min(failures, key=lambda outcome: outcome.time, default=None)

    def have_ended(self) -> bool:
        """Return whether the other ranks have ended or run out of time. Call it once rank 0 has ended.

        Only if rank 0 finished its work may the others take as long as they like.
        """
        self._leader.read()
        if self.check() or not _ran_to_its_end(self._leader):
            self._deadline = min(self._deadline, time.monotonic() + 2 * STOP_SECONDS)
        return all(reader.closed for reader in self._readers.values()) or time.monotonic() > self._deadline

    def root_cause(self) -> Outcome | None:
        """Return the failure of another rank that overrules rank 0's outcome, if there is one.

        One rank's error makes the others fail in their next exchange, so the earliest is the cause.
        """
        failure = self.check()
        own = self._leader.outcome
        if failure is None or own is None or self._leader.has_stopped_ranks():
            return None
        failed_later = own.cause == "error" and failure.time < own.time
        return failure if own.cause == "finished" or failed_later else None


class LeaderMonitor:
    """Follows rank 0's report file, for the supervisor of another rank."""

    def __init__(self, job: Job) -> None:
        self._reader = AttemptReader(job.lead)
        self._deadline = math.inf

    def check(self) -> Outcome | None:
        """Return the outcome to end this rank with, once rank 0's end calls for that."""
        reader = self._reader
        reader.read()
        if reader.outcome and not _ran_to_its_end(reader):
            grace = STOP_SECONDS if reader.has_stopped_ranks() else 0
            self._deadline = min(self._deadline, time.monotonic() + grace)
        return Outcome(time.time(), "obeyed") if reader.closed or time.monotonic() >= self._deadline else None


def _ran_to_its_end(reader: AttemptReader) -> bool:
    return reader.outcome is not None and reader.outcome.cause == "finished" and not reader.has_stopped_ranks()


class RankReporter:
    """Serves `besom.report` in a rank other than 0: it records nothing, and stops where rank 0 stopped."""

    def __init__(self, job: Job) -> None:
        self._reader = AttemptReader(job.lead)
        self._steps = StepCounter(job.step)

    def report(self, metrics: Mapping[str, Any], step: Any) -> None:
        """Wait for rank 0's report of the same step, and raise `Stop` if rank 0 stopped there or earlier."""
        own_step = self._steps.assign(step, metrics)
        assert own_step is not None
        decisions = self._reader.rank_decisions
        delay = 0.0002
        while True:
            self._reader.read()
            while decisions and decisions[0].step <= own_step:
                if decisions[0].stop:
                    raise Stop
                if decisions.popleft().step == own_step:
                    return
            if decisions or self._reader.outcome:  # rank 0 made no such report
                return
            time.sleep(delay)
            delay = min(delay * 1.3, 0.05)
