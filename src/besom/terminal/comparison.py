"""The configurations of several sweeps in one table."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from besom.analysis.aggregated_metrics import AggregatedMetrics
from besom.analysis.axes import values_at
from besom.analysis.ranking import Ranked, standing_note
from besom.common.trees import MISSING, flatten
from besom.common.units import tidy
from besom.state.scoring import Standing, objective_rule, rank_key
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration, Trial
from besom.terminal.columns import Column, fitted
from besom.terminal.tables import STATE_STYLES, column_of, short_headers
from besom.terminal.text import counts_text, printable, short_text


def print_comparison(
    sweeps: Mapping[str, tuple[SweepState, list[Ranked]]],
    select: Callable[[Sequence[Ranked]], list[Ranked]],
    chosen: Mapping[str, str],
) -> None:
    """Print one table of several sweeps. They are ranked together only if they score by the same rule.

    Args:
        sweeps: Each sweep and its ranking, by its label.
        select: Filters and orders the rows.
        chosen: The parameters and metrics to show, with their headers. If it is empty, those that vary are shown.
    """
    console = Console(force_jupyter=False, highlight=False)
    definitions = {label: state.definition for label, (state, _) in sweeps.items()}
    label_of = {each.configuration: label for label, (_, ranked) in sweeps.items() for each in ranked}
    rows = [each for _, ranked in sweeps.values() for each in ranked]
    rules = {objective_rule(definition) for definition in definitions.values()}
    first = next(iter(definitions.values()))
    is_ranked_together = len(rules) == 1 and bool(first.objectives)
    differ_in_length = len({_length_of(state) for state, _ in sweeps.values()} - {None}) > 1
    for label, (state, _) in sweeps.items():
        rule = f"; its objective is {objective_rule(state.definition)}" if len(rules) > 1 else ""
        console.print(Text(printable(f"{label}: {counts_text(state.counts)}{rule}")))
    if is_ranked_together:

        def order(each: Ranked) -> tuple[float, ...]:
            standing, *losses = rank_key(each.score, first)
            return max(standing, Standing.COMPLETE), *losses  # being confirmed wins no sweep a place

        rows.sort(key=order)
        places = {each.configuration: place for place, each in enumerate(rows, 1)}
        title = f"Ranked by {rules.pop()}"
        if differ_in_length:
            title += "\nThe sweeps were not trained equally long; see the step of each result"
    else:
        places = {each.configuration: place for _, ranked in sweeps.values() for place, each in enumerate(ranked, 1)}
        title = "Ranked within each sweep, since they do not score alike" if len(rules) > 1 else "Configurations"
    rows = select(rows)
    if not rows:
        return

    configurations = [each.configuration for each in rows]
    labels = [label_of[each] for each in configurations]
    columns = [
        Column("#", [str(places[each]) for each in configurations], essential=True),
        Column("sweep", list(map(short_text, labels)), essential=True, numeric=False, whole=True),
    ]
    names = {label: [each.name for each in definition.objectives] for label, definition in definitions.items()}
    objectives = list({name: None for own in names.values() for name in own})
    for name in objectives:
        values = [
            dict(zip(names[label], each.score.values, strict=True)) for label, each in zip(labels, rows, strict=True)
        ]
        spreads = [
            dict(zip(names[label], each.score.spreads, strict=True)) for label, each in zip(labels, rows, strict=True)
        ]
        columns.append(column_of(chosen.get(name, name), [_number(each, name) for each in values], essential=True))
        shown = ["" if (spread := _number(each, name)) is MISSING else f"{spread:.2g}" for each in spreads]
        columns.append(Column("± sd", shown, essential=True))
    if any(len(each.reps) > 1 for each in configurations):
        columns.append(column_of("n", [each.score.n for each in rows], essential=True))
    if differ_in_length:
        steps = [_furthest_step(each.reps) for each in configurations]
        columns.append(column_of("step", [MISSING if step is None else tidy(step) for step in steps], essential=True))

    metrics = {label: AggregatedMetrics(configurations, definition) for label, definition in definitions.items()}
    wanted = chosen or short_headers(_differing_paths(list(label_of)))
    if not (chosen or objectives):
        reported = {name: name for each in configurations for trial in each.reps for name in trial.metrics}
        wanted = {**wanted, **reported}
    for name, header in wanted.items():
        cells = values_at(configurations, name)
        if all(value is MISSING for value in cells) and name not in objectives:
            cells = [metrics[label].value(row, name) for row, label in enumerate(labels)]
        columns.append(column_of(header, cells))
    notes = [standing_note(each.score) for each in rows]
    columns.append(Column("state", notes, essential=True, numeric=False))
    console.print(Text(printable(f"\n{title}"), "bold"))
    console.print(fitted(columns, console.width, [STATE_STYLES.get(note, "") for note in notes]), crop=False)


def _length_of(state: SweepState) -> float | None:
    return _furthest_step([trial for trial in state.active_trials() if trial.state == "done"])


def _furthest_step(trials: Sequence[Trial]) -> float | None:
    return max((trial.step for trial in trials if trial.step is not None), default=None)


def _number(values: Mapping[str, float], name: str) -> Any:
    value = values.get(name, math.nan)
    return MISSING if math.isnan(value) else value


def _differing_paths(configurations: Sequence[Configuration]) -> list[str]:
    """Return the parameters that are not the same throughout, which includes those that differ only between sweeps."""
    flat = [flatten(each.used_params) for each in configurations]
    paths = {path: None for params in flat for path in params}
    return [path for path in paths if any(params.get(path, MISSING) != flat[0].get(path, MISSING) for params in flat)]
