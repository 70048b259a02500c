"""Showing a run as it goes: a live table in a terminal, and plain lines anywhere else."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from besom.common.units import show_seconds
from besom.spec.sweep import Spec
from besom.state import events as e
from besom.state.scoring import error_of
from besom.state.sweep_state import SweepState
from besom.state.trials import UNFINISHED
from besom.terminal.text import assignments, counts_text, say

_LINES_IN_FULL = 200
_THEN_EVERY_SECONDS = 10.0


def may_end_sooner(spec: Spec) -> bool:
    """Whether the planned number of trials is only a bound."""
    settings = spec.settings
    if settings.stop_at is not None or settings.budget or spec.custom_searcher or spec.search.method == "ladder":
        return True
    searching = (cell for cell in spec.cells if cell.dimensions and cell.size is not None)
    return any(cell.scope.where or (cell.size or 0) < (spec.samples_in(cell) or 0) for cell in searching)


def finished_count(state: SweepState) -> int:
    return state.counts.total() - sum(state.counts[each] for each in UNFINISHED)


def expected_count(state: SweepState) -> int | None:
    return state.definition.planned and max(state.definition.planned, state.counts.total())


class Pace:
    """How long is left, going by this run so far."""

    def __init__(self, time_budget: float | None) -> None:
        self._began, self._budget = time.monotonic(), time_budget or math.inf
        self._finished_before: int | None = None

    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def begin(self, state: SweepState) -> int:
        """How many trials had finished when this was first called."""
        if self._finished_before is None:
            self._finished_before = finished_count(state)
        return self._finished_before

    def time_left(self, state: SweepState) -> str:
        finished, expected, before = finished_count(state), expected_count(state), self.begin(state)
        seconds = self._budget - self.elapsed()
        if expected and finished > before:
            seconds = min(seconds, (expected - finished) * self.elapsed() / (finished - before))
        return f"{show_seconds(math.ceil(seconds))} left" if 0 < seconds < math.inf else ""


class PlainProgress:
    """A line for each trial that ends; past the first few hundred, a line every few seconds."""

    def __init__(self, time_budget: float | None, at_most: bool = False) -> None:
        self._pace = Pace(time_budget)
        self._most = "at most " if at_most else ""
        self._lines, self._said = 0, 0.0

    def update(self, state: SweepState, events: Sequence[e.Event]) -> None:
        ended = [event for event in events if isinstance(event, e.Ended) and event.status != "paused"]
        self._pace.begin(state)
        if not ended or (self._lines >= _LINES_IN_FULL and time.monotonic() - self._said <= _THEN_EVERY_SECONDS):
            return
        left, expected = self._pace.time_left(state), expected_count(state)
        total = f"/{self._most}{expected}" if expected else ""
        place = f"[{finished_count(state)}{total}{f', {left}' if left else ''}]"
        for event in ended if self._lines < _LINES_IN_FULL else ():
            trial, names = state.trials[event.trial], [objective.name for objective in state.definition.objectives]
            if event.status == "queued":
                if event.error:
                    say(f"{place} {trial.id} will run again after: {event.error}")
                continue
            scores = {name: trial.metrics[name] for name in names or list(trial.metrics)[:2] if name in trial.metrics}
            line = " ".join(filter(None, (place, trial.state, trial.id, assignments(scores, 4), trial.name)))
            say(line if len(line) <= 80 else line[:77] + "...")
            if error := error_of(trial, state.definition):
                say(f"  {error}")
            self._lines, self._said = self._lines + 1, time.monotonic()
        if time.monotonic() - self._said > _THEN_EVERY_SECONDS and self._lines >= _LINES_IN_FULL:
            say(f"{place} {counts_text(state.counts)}")
            self._said = time.monotonic()

    def note(self, text: str) -> None:
        say(text)

    def close(self) -> None:
        pass


def is_terminal() -> bool:
    with suppress(AttributeError, ValueError):
        return (
            sys.stderr.isatty() and os.environ.get("TERM") not in ("dumb", "unknown") and "ipykernel" not in sys.modules
        )
    return False
