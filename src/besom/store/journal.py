"""The journal: numbered, checksummed events, in one segment for each holder of the lease."""

from __future__ import annotations

import io
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple
from zlib import crc32

import msgspec

from besom.common.errors import InputError
from besom.state.events import Event
from besom.store import codec
from besom.store.files import sync, write_all
from besom.store.folder import segments_in

# A power cut can take this much of the journal's end. The attempts' own files restore what was reported in it.
SYNC_SECONDS = 1.0

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_SEEK_BYTES = 1 << 16
_decode = codec.Decoder(Event).decode


def segment_path(directory: Path, epoch: int) -> Path:
    """Return the segment that the holder of an epoch's lease writes."""
    return directory / f"{epoch:06d}.events"


class JournalDamage(Exception):
    """The journal cannot be read beyond a line that is not its torn end."""

    def __init__(self, segment: Path, line: int, has_zeros: bool = False) -> None:
        self.segment = segment
        self.line = line
        self.has_zeros = has_zeros


def _parse(line: bytes) -> tuple[int, bytes] | None:
    """The number and JSON of a line `CRC NUMBER JSON`, if it is whole."""
    body = line[9:].rstrip(b"\r\n")
    if line[:8] != b"%08x" % crc32(body):
        return None
    number, _, text = body.partition(b" ")
    return (int(number), text) if number.isdigit() and len(number) < 20 else None


class Position(NamedTuple):
    """Where an event stands in the journal.

    Attributes:
        segment: The name of its file.
        offset: The bytes before its line.
        line: The number of that line, from 1.
        number: The event's number, from 0.
    """

    segment: str
    offset: int
    line: int
    number: int


def read_lines(
    directory: Path, copies: Mapping[Path, bytes] | None = None, start: Position | None = None
) -> Iterator[tuple[Path, int, Event]]:
    """Yield every event in order, with its segment and line. A segment's torn last line is expected, and skipped.

    Args:
        directory: The journal's folder.
        copies: The contents of the segments, to read in place of the files.
        start: The event to begin with, which `event_at` has found there. By default it is the first.

    Raises:
        JournalDamage: A line before the end is damaged or missing.
        InputError: An event is of a form that this release does not know.
    """

    def opened(segment: Path) -> BinaryIO:
        return segment.open("rb") if copies is None else io.BytesIO(copies[segment])

    segments = segments_in(directory) if copies is None else sorted(copies)
    if start:
        segments = [segment for segment in segments if segment.name >= start.segment]
    expected = start.number if start else 0
    for segment, limit in zip(segments, _limits(segments, opened), strict=False):
        with opened(segment) as file:
            first_line = 1
            if start and segment.name == start.segment:
                file.seek(start.offset)
                first_line = start.line
            for position, line in enumerate(file, first_line):
                if expected == limit:
                    break
                parsed = _parse(line)
                if parsed is None and (not line.endswith(b"\n") or not any(map(bytes.strip, file))):
                    break
                if parsed is None:
                    raise JournalDamage(segment, position, has_zeros=b"\0" in line)
                number, text = parsed
                if number != expected:
                    raise JournalDamage(segment, position)
                try:
                    event = _decode(text)
                except _UNREADABLE as error:
                    message = f"this release cannot read the event ({error}); upgrade besom, or restore the journal"
                    raise InputError(message, f"line {position}", str(segment)) from None
                yield segment, position, event
                expected += 1


def _limits(segments: list[Path], opened: Callable[[Path], BinaryIO]) -> list[float]:
    """Return the number at which each segment's events stop counting.

    A controller that lost its lease may have written on. Its events count only up to a later segment's first number.
    """
    limits = [math.inf]
    for segment in reversed(segments[1:]):
        with opened(segment) as file:
            first = _parse(file.readline())
        limits.append(min(first[0], limits[-1]) if first else limits[-1])
    return limits[::-1]


def event_at(directory: Path, segment: str, offset: int) -> tuple[Event, Position] | None:
    """Return the event whose line begins at an offset of a segment, or None if no event that counts does."""
    segments = [each for each in segments_in(directory) if each.name >= segment]
    if not segments or segments[0].name != segment or not 0 <= offset < segments[0].stat().st_size:
        return None
    with segments[0].open("rb") as file:
        first = _parse(file.readline())
        file.seek(max(offset - 1, 0))
        begins_a_line = offset == 0 or file.read(1) == b"\n"
        parsed = _parse(file.readline())
    if not (first and parsed and begins_a_line):
        return None
    number, text = parsed
    if number >= _limits(segments, lambda each: each.open("rb"))[0]:
        return None
    try:
        return _decode(text), Position(segment, offset, line=number - first[0] + 1, number=number)
    except _UNREADABLE:
        return None


def read_events(directory: Path) -> Iterator[Event]:
    """Yield every event of the journal in a folder, in order."""
    return (event for _, _, event in read_lines(directory))


class JournalFollower:
    """Reads the whole journal, unless its `known` events have been read, and then what its present writer adds."""

    def __init__(self, directory: Path, known: int | None = None) -> None:
        self._directory = directory
        self._segment = segments_in(directory)[-1]
        self._count = known
        self._offset = 0

    def read(self) -> Iterator[Event]:
        """Yield the events that are new since the last call."""
        if self._count is None:
            self._count = 0
            for event in read_events(self._directory):
                self._count += 1
                yield event
        with self._segment.open("rb") as file:
            self._offset = self._offset or _offset_up_to(self._count, file)
            file.seek(self._offset)
            for line in file:
                parsed = _parse(line) if line.endswith(b"\n") else None
                if parsed is None:
                    return
                self._offset += len(line)
                number, text = parsed
                if number == self._count:
                    self._count += 1
                    yield _decode(text)


def _offset_up_to(number: int, segment: BinaryIO) -> int:
    """Return the start of a line that is not after the event `number`, which is probably near the segment's end."""
    size = segment.seek(0, os.SEEK_END)
    back = _SEEK_BYTES
    while back < size:
        segment.seek(size - back)
        segment.readline()
        offset = segment.tell()
        parsed = _parse(segment.readline())
        if parsed and parsed[0] <= number:
            return offset
        back *= 4
    return 0


class JournalWriter:
    """Appends to a new segment, so that nothing ever follows a torn line.

    Attributes:
        segment: The name of that segment.
        size: The bytes that have been written to it.
        count: The number of events in the journal, with those in the buffer.
    """

    def __init__(self, directory: Path, epoch: int, next_number: int) -> None:
        self._descriptor = os.open(segment_path(directory, epoch), os.O_WRONLY | os.O_APPEND)
        sync(directory)
        self.segment = segment_path(directory, epoch).name
        self.size = 0
        self.count = next_number
        self._lines: list[bytes] = []
        self._synced = time.monotonic()
        self._dirty = False

    def append(self, event: Event) -> None:
        """Add an event to the buffer that `flush` writes."""
        body = b"%d %b" % (self.count, codec.encode(event))
        self._lines.append(b"%08x %b\n" % (crc32(body), body))
        self.count += 1

    def flush(self, durable: bool = False) -> None:
        """Write the buffered events. They are forced to disk if `durable`, and otherwise about once a second."""
        if self._lines:
            data = b"".join(self._lines)
            self._lines = []
            self._dirty = True
            write_all(self._descriptor, data)
            self.size += len(data)
        if self._dirty and (durable or time.monotonic() - self._synced > SYNC_SECONDS):
            os.fsync(self._descriptor)
            self._synced = time.monotonic()
            self._dirty = False

    def close(self) -> None:
        os.close(self._descriptor)
