"""Tables of configurations and trials that fit the terminal, and show only what varies."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import count
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from besom.analysis.axes import values_at
from besom.analysis.ranking import STANDING_NOTES, Ranked, is_tied
from besom.analysis.uncertainty import interval, show_interval
from besom.binding.tags import TYPE_KEY
from besom.common.trees import MISSING, is_number
from besom.state.events import Definition
from besom.state.scoring import aggregate, scored_metrics
from besom.state.trials import Configuration, Trial
from besom.terminal.columns import Column, fitted
from besom.terminal.text import short

STYLES = {
    "done": "green",
    "stopped": "dim",
    "diverged": "magenta",
    "failed": "red",
    "running": "cyan",
    "paused": "yellow",
}
TIED = "≈"
_MOST_OTHER_METRICS = 4


def _column(header: str, values: Sequence[Any], *, essential: bool = False) -> Column:
    cells = ["" if value is MISSING else short(value) for value in values]
    one_of_each_type = {type(value): value for value in values}.values()
    numeric = all(is_number(value) or value is MISSING for value in one_of_each_type)
    return Column(short(header), cells, essential=essential, numeric=numeric)


def _headers(paths: Sequence[str]) -> dict[str, str]:
    """The last part of each path, or as many parts as tell it from the others."""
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
    objectives = [objective.name for objective in definition.objectives]
    wanted = chosen or _headers(definition.varying) | {name: name for name in other_metrics}
    columns = []
    for name, header in wanted.items():
        values = values_at(configurations, name)
        if all(value is MISSING for value in values):
            values = [metric(row, name) if name not in objectives else MISSING for row in range(len(values))]
        columns.append(_column(header, values))
    return columns


def _number(value: float) -> Any:
    return MISSING if math.isnan(value) else value


def ranking_table(
    ranked: Sequence[Ranked],
    definition: Definition,
    width: int,
    chosen: Mapping[str, str],
    best: Ranked | None = None,
    places: Sequence[int] = (),
) -> RenderableType:
    """Given the best, it shows intervals, and marks those that cannot be told from it."""
    configurations, scores = [each.configuration for each in ranked], [each.score for each in ranked]

    @cache
    def scored(trial: Trial) -> dict[str, Any]:
        return scored_metrics(trial, definition)

    @cache
    def is_late(name: str) -> bool:
        """Whether a trial has no value of it from the step of its score. Then the whole column shows the last."""
        trials = (trial for each in configurations for trial in each.reps if trial.state != "failed")
        return definition.score == "best" and any(name in t.metrics and name not in scored(t) for t in trials)

    def metric(row: int, name: str) -> Any:
        reps = (t.metrics if is_late(name) else scored(t) for t in configurations[row].reps if t.state != "failed")
        values = [metrics[name] for metrics in reps if name in metrics]
        if len(values) > 1 and all(is_number(value) and math.isfinite(value) for value in values):
            return aggregate(values, definition.aggregate)
        return values[0] if values else MISSING

    reported = {name: None for each in configurations[:50] for trial in each.reps for name in trial.metrics}
    others = [] if definition.objectives else list(reported)[:_MOST_OTHER_METRICS]
    marks = [TIED if best and each is not best and is_tied(each, best, definition) else "" for each in ranked]
    columns = [
        Column("#", [f"{mark}{rank}" for rank, mark in zip(places or count(1), marks, strict=False)], essential=True)
    ]
    for index, objective in enumerate(definition.objectives):
        header = chosen.get(objective.name, objective.name)
        columns.append(_column(header, [_number(score.values[index]) for score in scores], essential=True))
        spreads = [score.spreads[index] for score in scores]
        columns.append(Column("± sd", ["" if math.isnan(each) else f"{each:.2g}" for each in spreads], essential=True))
    if any(len(each.reps) > 1 for each in configurations):
        columns.append(_column("n", [score.n for score in scores], essential=True))
    marked = {name: f"{header} (last)" if is_late(name) else header for name, header in chosen.items()}
    columns += _value_columns(configurations, definition, marked, metric, others)
    if best and len(definition.objectives) == 1:
        bounds = [interval(score.values[0], score.spreads[0], score.n, definition.aggregate) for score in scores]
        columns.append(Column("95% interval", list(map(show_interval, bounds)), spare=True))
    notes = [STANDING_NOTES[score.standing] for score in scores]
    columns.append(Column("state", notes, essential=True, numeric=False))
    table = fitted(columns, width, [STYLES.get(note, "") for note in notes])
    return Group(table, Text(f"{TIED} cannot be told from the best", "dim")) if any(marks) else table


def trials_table(
    trials: Sequence[Trial], definition: Definition, width: int, chosen: Mapping[str, str]
) -> RenderableType:
    def metric(row: int, name: str) -> Any:
        return trials[row].metrics.get(name, MISSING)

    reported = {name: None for trial in trials for name in trial.metrics}
    others = [] if definition.objectives else list(reported)[:_MOST_OTHER_METRICS]
    columns = [
        Column("trial", [trial.id for trial in trials], essential=True, numeric=False),
        Column("state", [trial.state for trial in trials], essential=True, numeric=False),
        _column("step", [MISSING if trial.step is None else trial.step for trial in trials], essential=True),
    ]
    for objective in definition.objectives:
        values = [metric(row, objective.name) for row in range(len(trials))]
        columns.append(_column(chosen.get(objective.name, objective.name), values, essential=True))
    if any(len(trial.configuration.trials) > 1 for trial in trials):
        columns.append(_column("rep", [trial.rep for trial in trials]))
    columns += _value_columns([trial.configuration for trial in trials], definition, chosen, metric, others)
    return fitted(columns, width, [STYLES.get(trial.state, "") for trial in trials])
