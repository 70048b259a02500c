"""The output of the commands that only read. JSON and CSV go to standard output alone."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from besom.analysis.listing import Listing, TrialResult, plain_row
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

    check_columns([state], columns)
    return Printer(state, folder, columns)


def check_columns(states: Sequence[SweepState], columns: Mapping[str, str]) -> None:
    """Raise an InputError for a column that none of the sweeps has."""
    if not (columns and any(state.trials for state in states)):
        return
    known: dict[str, None] = {}
    for state in states:
        known |= {name: None for each in state.configurations for name in (*flatten(each.params_to_repeat), *each.cell)}
        known |= {name: None for trial in state.trials.values() for name in trial.metrics}
    for name in columns:
        if name not in known:
            raise InputError(f"{name!r} is neither a parameter nor a metric; {suggest(name, known)}", "--columns")


def read_sweep(location: str) -> tuple[SweepState, SweepFolder]:
    """Read the sweep that a folder or a sweep file stands for, and warn if its results may mislead."""
    from besom.analysis.ranking import ranking_warning
    from besom.store.reading import read_state

    folder = find_folder(location)
    state = read_state(folder)
    if state.trials:
        _warn(location, state.began, ranking_warning(state))
    return state, folder


def _warn(location: str, last_run: float, about_ranking: str | None) -> None:
    if about_ranking:
        say(f"warning: {about_ranking}")
    if os.path.isfile(location) and os.path.getmtime(location) > last_run:
        say(f"warning: {location} has changed since the last run; `besom run` applies that, and repeats no trial")


def _print_trials(
    listing: Listing, trials: Sequence[TrialResult], output_format: str, columns: Mapping[str, str] | None = None
) -> None:
    if output_format == "json":
        print(strict_json(list(map(plain_row, trials))))
    else:
        header, rows = flat_table(trials, listing.heading.seed_param, columns)
        print_csv(header, rows)


def _print_cached_trials(location: str, output_format: str, include_aside: bool) -> bool:
    """Print the trials from results.cache, and return whether it could be used."""
    cached = cached_results(find_folder(location))
    if not cached:
        return False
    listing = cached.listing
    _warn(location, listing.heading.began, listing.heading.warning)
    trials = [trial for trial in listing.trials if not trial.aside]
    if include_aside:
        trials += [trial for trial in listing.trials if trial.aside]
    _print_trials(listing, trials, output_format)
    return True


def print_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """A file gets the text as it is; a terminal must not be driven by it."""
    if sys.stdout.isatty():
        text = io.StringIO()
        write_csv(header, rows, text)
        sys.stdout.write(printable(text.getvalue()))
    else:
        write_csv(header, rows, sys.stdout)


def show_plan(facts: dict[str, Any], lines: list[str], as_json: bool) -> None:
    """Print a plan: its facts as JSON, or its lines and then its warnings."""
    if as_json:
        print(strict_json(facts))
        return
    if facts["warnings"]:
        lines = [*lines, "", *(f"warning: {text}" for text in facts["warnings"])]
    print(printable("\n".join(lines)))


def show_detached(folder: SweepFolder) -> None:
    """Print the commands that follow and stop a sweep that has gone to the background."""
    location = shown_path(folder.root)
    print(printable(f"Running in the background.\n  besom status {location}\n  besom cancel {location}"))


def show_status(location: str, as_json: bool) -> None:
    """Print how far a sweep is. `location` is its folder, or its file."""
    from besom.store.disk_usage import disk_usage
    from besom.store.lease import live_holder

    state, folder = read_sweep(location)
    holder = live_holder(folder.journal)
    usage = disk_usage(folder.root)
    if not as_json:
        from besom.executors.registry import queue_statuses

        _printer(state, folder, {}).status(holder, queue_statuses(folder.root), usage)
        return
    controller = None
    if holder:
        controller = {"host": holder.process.host.partition("/")[0], "pid": holder.process.pid}
    facts = {
        "name": state.definition.name,
        "controller": controller,
        "planned": state.definition.planned,
        "counts": {name: state.counts[name] for name in STATES},
        "set_aside": len(state.trials) - state.counts.total(),
        "bytes": usage.size,
        "bytes_exact": usage.is_exact,
    }
    print(strict_json(facts))


def show_results(
    location: str,
    output_format: str,
    include_aside: bool,
    curves: bool,
    columns: Mapping[str, str],
    where: str | None,
    sort: str | None,
) -> None:
    """Print the ranking, the trials or their curves.

    Args:
        location: The sweep's folder, or its file.
        output_format: "table", "csv" or "json".
        include_aside: Whether to include the trials that edits have set aside.
        curves: Whether to print a row for each reported number.
        columns: The parameters and metrics to show, with their headers.
        where: An expression that the rows must satisfy.
        sort: The name to order by, after a minus sign for descending order.
    """
    is_plain_export = output_format != "table" and not (curves or where or sort or columns)
    if is_plain_export and _print_cached_trials(location, output_format, include_aside):
        return
    from besom.analysis.rows import curve_rows, listing_of
    from besom.cli.selection import Selection

    state, folder = read_sweep(location)
    selection = Selection([state], where, sort)
    if output_format == "table" and not curves:
        printer = _printer(state, folder, columns)
        printer.counts()
        printer.ranking(ranked=selection.configurations(printer.analysis.ranked))
        if include_aside:
            printer.set_aside()
        return
    check_columns([state], columns)
    if columns and (curves or output_format == "json"):
        say("warning: --columns has no effect here; it applies to the table, and to CSV without --curves")
    aside = [trial for trial in state.trials.values() if trial.aside and include_aside]
    chosen = selection.trials([*state.active_trials(), *aside])
    if not curves:
        objectives = {each.name: each.name for each in state.definition.objectives if each.name not in columns}
        kept = {**columns, **objectives} if columns else None
        listing = listing_of(state, folder.root, chosen)
        _print_trials(listing, listing.trials, output_format, columns=kept)
    elif output_format == "json":
        print(strict_json(list(curve_rows(chosen))))
    else:
        print_csv(["id", "name", "metric", "step", "value"], (row.values() for row in curve_rows(chosen)))


def show_best(location: str, as_json: bool, export: str | None, columns: Mapping[str, str]) -> None:
    """Print the winners and the findings.

    Args:
        location: The sweep's folder, or its file.
        as_json: Whether to print only the winners, as JSON.
        export: A folder to which to copy the best checkpoint first.
        columns: The parameters and metrics to show, with their headers.
    """
    state, folder = read_sweep(location)
    if state.trials and not state.definition.objectives:
        remedy = "set minimize or maximize and run it again, which repeats no trial"
        raise InputError(f"the sweep has no objective, so nothing is best; {remedy}", source=location)
    check_columns([state], columns)
    results = Results(state, folder.root)
    if export is not None:
        target = shown_path(results.export(export))
        assert results.best
        if results.best.checkpoint:
            say(f"Wrote the checkpoint and hyperparameters.json to {target}")
        else:
            why = "the winner has no checkpoint of the step that earned its score"
            say(f"Wrote hyperparameters.json to {target}; {why}")
    if as_json:
        from besom.analysis.feasibility import describe_miss, nearest_misses

        for nearest in nearest_misses(results._analysis.ranked, state.definition):
            say(f"warning: {describe_miss(nearest, state.definition)}")
        print(strict_json(results.winners))
        return
    printer = _printer(state, folder, columns)
    printer.counts()
    printer.winners()
    printer.findings()
    if not (printer.analysis.best or printer.analysis.scored):
        printer.line("No configuration has a result yet")
