"""What is printed about a sweep: its winners, its failures and its status."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.text import Text

from besom.analysis.axes import value_at
from besom.analysis.findings import SweepAnalysis
from besom.analysis.ranking import Ranked, best_rep
from besom.common.trees import MISSING
from besom.common.units import counted
from besom.engine.failures import failure_signature
from besom.state.attempts import log_name
from besom.state.scoring import error_of, objective_rule, scored_checkpoint
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.store.checkpoints import damage
from besom.store.files import tail
from besom.store.folder import SweepFolder
from besom.store.lease import Holder
from besom.terminal.progress import expected_count, finished_count
from besom.terminal.tables import ranking_table, trials_table
from besom.terminal.text import assignments, counts_text, printable, say, shown_path

_KINDS_OF_FAILURE_SHOWN = 5


class Printer:
    def __init__(self, state: SweepState, folder: SweepFolder, columns: Mapping[str, str] | None = None) -> None:
        self._state, self._definition, self._folder = state, state.definition, folder
        self.study = SweepAnalysis(state)
        self._columns = columns or state.definition.columns
        self._console = Console(force_jupyter=False, highlight=False)

    def line(self, text: str = "", style: str = "", wrap: bool = True) -> None:
        self._console.print(Text(printable(text), style), soft_wrap=not wrap)

    def counts(self) -> None:
        aside = len(self._state.trials) - self._state.counts.total()
        remark = f"; {aside:,} set aside" if aside else ""
        self.line(f"{self._definition.name}: {counts_text(self._state.counts)}{remark}")

    def ranking(self, most: int | None = None, ranked: list[Ranked] | None = None) -> None:
        """Of all, or of a selection, which keep their places."""
        title = f"Ranked by {objective_rule(self._definition)}" if self._definition.objectives else "Configurations"
        if ranked is None or ranked == self.study.ranked:
            self._table(title, self.study.ranked, most, "results")
        else:
            places = {each.configuration: place for place, each in enumerate(self.study.ranked, 1)}
            self._table(title, ranked, most, "results", [places[each.configuration] for each in ranked])

    def winners(self, most: int | None = None) -> None:
        definition, best = self._definition, self.study.best
        if best is None:
            return
        several = len(definition.objectives) > 1
        title = ("Pareto front" if several else "Winner") + (" of each cell" if definition.cells > 1 else "")
        self._table(f"{title}: {objective_rule(definition)}", self.study.winners, most, "best")
        if several:
            return
        values = {path: value_at(best.configuration, path) for path in definition.varying}
        if present := {path: value for path, value in values.items() if value is not MISSING}:
            self._paragraph(f"Best: {assignments(present)}", indent=6)
        if checkpoint := scored_checkpoint(best_rep(best.configuration, definition), definition):
            path = self._folder.root / checkpoint.path
            broken = f" is broken ({fault})" if (fault := damage(path, checkpoint)) else ""
            self.line(f"Checkpoint: {shown_path(path)}{broken}", wrap=False)

    def findings(self) -> None:
        found = self.study.findings
        if found.summary:
            self.line()
        for sentence in found.summary:
            self._paragraph(sentence)
        if found.advice:
            self.line("\nAdvice", "bold")
        for advice in found.advice:
            self._paragraph(f"- {advice.text}: {advice.evidence}. → {advice.edit}", indent=2)

    def _paragraph(self, text: str, indent: int = 0) -> None:
        width = self._console.width
        self.line(textwrap.fill(printable(text), width, subsequent_indent=" " * indent, break_on_hyphens=False))

    def set_aside(self) -> None:
        reasons: dict[str, list[Trial]] = {}
        for trial in self._state.trials.values():
            if trial.aside:
                reasons.setdefault(trial.aside, []).append(trial)
        for reason, trials in reasons.items():
            self.line(f"\nSet aside, and not ranked: {reason}", "bold")
            self._trials(trials)

    def failures(self) -> None:
        kinds: dict[str, list[Trial]] = {}
        for trial in self.study.trials if self._state.counts["failed"] else ():
            if trial.state == "failed":
                kinds.setdefault(failure_signature(trial, self._state), []).append(trial)
        for trials in sorted(kinds.values(), key=len, reverse=True)[:_KINDS_OF_FAILURE_SHOWN]:
            self.line(
                f"\n{counted(len(trials), 'trial')} failed: {error_of(trials[0], self._definition)}", "red", wrap=False
            )
            self.line(f"  besom logs {shown_path(self._folder.root)} {trials[0].id}", wrap=False)

    def status(self, holder: Holder | None, jobs: Counter[str]) -> None:
        state, running = self._state, [trial for trial in self._state.trials.values() if trial.state == "running"]
        self.counts()
        if expected := expected_count(state):
            self.line(f"{finished_count(state):,} of {counted(expected, 'planned trial')} finished")
        if holder:
            self.line(f"The controller is {holder.describe()}")
        elif not jobs:
            self.line("No controller is active" + ("; the next `besom run` collects these trials" if running else ""))
            log = self._folder.controller_log
            if (last := tail(log, lines=1)).startswith("error: ") and log.stat().st_mtime > state.began:
                self.line(f"The last one ended with an {last}", "red")
        if jobs:
            self.line("Slurm jobs: " + ", ".join(f"{count:,} {state.lower()}" for state, count in jobs.items()))
        if running:
            self.line()
            self._trials(running)
        self.winners(most=10)
        self.failures()

    def _trials(self, trials: list[Trial]) -> None:
        self._console.print(trials_table(trials, self._definition, self._console.width, self._columns), crop=False)

    def _table(
        self, title: str, ranked: list[Ranked], most: int | None, command: str, places: Sequence[int] = ()
    ) -> None:
        if ranked:
            self.line(f"\n{title}", "bold")
            width, best = self._console.width, self.study.best
            table = ranking_table(ranked[:most], self._definition, width, self._columns, best, places)
            self._console.print(table, crop=False)
        if most and len(ranked) > most:
            self.line(f"... and {len(ranked) - most:,} more, which `besom {command}` shows", "dim")


def show_traceback(trial: Trial, state: SweepState, folder: SweepFolder) -> None:
    detail = trial.end.detail.rstrip() if trial.end else ""
    log = shown_path(folder.trial_dir(trial) / log_name(trial.launches))
    say(f"\n{trial.name} failed. Its log is {log}\n{detail or error_of(trial, state.definition)}\n")
