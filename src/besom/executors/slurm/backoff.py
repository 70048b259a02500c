"""Trying a Slurm command again after ever longer delays, and showing the user why."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from besom.store.files import publish

_MOST_DOUBLINGS = 4


class Backoff:
    """The delay before something is tried again. It doubles with each failure in a row, up to 16 times the first.

    Args:
        first_delay: The seconds to wait after one failure.
        note: Shows the user each new kind of failure.
        file: Holds the latest failure for as long as it lasts, so that `besom status` can show it.
    """

    def __init__(self, first_delay: float, note: Callable[[str], None], file: Path | None = None) -> None:
        self._first_delay = first_delay
        self._note = note
        self._file = file
        self._failures = 0
        self._due = 0.0
        self._message = ""
        self._noted = ""

    @property
    def seconds_left(self) -> float:
        """The time until the next try."""
        return max(self._due - time.monotonic(), 0.0)

    def fail(self, message: str, grows: bool = True) -> None:
        """Put off the next try.

        Args:
            message: What has gone wrong, as a line for the user.
            grows: Whether this failure doubles the next delay.
        """
        self._failures = self._failures if grows else 0
        self._due = time.monotonic() + self._first_delay * 2 ** min(self._failures, _MOST_DOUBLINGS)
        self._failures += grows
        if message != self._noted:
            self._note(message)
        if self._file and message != self._message:
            with suppress(OSError):
                publish(self._file, f"Since {time.strftime('%Y-%m-%d %H:%M:%S')}: {message}".encode(), durable=False)
        self._noted = message
        self._message = message

    def shorten(self, seconds: float) -> None:
        """Try again within so many seconds."""
        self._due = min(self._due, time.monotonic() + seconds)

    def reset(self) -> None:
        """Forget the failures."""
        if self._file and self._message:
            with suppress(OSError):
                self._file.unlink()
        self._failures = 0
        self._due = 0.0
        self._message = ""
