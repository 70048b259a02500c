"""A sweep folder opened for writing: its lease, its state and a new segment of its journal."""

from __future__ import annotations

from collections.abc import Callable
from types import TracebackType
from typing import Self

from besom.common.errors import InputError
from besom.state.events import Event, format_needed
from besom.state.sweep_state import SweepState
from besom.store.files import sync
from besom.store.folder import SweepFolder
from besom.store.inbox import Inbox
from besom.store.journal import JournalWriter
from besom.store.lease import Lease, refuse_if_held
from besom.store.reading import replay


def _segment_sizes(folder: SweepFolder) -> dict[str, int]:
    return {segment.name: size for segment in folder.segments() if (size := segment.stat().st_size)}


class FolderWriter:
    """Holds a sweep folder's lease, and appends to its journal. Use it in a `with` statement.

    Args:
        folder: The sweep's folder, which is created if need be.
        check: Given the state so far. If it raises, the folder is left untouched.

    Raises:
        InputError: The folder is damaged or cannot be written, or the sweep is already running.
    """

    def __init__(self, folder: SweepFolder, check: Callable[[SweepState], object] = id) -> None:
        self.folder = folder
        folder.exists()  # refuses a folder of a newer format
        refuse_if_held(folder.journal)
        sizes = _segment_sizes(folder)
        self.state, count = replay(folder)
        check(self.state)
        folder.create()
        try:
            self._lease = Lease(folder.journal)
        except OSError as error:
            message = f"cannot be written ({error.strerror}); mend that, or choose another folder with --dir"
            raise InputError(message, source=str(folder.root)) from None
        try:
            if _segment_sizes(folder) != sizes:  # another run came and went meanwhile
                self.state, count = replay(folder)
                check(self.state)
            # A controller that was killed did not sync its last events. If a power cut took those, and left the
            # ones that this run adds, the journal would have a gap.
            for name in _segment_sizes(folder):
                sync(folder.journal / name)
            self.inbox = Inbox(folder.root)
            self.inbox.create()
            self.inbox.drop_old_replies()
            self._journal = JournalWriter(folder.journal, self._lease.epoch, count)
        except BaseException:
            self._lease.release()
            raise
        self.epoch = self._lease.epoch
        self._format = 1  # that the folder is known to have reached
        self.cancel_requested = self._lease.cancel_requested

    def append(self, event: Event) -> None:
        """Add an event to those that `flush` writes."""
        if (needed := format_needed(event)) > self._format:
            self.folder.raise_format(needed)
            self._format = needed
        self._journal.append(event)

    def flush(self, durable: bool = False) -> None:
        """Write the appended events; if `durable`, to disk. Raises LeaseLost if they must not be acted on."""
        # A folder that was moved looks empty, and its journal is still open: what was concluded must not reach it.
        self._lease.check()
        self._journal.flush(durable)
        # The next controller ends the lease and then reads, so it sees all that may be acted on.
        self._lease.check()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._journal.close()
        self._lease.release()
