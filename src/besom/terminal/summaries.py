"""What is printed about a sweep: its winners, its failures and its status."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from besom.analysis.axes import value_at
from besom.analysis.failures import failures_by_cause
from besom.analysis.feasibility import describe_miss, nearest_misses
from besom.analysis.findings import SweepAnalysis
from besom.analysis.ranking import Ranked, best_rep
from besom.common.trees import MISSING
from besom.common.units import counted
from besom.state.attempts import log_name
from besom.state.scoring import error_of, objective_rule, scored_checkpoint
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.store.checkpoints import damage
from besom.store.files import tail
from besom.store.folder import SweepFolder
from besom.store.lease import Holder
from besom.store.reading import waiting_additions
from besom.terminal.progress import expected_count, finished_count
from besom.terminal.tables import ranking_table, trials_table
from besom.terminal.text import assignments, counts_text, printable, say, short_text, shown_path

if TYPE_CHECKING:
    from besom.executors.protocol import QueueStatus
    from besom.store.disk_usage import DiskUsage

_KINDS_OF_FAILURE_SHOWN = 5


class Printer:
    """Prints the parts of a sweep's summary to standard output.

    Args:
        state: The sweep.
        folder: Its folder.
        columns: The parameters and metrics to show, with their headers. By default the sweep's own choice holds.
    """

    def __init__(self, state: SweepState, folder: SweepFolder, columns: Mapping[str, str] | None = None) -> None:
        self._state = state
        self._definition = state.definition
        self._folder = folder
        self.analysis = SweepAnalysis(state)
        self.study = self.analysis
        self._columns = columns or state.definition.columns
        self._console = Console(force_jupyter=False, highlight=False)

    def line(self, text: str = "", style: str = "", wrap: bool = True) -> None:
        """Print text in a Rich style. Without `wrap` it stays on one line, so that it can be copied."""
        self._console.print(Text(printable(text), style), soft_wrap=not wrap)

    def counts(self) -> None:
        """Print how many trials are in each state."""
        aside = len(self._state.trials) - self._state.counts.total()
        remark = f"; {aside:,} set aside" if aside else ""
        self.line(f"{self._definition.name}: {counts_text(self._state.counts)}{remark}")

    def ranking(self, limit: int | None = None, ranked: list[Ranked] | None = None) -> None:
        """Print a table of configurations, best first.

        Args:
            limit: The most rows to show.
            ranked: A selection to show in place of all. Its members keep their places in the whole ranking.
        """
        title = f"Ranked by {objective_rule(self._definition)}" if self._definition.objectives else "Configurations"
        if ranked is None or ranked == self.analysis.ranked:
            self._print_ranking(title, self.analysis.ranked, limit, command="results")
        else:
            places = {each.configuration: place for place, each in enumerate(self.analysis.ranked, 1)}
            self._print_ranking(
                title, ranked, limit, command="results", places=[places[each.configuration] for each in ranked]
            )

    def winners(self, limit: int | None = None) -> None:
        """Print up to `limit` of the cells' winners, then the best one's values and checkpoint."""
        definition = self._definition
        best = self.analysis.best
        if best is None:
            return
        several = len(definition.objectives) > 1
        title = "Pareto front" if several else "Winner"
        if definition.cells > 1:
            title += " of each cell"
        self._print_ranking(f"{title}: {objective_rule(definition)}", self.analysis.winners, limit, command="best")
        if several:
            return
        values = {path: value_at(best.configuration, path) for path in definition.varying}
        present = {path: value for path, value in values.items() if value is not MISSING}
        if present:
            self._print_paragraph(f"Best: {assignments(present)}", indent=6)
        if checkpoint := scored_checkpoint(best_rep(best.configuration, definition), definition):
            path = self._folder.root / checkpoint.path
            fault = damage(path, checkpoint)
            broken = f" is broken ({fault})" if fault else ""
            self.line(f"Checkpoint: {shown_path(path)}{broken}", wrap=False)

    def findings(self) -> None:
        """Print the summary and the advice."""
        found = self.analysis.findings
        if found.summary:
            self.line()
        for sentence in found.summary:
            self._print_paragraph(sentence)
        if found.advice:
            self.line("\nAdvice", "bold")
        for advice in found.advice:
            self._print_paragraph(f"- {advice.text}: {advice.evidence}. → {advice.edit}", indent=2)

    def _print_paragraph(self, text: str, indent: int = 0) -> None:
        width = self._console.width
        self.line(textwrap.fill(printable(text), width, subsequent_indent=" " * indent, break_on_hyphens=False))

    def set_aside(self) -> None:
        """Print the trials that edits have set aside, by reason."""
        reasons: dict[str, list[Trial]] = {}
        for trial in self._state.trials.values():
            if trial.aside:
                reasons.setdefault(trial.aside, []).append(trial)
        for reason, trials in reasons.items():
            self.line(f"\nSet aside, and not ranked: {reason}", "bold")
            self._print_trials(trials)

    def failures(self) -> None:
        """Print the commonest causes of failure, each with a count and the command that shows an example."""
        if not self._state.counts["failed"]:
            return
        location = shown_path(self._folder.root)
        groups = failures_by_cause(self.analysis.trials, self._definition)
        for trials in groups[:_KINDS_OF_FAILURE_SHOWN]:
            error = error_of(trials[0], self._definition)
            self.line(f"\n{counted(len(trials), 'trial')} failed: {error}", "red", wrap=False)
            self.line(
                f"  besom logs {location} {trials[0].id}  # {short_text(trials[0].name)}",
                wrap=False,
            )
        if rest := groups[_KINDS_OF_FAILURE_SHOWN:]:
            self.line(f"\n{counted(sum(map(len, rest)), 'more trial')} failed, of {counted(len(rest), 'other cause')}")
            self.line(
                f"  besom results {location} --format csv --where \"state == 'failed'\"",
                wrap=False,
            )

    def status(self, holder: Holder | None, queues: Mapping[str, QueueStatus], usage: DiskUsage) -> None:
        """Print how far the sweep is, what is running, and its winners and failures.

        Args:
            holder: The controller that is at work on it, if any.
            queues: What each batch queue holds of the sweep, by its backend's title.
            usage: The disk that its folder takes.
        """
        state = self._state
        running = [trial for trial in state.trials.values() if trial.state == "running"]
        self.counts()
        if expected := expected_count(state):
            self.line(f"{finished_count(state):,} of {counted(expected, 'planned trial')} finished")
        self.line(f"The folder takes {usage}")
        if holder:
            self.line(f"The controller is {holder.describe()}")
        elif not any(queue.states for queue in queues.values()):
            self.line("No controller is active" + ("; the next `besom run` collects these trials" if running else ""))
            log = self._folder.controller_log
            last_line = tail(log, lines=1)
            if last_line.startswith("error: ") and log.stat().st_mtime > state.began:
                self.line(f"The last one ended with an {last_line}", "red")
        if not holder and (waiting := waiting_additions(self._folder, state)):
            self.line(f"The next run takes {counted(waiting, 'added configuration')}")
        for title, queue in queues.items():
            if queue.states:
                counts = ", ".join(f"{count:,} {name.lower()}" for name, count in queue.states.items())
                self.line(f"{title} jobs: {counts}")
            for line in queue.lines:
                self.line(line)
        if running:
            self.line()
            self._print_trials(running)
        self.winners(limit=10)
        for nearest in nearest_misses(self.analysis.ranked, self._definition)[:10]:
            self._print_paragraph(describe_miss(nearest, self._definition))
        self.failures()

    def _print_trials(self, trials: list[Trial]) -> None:
        self._console.print(trials_table(trials, self._definition, self._console.width, self._columns), crop=False)

    def _print_ranking(
        self, title: str, ranked: list[Ranked], limit: int | None, command: str, places: Sequence[int] = ()
    ) -> None:
        if ranked:
            self.line(f"\n{title}", "bold")
            table = ranking_table(
                ranked[:limit],
                self._definition,
                self._console.width,
                self._columns,
                best=self.analysis.best,
                noise=self.analysis.noise,
                places=places,
            )
            self._console.print(table, crop=False)
        if limit and len(ranked) > limit:
            self.line(f"... and {len(ranked) - limit:,} more, which `besom {command}` shows", "dim")


def show_traceback(trial: Trial, state: SweepState, folder: SweepFolder) -> None:
    """Print a failed trial's traceback, and where its log is, to standard error."""
    detail = trial.end.detail.rstrip() if trial.end else ""
    log = folder.trial_dir(trial) / log_name(trial.launches)
    output = f"Its log is {shown_path(log)}" if log.exists() else "It printed nothing"
    say(f"\n{trial.name} failed. {output}\n{detail or error_of(trial, state.definition)}\n")
