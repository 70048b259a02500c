"""The live display of a run in a terminal."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from besom.analysis.ranking import Ranked, ranking
from besom.common.units import show_seconds
from besom.state.events import Defined, Ended, Event, Launched
from besom.state.scoring import Standing, error_of, objective_rule, rank_key, score_of
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.terminal.progress import TimeEstimator, expected_count, finished_count
from besom.terminal.tables import STATE_STYLES, ranking_table, trials_table
from besom.terminal.text import STATES, printable, short_text

_REFRESH_SECONDS = 0.2
_IDLE_REFRESH_SECONDS = 1.0
_BEST_SHOWN = 5
_BEST_KEPT = 50
_FAILURES_SHOWN = 10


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
        self._estimator = TimeEstimator(time_budget)
        self._running: dict[Trial, None] = {}
        self._best: list[Ranked] = []
        self._last_drawn = 0.0
        self._changed = False
        self._failures_shown = 0
        self._live.start()

    def update(self, state: SweepState, events: Sequence[Event]) -> None:
        """Take in new events, and redraw if that is due."""
        for event in events:
            if isinstance(event, Defined):
                self._best = ranking(state)[:_BEST_KEPT]
                self._running = {trial: None for trial in state.trials.values() if trial.status == "running"}
            elif isinstance(event, Launched):
                self._running[state.trials[event.trial]] = None
            elif isinstance(event, Ended):
                self._on_ended(state.trials[event.trial], state)
        self._changed |= bool(events)
        interval = _REFRESH_SECONDS if self._changed else _IDLE_REFRESH_SECONDS
        if time.monotonic() - self._last_drawn >= interval:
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
        configuration = trial.configuration
        definition = state.definition
        if not configuration.aside:
            best = [each for each in self._best if each.configuration is not configuration]
            best.append(Ranked(configuration, score_of(configuration, definition)))
            self._best = sorted(best, key=lambda each: rank_key(each.score, definition))[:_BEST_KEPT]
        error = error_of(trial, definition)
        if error and self._failures_shown < _FAILURES_SHOWN:
            self._failures_shown += 1
            self.note(f"{trial.id} failed: {error}")

    def _render(self, state: SweepState) -> RenderableType:
        definition = state.definition
        width = self._console.width
        counts = (
            Text(f"{state.counts[each]:,} {each}", STATE_STYLES.get(each, "")) for each in STATES if state.counts[each]
        )
        parts: list[RenderableType] = [self._bar(state), Text("  ").join(counts)]
        best = [each for each in self._best if each.score.standing <= Standing.STOPPED][:_BEST_SHOWN]
        room = max(self._console.height - len(best) - 10, 1)
        running = [trial for trial in self._running if trial.state == "running"][:room]
        if running:
            parts += ["", trials_table(running, definition, width, definition.columns)]
        if best and definition.objectives:
            title = Text(f"Best so far: {short_text(objective_rule(definition))}", "bold")
            parts += ["", title, ranking_table(best, definition, width, definition.columns)]
        return Group(*parts)

    def _bar(self, state: SweepState) -> RenderableType:
        finished = finished_count(state)
        expected = expected_count(state)
        facts = [
            f"{finished:,}/{self._bound}{expected:,}" if expected else "",
            show_seconds(int(self._estimator.elapsed())),
            self._estimator.time_left(state),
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
