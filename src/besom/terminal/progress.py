"""How far a run is, and the plain lines that show it where there is no terminal."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Sequence

from besom.common.units import show_seconds
from besom.spec.sweep import Spec
from besom.state.events import Ended, Event
from besom.state.scoring import error_of, value_of
from besom.state.sweep_state import SweepState
from besom.state.trials import UNFINISHED
from besom.terminal.text import assignments, counts_text, say

_LINE_WIDTH = 80
_LINES_IN_FULL = 200
_COUNTS_INTERVAL_SECONDS = 10.0


def may_end_sooner(spec: Spec) -> bool:
    """Whether the planned number of trials is only a bound."""
    settings = spec.settings
    if settings.stop_at is not None or settings.budget or spec.search.plugin.ends_by_itself:
        return True
    searching = (cell for cell in spec.cells if cell.dimensions and cell.size is not None)
    return any(cell.scope.where or (cell.size or 0) < (spec.samples_in(cell) or 0) for cell in searching)


def finished_count(state: SweepState) -> int:
    """Return the number of trials that have ended for good."""
    return state.counts.total() - sum(state.counts[each] for each in UNFINISHED)


def expected_count(state: SweepState) -> int | None:
    """Return the number of trials that the sweep will have, or None if it is open-ended."""
    planned = state.definition.planned
    if not planned:
        return planned
    added = sum(len(each.reps) for each in state.additions if not each.aside)
    is_a_grid = not any(each.searched for each in state.additions)  # which may have them among its cells by now
    return max(planned + (0 if is_a_grid else added), state.counts.total())


class TimeEstimator:
    """Estimates how long is left from the speed of this run so far, and from its time budget in seconds."""

    def __init__(self, time_budget: float | None) -> None:
        self._start = time.monotonic()
        self._finished_before: int | None = None
        self.set_budget(time_budget)

    def set_budget(self, time_budget: float | None) -> None:
        """Go on with another time budget, which counts from the same start."""
        self._budget = time_budget or math.inf

    def elapsed(self) -> float:
        """Return the seconds since the run started."""
        return time.monotonic() - self._start

    def finished_at_start(self, state: SweepState) -> int:
        """Return how many trials had finished when this was first called."""
        if self._finished_before is None:
            self._finished_before = finished_count(state)
        return self._finished_before

    def time_left(self, state: SweepState) -> str:
        """Return the estimate as text, or "" if there is none."""
        finished = finished_count(state)
        expected = expected_count(state)
        before = self.finished_at_start(state)
        seconds = self._budget - self.elapsed()
        if expected and finished > before:
            seconds = min(seconds, (expected - finished) * self.elapsed() / (finished - before))
        return f"{show_seconds(math.ceil(seconds))} left" if 0 < seconds < math.inf else ""


class PlainProgress:
    """The listener that prints a line for each trial that ends; past the first few hundred, one every few seconds.

    Args:
        time_budget: The seconds that the run may take, if it has a limit.
        at_most: Whether the planned number of trials is only a bound.
    """

    def __init__(self, time_budget: float | None, at_most: bool = False) -> None:
        self.estimator = TimeEstimator(time_budget)
        self._bound = "at most " if at_most else ""
        self._lines = 0
        self._last_printed = 0.0

    def update(self, state: SweepState, events: Sequence[Event]) -> None:
        """Print the trials that these events ended, or the counts if it is time for them."""
        ended = [event for event in events if isinstance(event, Ended) and event.status != "paused"]
        self.estimator.finished_at_start(state)
        if not ended:
            return
        if self._lines < _LINES_IN_FULL:
            position = self._position(state)
            for event in ended:
                self._print_end(event, state, position)
        elif time.monotonic() - self._last_printed > _COUNTS_INTERVAL_SECONDS:
            say(f"{self._position(state)} {counts_text(state.counts)}")
            self._last_printed = time.monotonic()

    def note(self, text: str) -> None:
        """Print a message."""
        say(text)

    def close(self) -> None:
        """Do nothing, since the lines stay."""

    def _position(self, state: SweepState) -> str:
        """Return the start of a line, such as "[3/10, 5s left]"."""
        text = str(finished_count(state))
        if expected := expected_count(state):
            text += f"/{self._bound}{expected}"
        if time_left := self.estimator.time_left(state):
            text += f", {time_left}"
        return f"[{text}]"

    def _print_end(self, event: Ended, state: SweepState, position: str) -> None:
        trial = state.trials[event.trial]
        if event.status == "queued":
            if event.error:
                say(f"{position} {trial.id} will run again after: {event.error}")
            return
        objectives = state.definition.objectives
        names = [objective.name for objective in objectives] or list(trial.metrics)[:2]
        scores = {name: trial.metrics[name] for name in names if name in trial.metrics}
        if trial.state == "done" and (state.definition.score == "best" or any(each.window > 1 for each in objectives)):
            scores |= {each.name: value_of(trial, each, state.definition.score) for each in objectives}
        line = " ".join(filter(None, (position, trial.state, trial.id, assignments(scores, 4), trial.name)))
        say(line if len(line) <= _LINE_WIDTH else line[: _LINE_WIDTH - 3] + "...")
        if error := error_of(trial, state.definition):
            say(f"  {error}")
        self._lines += 1
        self._last_printed = time.monotonic()


def is_terminal() -> bool:
    """Whether standard error is a terminal that can show the live display."""
    if os.environ.get("TERM") in ("dumb", "unknown") or "ipykernel" in sys.modules:
        return False
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # it has been replaced, or closed
        return False
