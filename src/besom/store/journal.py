"""The journal: numbered, checksummed events, in one segment for each holder of the lease."""

from __future__ import annotations

import io
import math
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

import msgspec

from besom.common.errors import InputError
from besom.state.events import Event
from besom.store import codec
from besom.store.files import sync, write_all
from besom.store.folder import segments_in

# A power cut can take this much of the journal's end. The attempts' own files restore what was reported in it.
SYNC_SECONDS = 1.0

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


def read_lines(directory: Path, copies: Mapping[Path, bytes] | None = None) -> Iterator[tuple[Path, int, Event]]:
    """Yield every event in order, with its segment and line. A segment's torn last line is expected, and skipped.

    Args:
        directory: The journal's folder.
        copies: The contents of the segments, to read in place of the files.

    Raises:
        JournalDamage: A line before the end is damaged or missing.
        InputError: An event is of a form that this release does not know.
    """

    def opened(segment: Path) -> BinaryIO:
        return segment.open("rb") if copies is None else io.BytesIO(copies[segment])

    segments = segments_in(directory) if copies is None else sorted(copies)
    # A controller that lost its lease may have written on. Its events count only up to a later segment's first number.
    limits = [math.inf]
    for segment in reversed(segments[1:]):
        with opened(segment) as file:
            first = _parse(file.readline())
        limits.append(min(first[0], limits[-1]) if first else limits[-1])
    expected = 0
    for segment, limit in zip(segments, reversed(limits), strict=False):
        with opened(segment) as file:
            for position, line in enumerate(file, 1):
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
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                    message = f"this release cannot read the event ({error}); upgrade besom, or restore the journal"
                    raise InputError(message, f"line {position}", str(segment)) from None
                yield segment, position, event
                expected += 1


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


class JournalWriter:
    """Appends to a new segment, so that nothing ever follows a torn line."""

    def __init__(self, directory: Path, epoch: int, next_number: int) -> None:
        self._descriptor = os.open(segment_path(directory, epoch), os.O_WRONLY | os.O_APPEND)
        sync(directory)
        self._number = next_number
        self._lines: list[bytes] = []
        self._synced = time.monotonic()
        self._dirty = False

    def append(self, event: Event) -> None:
        """Add an event to the buffer that `flush` writes."""
        body = b"%d %b" % (self._number, codec.encode(event))
        self._lines.append(b"%08x %b\n" % (crc32(body), body))
        self._number += 1

    def flush(self, durable: bool = False) -> None:
        """Write the buffered events. They are forced to disk if `durable`, and otherwise about once a second."""
        if self._lines:
            data = b"".join(self._lines)
            self._lines = []
            self._dirty = True
            write_all(self._descriptor, data)
        if self._dirty and (durable or time.monotonic() - self._synced > SYNC_SECONDS):
            os.fsync(self._descriptor)
            self._synced = time.monotonic()
            self._dirty = False

    def close(self) -> None:
        os.close(self._descriptor)
