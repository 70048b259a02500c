"""`besom run` in the foreground."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from besom.common.errors import reading
from besom.common.units import counted
from besom.driver.prepare import Prepared, prepare
from besom.engine.reconciliation import refuse_changed_target
from besom.spec.source import Source
from besom.spec.sweep import Spec
from besom.state.endings import was_killed
from besom.state.events import CodeSeen
from besom.state.sweep_state import SweepState
from besom.store.folder import SweepFolder
from besom.store.writing import FolderWriter
from besom.terminal.progress import may_end_sooner
from besom.terminal.text import open_end, say, shown_path

if TYPE_CHECKING:
    from besom.engine.controller import RunOutcome

_NEEDED_LATER = ("besom.driver.control", "besom.terminal.summaries", "besom.dashboard.page")
_WINNERS_SHOWN = 20


@dataclass(frozen=True)
class RunOptions:
    dir: str | os.PathLike[str] | None = None
    workers: int | None = None
    on: str = "local"
    retry_failed: bool = False
    keep_results: bool = False
    confirm: bool = False


class Finished(NamedTuple):
    state: SweepState
    folder: SweepFolder
    ending: RunOutcome

    @property
    def exit_code(self) -> int:
        if self.ending.kind == "interrupted":
            return 130
        return int(self.ending.kind == "halted" or self.state.counts["failed"] > 0)


def run(source: Source, options: RunOptions, on_start: Callable[[SweepFolder], object] = id) -> Finished:
    with ExitStack() as stack:
        prepared = stack.enter_context(prepare(source, options.dir, options.workers, options.on, preload=_NEEDED_LATER))
        from besom.driver.backends import open_backend, take_over_from_slurm
        from besom.driver.control import control

        with reading(source.label):
            backend = stack.enter_context(open_backend(prepared, options.on, options.workers))
        with open_folder(prepared, options, backend.code()) as writer:
            introduce(prepared, backend.size)
            if options.on == "local" and prepared.loaded and prepared.loaded.fork_hazard:
                say(f"Each trial imports anew, since {prepared.loaded.fork_hazard}")
            on_start(prepared.folder)
            if options.on != "slurm":
                take_over_from_slurm(prepared.folder)
            since = search_began(prepared.spec, writer.state, options)
            ending = control(prepared.spec, writer, backend, options.retry_failed, since=since)
    finished = Finished(writer.state, prepared.folder, ending)
    conclude(finished)
    return finished


def search_began(spec: Spec, state: SweepState, options: RunOptions) -> float:
    """For a time budget. Asked to confirm what it has found, a sweep searches only for what is left of it."""
    seconds, spans = spec.settings.time_budget, [span for trial in state.active_trials() for span in trial.spans]
    if not (seconds and spans and options.confirm and spec.planned_trials() is None):
        return time.time()
    searched = max(end for _, end in spans) - min(start for start, _ in spans)
    return time.time() - min(searched, seconds)


@contextmanager
def open_folder(prepared: Prepared, options: RunOptions, code: CodeSeen) -> Iterator[FolderWriter]:
    """Refuses the results of another target, and adds a warning to the spec's if they come from other code."""
    from besom.driver.backends import code_files
    from besom.engine.staleness import Staleness, find_staleness

    spec = prepared.spec
    found = Staleness()

    def check(state: SweepState) -> None:
        nonlocal found
        with reading(spec.source.label):
            found = find_staleness(spec, state, code, code_files(prepared))
            if not options.keep_results:
                refuse_changed_target(spec, state)
                found.refuse_another_function()

    with FolderWriter(prepared.folder, check) as writer:
        if found.trials and not options.keep_results:
            spec.warnings.append(found.warning())
        elif found.trials or found.unrecorded:
            kept = replace(code, keeps=spec.settings.version)
            writer.state.apply(kept)
            writer.append(kept)
        yield writer


def introduce(prepared: Prepared, workers: str) -> None:
    spec = prepared.spec
    for warning in spec.warnings:
        say(f"warning: {warning}")
    if planned := spec.planned_trials():
        most = "at most " if may_end_sooner(spec) else ""
        size = most + counted(planned - prepared.findings.repeats, "trial")
    else:
        size = f"trials {open_end(spec.settings.budget)}"
    say(f"{spec.name}: {size}, {workers}")


def conclude(finished: Finished) -> None:
    from besom.dashboard.page import write_report
    from besom.terminal.summaries import Printer, show_traceback

    state, folder, ending = finished
    failed = [trial for trial in state.active_trials() if trial.state == "failed"] if state.counts["failed"] else []
    if culprit := ending.culprit or (failed[0] if len(failed) == state.counts.total() > 0 else None):
        show_traceback(culprit, state, folder)
    printer = Printer(state, folder)
    printer.counts()
    for note in ending.notes:
        printer.line(f"Halted: {note}" if ending.kind == "halted" and note is ending.notes[0] else f"Note: {note}")
    if state.definition.objectives:
        printer.winners(_WINNERS_SHOWN)
    elif state.counts["done"]:
        printer.ranking(_WINNERS_SHOWN)
    with _sparing_the_run("the findings"):
        printer.findings()
    printer.failures()
    retriable = [trial for trial in failed if trial.configuration.stop is None]
    if retriable and not state.halted:
        how = "Repeat the command" if all(map(was_killed, retriable)) else "Add --retry-failed"
        printer.line(f"{how} to run the failed trials again")
    if ending.kind in ("interrupted", "halted"):
        first = (
            "Interrupted. Repeat"
            if ending.kind == "interrupted"
            else "Mend that, and repeat"
            if state.halted
            else "Repeat"
        )
        printer.line(f"\n{first} the command to go on from here")
    printer.line(f"\nResults are in {shown_path(folder.root)}", wrap=False)
    with _sparing_the_run("the report"):
        printer.line(f"The report is {shown_path(write_report(printer.study, folder.root))}", wrap=False)


@contextmanager
def _sparing_the_run(what: str) -> Iterator[None]:
    """The trials are done and kept, so a fault in describing them must not change the exit code."""
    try:
        yield
    except Exception as error:
        say(f"warning: {what} could not be made ({error!r}); `besom report` tries again")
