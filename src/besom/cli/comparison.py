"""`besom results DIR DIR ...`: several sweeps in one table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from besom.analysis.listing import TrialResult, plain_row
from besom.analysis.ranking import ranking
from besom.analysis.rows import curve_rows, listing_of
from besom.analysis.tabular import strict_json
from besom.api.overview import joint_table, sweep_labels
from besom.cli.output import check_columns, print_csv, read_sweep
from besom.cli.selection import Selection
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.store.folder import SweepFolder
from besom.terminal.comparison import print_comparison
from besom.terminal.text import say


class _Sweep(NamedTuple):
    label: str
    state: SweepState
    folder: SweepFolder


def show_comparison(
    locations: Sequence[str],
    output_format: str,
    include_aside: bool,
    curves: bool,
    columns: Mapping[str, str],
    where: str | None,
    sort: str | None,
) -> None:
    """Print the rankings, the trials or the curves of several sweeps. The arguments are as for `show_results`."""
    states, folders = zip(*map(read_sweep, locations), strict=True)
    sweeps = list(map(_Sweep, sweep_labels(folders), states, folders))
    check_columns(states, columns)
    selection = Selection(states, where, sort)
    if output_format == "table" and not curves:
        if include_aside:
            say("warning: --all has no effect on the table of several sweeps; add --format csv")
        labelled = {sweep.label: (sweep.state, ranking(sweep.state)) for sweep in sweeps}
        print_comparison(labelled, selection.configurations, columns)
        return
    if columns and (curves or output_format == "json"):
        say("warning: --columns has no effect here; it applies to the table, and to CSV without --curves")
    owners: dict[Trial, _Sweep] = {}
    for sweep in sweeps:
        aside = [trial for trial in sweep.state.trials.values() if trial.aside and include_aside]
        owners |= dict.fromkeys([*sweep.state.active_trials(), *aside], sweep)
    chosen = selection.trials(list(owners))
    if curves:
        points = [{"sweep": owners[trial].label, **row} for trial in chosen for row in curve_rows([trial])]
        if output_format == "json":
            print(strict_json(points))
        else:
            print_csv(["sweep", "id", "name", "metric", "step", "value"], (point.values() for point in points))
        return
    records: dict[Trial, TrialResult] = {}
    for sweep in sweeps:
        own = [trial for trial in chosen if owners[trial] is sweep]
        records |= dict(zip(own, listing_of(sweep.state, sweep.folder.root, own).trials, strict=True))
    rows = [(owners[trial].label, records[trial]) for trial in chosen]
    if output_format == "json":
        print(strict_json([{"sweep": label, **plain_row(record)} for label, record in rows]))
        return
    objectives = {each.name: each.name for state in states for each in state.definition.objectives}
    kept = {**columns, **{name: name for name in objectives if name not in columns}} if columns else None
    print_csv(*joint_table(rows, kept))
