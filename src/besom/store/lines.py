"""Files of lines that one host appends to while another follows them.

On NFS, another host sees a write only after the writer closes or syncs the file, and a quota's refusal may come only
then. Meanwhile it may see zero bytes in the write's place. See nfs(5), on close-to-open cache consistency.
"""

from __future__ import annotations

import os
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from besom.store import codec
from besom.store.files import read_from
from besom.store.lease import STALE_SECONDS, age
from besom.store.outages import append_lines, retry_io

UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def join_lines(lines: list[bytes]) -> bytes:
    """Return lines as they are appended. The first newline parts them from a line that a killed writer left undone."""
    return b"\n%b\n" % b"\n".join(lines)


def flush_to_server(descriptor: int) -> None:
    """Have other hosts see what was written. Closing any descriptor does that, and on a local disk costs nothing."""
    os.close(os.dup(descriptor))


class LineAppender:
    """Appends lines, and keeps them until the disk has taken them for good.

    Args:
        path: The file.
        descriptor: The file, opened for appending. The appender closes it.
    """

    def __init__(self, path: str, descriptor: int) -> None:
        self.descriptor = descriptor
        self._path = path
        self._unflushed: list[bytes] = []
        self._may_have_lost = False

    def append(self, lines: list[bytes]) -> None:
        """Append lines, which this host sees at once. It waits for a disk that is full."""
        append_lines(self.descriptor, join_lines(lines))
        self._unflushed += lines

    def flush(self) -> None:
        """Have other hosts see the lines. If the disk refuses them now, wait for it and append them again."""
        if self._unflushed:
            retry_io(self._try_to_flush)

    def close(self) -> None:
        """Flush the lines, and close the file."""
        try:
            self.flush()
        finally:
            with suppress(OSError):  # a refusal of some other writer's lines
                os.close(self.descriptor)

    def _try_to_flush(self) -> None:
        if self._may_have_lost:
            arrived = set(read_from(self._path).split(b"\n"))
            append_lines(self.descriptor, join_lines([line for line in self._unflushed if line not in arrived]))
        self._may_have_lost = True
        flush_to_server(self.descriptor)
        self._may_have_lost = False
        self._unflushed = []


class LineFollower:
    """Reads the whole lines that a file has gained, less those that are torn.

    Args:
        path: The file, which need not exist yet.
        decoder: Decodes a line.
        memory: A line that repeats one of the last so many is left out.
    """

    def __init__(self, path: str, decoder: codec.Decoder, memory: int = 0) -> None:
        self._path = path
        self._decode = decoder.decode
        self._offset = 0
        self._recent: deque[bytes] = deque(maxlen=memory)
        self._hole = (-1, 0.0)  # where zero bytes hold it up, and since when

    def read(self, settled: bool = False) -> list[Any]:
        """Return the decoded lines that are new since the last call.

        Args:
            settled: Whether the writer is known to have ended. Otherwise reading stops at zero bytes, which may yet
                be filled in, until they have stood for a minute.
        """
        try:
            data = read_from(self._path, self._offset)  # opened anew, or NFS would serve what it has cached
            hole = data.find(b"\0")
            if hole >= 0 and not settled and self._may_be_filled(self._offset + hole):
                data = data[:hole]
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
                except UNREADABLE:
                    continue
        return items

    def _may_be_filled(self, position: int) -> bool:
        if position != self._hole[0]:
            self._hole = (position, time.monotonic())
        _, since = self._hole
        return max(time.monotonic() - since, age(Path(self._path))) < STALE_SECONDS
