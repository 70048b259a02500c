"""The page's two tables: the winners, and the data behind the table of trials."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from besom.analysis.axes import HUGE, label, value_at, values_at
from besom.analysis.findings import SweepAnalysis
from besom.analysis.ranking import STANDING_NOTES, Ranked, is_tied
from besom.analysis.uncertainty import digits_for, interval, show_interval
from besom.common.trees import MISSING, flatten
from besom.dashboard.style import thinned
from besom.state.attempts import log_name
from besom.state.events import Definition
from besom.state.scoring import error_of, scored_metrics, value_of
from besom.state.trials import Configuration, Trial
from besom.store.files import tail

_MOST_TRIALS, _BEST_TRIALS = 2000, 1000
_MOST_URGENT = 200
_URGENT = ("failed", "running")  # the states whose logs a reader wants first
_MOST_PARAMETERS, _MOST_METRICS = 30, 6
_MOST_LOGS, _LOG_LINES, _LOG_BYTES = 600, 20, 2000
_LONGEST_TEXT = 200


class HtmlTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    more: int  # rows that are left out


def ranking_table(study: SweepAnalysis, ranked: list[Ranked], most: int) -> HtmlTable:
    definition, ranked, more = study.definition, ranked[:most], max(len(ranked) - most, 0)
    columns = [("#", [str(rank) for rank in range(1, len(ranked) + 1)])]
    for index, objective in enumerate(definition.objectives):
        scores = [(each.score.values[index], each.score.spreads[index], each.score.n) for each in ranked]
        bounds = [interval(*score, definition.aggregate) for score in scores]
        digits = max(map(digits_for, bounds), default=4)
        columns += [
            (objective.name, ["" if math.isnan(value) else label(value, digits) for value, _, _ in scores]),
            ("95% interval", list(map(show_interval, bounds))),
            ("sd", ["" if math.isnan(deviation) else f"{deviation:.2g}" for _, deviation, _ in scores]),
        ]
    columns.append(("n", [str(each.score.n) for each in ranked]))
    for path in definition.varying[:_MOST_PARAMETERS]:
        values = (value_at(each.configuration, path) for each in ranked)
        columns.append((path, ["" if value is MISSING else label(value)[:_LONGEST_TEXT] for value in values]))
    columns.append(("", [_remark(study, each) for each in ranked]))
    kept = [(header, cells) for header, cells in columns if any(cells)]
    return HtmlTable(
        [header for header, _ in kept], list(map(list, zip(*(cells for _, cells in kept), strict=True))), more
    )


def _remark(study: SweepAnalysis, ranked: Ranked) -> str:
    standing = STANDING_NOTES[ranked.score.standing]
    tied = study.best and ranked is not study.best and is_tied(ranked, study.best, study.definition)
    return ", ".join(filter(None, (standing, "cannot be told from the best" if tied else "")))


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return value[:_LONGEST_TEXT]
    if isinstance(value, float) and abs(value) < HUGE:
        return float(f"{value:.6g}")
    if value is MISSING or value is None:
        return None
    return value if type(value) is int and abs(value) < HUGE else label(value)[:_LONGEST_TEXT]


def trial_data(study: SweepAnalysis, root: Path | None) -> dict[str, Any]:
    """Best first. Parameters that do not vary are given once."""
    definition, trials = study.definition, _shown_trials(study)
    configurations = [trial.configuration for trial in trials]
    objectives, paths = [each.name for each in definition.objectives], definition.varying[:_MOST_PARAMETERS]
    reported = {name: None for trial in trials[:200] for name in trial.metrics}
    metrics = [name for name in reported if name not in objectives][:_MOST_METRICS]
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
    constants = _unlisted(configurations[0], paths) if trials else {}
    details = [_details(trial, definition, paths, constants) for trial in trials]
    if root:
        urgent_first = sorted(range(len(trials)), key=lambda row: trials[row].state not in _URGENT)
        for row in urgent_first[:_MOST_LOGS]:
            details[row]["log"] = _log(root, trials[row]) or "(empty)"
    first = 2 + len(objectives)
    return {
        "header": [header for header, _ in columns],
        "rows": list(zip(*(map(_cell, values) for _, values in columns), details, strict=True)),
        "total": len(study.trials),
        "varying": [first, first + len(paths)],
        "params": {path: _cell(value) for path, value in constants.items()},
    }


def _metric_columns(trials: list[Trial], names: list[str], definition: Definition) -> Iterator[tuple[str, list[Any]]]:
    """The values from the step of each score, or if some trial has none from there, the last ones."""
    scored = [scored_metrics(trial, definition) for trial in trials]
    for name in names:
        if any(name in trial.metrics and name not in own for trial, own in zip(trials, scored, strict=True)):
            yield f"{name} (last)", [trial.metrics.get(name) for trial in trials]
        else:
            yield name, [own.get(name) for own in scored]


def _shown_trials(study: SweepAnalysis) -> list[Trial]:
    """All of a small sweep. Of a large one the best, an even sample of the rest, and some that fail or still run."""
    sample = thinned(study.ranked, _MOST_TRIALS, head=_BEST_TRIALS)
    trials = [trial for each in sample for trial in each.configuration.reps]
    if len(sample) == len(study.ranked):  # with those that no ranked configuration holds, as when it was confirmed
        trials = list(dict.fromkeys([*trials, *study.trials]))
    if len(study.trials) <= _MOST_TRIALS:
        return trials
    urgent = islice((trial for trial in study.trials if trial.state in _URGENT), _MOST_URGENT)
    return list(dict.fromkeys([*thinned(trials, _MOST_TRIALS, head=_BEST_TRIALS), *urgent]))


def _unlisted(configuration: Configuration, paths: list[str]) -> dict[str, Any]:
    """Its parameters that have no column."""
    flat = flatten(configuration.params)
    for path in paths:
        flat.pop(path, None)
    return flat


def _details(trial: Trial, definition: Definition, paths: list[str], constants: dict[str, Any]) -> dict[str, Any]:
    details: dict[str, Any] = {"seed": trial.seed}
    if (own := _unlisted(trial.configuration, paths)) != constants:
        differing = (path for path in own | constants if own.get(path) != constants.get(path))
        details["params"] = {path: _cell(own.get(path)) for path in differing}
    if trial.state == "failed":
        details["why"] = error_of(trial, definition)
    elif trial.state == "stopped" and trial.configuration.stop:
        details["why"] = trial.configuration.stop.reason
    return details


def _log(root: Path, trial: Trial) -> str:
    """A folder from someone else may link to any file of the reader's, and the page may be mailed."""
    path = f"{root}/{trial.path}/{log_name(trial.launches)}"
    has_text = os.path.isfile(path) and os.path.getsize(path) > 0
    return tail(path, _LOG_LINES, _LOG_BYTES) if has_text and os.path.realpath(path).startswith(f"{root}/") else ""
