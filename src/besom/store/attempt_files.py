"""The two files of an attempt: the records that it writes, and the orders written to it."""

from __future__ import annotations

import os
import time
from collections import deque
from contextlib import closing
from pathlib import Path
from typing import Any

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
    reached,
)
from besom.store import codec
from besom.store.files import make_inside, read_from, write_all
from besom.store.lease import STALE_SECONDS, age
from besom.store.outages import append_lines, retry_io
from besom.store.processes import is_alive

_APPEND = os.O_WRONLY | os.O_APPEND
_CLAIMING_SECONDS = 5.0
_MAX_RANK_DECISIONS = 10_000
_DOUBLED_LINES = 4  # NFS may repeat an append. Reports carry their time, so an equal one is no new one
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_records = codec.Decoder(Record)
_orders = codec.Decoder(ControlMessage)


def _lines(*records: Record | ControlMessage) -> bytes:
    """The leading newline parts them from a line that a killed writer left half done."""
    return b"\n%b\n" % b"\n".join(map(codec.encode, records))


def _create(path: str, flags: int = 0) -> int:
    try:
        return os.open(path, _APPEND | os.O_CREAT | flags, 0o666)
    except FileNotFoundError:
        make_inside(path.rpartition("/attempts/")[0], os.path.dirname(path))
        return os.open(path, _APPEND | os.O_CREAT | flags, 0o666)


class RecordWriter:
    def __init__(self, path: str, create: bool = False, exclusive: bool = True) -> None:
        self.descriptor = _create(path, os.O_EXCL * exclusive) if create else retry_io(os.open, path, _APPEND)

    def write(self, *records: Record) -> None:
        """Waits for a disk that is full."""
        append_lines(self.descriptor, _lines(*records))

    def close(self) -> None:
        os.close(self.descriptor)


def claim(job: Job, supervisor: Process) -> RecordWriter | None:
    """Take the attempt, or return None if it has been taken: no attempt runs twice."""
    try:
        writer = RecordWriter(job.file, create=True, exclusive=job.rank == 0)
    except FileExistsError:
        return None
    devices = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    # Not patiently: a claim that landed late would run beside its replacement.
    write_all(
        writer.descriptor, _lines(Claim(supervisor, os.fstat(writer.descriptor).st_ino, job, devices, time.time()))
    )
    return writer


def forbid(path: str, outcome: Outcome | None = None) -> bool:
    """Make sure that an attempt which has not started never will. Returns false if it is too late."""
    try:
        writer = RecordWriter(path, create=True)
    except FileExistsError:
        return False
    with closing(writer):
        write_all(writer.descriptor, _lines(outcome or Outcome(time.time(), "unstarted"), Closed()))
    return True


def next_file(path: str) -> str:
    """The report file of the same trial's next attempt."""
    trial, number, suffix = path.rsplit(".", 2)
    return f"{trial}.{int(number) + 1}.{suffix}"


def rank_file(path: str, rank: int) -> str:
    return f"{path.removesuffix('.jsonl')}.rank-{rank}"


class LineFollower:
    """Reads the whole lines that a file has gained, less those that are torn or repeat one of the last `memory`."""

    def __init__(self, path: str, decoder: codec.Decoder, memory: int = 0) -> None:
        self._path, self._decode, self._offset = path, decoder.decode, 0
        self._recent: deque[bytes] = deque(maxlen=memory)

    def read(self) -> list[Any]:
        try:
            data = read_from(self._path, self._offset)  # opened anew, or NFS would serve what it has cached
        except FileNotFoundError:
            return []
        *lines, unfinished = data.split(b"\n")
        self._offset += len(data) - len(unfinished)
        items = []
        for line in filter(None, lines):
            if line not in self._recent:
                self._recent.append(line)
                try:
                    items.append(self._decode(line))
                except _UNREADABLE:
                    continue
        return items


class AttemptReader:
    """Follows a report file. The first `skip` reports and checkpoints are already in the journal."""

    def __init__(self, path: str, skip: int = 0) -> None:
        self.path = path
        self.claim: Claim | None = None
        self.pid: int | None = None
        self.outcome: Outcome | None = None
        self.signalled: Signalled | None = None
        self.step: float | None = None  # of the latest report
        self.closed = self.again = False
        self.rank_decisions: deque[RankDecision] = deque(maxlen=_MAX_RANK_DECISIONS)
        self._follower, self._skip = LineFollower(path, _records, _DOUBLED_LINES), skip

    def read(self) -> list[Report | Saved]:
        fresh: list[Report | Saved] = []
        for record in self._follower.read():
            if isinstance(record, (Report, Saved)):
                self.step = record.step
                if self._skip:
                    self._skip -= 1
                elif self.outcome is None:
                    fresh.append(record)
            elif isinstance(record, Claim):
                self.claim = record
            elif isinstance(record, Started):
                self.pid = record.pid
            elif isinstance(record, Outcome):
                self.outcome = self.outcome or self._judged(record)
            elif isinstance(record, Signalled):
                self.signalled = record
            elif isinstance(record, CorrectedOutcome):
                self.outcome = record.outcome
            elif isinstance(record, RankDecision):
                self.rank_decisions.append(record)
            else:
                self.closed, self.again = True, record.again
        return fresh

    def _is_at_max_step(self) -> bool:
        if self.claim is None:
            return False
        job = self.claim.job
        return reached(job.step if self.step is None else self.step, job.max_step)

    def _judged(self, outcome: Outcome) -> Outcome:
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
            return False


def control_path(attempt_file: str) -> str:
    return attempt_file.removesuffix(".jsonl") + ".orders"


def send_control(attempt_file: str, order: ControlMessage) -> None:
    descriptor = _create(control_path(attempt_file))
    try:
        write_all(descriptor, _lines(order))
    finally:
        os.close(descriptor)


class ControlReader:
    def __init__(self, job: Job) -> None:
        self._follower, self._notice = LineFollower(control_path(job.lead), _orders), job.notice
        self._order, self._epoch = ControlMessage("run", job.until), 0

    def given(self) -> ControlMessage:
        """By the controller."""
        for order in self._follower.read():
            if not 0 < order.epoch < self._epoch:  # from a controller that was frozen while another took over
                self._order, self._epoch = order, max(order.epoch, self._epoch)
        return self._order

    def latest(self) -> ControlMessage:
        order = self.given()
        if self._notice and (notice := read_notice(self._notice)):
            within = min(notice.seconds, notice.seconds if order.within is None else order.within)
            return ControlMessage("stop" if order.action == "stop" else "pause", within=within)
        return order


def read_notice(path: str) -> EvictionNotice | None:
    try:
        return msgspec.json.decode(Path(path).read_bytes(), type=EvictionNotice)
    except (OSError, *_UNREADABLE):
        return None


def read_claim(path: str) -> Claim | None:
    """The claim that opens a report file, however long the rest is."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            record = _records.decode(next(filter(bytes.strip, file), b""))
    except (OSError, *_UNREADABLE):
        return None
    return record if isinstance(record, Claim) else None
