"""Trials of several ranks. Each rank has a supervisor and a report file; they agree through rank 0's file."""

from __future__ import annotations

import math
import os
import socket
import time
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from besom.runner.context import Stop
from besom.runner.metrics import StepCounter
from besom.state.attempts import Job, Outcome
from besom.store.attempt_files import AttemptReader, rank_file, read_claim
from besom.store.processes import is_alive

STOP_SECONDS = 10.0  # for the other ranks to end by themselves once rank 0 was stopped


def rank_job(job: Job, rank: int, forks: int = 0) -> Job:
    assert job.process_group
    lead = job.lead
    return replace(
        job, file=rank_file(lead, rank), process_group=replace(job.process_group, rank=rank, forks=forks, lead=lead)
    )


def with_rendezvous(job: Job) -> Job:
    """For rank 0: with a port that is free now, so that no attempt meets the ranks of an earlier one."""
    assert job.process_group
    with socket.socket() as probe:
        probe.bind(("", 0))
        return replace(job, process_group=replace(job.process_group, port=probe.getsockname()[1]))


def join(job: Job, wait: Callable[[], bool]) -> Job | None:
    """For another rank: with rank 0's rendezvous. None if another allocation has the attempt, or `wait` gives up."""
    assert job.process_group
    while (claim := read_claim(job.lead)) is None:
        reader = AttemptReader(job.lead)
        reader.read()
        if reader.closed or not wait():
            return None
    if claim.job.allocation != job.allocation or claim.job.process_group is None:
        return None
    return replace(
        job,
        process_group=replace(job.process_group, host=claim.job.process_group.host, port=claim.job.process_group.port),
    )


class Followers:
    """What rank 0's supervisor sees of the other ranks."""

    def __init__(self, job: Job) -> None:
        assert job.process_group
        self._own, self._forks = AttemptReader(job.file), job.process_group.forks
        self._readers = {rank: AttemptReader(rank_file(job.file, rank)) for rank in range(1, job.process_group.size)}
        for reader in self._readers.values():  # NFS would remember a name that it looked for and did not find
            os.close(os.open(reader.path, os.O_WRONLY | os.O_CREAT, 0o666))
        self._patient_until = math.inf

    def alarm(self) -> Outcome | None:
        """The earliest failure of another rank."""
        failures = []
        for rank, reader in self._readers.items():
            died = rank <= self._forks and reader.claim is not None and is_alive(reader.claim.supervisor) is False
            reader.read()
            if died and not reader.closed:
                reader.outcome, reader.closed = reader.outcome or Outcome(time.time(), "lost", "it vanished"), True
            if reader.outcome and reader.outcome.cause not in ("finished", "obeyed"):
                failures.append(replace(reader.outcome, error=f"rank {rank}: {reader.outcome.error}"))
        return min(failures, key=lambda outcome: outcome.time, default=None)

    def are_over(self) -> bool:
        """Once rank 0 has ended. Only if it finished its work may the others take as long as they like."""
        self._own.read()
        if self.alarm() or not _ran_to_its_end(self._own):
            self._patient_until = min(self._patient_until, time.monotonic() + 2 * STOP_SECONDS)
        return all(reader.closed for reader in self._readers.values()) or time.monotonic() > self._patient_until

    def root_cause(self) -> Outcome | None:
        """A failure that overrules rank 0's outcome: one rank's error makes the others fail in their next exchange."""
        failure, own = self.alarm(), self._own.outcome
        if failure is None or own is None or any(verdict.stop for verdict in self._own.verdicts):
            return None
        return failure if own.cause == "finished" or (own.cause == "error" and failure.time < own.time) else None


class Lead:
    """What another rank's supervisor sees of rank 0."""

    def __init__(self, job: Job) -> None:
        self._reader, self._end_by = AttemptReader(job.lead), math.inf

    def alarm(self) -> Outcome | None:
        reader = self._reader
        reader.read()
        if reader.outcome and not _ran_to_its_end(reader):
            grace = STOP_SECONDS if any(verdict.stop for verdict in reader.verdicts) else 0
            self._end_by = min(self._end_by, time.monotonic() + grace)
        return Outcome(time.time(), "obeyed") if reader.closed or time.monotonic() >= self._end_by else None


def _ran_to_its_end(reader: AttemptReader) -> bool:
    stopped = any(verdict.stop for verdict in reader.verdicts)
    return reader.outcome is not None and reader.outcome.cause == "finished" and not stopped


class Follower:
    """`besom.report` in a rank other than 0: it records nothing, and stops where rank 0 stopped."""

    def __init__(self, job: Job) -> None:
        self._reader, self._steps = AttemptReader(job.lead), StepCounter(job.step)

    def report(self, metrics: Mapping[str, Any], step: Any) -> None:
        place = self._steps.place(step, metrics)
        assert place is not None
        verdicts, delay = self._reader.verdicts, 0.0002
        while True:
            self._reader.read()
            while verdicts and verdicts[0].step <= place:
                if verdicts[0].stop:
                    raise Stop
                if verdicts.popleft().step == place:
                    return
            if verdicts or self._reader.outcome:  # rank 0 made no such report
                return
            time.sleep(delay)
            delay = min(delay * 1.3, 0.05)
