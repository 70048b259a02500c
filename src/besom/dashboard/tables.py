"""The page's two tables: the winners, and the data behind the table of trials."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from besom.analysis.axes import MAX_MAGNITUDE, format_value, value_at, values_at
from besom.analysis.findings import SweepAnalysis
from besom.analysis.ranking import STANDING_NOTES, Ranked
from besom.analysis.uncertainty import digits_for, show_interval
from besom.common.trees import MISSING, flatten
from besom.dashboard.style import thinned
from besom.state.attempts import log_name
from besom.state.events import Definition
from besom.state.scoring import error_of, scored_metrics, value_of
from besom.state.trials import Configuration, Trial
from besom.store.files import tail

_MAX_TRIALS = 2000
_BEST_TRIALS = 1000
_MAX_URGENT = 200
_URGENT = ("failed", "running")  # the states whose logs a reader wants first
_MAX_PARAMETERS = 30
_MAX_METRICS = 6
_MAX_LOGS = 600
_LOG_LINES = 20
_LOG_BYTES = 2000
_MAX_TEXT_LENGTH = 200


class HtmlTable(NamedTuple):
    """The text of a table. `more` counts the rows that are left out."""

    header: list[str]
    rows: list[list[str]]
    more: int


def ranking_table(analysis: SweepAnalysis, ranked: list[Ranked], limit: int) -> HtmlTable:
    """Return a table of the first `limit` of these configurations, without its empty columns."""
    definition = analysis.definition
    left_out = max(len(ranked) - limit, 0)
    ranked = ranked[:limit]
    columns = [("#", [str(rank) for rank in range(1, len(ranked) + 1)])]
    for index, objective in enumerate(definition.objectives):
        scores = [(each.score.values[index], each.score.spreads[index], each.score.n) for each in ranked]
        bounds = [analysis.noise.interval(each, index) for each in ranked]
        digits = max(map(digits_for, bounds), default=4)
        columns += [
            (objective.name, ["" if math.isnan(value) else format_value(value, digits) for value, _, _ in scores]),
            ("95% interval", list(map(show_interval, bounds))),
            ("sd", ["" if math.isnan(deviation) else f"{deviation:.2g}" for _, deviation, _ in scores]),
        ]
    columns.append(("n", [str(each.score.n) for each in ranked]))
    for path in definition.varying[:_MAX_PARAMETERS]:
        values = (value_at(each.configuration, path) for each in ranked)
        columns.append((path, ["" if value is MISSING else format_value(value)[:_MAX_TEXT_LENGTH] for value in values]))
    columns.append(("", [_remark(analysis, each) for each in ranked]))
    kept = [(header, cells) for header, cells in columns if any(cells)]
    rows = [list(row) for row in zip(*(cells for _, cells in kept), strict=True)]
    return HtmlTable(header=[header for header, _ in kept], rows=rows, more=left_out)


def _remark(analysis: SweepAnalysis, ranked: Ranked) -> str:
    standing = STANDING_NOTES[ranked.score.standing]
    tied = analysis.best and ranked is not analysis.best and analysis.noise.is_tied(ranked, analysis.best)
    return ", ".join(filter(None, (standing, "cannot be told from the best" if tied else "")))


def _cell_value(value: Any) -> Any:
    if isinstance(value, str):
        return value[:_MAX_TEXT_LENGTH]
    if isinstance(value, float) and abs(value) < MAX_MAGNITUDE:
        return float(f"{value:.6g}")
    if value is MISSING or value is None:
        return None
    if type(value) is int and abs(value) < MAX_MAGNITUDE:
        return value
    return format_value(value)[:_MAX_TEXT_LENGTH]


def trial_data(analysis: SweepAnalysis, root: Path | None) -> dict[str, Any]:
    """Return the data from which the page's script builds the table of trials, best first.

    Each row ends in the details that show when it is opened. Parameters that do not vary are given once.

    Args:
        analysis: The sweep.
        root: Its folder, from which the ends of the logs are read, if it has one.
    """
    definition = analysis.definition
    trials = _shown_trials(analysis)
    configurations = [trial.configuration for trial in trials]
    objectives = [each.name for each in definition.objectives]
    paths = definition.varying[:_MAX_PARAMETERS]
    reported = {name: None for trial in trials[:200] for name in trial.metrics}
    metrics = [name for name in reported if name not in objectives][:_MAX_METRICS]
    columns: list[tuple[str, list[Any]]] = [
        ("name", [trial.name for trial in trials]),
        ("state", [trial.state for trial in trials]),
        *((each.name, [value_of(trial, each, definition.score) for trial in trials]) for each in definition.objectives),
        *((path, values_at(configurations, path)) for path in paths),
        *_metric_columns(trials, metrics, definition),
        ("last step" if definition.score == "best" else "step", [trial.step for trial in trials]),
        ("rep", [trial.rep for trial in trials]),
        ("seconds", [round(trial.seconds, 2) for trial in trials]),
        ("id", [trial.id for trial in trials]),
    ]
    constants = _params_without_column(configurations[0], paths) if trials else {}
    details = [_details(trial, definition, paths, constants) for trial in trials]
    if root:
        urgent_first = sorted(range(len(trials)), key=lambda row: trials[row].state not in _URGENT)
        for row in urgent_first[:_MAX_LOGS]:
            details[row]["log"] = _log_tail(root, trials[row]) or "(empty)"
    first_parameter = 2 + len(objectives)  # after the name, the state and the objectives
    cells = [map(_cell_value, values) for _, values in columns]
    return {
        "header": [header for header, _ in columns],
        "rows": list(zip(*cells, details, strict=True)),
        "total": len(analysis.trials),
        "varying": [first_parameter, first_parameter + len(paths)],
        "params": {path: _cell_value(value) for path, value in constants.items()},
    }


def _metric_columns(trials: list[Trial], names: list[str], definition: Definition) -> Iterator[tuple[str, list[Any]]]:
    """The values from the step of each score, or if some trial has none from there, the last ones."""
    scored = [scored_metrics(trial, definition) for trial in trials]
    for name in names:
        if any(name in trial.metrics and name not in own for trial, own in zip(trials, scored, strict=True)):
            yield f"{name} (last)", [trial.metrics.get(name) for trial in trials]
        else:
            yield name, [own.get(name) for own in scored]


def _shown_trials(analysis: SweepAnalysis) -> list[Trial]:
    """All of a small sweep. Of a large one the best, an even sample of the rest, and some that fail or still run."""
    sample = thinned(analysis.ranked, _MAX_TRIALS, head=_BEST_TRIALS)
    trials = [trial for each in sample for trial in each.configuration.reps]
    if len(sample) == len(analysis.ranked):  # with those that no ranked configuration holds, as when it was confirmed
        trials = list(dict.fromkeys([*trials, *analysis.trials]))
    if len(analysis.trials) <= _MAX_TRIALS:
        return trials
    urgent = islice((trial for trial in analysis.trials if trial.state in _URGENT), _MAX_URGENT)
    return list(dict.fromkeys([*thinned(trials, _MAX_TRIALS, head=_BEST_TRIALS), *urgent]))


def _params_without_column(configuration: Configuration, paths: list[str]) -> dict[str, Any]:
    """Its parameters that have no column."""
    flat = flatten(configuration.used_params)
    for path in paths:
        flat.pop(path, None)
    return flat


def _details(trial: Trial, definition: Definition, paths: list[str], constants: dict[str, Any]) -> dict[str, Any]:
    details: dict[str, Any] = {"seed": trial.seed}
    own = _params_without_column(trial.configuration, paths)
    if own != constants:
        differing = (path for path in own | constants if own.get(path) != constants.get(path))
        details["params"] = {path: _cell_value(own.get(path)) for path in differing}
    if trial.state == "failed":
        details["why"] = error_of(trial, definition)
    elif trial.state == "stopped" and trial.stop_event:
        details["why"] = trial.stop_event.reason
    return details


def _log_tail(root: Path, trial: Trial) -> str:
    """Return the end of a trial's log, unless it is a link out of the sweep's folder.

    A folder from someone else may link to any file of the reader's, and the page may be mailed.
    """
    path = f"{root}/{trial.path}/{log_name(trial.launches)}"
    has_text = os.path.isfile(path) and os.path.getsize(path) > 0
    if has_text and os.path.realpath(path).startswith(f"{root}/"):
        return tail(path, _LOG_LINES, _LOG_BYTES)
    return ""
