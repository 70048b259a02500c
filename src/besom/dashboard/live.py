"""A sweep as a live page sees it: records that are numbered by when they last changed."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from typing import Any

from msgspec import Raw

from besom.analysis.findings import SweepAnalysis
from besom.common.garbage import uncollected
from besom.dashboard.page import to_json
from besom.dashboard.records import configuration_records, constant_params, trial_record, wire_values
from besom.dashboard.summary import summary_of
from besom.state import events
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.store.folder import SweepFolder
from besom.store.following import StateFollower

_MIN_PAUSE_SECONDS = 0.5
_MAX_TIME_SHARE = 0.2  # that refreshing may take, since a login node is shared
_MAX_PAUSE_SECONDS = 20.0


class _Records:
    """JSON records by key, each with the version at which it last changed."""

    def __init__(self) -> None:
        self.by_key: dict[Any, tuple[int, bytes]] = {}

    def put(self, key: Any, record: Any, version: int) -> None:
        """Store a record, unless it is as it was."""
        text = to_json(record)
        if key not in self.by_key or self.by_key[key][1] != text:
            self.by_key[key] = (version, text)

    def since(self, version: int) -> dict[Any, Raw]:
        """Return the records that have changed after a version."""
        return {key: Raw(text) for key, (changed, text) in self.by_key.items() if changed > version}


class LiveSweep:
    """A sweep that is served. It is not safe to use from two threads at once.

    Args:
        label: What tells it from the other sweeps of the page.
        folder: Its folder.

    Attributes:
        analysis: The sweep as of the last `refresh`.
    """

    def __init__(self, label: str, folder: SweepFolder) -> None:
        self.label = label
        self.folder = folder
        self._follower = StateFollower(folder)
        self.analysis = SweepAnalysis(self._follower.state)
        self._due = 0.0
        self._is_whole = False  # whether the records are those of the follower's state
        self._files_stamp: int | None = None
        self._start_over()

    def _start_over(self) -> None:
        self._series = os.urandom(4).hex()  # the versions of another series, as from an earlier server, mean nothing
        self._version = 0
        self._constants: dict[str, Any] | None = None
        self._summary = _Records()
        self._trials = _Records()
        self._configurations = _Records()

    def refresh(self) -> None:
        """Take in what has happened, if that is due.

        Raises:
            InputError: The folder cannot be read.
        """
        start = time.monotonic()
        if start < self._due:
            return
        files_stamp = self.folder.trial_files_stamp()  # `besom clean` writes no event
        was_whole = self._is_whole and files_stamp == self._files_stamp
        self._files_stamp = files_stamp
        self._is_whole = False
        with uncollected():
            applied = self._follower.refresh()
            if applied != [] or not was_whole:
                self._update_records(applied if was_whole else None)
        self._is_whole = True
        now = time.monotonic()
        pause = min((now - start) / _MAX_TIME_SHARE, _MAX_PAUSE_SECONDS)
        self._due = now + max(_MIN_PAUSE_SECONDS, pause)

    def expire(self) -> None:
        """Make the next refresh due at once, so that the page shows what an action has done."""
        self._due = 0.0

    def changes(self, cursor: str) -> dict[str, Any]:
        """Return what is new since a cursor, with the next cursor. For an empty or unknown one, all is new."""
        series, _, number = cursor.partition("-")
        seen = int(number) if series == self._series and number.isdecimal() else 0
        update: dict[str, Any] = {"cursor": f"{self._series}-{self._version}"}
        if seen == self._version:
            return update
        return update | {
            "label": self.label,
            "whole": seen == 0,
            "summary": self._summary.since(seen),
            "trials": list(self._trials.since(seen).values()),
            "configurations": list(self._configurations.since(seen).values()),
        }

    def _update_records(self, applied: list[events.Event] | None) -> None:
        state = self._follower.state
        definition = state.definition
        if applied is None and not self._trials.by_key.keys() <= state.trials.keys():  # the folder has been replaced
            self._start_over()
        self._version += 1
        version = self._version
        self.analysis = SweepAnalysis(state)
        if self._constants is None and state.trials:
            self._constants = constant_params(next(iter(state.trials.values())), definition)
        constants = self._constants or {}
        for trial in _touched_trials(state, applied):
            self._trials.put(trial.id, trial_record(trial, definition, constants, self.folder.root), version)
        for record in configuration_records(self.analysis):
            self._configurations.put(record.number, record, version)
        parts = {"constants": wire_values(constants), "running": self._follower.has_controller, "omitted": 0}
        for name, part in (summary_of(self.analysis) | parts).items():
            self._summary.put(name, part, version)


def _touched_trials(state: SweepState, applied: list[events.Event] | None) -> Iterable[Trial]:
    """Return the trials whose records these events may have changed."""
    if applied is None:
        return state.trials.values()
    numbers = set()
    for event in applied:
        if hasattr(event, "trial"):
            numbers.add(state.trials[event.trial].configuration.number)
        elif isinstance(event, events.Configured | events.Allowed | events.Held | events.Stopped):
            numbers.add(event.configuration)
        else:
            return state.trials.values()
    return [trial for number in sorted(numbers) for trial in state.configurations[number].trials]
