"""Sending a backlog to a tracker."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice, takewhile
from typing import Any, cast

from besom.runner.loading import one_line
from besom.state.trials import Trial
from besom.trackers.backlog import Backlog
from besom.trackers.protocol import MetricPoint, Tracker, TrialEnd

#: The message that stands for progress. Any other describes a failure.
PROGRESS = ""

_MAX_POINTS = 500  # at a time, so that progress shows
_MAX_CONSECUTIVE_FAILURES = 3  # before the tracker counts as down


class Mirror:
    """Gives a tracker the items of a backlog, and records which have arrived.

    Args:
        tracker: Where the items go.
        backlog: The items that have not been sent.
        notify: Takes `PROGRESS`, or the text of a failure.
    """

    def __init__(self, tracker: Tracker, backlog: Backlog, notify: Callable[[str], object]) -> None:
        self._tracker = tracker
        self._backlog = backlog
        self._notify = notify
        self._handles: dict[Trial, Any] = {}

    def send(self) -> bool:
        """Send all that is pending, and return whether nothing failed."""
        pending = self._backlog.pending
        succeeded = True
        consecutive_failures = 0
        for trial in list(pending):
            try:
                self._send_trial(trial)
                del pending[trial]
                consecutive_failures = 0
            except Exception as error:
                self._notify(one_line(error))
                pending[trial] = pending.pop(trial)  # to the back, so that it blocks no other trial
                succeeded = False
                consecutive_failures += 1
                if consecutive_failures == _MAX_CONSECUTIVE_FAILURES:
                    break
        return succeeded

    def close(self) -> None:
        """Close the runs of the trials that are still running."""
        for trial, handle in self._handles.items():
            self._tracker.close(handle, None)
            self._backlog.save_count(trial)

    def _send_trial(self, trial: Trial) -> None:
        backlog = self._backlog
        items = backlog.pending[trial]
        while items:
            if trial not in self._handles:
                self._handles[trial] = self._tracker.open(backlog.run_of(trial))
            points = list(takewhile(lambda item: isinstance(item, MetricPoint), islice(items, _MAX_POINTS)))
            if points:
                self._tracker.log(self._handles[trial], cast(list[MetricPoint], points), backlog.sent[trial.id])
            elif len(items) == 1:  # or the trial has gone on, and its run may as well stay open
                self._tracker.close(self._handles.pop(trial), cast(TrialEnd, items[0]))
            consumed = len(points) if points else 1
            for _ in range(consumed):
                items.popleft()
            backlog.sent[trial.id] += consumed
            is_buffered = self._tracker.buffers and trial in self._handles
            if not is_buffered:
                backlog.save_count(trial)
            self._notify(PROGRESS)
