"""A sweep folder opened for writing: its lease, its state and a new segment of its journal."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from types import TracebackType
from typing import TYPE_CHECKING, Self

from besom.common.errors import InputError
from besom.state.events import Event, Snapshotted, format_needed
from besom.state.sweep_state import SweepState
from besom.store.files import sync
from besom.store.folder import SweepFolder
from besom.store.inbox import Inbox
from besom.store.journal import JournalWriter
from besom.store.lease import Lease, refuse_if_held
from besom.store.reading import replay_from_snapshot

if TYPE_CHECKING:
    from besom.store.pager import Pager
    from besom.store.snapshot.files import SnapshotWriter

# A snapshot is written after this many events, and this many for each trial, since its own cost is that of a few.
SNAPSHOT_EVENTS = 20_000
SNAPSHOT_EVENTS_PER_TRIAL = 15
_NEGLIGIBLE_EVENTS = 1000  # so few are replayed at once, and do not earn a snapshot at the end of a run
CONFIGURATIONS_IN_MEMORY = 10_000  # the newest. Older ones are paged out once they have finished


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
        self._pager: Pager | None = None
        folder.exists()  # refuses a folder of a newer format
        refuse_if_held(folder.journal)
        sizes = _segment_sizes(folder)
        self.state, count, self._in_snapshot = replay_from_snapshot(folder, self._trim)
        check(self.state)
        folder.create()
        try:
            self._lease = Lease(folder.journal)
        except OSError as error:
            message = f"cannot be written ({error.strerror}); mend that, or choose another folder with --dir"
            raise InputError(message, source=str(folder.root)) from None
        try:
            if _segment_sizes(folder) != sizes:  # another run came and went meanwhile
                self.state, count, self._in_snapshot = replay_from_snapshot(folder, self._trim)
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
        if self._journal.count - self._in_snapshot >= self._events_worth_a_snapshot():
            self._write_snapshot()
        self._trim(self.state)

    def finish(self) -> bool:
        """Bring the snapshot up to date at the end of a run. Returns whether the sweep is large enough to have one."""
        self.flush()
        is_large = self._journal.count >= self._events_worth_a_snapshot()
        if is_large and self._journal.count - self._in_snapshot > max(len(self.state.trials), _NEGLIGIBLE_EVENTS):
            self._write_snapshot()
        return is_large

    def _trim(self, state: SweepState) -> None:
        if len(state.configurations) <= CONFIGURATIONS_IN_MEMORY:
            return
        if self._pager is None or self._pager.state is not state:
            from besom.store.pager import Pager

            self._pager = Pager(state, kept=CONFIGURATIONS_IN_MEMORY)
        self._pager.trim()

    def _events_worth_a_snapshot(self) -> int:
        return max(SNAPSHOT_EVENTS, SNAPSHOT_EVENTS_PER_TRIAL * len(self.state.trials))

    def _write_snapshot(self) -> None:
        self._in_snapshot = self._journal.count  # one that cannot be written is not tried again at once
        self._snapshots.write(self.state, self._vouch)

    @cached_property
    def _snapshots(self) -> SnapshotWriter:
        from besom.store.snapshot.files import SnapshotWriter

        return SnapshotWriter(self.folder, self.epoch)

    def _vouch(self, event: Snapshotted) -> tuple[str, int]:
        """Put a snapshot's hash in the journal, and return the segment and the offset at which readers find it."""
        offset = self._journal.size
        self._lease.check()
        self.append(event)
        self._journal.flush(durable=True)
        self._lease.check()
        return self._journal.segment, offset

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._journal.close()
        self._lease.release()
