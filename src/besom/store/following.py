"""Keeping the state of a sweep folder up to date, for a reader that stays open across the sweep's runs."""

from __future__ import annotations

from besom.state.events import Event
from besom.state.sweep_state import SweepState
from besom.store.folder import SweepFolder
from besom.store.inbox import Inbox
from besom.store.journal import JournalFollower
from besom.store.lease import live_holder
from besom.store.reading import read_state, replay


class StateFollower:
    """Follows a running controller's journal event by event, and reads the folder anew when a run begins or ends.

    Attributes:
        state: The sweep as of the last `refresh`.
        has_controller: Whether a controller was at work on it then.
    """

    def __init__(self, folder: SweepFolder) -> None:
        self.state = SweepState()
        self.has_controller = False
        self._folder = folder
        self._journal: JournalFollower | None = None
        self._stamp: object = None

    def refresh(self) -> list[Event] | None:
        """Bring the state up to date. Return the events that did so, or None if anything in it may have changed.

        Raises:
            InputError: The folder is gone, or its journal is damaged.
        """
        folder = self._folder
        folder.require()
        self.has_controller = live_holder(folder.journal) is not None
        stamp = self._take_stamp()
        is_known = stamp == self._stamp
        self._stamp = None  # so that a failure below is followed by a whole reading
        applied: list[Event] | None = None
        if is_known and self._journal:
            applied = list(self._journal.read())
            for event in applied:
                self.state.apply(event)
        elif is_known and not self.state.running_trials():
            applied = []
        elif self.has_controller and folder.segments():
            self.state, count = replay(folder)
            self._journal = JournalFollower(folder.journal, known=count)
        else:  # attempts that run on without a controller write only to their own files
            self.state = read_state(folder)
            self._journal = None
        self._stamp = stamp
        return applied

    def _take_stamp(self) -> object:
        """Return what changes with the controller; and while there is none, with the journal and the inbox."""
        segments = [(segment, segment.stat()) for segment in self._folder.segments()]
        if self.has_controller:
            return [(segment, status.st_ino) for segment, status in segments]
        requests = list(Inbox(self._folder.root).unanswered())
        return [(segment, status.st_size, status.st_mtime_ns) for segment, status in segments], requests
