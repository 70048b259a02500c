"""Tables of configurations and trials that fit the terminal, and show only what varies."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from besom.analysis.aggregated_metrics import AggregatedMetrics
from besom.analysis.axes import values_at
from besom.analysis.noise import NoiseModel
from besom.analysis.ranking import Ranked, standing_note
from besom.analysis.uncertainty import show_interval
from besom.binding.tags import TYPE_KEY
from besom.common.trees import MISSING, is_number
from besom.state.events import Definition
from besom.state.measures import SECONDS
from besom.state.trials import Configuration, Trial
from besom.terminal.columns import Column, fitted
from besom.terminal.text import short_text

STATE_STYLES = {
    "done": "green",
    "stopped": "dim",
    "diverged": "magenta",
    "failed": "red",
    "running": "cyan",
    "paused": "yellow",
    "infeasible": "dim",
}
_TIED_MARK = "≈"
_MAX_OTHER_METRICS = 4


def column_of(header: str, values: Sequence[Any], *, essential: bool = False) -> Column:
    """Return a column of values, which is aligned to the right if they are all numbers."""
    cells = ["" if value is MISSING else short_text(value) for value in values]
    one_of_each_type = {type(value): value for value in values}.values()
    numeric = all(is_number(value) or value is MISSING for value in one_of_each_type)
    return Column(short_text(header), cells, essential=essential, numeric=numeric)


def short_headers(paths: Sequence[str]) -> dict[str, str]:
    """Return a header for each path: its last part, or as many parts as tell it from the others."""
    parts = {path: path.removesuffix("." + TYPE_KEY).split(".") for path in paths}
    headers: dict[str, str] = {}
    for length in range(1, max(map(len, parts.values()), default=0) + 1):
        tails = {path: ".".join(own[-length:]) for path, own in parts.items()}
        uses = Counter(tails.values())
        headers |= {path: tail for path, tail in tails.items() if uses[tail] == 1 and path not in headers}
    return {path: headers.get(path, path) for path in paths}


def _value_columns(
    configurations: Sequence[Configuration],
    definition: Definition,
    chosen: Mapping[str, str],
    metric: Callable[[int, str], Any],
    other_metrics: Sequence[str],
) -> list[Column]:
    """Return the columns of the chosen names, or else of the varying parameters and `other_metrics`.

    A name that is no parameter is a metric, whose value for a row comes from `metric(row, name)`.
    """
    objectives = [objective.name for objective in definition.objectives]
    wanted = chosen or (short_headers(definition.varying) | {name: name for name in other_metrics})
    columns = []
    for name, header in wanted.items():
        values = values_at(configurations, name)
        if all(value is MISSING for value in values):
            values = [metric(row, name) if name not in objectives else MISSING for row in range(len(values))]
        columns.append(column_of(header, values))
    return columns


def _missing_if_nan(value: float) -> Any:
    return MISSING if math.isnan(value) else value


def ranking_table(
    ranked: Sequence[Ranked],
    definition: Definition,
    width: int,
    chosen: Mapping[str, str],
    best: Ranked | None = None,
    noise: NoiseModel | None = None,
    places: Sequence[int] = (),
) -> RenderableType:
    """Return a table with a row for each configuration.

    Args:
        ranked: The configurations, in the order to show.
        definition: The sweep.
        width: The terminal's width.
        chosen: The parameters and metrics to show, with their headers. If it is empty, those that vary are shown.
        best: The sweep's best.
        noise: With this and `best`, the table shows intervals, and marks the rows that cannot be told from the best.
        places: The rank of each row. By default they count from 1.
    """
    configurations = [each.configuration for each in ranked]
    scores = [each.score for each in ranked]
    metrics = AggregatedMetrics(configurations, definition)
    reported = {name: None for each in configurations[:50] for trial in each.reps for name in trial.metrics}
    others = [] if definition.objectives else list(reported)[:_MAX_OTHER_METRICS]
    marks = [_TIED_MARK if best and noise and each is not best and noise.is_tied(each, best) else "" for each in ranked]
    ranks = [f"{mark}{rank}" for rank, mark in zip(places or count(1), marks, strict=False)]
    columns = [Column("#", ranks, essential=True)]
    for index, objective in enumerate(definition.objectives):
        header = chosen.get(objective.name, objective.name)
        columns.append(column_of(header, [_missing_if_nan(score.values[index]) for score in scores], essential=True))
        spreads = [score.spreads[index] for score in scores]
        columns.append(Column("± sd", ["" if math.isnan(each) else f"{each:.2g}" for each in spreads], essential=True))
    if any(len(each.reps) > 1 for each in configurations):
        columns.append(column_of("n", [score.n for score in scores], essential=True))
    shown = {*chosen, *(objective.name for objective in definition.objectives)}
    for name, index in {bound.metric: index for index, bound in enumerate(definition.require)}.items():
        if name not in shown or name == SECONDS:
            values = [MISSING if score.bounded[index] is None else score.bounded[index] for score in scores]
            columns.append(column_of(name, values, essential=True))
    headers = {name: f"{header} (last)" if metrics.shows_last(name) else header for name, header in chosen.items()}
    columns += _value_columns(configurations, definition, headers, metrics.value, others)
    if best and noise and len(definition.objectives) == 1:
        bounds = map(noise.interval, ranked)
        columns.append(Column("95% interval", list(map(show_interval, bounds)), spare=True))
    notes = [standing_note(score) for score in scores]
    columns.append(Column("state", notes, essential=True, numeric=False))
    table = fitted(columns, width, [STATE_STYLES.get(note, "") for note in notes])
    return Group(table, Text(f"{_TIED_MARK} cannot be told from the best", "dim")) if any(marks) else table


def trials_table(
    trials: Sequence[Trial], definition: Definition, width: int, chosen: Mapping[str, str]
) -> RenderableType:
    """Return a table with a row for each trial and its latest metrics. The arguments are as for `ranking_table`."""

    def metric(row: int, name: str) -> Any:
        return trials[row].metrics.get(name, MISSING)

    reported = {name: None for trial in trials for name in trial.metrics}
    others = [] if definition.objectives else list(reported)[:_MAX_OTHER_METRICS]
    columns = [
        Column("trial", [trial.id for trial in trials], essential=True, numeric=False),
        Column("state", [trial.state for trial in trials], essential=True, numeric=False),
        column_of("step", [MISSING if trial.step is None else trial.step for trial in trials], essential=True),
    ]
    for objective in definition.objectives:
        values = [metric(row, objective.name) for row in range(len(trials))]
        columns.append(column_of(chosen.get(objective.name, objective.name), values, essential=True))
    if any(len(trial.configuration.trials) > 1 for trial in trials):
        columns.append(column_of("rep", [trial.rep for trial in trials]))
    columns += _value_columns([trial.configuration for trial in trials], definition, chosen, metric, others)
    return fitted(columns, width, [STATE_STYLES.get(trial.state, "") for trial in trials])
