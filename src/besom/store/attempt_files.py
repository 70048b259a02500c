"""The two files of an attempt: the records that it writes, and the control messages written to it."""

from __future__ import annotations

import os
import time
from collections import deque
from contextlib import closing
from pathlib import Path

import msgspec

from besom.state.attempts import (
    Claim,
    Closed,
    ControlMessage,
    CorrectedOutcome,
    EvictionNotice,
    Job,
    Outcome,
    Process,
    RankDecision,
    Record,
    Report,
    Saved,
    Signalled,
    Started,
    moves_trial,
    reached,
)
from besom.store import codec
from besom.store.files import exists_now, make_inside, write_all
from besom.store.lease import STALE_SECONDS, age
from besom.store.lines import UNREADABLE, LineAppender, LineFollower, flush_to_server, join_lines
from besom.store.outages import retry_io
from besom.store.processes import is_alive

_APPEND = os.O_WRONLY | os.O_APPEND
_CLAIMING_SECONDS = 5.0
_FLUSH_SECONDS = 1.0
_MAX_RANK_DECISIONS = 10_000
_DUPLICATE_WINDOW = 4  # NFS may repeat an append. Reports carry their time, so an equal one is no new one
_records = codec.Decoder(Record)
_control_messages = codec.Decoder(ControlMessage)


def _write_now(descriptor: int, *records: Record | ControlMessage) -> None:
    """Append records for every host to see, or raise the disk's refusal without waiting for it."""
    write_all(descriptor, join_lines(list(map(codec.encode, records))))
    flush_to_server(descriptor)


def _create(path: str, flags: int = 0) -> int:
    try:
        return os.open(path, _APPEND | os.O_CREAT | flags, 0o666)
    except FileNotFoundError:
        make_inside(path.rpartition("/attempts/")[0], os.path.dirname(path))
        return os.open(path, _APPEND | os.O_CREAT | flags, 0o666)


class RecordWriter:
    """Appends records to an attempt's report file.

    Args:
        path: The report file.
        create: Whether to create it.
        exclusive: Whether creating it raises FileExistsError if it exists.
    """

    def __init__(self, path: str, create: bool = False, exclusive: bool = True) -> None:
        if create:
            self.descriptor = _create(path, os.O_EXCL if exclusive else 0)
        else:
            self.descriptor = retry_io(os.open, path, _APPEND)
        self._appender = LineAppender(path, self.descriptor)
        self._flushed_at = time.monotonic()

    def write(self, *records: Record) -> None:
        """Append the records, waiting for a disk that is full.

        Other hosts see them at once, unless they are only reports, and follow others within a second. On a network
        disk a flush takes a round trip, which a trial that reports at every step cannot pay for each.
        """
        self._appender.append(list(map(codec.encode, records)))
        only_reports = all(type(record) is Report for record in records)
        if not only_reports or time.monotonic() - self._flushed_at >= _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Have other hosts see all records so far."""
        self._appender.flush()
        self._flushed_at = time.monotonic()

    def close(self) -> None:
        """Flush the records, and close the file."""
        self._appender.close()


def claim(job: Job, supervisor: Process) -> RecordWriter | None:
    """Take the attempt, or return None if it has been taken: no attempt runs twice."""
    try:
        writer = RecordWriter(job.file, create=True, exclusive=job.rank == 0)
    except FileExistsError:
        return None
    devices = os.environ.get("CUDA_VISIBLE_DEVICES") or os.environ.get("ROCR_VISIBLE_DEVICES", "")
    inode = os.fstat(writer.descriptor).st_ino
    record = Claim(supervisor=supervisor, inode=inode, job=job, devices=devices, time=time.time())
    # Without retries: a claim that landed late would run beside its replacement.
    _write_now(writer.descriptor, record)
    return writer


def forbid(path: str, outcome: Outcome | None = None) -> bool:
    """Make sure that an attempt which has not started never will. Returns false if it is too late."""
    try:
        writer = RecordWriter(path, create=True)
    except FileExistsError:
        return False
    with closing(writer):
        _write_now(writer.descriptor, outcome or Outcome(time.time(), "unstarted"), Closed())
    return True


def next_file(path: str) -> str:
    """The report file of the same trial's next attempt."""
    trial, number, suffix = path.rsplit(".", 2)
    return f"{trial}.{int(number) + 1}.{suffix}"


def rank_file(path: str, rank: int) -> str:
    """Return the report file of another rank, given that of rank 0."""
    return f"{path.removesuffix('.jsonl')}.rank-{rank}"


class AttemptReader:
    """Follows a report file. The first `skip` reports and checkpoints are already in the journal."""

    def __init__(self, path: str, skip: int = 0) -> None:
        self.path = path
        self.claim: Claim | None = None
        self.pid: int | None = None
        self.outcome: Outcome | None = None
        self.signalled: Signalled | None = None
        self.step: float | None = None  # of the latest report
        self.closed = False
        self.again = False
        self.rank_decisions: deque[RankDecision] = deque(maxlen=_MAX_RANK_DECISIONS)
        self._follower = LineFollower(path, _records, _DUPLICATE_WINDOW)
        self._skip = skip

    def read(self, settled: bool = False) -> list[Report | Saved]:
        """Return the new reports and checkpoints. Other records update the reader's attributes.

        Args:
            settled: Whether the attempt's processes are known to have ended, so that no write is still on its way.
        """
        new_records: list[Report | Saved] = []
        for record in self._follower.read(settled):
            if isinstance(record, (Report, Saved)):
                if moves_trial(record):
                    self.step = record.step
                if self._skip:
                    self._skip -= 1
                elif self.outcome is None:
                    new_records.append(record)
            elif isinstance(record, Claim):
                self.claim = record
            elif isinstance(record, Started):
                self.pid = record.pid
            elif isinstance(record, Outcome):
                self.outcome = self.outcome or self._corrected_for_signal(record)
            elif isinstance(record, Signalled):
                self.signalled = record
            elif isinstance(record, CorrectedOutcome):
                self.outcome = record.outcome
            elif isinstance(record, RankDecision):
                self.rank_decisions.append(record)
            else:
                self.closed = True
                self.again = record.again
        return new_records

    def _is_at_max_step(self) -> bool:
        if self.claim is None:
            return False
        job = self.claim.job
        return reached(job.step if self.step is None else self.step, job.max_step)

    def _corrected_for_signal(self, outcome: Outcome) -> Outcome:
        """Code that catches SIGTERM may return, exit with 0 or raise, in the middle of its work."""
        if self.signalled and outcome.cause == "error":
            return self.signalled.outcome(outcome.time, outcome.error, outcome.detail)
        if self.signalled and outcome.cause == "finished" and not self._is_at_max_step():
            return self.signalled.outcome(outcome.time)
        return outcome

    def has_stopped_ranks(self) -> bool:
        """Return whether rank 0 has told the other ranks to stop, as far as has been read."""
        return any(decision.stop for decision in self.rank_decisions)

    def is_copy(self) -> bool:
        """Whether the folder was copied from under the attempt, which goes on in the original."""
        return self.claim is not None and os.path.exists(self.path) and self.claim.inode != os.stat(self.path).st_ino

    def is_supervised(self) -> bool:
        """Whether a supervisor still looks after the attempt, as far as has been read."""
        try:
            if self.closed or self.is_copy():
                return False
            if self.claim is None:
                return age(Path(self.path)) < _CLAIMING_SECONDS
            alive = is_alive(self.claim.supervisor)
            return age(Path(self.path)) < STALE_SECONDS if alive is None else alive
        except FileNotFoundError:
            return exists_now(self.path)


def control_path(attempt_file: str) -> str:
    """Return the file of control messages that belongs to a report file."""
    return attempt_file.removesuffix(".jsonl") + ".orders"


def send_control(attempt_file: str, message: ControlMessage) -> None:
    """Append a control message for the attempt that has this report file."""
    descriptor = _create(control_path(attempt_file))
    try:
        _write_now(descriptor, message)
    finally:
        os.close(descriptor)


class ControlReader:
    """Follows the control messages of a job's attempt."""

    def __init__(self, job: Job) -> None:
        self._follower = LineFollower(control_path(job.lead), _control_messages)
        self._notice = job.notice
        self._message = ControlMessage("run", job.until)
        self._epoch = 0

    def given(self) -> ControlMessage:
        """Return the controller's latest message."""
        for message in self._follower.read():
            if not 0 < message.epoch < self._epoch:  # from a controller that was frozen while another took over
                self._message = message
                self._epoch = max(message.epoch, self._epoch)
        return self._message

    def latest(self) -> ControlMessage:
        """Return the message that holds: the controller's, or one to end in time if the allocation is about to."""
        message = self.given()
        if self._notice and (notice := read_notice(self._notice)):
            within = min(notice.seconds, notice.seconds if message.within is None else message.within)
            return ControlMessage("stop" if message.action == "stop" else "pause", within=within)
        return message


def read_notice(path: str) -> EvictionNotice | None:
    """Return the eviction notice in a file, or None if there is none."""
    try:
        return msgspec.json.decode(Path(path).read_bytes(), type=EvictionNotice)
    except (OSError, *UNREADABLE):
        return None


def read_claim(path: str) -> Claim | None:
    """Return the claim that opens a report file, without reading the rest, or None if there is none."""
    if not (exists_now(path) and os.path.isfile(path)):
        return None
    try:
        with open(path, "rb") as file:
            record = _records.decode(next(filter(bytes.strip, file), b""))
    except (OSError, *UNREADABLE):
        return None
    return record if isinstance(record, Claim) else None
