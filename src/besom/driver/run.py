"""`besom run` in the foreground."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from besom.common.errors import reading
from besom.common.units import counted
from besom.driver.prepare import PreparedSweep, prepare
from besom.engine.reconciliation import refuse_changed_target
from besom.executors.backend import Placement
from besom.executors.registry import DEFAULT_BACKEND, queue_backends
from besom.spec.source import Source
from besom.spec.sweep import Spec
from besom.state.endings import was_killed
from besom.state.events import CodeSeen
from besom.state.sweep_state import SweepState
from besom.store.derived import is_current, mark_current
from besom.store.folder import SweepFolder
from besom.store.writing import FolderWriter
from besom.terminal.progress import may_end_sooner
from besom.terminal.text import open_end, say, shown_path

if TYPE_CHECKING:
    from besom.engine.controller import RunOutcome
    from besom.terminal.summaries import Printer

# These are slow to import. So they are imported inside functions, and ahead of that while the target is.
_PRELOADED = ("besom.driver.control", "besom.engine.staleness", "besom.terminal.summaries", "besom.dashboard.page")
_WINNERS_SHOWN = 20


@dataclass(frozen=True)
class RunOptions:
    """The options of `besom run` that are not keys of the sweep.

    Attributes:
        dir: The sweep's folder, if that is not the usual one.
        workers: How many trials may run at once. By default the backend decides.
        on: The name of the backend.
        retry_failed: Whether to run failed trials again.
        keep_results: Whether earlier results hold, though the target or its code has changed.
        confirm: Whether the user has asked to confirm what the sweep has found.
    """

    dir: str | os.PathLike[str] | None = None
    workers: int | None = None
    on: str = DEFAULT_BACKEND
    retry_failed: bool = False
    keep_results: bool = False
    confirm: bool = False


class Finished(NamedTuple):
    """A run that has ended, with the state in which it left the sweep."""

    state: SweepState
    folder: SweepFolder
    ending: RunOutcome

    @property
    def exit_code(self) -> int:
        """The command's exit code: 130 if it was interrupted, 1 if it halted or a trial failed, and else 0."""
        if self.ending.kind == "interrupted":
            return 130
        if self.ending.kind == "halted" or self.state.counts["failed"]:
            return 1
        return 0


class RunHooks:
    """The points at which another command, such as `besom rerun`, may add to a run."""

    def checked(self, prepared: PreparedSweep, code: CodeSeen) -> None:
        """Called once the sweep has been checked, before its folder is opened."""

    def opened(self, prepared: PreparedSweep, writer: FolderWriter) -> None:
        """Called once this process holds the folder, before any trial starts."""

    def conclude(self, finished: Finished) -> None:
        """Print the results."""
        conclude(finished)


def run(
    source: Source,
    options: RunOptions,
    on_start: Callable[[SweepFolder], None] | None = None,
    hooks: RunHooks | None = None,
) -> Finished:
    """Run a sweep to its end, and print its results.

    Args:
        source: The sweep as it was written.
        options: How and where to run it.
        on_start: Is called once the sweep has been checked and this process holds its folder.
        hooks: What another command adds to the run.
    """
    hooks = hooks or RunHooks()
    with prepare(source, options.dir, options.workers, options.on, preload=_PRELOADED) as prepared:
        from besom.driver.control import run_controller
        from besom.driver.update import RunSetup, fixed_keys

        placement = prepared.check_backend()
        code = prepared.track_code(frozen=placement.code_is_frozen)
        hooks.checked(prepared, code.current())
        with open_folder(prepared, options, code.current()) as writer:
            announce(prepared, placement)
            hooks.opened(prepared, writer)
            if on_start:
                on_start(prepared.folder)
            _cancel_pending_elsewhere(prepared.folder, options.on)
            ending = run_controller(
                prepared.spec,
                writer,
                open_executor=partial(prepared.backend.open_executor, prepared.workload),
                code=code.current,
                setup=RunSetup(
                    spec=prepared.spec,
                    workload=prepared.workload,
                    fixed_keys=fixed_keys(prepared.spec, options.on),
                    code_is_frozen=placement.code_is_frozen,
                    code_on_disk=code.on_disk,
                ),
                retry_failed=options.retry_failed,
                since=time.time(),
                searched=time_searched(prepared.spec, writer.state, options),
            )
    finished = Finished(writer.state, prepared.folder, ending)
    hooks.conclude(finished)
    return finished


def _cancel_pending_elsewhere(folder: SweepFolder, on: str) -> None:
    """Another backend's jobs that have yet to start would find their trials taken. Those that run are adopted."""
    for name, backend in queue_backends(folder.root).items():
        if name != on:
            backend.cancel_jobs(folder.root, only_pending=True)


def time_searched(spec: Spec, state: SweepState, options: RunOptions) -> float:
    """Return the seconds of earlier runs that count against the search's share of a time budget.

    There are none, unless the sweep is asked to confirm what it has found. It then searches only for what is left.
    """
    seconds = spec.settings.time_budget
    if not (seconds and options.confirm and spec.planned_trials() is None):
        return 0.0
    spans = [span for trial in state.active_trials() for span in trial.spans]
    if not spans:
        return 0.0
    searched = max(end for _, end in spans) - min(start for start, _ in spans)
    return min(searched, seconds)


@contextmanager
def open_folder(prepared: PreparedSweep, options: RunOptions, code: CodeSeen) -> Iterator[FolderWriter]:
    """Hold the sweep's folder for writing. If its results come from other code, the spec gains a warning.

    Raises:
        InputError: The results are those of another target.
    """
    from besom.engine.staleness import Staleness, find_staleness

    spec = prepared.spec
    staleness = Staleness()

    def check(state: SweepState) -> None:
        nonlocal staleness
        with reading(spec.source.label):
            staleness = find_staleness(spec, state, code, prepared.workload.code_files)
            if not options.keep_results:
                refuse_changed_target(spec, state)
                staleness.refuse_another_function()

    with FolderWriter(prepared.folder, check) as writer:
        if staleness.trials and not options.keep_results:
            spec.warnings.append(staleness.warning())
        elif staleness.trials or staleness.unrecorded:
            kept = replace(code, keeps=spec.settings.version)
            writer.state.apply(kept)
            writer.append(kept)
        yield writer


def announce(prepared: PreparedSweep, placement: Placement) -> None:
    """Print the warnings, and the line with which a run begins."""
    spec = prepared.spec
    for warning in spec.warnings:
        say(f"warning: {warning}")
    if planned := spec.planned_trials():
        at_most = "at most " if may_end_sooner(spec) else ""
        size = at_most + counted(planned - prepared.preflight.repeats, "trial")
    else:
        size = f"trials {open_end(spec.settings.budget)}"
    say(f"{spec.name}: {size}, {placement.summary}")
    for note in placement.notes:
        say(note)
    for source in prepared.sources:
        say("Learning from " + "\n".join(source.lines()))


def conclude(finished: Finished) -> None:
    """Print a run's results and what to do next, and write its report."""
    from besom.terminal.summaries import Printer, show_traceback

    state, folder, ending = finished
    failed = [trial for trial in state.active_trials() if trial.state == "failed"] if state.counts["failed"] else []
    if ending.culprit:
        show_traceback(ending.culprit, state, folder)
    elif failed and len(failed) == state.counts.total():
        show_traceback(failed[0], state, folder)

    printer = Printer(state, folder)
    printer.counts()
    for index, note in enumerate(ending.notes):
        label = "Halted" if ending.kind == "halted" and index == 0 else "Note"
        printer.line(f"{label}: {note}")
    if state.definition.objectives:
        printer.winners(_WINNERS_SHOWN)
    elif state.counts["done"]:
        printer.ranking(_WINNERS_SHOWN)
    with _warn_on_error("the findings"):
        printer.findings()
    printer.failures()

    retriable = [trial for trial in failed if trial.configuration.stop is None]
    if retriable and not state.halted:
        how = "Repeat the command" if all(map(was_killed, retriable)) else "Add --retry-failed"
        printer.line(f"{how} to run the failed trials again")
    if ending.kind == "interrupted":
        printer.line("\nInterrupted. Repeat the command to go on from here")
    elif ending.kind == "halted":
        how = "Mend that, and repeat" if state.halted else "Repeat"
        printer.line(f"\n{how} the command to go on from here")
    save_report(printer, folder)


def save_report(printer: Printer, folder: SweepFolder) -> None:
    """Write the report if anything has changed, and say where it and the results are."""
    printer.line(f"\nResults are in {shown_path(folder.root)}", wrap=False)
    with _warn_on_error("the report"):
        if not is_current(folder.report, printer.study.state):
            from besom.dashboard.page import write_report

            mark_current(write_report(printer.study, folder.root), printer.study.state)
        printer.line(f"The report is {shown_path(folder.report)}", wrap=False)


@contextmanager
def _warn_on_error(what: str) -> Iterator[None]:
    """The trials are done and kept, so a fault in describing them must not change the exit code."""
    try:
        yield
    except Exception as error:
        say(f"warning: {what} could not be made ({error!r}); `besom report` tries again")
