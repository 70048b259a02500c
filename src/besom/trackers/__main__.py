"""A tracker's process. When its input is closed, it sends what is left and ends.

It writes a line for each piece of progress, which is empty, and for each failure.
"""

from __future__ import annotations

import importlib
import json
import os
import select
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, cast

from besom.runner.descendants import die_with
from besom.runner.loading import one_line
from besom.state.trials import Trial
from besom.store.journal import JournalFollower
from besom.trackers.backlog import Backlog
from besom.trackers.protocol import MetricPoint, Tracker, TrialEnd

_LOOK_SECONDS = 0.5
_RETRY_SECONDS = 30.0
_MOST_POINTS = 500  # at a time, so that progress shows
_MOST_FAILURES = 3  # in a row, before the tracker counts as down


class Mirror:
    def __init__(self, tracker: Tracker, backlog: Backlog, say: Callable[[str], object]) -> None:
        self._tracker, self._backlog, self._say = tracker, backlog, say
        self._handles: dict[Trial, Any] = {}

    def send(self) -> bool:
        """Returns whether all went well. A trial that the tracker refuses goes to the back, so as to block no other."""
        pending, failures, in_a_row = self._backlog.pending, 0, 0
        for trial in list(pending):
            try:
                self._send(trial)
                del pending[trial]
                in_a_row = 0
            except Exception as error:
                self._say(one_line(error))
                pending[trial] = pending.pop(trial)
                failures, in_a_row = failures + 1, in_a_row + 1
                if in_a_row == _MOST_FAILURES:
                    break
        return not failures

    def close(self) -> None:
        for trial, handle in self._handles.items():
            self._tracker.close(handle, None)
            self._backlog.record(trial)

    def _send(self, trial: Trial) -> None:
        backlog, items = self._backlog, self._backlog.pending[trial]
        while items:
            if trial not in self._handles:
                self._handles[trial] = self._tracker.open(backlog.run_of(trial))
            if points := list(takewhile(lambda item: isinstance(item, MetricPoint), islice(items, _MOST_POINTS))):
                self._tracker.log(self._handles[trial], cast(list[MetricPoint], points), backlog.sent[trial.id])
            elif len(items) == 1:  # or the trial has gone on, and its run may as well stay open
                self._tracker.close(self._handles.pop(trial), cast(TrialEnd, items[0]))
            for _ in range(len(points) or 1):
                items.popleft()
                backlog.sent[trial.id] += 1
            if not (trial in self._handles and self._tracker.buffers):
                backlog.record(trial)
            self._say("")


def _follow(name: str, options: dict[str, Any], journal: Path, record: Path, say: Callable[[str], object]) -> bool:
    backlog, follower = Backlog(record), JournalFollower(journal)
    mirror: Mirror | None = None
    last, well, next_try = False, True, 0.0
    while True:
        for event in follower.read():
            backlog.take(event)
        if backlog.pending and (last or time.monotonic() >= next_try):
            try:
                if mirror is None:
                    mirror = Mirror(importlib.import_module(f"{__package__}.{name}").connect(**options), backlog, say)
                    say("")
                well = mirror.send()
            except Exception as error:
                say(one_line(error))
                well = False
            next_try = 0.0 if well else time.monotonic() + _RETRY_SECONDS
        if last:
            if mirror:
                mirror.close()
            return well
        last = bool(select.select([sys.stdin], [], [], _LOOK_SECONDS)[0])


def main(name: str, options: str, journal: str, record: str, parent: str) -> None:
    die_with(int(parent))  # the next run's tracker takes over, and two must never send at once
    channel = os.dup(1)
    os.dup2(2, 1)  # what the libraries print is no message
    os.set_blocking(channel, False)

    def say(text: str) -> None:
        with suppress(BlockingIOError):
            os.write(channel, text.encode(errors="replace") + b"\n")

    try:
        well = _follow(name, json.loads(options), Path(journal), Path(record), say)
    except Exception as error:
        say(one_line(error))
        well = False
    sys.exit(0 if well else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
