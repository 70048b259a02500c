"""The live display of a run in a terminal."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from besom.analysis.ranking import Ranked, has_result, ranking, winners
from besom.common.units import show_seconds
from besom.state.events import Defined, Ended, Event, Launched
from besom.state.scoring import error_of, objective_rule
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.terminal.progress import TimeEstimator, expected_count, finished_count
from besom.terminal.tables import STATE_STYLES, ranking_table, trials_table
from besom.terminal.text import STATES, printable, short_text

_REFRESH_SECONDS = 0.2
_IDLE_REFRESH_SECONDS = 1.0
_BEST_SHOWN = 5
_SECONDS_PER_RANKING_SECOND = 30  # a large sweep is ranked less often, so that this takes about 3% of the time
_FAILURES_SHOWN = 10


def _best_so_far(state: SweepState) -> list[Ranked]:
    """Return the leader that `besom best` would name, and the next few of the ranking."""
    ranked = ranking(state)
    best_of_cells = winners(ranked, state.definition)
    if not (best_of_cells and has_result(best_of_cells[0])):
        return []
    leader = best_of_cells[0]
    others = (each for each in ranked if each.configuration is not leader.configuration and has_result(each))
    return [leader, *islice(others, _BEST_SHOWN - 1)]


class LiveProgress:
    """The listener of the controller that draws a progress bar, the running trials and the best so far.

    Args:
        time_budget: The seconds that the run may take, if it has a limit.
        at_most: Whether the planned number of trials is only a bound.
    """

    def __init__(self, time_budget: float | None, at_most: bool = False) -> None:
        self._bound = "at most " if at_most else ""
        self._console = Console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self.estimator = TimeEstimator(time_budget)
        self._running: dict[Trial, None] = {}
        self._best: list[Ranked] = []
        self._best_is_stale = False
        self._next_ranking = 0.0
        self._last_drawn = 0.0
        self._changed = False
        self._failures_shown = 0
        self._live.start()

    def update(self, state: SweepState, events: Sequence[Event]) -> None:
        """Take in new events, and redraw if that is due."""
        for event in events:
            if isinstance(event, Defined):
                self._running = dict.fromkeys(state.running_trials())
            elif isinstance(event, Launched):
                self._running[state.trials[event.trial]] = None
            elif isinstance(event, Ended):
                self._on_ended(state.trials[event.trial], state)
        if events:
            self._changed = True
            self._best_is_stale = True
        interval = _REFRESH_SECONDS if self._changed else _IDLE_REFRESH_SECONDS
        if time.monotonic() - self._last_drawn >= interval:
            self._update_best(state)
            with suppress(OSError):  # the terminal may have gone
                self._live.update(self._render(state), refresh=True)
            self._last_drawn = time.monotonic()
            self._changed = False

    def note(self, text: str) -> None:
        """Print a message above the display."""
        with suppress(OSError):
            self._console.print(Text(printable(text)))

    def close(self) -> None:
        """Erase the display."""
        with suppress(OSError):
            self._live.stop()

    def _on_ended(self, trial: Trial, state: SweepState) -> None:
        self._running.pop(trial, None)
        error = error_of(trial, state.definition)
        if error and self._failures_shown < _FAILURES_SHOWN:
            self._failures_shown += 1
            self.note(f"{trial.id} failed: {error}")

    def _update_best(self, state: SweepState) -> None:
        start = time.monotonic()
        if not (self._best_is_stale and state.definition.objectives) or start < self._next_ranking:
            return
        self._best = _best_so_far(state)
        self._best_is_stale = False
        self._next_ranking = start + (time.monotonic() - start) * _SECONDS_PER_RANKING_SECOND

    def _render(self, state: SweepState) -> RenderableType:
        definition = state.definition
        width = self._console.width
        counts = (
            Text(f"{state.counts[each]:,} {each}", STATE_STYLES.get(each, "")) for each in STATES if state.counts[each]
        )
        parts: list[RenderableType] = [self._bar(state), Text("  ").join(counts)]
        best = self._best
        room = max(self._console.height - len(best) - 10, 1)
        running = [trial for trial in self._running if trial.state == "running"][:room]
        if running:
            parts += ["", trials_table(running, definition, width, definition.columns)]
        if best:
            title = Text(f"Best so far: {short_text(objective_rule(definition))}", "bold")
            parts += ["", title, ranking_table(best, definition, width, definition.columns)]
        return Group(*parts)

    def _bar(self, state: SweepState) -> RenderableType:
        finished = finished_count(state)
        expected = expected_count(state)
        facts = [
            f"{finished:,}/{self._bound}{expected:,}" if expected else "",
            show_seconds(int(self.estimator.elapsed())),
            self.estimator.time_left(state),
        ]
        row = Table.grid(padding=(0, 1), expand=True)
        row.add_column(no_wrap=True, max_width=24)
        row.add_column(ratio=1)
        row.add_column(no_wrap=True)
        row.add_row(
            Text(short_text(state.definition.name), "bold"),
            ProgressBar(total=expected, completed=finished),
            Text("  ".join(filter(None, facts))),
        )
        return row
