"""A command's standard output and error, read apart and yet in the order in which they were written.

One pipe for both would keep the order, but a progress bar on one stream could then break a report on the other. So
there are two. On Linux each holds a single write, so that a program's next write to it waits until that one has been
read, and epoll gives the pipes in the order in which they were filled. That costs a context switch for each write. A
program that prints a flood therefore gets plain pipes for a while, and its two streams are then only roughly in order.
"""

from __future__ import annotations

import fcntl
import os
import select
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

_READ_BYTES = 1 << 16
_ONE_WRITE_BYTES = 4096  # the kernel rounds it up to a page, which holds one packet
_FLOOD_BYTES = 1 << 16  # the usual size
# The time that keeping the order may take: so many seconds at once, and this share in the long run.
_BURST_SECONDS = 1.0
_SHARE_OF_TIME = 0.02


class OutputPipes:
    """Two plain pipes. What is written to both between two reads is given stream by stream.

    Attributes:
        readers: This process's ends, for standard output and standard error.
        writers: The command's ends.
    """

    def __init__(self) -> None:
        self.readers, self.writers = zip(os.pipe(), os.pipe(), strict=True)
        self._open = list(self.readers)
        self._held = list(self.writers)

    def started(self) -> None:
        """Take note that the command has its ends of the pipes."""
        self.exited()

    def exited(self) -> None:
        """Take note that the command has exited, so that the pipes end once its children have closed them too."""
        while self._held:
            os.close(self._held.pop())

    def descriptors(self) -> list[int]:
        """Return the descriptors to poll."""
        return list(self._open)

    def read(self, ready: set[int]) -> Iterator[tuple[int, bytes]]:
        """Yield a reader and its next bytes, given the descriptors that are readable. Empty bytes mark its end."""
        for reader in [reader for reader in self._open if reader in ready]:
            data = os.read(reader, _READ_BYTES)
            if not data:
                self._open.remove(reader)
            yield reader, data

    def close(self) -> None:
        """Close this process's ends."""
        self.exited()
        for reader in self.readers:
            os.close(reader)


class OrderedPipes(OutputPipes):
    """Two pipes that keep the order of the writes to them. They need Linux's packet mode."""

    def __init__(self) -> None:
        super().__init__()
        self._epoll = select.epoll()
        self._events = select.EPOLLIN | select.EPOLLET
        for reader in self.readers:
            os.set_blocking(reader, False)
            self._epoll.register(reader, self._events)
        self._resize(_ONE_WRITE_BYTES)
        self._set_packet_mode(True)
        self._is_flooded = False
        self._seconds_left = _BURST_SECONDS
        self._last_read = time.monotonic()

    def started(self) -> None:
        """Keep the command's ends open, since only through them can the packet mode be changed."""

    def descriptors(self) -> list[int]:
        """Return the descriptors to poll."""
        return [self._epoll.fileno()] if self._open else []

    def read(self, ready: set[int]) -> Iterator[tuple[int, bytes]]:
        """Yield a reader and its next bytes, in the order of writing."""
        if self._epoll.fileno() not in ready:
            return
        began = time.monotonic()
        self._adapt(began)
        for reader, events in self._epoll.poll(0):
            data = self._take(reader)
            if data == b"":
                self._epoll.unregister(reader)
                self._open.remove(reader)
            elif self._is_flooded or events & select.EPOLLHUP or len(data or b"") >= _READ_BYTES:
                self._epoll.modify(reader, self._events)  # so that it is given again if more is left in it
            if data is not None:
                yield reader, data
        self._seconds_left = max(self._seconds_left - (time.monotonic() - began), -_SHARE_OF_TIME)

    def close(self) -> None:
        """Close this process's ends."""
        self._epoll.close()
        super().close()

    def _take(self, reader: int) -> bytes | None:
        """Return one write or, in a flood, many. None means that there is nothing for now."""
        try:
            return os.read(reader, _READ_BYTES)
        except BlockingIOError:
            return None

    def _adapt(self, now: float) -> None:
        earned = (now - self._last_read) * _SHARE_OF_TIME
        self._seconds_left = min(self._seconds_left + earned, _BURST_SECONDS)
        self._last_read = now
        if not self._is_flooded and self._seconds_left < 0:
            self._is_flooded = True
            self._resize(_FLOOD_BYTES)
            self._set_packet_mode(False)
        elif self._is_flooded and self._seconds_left > _BURST_SECONDS / 10:
            self._is_flooded = not self._resize(_ONE_WRITE_BYTES)
            self._set_packet_mode(not self._is_flooded)

    def _set_packet_mode(self, is_on: bool) -> None:
        for writer in self._held:
            flags = fcntl.fcntl(writer, fcntl.F_GETFL) & ~os.O_DIRECT
            with suppress(OSError):  # a sandbox may have no such mode
                fcntl.fcntl(writer, fcntl.F_SETFL, flags | os.O_DIRECT if is_on else flags)

    def _resize(self, size: int) -> bool:
        """Return whether both pipes took the size. One cannot shrink below what it holds, or grow past a quota."""
        try:
            for reader in self.readers:
                fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, size)
        except OSError:
            return False
        return True


def open_pipes() -> OutputPipes:
    """Return the pipes for one command."""
    return OrderedPipes() if sys.platform == "linux" else OutputPipes()
