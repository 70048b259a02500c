"""The live table."""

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
from besom.state import events as e
from besom.state.scoring import Standing, error_of, objective_rule, rank_key, score_of
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.terminal.progress import Pace, expected_count, finished_count
from besom.terminal.tables import STYLES, ranking_table, trials_table
from besom.terminal.text import STATES, printable, short

_REFRESH_SECONDS = 0.2
_IDLE_REFRESH_SECONDS = 1.0
_BEST_SHOWN = 5
_BEST_KEPT = 50
_FAILURES_SHOWN = 10


class LiveProgress:
    def __init__(self, time_budget: float | None, at_most: bool = False) -> None:
        self._bound = "at most " if at_most else ""
        self._console = Console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._pace = Pace(time_budget)
        self._running: dict[Trial, None] = {}
        self._best: list[Ranked] = []
        self._drawn, self._changed, self._failures = 0.0, False, 0
        self._live.start()

    def update(self, state: SweepState, events: Sequence[e.Event]) -> None:
        for event in events:
            if isinstance(event, e.Defined):
                self._best = ranking(state)[:_BEST_KEPT]
                self._running = {trial: None for trial in state.trials.values() if trial.status == "running"}
            elif isinstance(event, e.Launched):
                self._running[state.trials[event.trial]] = None
            elif isinstance(event, e.Ended):
                self._see_end(state.trials[event.trial], state)
        self._changed |= bool(events)
        if time.monotonic() - self._drawn >= (_REFRESH_SECONDS if self._changed else _IDLE_REFRESH_SECONDS):
            with suppress(OSError):  # the terminal may have gone
                self._live.update(self._view(state), refresh=True)
            self._drawn, self._changed = time.monotonic(), False

    def note(self, text: str) -> None:
        with suppress(OSError):
            self._console.print(Text(printable(text)))

    def close(self) -> None:
        with suppress(OSError):
            self._live.stop()

    def _see_end(self, trial: Trial, state: SweepState) -> None:
        self._running.pop(trial, None)
        configuration, definition = trial.configuration, state.definition
        if not configuration.aside:
            best = [each for each in self._best if each.configuration is not configuration]
            best.append(Ranked(configuration, score_of(configuration, definition)))
            self._best = sorted(best, key=lambda each: rank_key(each.score, definition))[:_BEST_KEPT]
        if (error := error_of(trial, definition)) and self._failures < _FAILURES_SHOWN:
            self._failures += 1
            self.note(f"{trial.id} failed: {error}")

    def _view(self, state: SweepState) -> RenderableType:
        definition, width = state.definition, self._console.width
        counts = (Text(f"{state.counts[each]:,} {each}", STYLES.get(each, "")) for each in STATES if state.counts[each])
        parts: list[RenderableType] = [self._bar(state), Text("  ").join(counts)]
        best = [each for each in self._best if each.score.standing <= Standing.STOPPED][:_BEST_SHOWN]
        room = max(self._console.height - len(best) - 10, 1)
        if running := [trial for trial in self._running if trial.state == "running"][:room]:
            parts += ["", trials_table(running, definition, width, definition.columns)]
        if best and definition.objectives:
            title = Text(f"Best so far: {short(objective_rule(definition))}", "bold")
            parts += ["", title, ranking_table(best, definition, width, definition.columns)]
        return Group(*parts)

    def _bar(self, state: SweepState) -> RenderableType:
        finished, expected = finished_count(state), expected_count(state)
        facts = [f"{finished:,}/{self._bound}{expected:,}" if expected else "", show_seconds(int(self._pace.elapsed()))]
        row = Table.grid(padding=(0, 1), expand=True)
        row.add_column(no_wrap=True, max_width=24)
        row.add_column(ratio=1)
        row.add_column(no_wrap=True)
        bar = ProgressBar(total=expected, completed=finished)
        facts.append(self._pace.time_left(state))
        row.add_row(Text(short(state.definition.name), "bold"), bar, Text("  ".join(filter(None, facts))))
        return row
