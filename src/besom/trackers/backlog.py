"""What a tracker has yet to be given, worked out from the journal."""

from __future__ import annotations

import os
from collections import Counter, deque
from pathlib import Path

from besom.common.trees import flatten
from besom.state import events
from besom.state.sweep_state import SweepState
from besom.state.trials import UNFINISHED, Trial
from besom.trackers.protocol import MetricPoint, TrackedRun, TrialEnd


class Backlog:
    """The items of each trial that a tracker has not been sent.

    The journal gives each trial the same items whenever it is replayed, so a count says which have been sent.

    Args:
        file: The file that keeps those counts from one run to the next.
    """

    def __init__(self, file: Path) -> None:
        self.pending: dict[Trial, deque[MetricPoint | TrialEnd]] = {}
        self.sent: Counter[str] = Counter()
        self._state = SweepState()
        self._made: Counter[str] = Counter()
        self._earlier: dict[str, set[tuple[str, float, str]]] = {}
        file.parent.mkdir(parents=True, exist_ok=True)
        self._descriptor = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        for line in file.read_text(errors="replace").splitlines():
            trial, _, count = line.partition(" ")
            if count.isdecimal():
                self.sent[trial] = max(self.sent[trial], int(count))

    def apply(self, event: events.Event) -> None:
        """Take in the journal's next event, and queue the items that it gives."""
        state = self._state
        if isinstance(event, events.Launched | events.Requeued):
            self._remember(state.trials[event.trial])
        stopped = state.configurations[event.configuration].trials if isinstance(event, events.Stopped) else []
        if isinstance(event, events.Cancelled):
            stopped = [state.trials[id] for id in event.trials]
        idle = [trial for trial in stopped if trial.attempts and trial.status in ("queued", "paused")]
        state.apply(event)
        if isinstance(event, events.Reported):
            step = event.step or 0
            earlier = self._earlier.get(event.trial, ())
            new = {name: value for name, value in event.metrics.items() if _key(name, step, value) not in earlier}
            if new:
                self._add(state.trials[event.trial], MetricPoint(event.time, step, new))
        elif isinstance(event, events.Ended) and state.trials[event.trial].attempts:
            self._end(state.trials[event.trial])
        for trial in idle:  # which get no `Ended`
            self._end(trial)

    def run_of(self, trial: Trial) -> TrackedRun:
        """Describe a trial for a tracker."""
        definition = self._state.definition
        configuration = trial.configuration
        params = flatten(configuration.used_params)
        if configuration.seed_param:
            params[configuration.seed_param] = trial.seed
        return TrackedRun(
            id=trial.run_id,
            trial=trial.id,
            shard=trial.shard,
            name=trial.name,
            sweep=definition.name,
            params=params,
            tags=definition.tags,
            start_time=trial.started or 0.0,
        )

    def save_count(self, trial: Trial) -> None:
        """Append the number of the trial's items that have been sent to the file."""
        # The leading newline parts it from a line that a killed writer left half done.
        os.write(self._descriptor, f"\n{trial.id} {self.sent[trial.id]}".encode())

    def _remember(self, trial: Trial) -> None:
        """A resumed trial repeats the steps since its checkpoint, and a tracker has those that come out the same."""
        for name, curve in trial.curves.items():
            points = zip(curve.steps, curve.values, strict=True)
            self._earlier.setdefault(trial.id, set()).update(_key(name, step, value) for step, value in points)

    def _end(self, trial: Trial) -> None:
        self._add(trial, TrialEnd(trial.end.time if trial.end else 0.0, trial.state, dict(trial.metrics)))
        if trial.status not in UNFINISHED:
            self._earlier.pop(trial.id, None)

    def _add(self, trial: Trial, item: MetricPoint | TrialEnd) -> None:
        self._made[trial.id] += 1
        if self._made[trial.id] > self.sent[trial.id]:
            self.pending.setdefault(trial, deque()).append(item)


def _key(name: str, step: float, value: object) -> tuple[str, float, str]:
    return name, step, repr(float(value)) if isinstance(value, int | float) else ""  # as text, for NaN's sake
