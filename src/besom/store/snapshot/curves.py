"""A snapshot's curves. Long ones lie in files that only grow, in chunks that are read when they are asked for."""

from __future__ import annotations

import os
from array import array
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from msgspec import Meta, Struct

from besom.state.attempts import Objective, reached
from besom.state.curves import Curve
from besom.state.events import Definition

_ARRAYS = {"steps": "d", "values": "d", "seconds": "f"}
_REPORT_BYTES = sum(array(code).itemsize for code in _ARRAYS.values())
MOST_INLINE = 8  # reports, which take less room than a chunk and a summary would
_HASH_BYTES = 16

_Natural = Annotated[int, Meta(ge=0)]


class Chunk(Struct, array_like=True, frozen=True, gc=False):
    """Some reports in a row of one curve, in the file that the controller of an epoch wrote."""

    epoch: _Natural
    offset: _Natural
    count: _Natural
    hash: bytes

    @property
    def end(self) -> int:
        """The offset after it."""
        return self.offset + self.count * _REPORT_BYTES


class ShortCurve(Struct, array_like=True, tag=0, gc=False):
    """A curve that lies in the snapshot itself."""

    attempt: int
    content: bytes

    @classmethod
    def of(cls, curve: Curve) -> ShortCurve:
        """Return the record of a curve."""
        return cls(curve.attempt, _packed(curve, 0))

    def curve(self) -> Curve:
        """Return the curve. Raises ValueError if the content is none."""
        if not self.content or len(self.content) % _REPORT_BYTES:
            raise ValueError("a curve has no whole number of reports")
        curve = _unpacked([self.content])
        curve.attempt = self.attempt
        return curve


class LongCurve(Struct, array_like=True, tag=1, gc=False):
    """Where a curve lies, and what ranking needs to know of it.

    Attributes:
        attempt: The attempt that reported last.
        chunks: Its parts, in order.
        last_step: The step of its last report.
        last_value: The value there.
        highest_earlier_step: The highest step among its other reports.
        objective: The objective that it is the curve of, if any.
        scores: For each rule of scoring that is in use, the step and the value that count.
    """

    attempt: int
    chunks: list[Chunk]
    last_step: float
    last_value: float
    highest_earlier_step: float
    objective: Objective | None
    scores: dict[str, tuple[float, float]]


def curves_file(directory: Path, epoch: int) -> Path:
    """Return the file in which the controller of an epoch puts its chunks."""
    return directory / f"{epoch:06d}.curves"


def _packed(curve: Curve, start: int) -> bytes:
    return curve.steps[start:].tobytes() + curve.values[start:].tobytes() + curve.seconds[start:].tobytes()


def _unpacked(parts: list[bytes]) -> Curve:
    curve = Curve()
    for content in parts:
        column = len(content) // _REPORT_BYTES * curve.steps.itemsize
        curve.steps.frombytes(content[:column])
        curve.values.frombytes(content[column : 2 * column])
        curve.seconds.frombytes(content[2 * column :])
    return curve


class ChunkReader:
    """Reads the curves of one snapshot.

    Args:
        directory: The snapshot's folder.
        from_journal: Returns a trial's curve of a metric as it was at the snapshot, by replaying the journal.
    """

    def __init__(self, directory: Path, from_journal: Callable[[str, str], Curve]) -> None:
        self._directory = directory
        self._from_journal = from_journal

    def curve(self, trial: str, metric: str, record: ShortCurve | LongCurve) -> Curve:
        """Return the curve that a record stands for. A long one is not read yet."""
        if isinstance(record, LongCurve):
            return StoredCurve(self, trial, metric, record)
        return record.curve()

    def read(self, trial: str, metric: str, chunks: list[Chunk]) -> tuple[Curve, bool]:
        """Return a long curve's reports, and whether its chunks were whole. If not, they come from the journal."""
        parts = [self._read_chunk(chunk) for chunk in chunks]
        if None in parts:
            return self._from_journal(trial, metric), False
        return _unpacked(list(filter(None, parts))), True

    def _read_chunk(self, chunk: Chunk) -> bytes | None:
        try:
            with open(os.open(curves_file(self._directory, chunk.epoch), os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                file.seek(chunk.offset)
                content = file.read(chunk.end - chunk.offset)
        except OSError:  # a later controller may have deleted it
            return None
        return content if sha256(content).digest()[:_HASH_BYTES] == chunk.hash else None


class StoredCurve(Curve):
    """A curve that answers from its record until one of its arrays is touched, and is then like any other.

    Attributes:
        record: What the snapshot has of it.
    """

    __slots__ = ("_metric", "_reader", "_trial", "record")

    def __init__(self, reader: ChunkReader, trial: str, metric: str, record: LongCurve) -> None:
        self.attempt = record.attempt
        self.saved = sum(chunk.count for chunk in record.chunks)
        self.record = record
        self._reader: ChunkReader | None = reader  # None once the arrays have been read
        self._trial = trial
        self._metric = metric

    def __getattr__(self, name: str) -> Any:
        """Python calls this only for an attribute that is not set, as the arrays are at first."""
        if name not in _ARRAYS or self._reader is None:
            raise AttributeError(name)
        whole, is_saved = self._reader.read(self._trial, self._metric, self.record.chunks)
        for each in _ARRAYS:
            setattr(self, each, getattr(whole, each))
        self._reader = None
        if not is_saved:
            self.saved = 0
        return getattr(self, name)

    @property
    def length(self) -> int:
        """The number of reports."""
        return self.saved if self._reader else super().length

    @property
    def last_step(self) -> float:
        """The step of the latest report."""
        return self.record.last_step if self._reader else super().last_step

    @property
    def last_value(self) -> float:
        """The value of the latest report."""
        return self.record.last_value if self._reader else super().last_value

    def score(self, objective: Objective, rule: str, mark: float | None = None) -> float:
        """Return the value that counts under `rule`, as of the first report that reaches `mark`."""
        if self._knows(objective, rule) and not reached(self.record.highest_earlier_step, mark):
            return self.record.scores[rule][1]
        return super().score(objective, rule, mark)

    def scored_step(self, objective: Objective, rule: str) -> float:
        """Return the step of the report that counts under `rule`."""
        return self.record.scores[rule][0] if self._knows(objective, rule) else super().scored_step(objective, rule)

    def _knows(self, objective: Objective, rule: str) -> bool:
        return self._reader is not None and objective == self.record.objective and rule in self.record.scores


class ChunkWriter:
    """Makes the records of one snapshot's curves, and appends what they have gained since the last.

    Args:
        file: This controller's file of chunks, opened for appending.
        epoch: Its epoch.
        definition: The sweep.
        earlier: The records of the long curves in this controller's last snapshot.
        sizes: The bytes in each epoch's file, which may have been deleted since.

    Attributes:
        records: Those in this one.
    """

    def __init__(
        self, file: BinaryIO, epoch: int, definition: Definition, earlier: dict[Curve, LongCurve], sizes: dict[int, int]
    ) -> None:
        self.records: dict[Curve, LongCurve] = {}
        self._file = file
        self._epoch = epoch
        self._objectives = {objective.name: objective for objective in definition.objectives}
        self._rules: list[str] = sorted({"last", definition.score})  # a stopped trial is read by its last report too
        self._earlier = earlier
        self._sizes = sizes

    def record_of(self, metric: str, curve: Curve) -> ShortCurve | LongCurve:
        """Return the record of a metric's curve."""
        if curve.length <= MOST_INLINE:
            return ShortCurve.of(curve)
        record = self._earlier.get(curve) or (curve.record if isinstance(curve, StoredCurve) else None)
        if record and any(chunk.end > self._sizes.get(chunk.epoch, 0) for chunk in record.chunks):
            record = None
        chunks = record.chunks if record else []
        objective = self._objectives.get(metric)
        rules = self._rules if objective else []
        is_unchanged = curve.saved == curve.length == sum(chunk.count for chunk in chunks)
        is_scored = record and record.objective == objective and list(record.scores) == rules
        if not (record and is_unchanged and is_scored and record.attempt == curve.attempt):
            scores = {
                rule: (curve.scored_step(objective, rule), curve.score(objective, rule)) for rule in rules if objective
            }
            record = LongCurve(
                attempt=curve.attempt,
                highest_earlier_step=max(curve.steps[:-1]),  # first, since reading may show the chunks to be lost
                chunks=self._with_new_reports(chunks, curve),
                last_step=curve.last_step,
                last_value=curve.last_value,
                objective=objective,
                scores=scores,
            )
        self.records[curve] = record
        return record

    def _with_new_reports(self, chunks: list[Chunk], curve: Curve) -> list[Chunk]:
        """Keep the chunks that still hold, and append one with the rest of the curve.

        A chunk that is no longer than that rest is written again as part of it, which keeps their number small.
        """
        kept = list(chunks)
        start = sum(chunk.count for chunk in kept)
        while kept and (start > curve.saved or kept[-1].count <= curve.length - start):
            start -= kept.pop().count
        if start < curve.length:
            content = _packed(curve, start)
            kept.append(
                Chunk(self._epoch, self._file.tell(), curve.length - start, sha256(content).digest()[:_HASH_BYTES])
            )
            self._file.write(content)
        return kept
