"""The output of the commands that only read. JSON and CSV go to standard output alone."""

from __future__ import annotations

import io
import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from besom.analysis.listing import Listing, plain_row
from besom.analysis.tabular import flat_table, strict_json, write_csv
from besom.api.results import Results, cached_results, find_folder
from besom.common.errors import InputError, suggest
from besom.common.trees import flatten
from besom.store.folder import SweepFolder
from besom.terminal.text import STATES, printable, say, shown_path

if TYPE_CHECKING:
    from besom.state.sweep_state import SweepState
    from besom.terminal.summaries import Printer


def _printer(state: SweepState, folder: SweepFolder, columns: Mapping[str, str]) -> Printer:
    from besom.terminal.summaries import Printer

    _check_columns(state, columns)
    return Printer(state, folder, columns)


def _check_columns(state: SweepState, columns: Mapping[str, str]) -> None:
    if columns and state.trials:
        known = {name: None for each in state.configurations for name in (*flatten(each.params), *each.cell)}
        known |= {name: None for trial in state.trials.values() for name in trial.metrics}
        for name in columns.keys() - known.keys():
            raise InputError(f"{name!r} is neither a parameter nor a metric; {suggest(name, known)}", "--columns")


def _open(place: str) -> tuple[SweepState, SweepFolder]:
    from besom.analysis.ranking import mixed_revisions
    from besom.store.reading import read_state

    folder = find_folder(place)
    state = read_state(folder)
    if state.trials:
        _warn(place, state.began, mixed_revisions(state))
    return state, folder


def _warn(place: str, last_run: float, about_revisions: str | None) -> None:
    if about_revisions:
        say(f"warning: {about_revisions}")
    if os.path.isfile(place) and os.path.getmtime(place) > last_run:
        say(f"warning: {place} has changed since the last run; `besom run` applies that, and repeats no trial")


def _print_trials(
    listing: Listing, form: str, everything: bool, in_order: bool = False, columns: Mapping[str, str] | None = None
) -> None:
    trials = listing.trials if everything else [trial for trial in listing.trials if not trial.aside]
    if everything and not in_order:
        trials = sorted(trials, key=lambda trial: bool(trial.aside))
    if form == "json":
        print(strict_json(list(map(plain_row, trials))))
    else:
        _print_csv(*flat_table(trials, listing.heading.seed_param, columns))


def _print_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """A file gets the text as it is; a terminal must not be driven by it."""
    if sys.stdout.isatty():
        write_csv(header, rows, text := io.StringIO())
        sys.stdout.write(printable(text.getvalue()))
    else:
        write_csv(header, rows, sys.stdout)


def show_plan(facts: dict[str, Any], lines: list[str], as_json: bool) -> None:
    if not as_json:
        lines = [*lines, *([""] if facts["warnings"] else []), *(f"warning: {text}" for text in facts["warnings"])]
    print(strict_json(facts) if as_json else printable("\n".join(lines)))


def show_detached(folder: SweepFolder) -> None:
    place = shown_path(folder.root)
    print(printable(f"Running in the background.\n  besom status {place}\n  besom cancel {place}"))


def show_status(place: str, as_json: bool) -> None:
    from besom.store.lease import live_holder

    state, folder = _open(place)
    holder = live_holder(folder.journal)
    if not as_json:
        from besom.executors.slurm.job_files import jobs_of

        _printer(state, folder, {}).status(holder, Counter(job.state for job in jobs_of(folder.root).values()))
        return
    facts = {
        "name": state.definition.name,
        "controller": holder and {"host": holder.process.host.partition("/")[0], "pid": holder.process.pid},
        "planned": state.definition.planned,
        "counts": {name: state.counts[name] for name in STATES},
        "set_aside": len(state.trials) - state.counts.total(),
    }
    print(strict_json(facts))


def show_results(
    place: str,
    form: str,
    everything: bool,
    curves: bool,
    columns: Mapping[str, str],
    where: str | None,
    sort: str | None,
) -> None:
    if form != "table" and not (curves or where or sort or columns) and (found := cached_results(find_folder(place))):
        _warn(place, found.listing.heading.began, found.listing.heading.warning)
        _print_trials(found.listing, form, everything)
        return
    from besom.analysis.rows import curve_rows, listing_of
    from besom.cli.selection import Selection

    state, folder = _open(place)
    selection = Selection(state, where, sort)
    if form == "table" and not curves:
        printer = _printer(state, folder, columns)
        printer.counts()
        printer.ranking(ranked=selection.configurations(printer.study.ranked))
        if everything:
            printer.set_aside()
        return
    _check_columns(state, columns)
    if columns and (curves or form == "json"):
        say("warning: --columns has no effect here; it applies to the table, and to CSV without --curves")
    aside = [trial for trial in state.trials.values() if trial.aside and everything]
    chosen = selection.trials([*state.active_trials(), *aside])
    if not curves:
        objectives = {each.name: each.name for each in state.definition.objectives if each.name not in columns}
        kept = {**columns, **objectives} if columns else None
        _print_trials(listing_of(state, folder.root, chosen), form, everything, in_order=True, columns=kept)
    elif form == "json":
        print(strict_json(list(curve_rows(chosen))))
    else:
        _print_csv(["id", "name", "metric", "step", "value"], (row.values() for row in curve_rows(chosen)))


def show_best(place: str, as_json: bool, export: str | None, columns: Mapping[str, str]) -> None:
    state, folder = _open(place)
    if state.trials and not state.definition.objectives:
        remedy = "set minimize or maximize and run it again, which repeats no trial"
        raise InputError(f"the sweep has no objective, so nothing is best; {remedy}", source=place)
    _check_columns(state, columns)
    results = Results(state, folder.root)
    if export is not None:
        target = shown_path(results.export(export))
        assert results.best
        saved = "the checkpoint and hyperparameters.json" if results.best.checkpoint else "hyperparameters.json"
        why = "" if results.best.checkpoint else "; the winner has no checkpoint of the step that earned its score"
        say(f"Wrote {saved} to {target}{why}")
    if as_json:
        print(strict_json(results.winners))
        return
    printer = _printer(state, folder, columns)
    printer.counts()
    printer.winners()
    printer.findings()
    if not printer.study.best:
        printer.line("No configuration has a result yet")


def show_report(place: str, serve: bool, port: int) -> None:
    if serve:
        from besom.dashboard.server import open_server

        with open_server(find_folder(place), port) as server:
            print(f"The report is live at http://localhost:{server.server_port}/ until Ctrl-C", flush=True)
            server.serve_forever()
        return
    from besom.analysis.findings import SweepAnalysis
    from besom.dashboard.page import write_report
    from besom.store.lease import live_holder

    state, folder = _open(place)
    try:
        written = write_report(SweepAnalysis(state), folder.root, running=live_holder(folder.journal) is not None)
    except OSError as error:
        raise InputError(f"the report cannot be written ({error.strerror}); use --serve", source=place) from None
    print(printable(f"Wrote {shown_path(written)}"))
