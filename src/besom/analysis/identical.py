"""Parameters, or seeds, whose values give exactly the same results, and so may never reach the program."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations, islice, pairwise
from typing import Any, NamedTuple

from besom.analysis.advice import Advice
from besom.analysis.axes import format_value, value_at
from besom.analysis.ranking import Ranked
from besom.common.trees import is_number
from besom.common.units import counted
from besom.state.events import Definition
from besom.state.scoring import Standing
from besom.state.trials import Configuration, Trial

_MAX_CONFIGURATIONS = 2000
_MAX_PARAMETERS = 40
_MAX_LEVELS = 30  # of an unordered parameter, whose values are compared in all pairs
_MAX_SHOWN = 3
# Metrics that differ between two runs of the very same work.
_MACHINE_METRIC = re.compile(
    r"time|sec|duration|elapsed|latency|speed|throughput|memory|(^|[\W_])(mem|ms|pid|fps)($|[\W_])", re.I
)


class _Row(NamedTuple):
    """A configuration, in a form that can be compared with others."""

    configuration: Configuration
    levels: dict[str, str]  # the value of each varying parameter, as text
    results: Hashable


def identical_results(planned: Sequence[Ranked], definition: Definition) -> Iterator[Advice]:
    """Advise checking the parameters across whose values all results are exactly the same."""
    paths = definition.varying
    if len(paths) > _MAX_PARAMETERS:
        return
    complete = (each for each, score in planned if score.standing is Standing.COMPLETE and not each.parent)
    configurations = list(islice(complete, _MAX_CONFIGURATIONS))
    if len({_last_scores(each, definition) for each in configurations}) == len(configurations):
        return  # as is usual, and no curve had to be read to see it
    rows = []
    for configuration in configurations:
        reps = sorted(configuration.reps, key=lambda trial: trial.rep)
        results = tuple(_results(trial, definition) for trial in reps)
        if any(results):
            levels = {path: repr(value_at(configuration, path)) for path in paths}
            rows.append(_Row(configuration, levels, results))
    if len({row.results for row in rows}) == len(rows):
        return
    found = list(filter(None, (_check_parameter(rows, path) for path in paths)))
    if found:
        yield from found[:_MAX_SHOWN]
    else:
        yield from _check_parameters_together(rows, paths)


def is_machine_metric(name: str) -> bool:
    """Return whether a metric is named like one that differs between two runs of the very same work."""
    return bool(_MACHINE_METRIC.search(name))


def has_identical_reps(configuration: Configuration, definition: Definition) -> bool:
    """Return whether a configuration has several finished reps, and all reported exactly the same."""
    results = [_results(trial, definition) for trial in configuration.reps if trial.state == "done"]
    return len(results) > 1 and any(results) and len(set(results)) == 1


def identical_reps(planned: Sequence[Ranked], definition: Definition) -> Iterator[Advice]:
    """Advise checking the seed, if it made no difference to any configuration."""
    complete = (each for each, score in planned if score.standing is Standing.COMPLETE and score.n > 1)
    configurations = list(islice(complete, _MAX_CONFIGURATIONS))
    if configurations and all(has_identical_reps(each, definition) for each in configurations):
        count = counted(len(configurations), "configuration")
        yield Advice(
            kind="seed",
            text="Reps are identical, so intervals and comparisons say nothing about noise",
            evidence=f"all seeds gave the same results, to the last digit, in {count}",
            edit="if the program seeds itself, give it besom.trial().seed; if nothing in it is random, remove reps",
        )


def _results(trial: Trial, definition: Definition) -> tuple[Any, ...]:
    """All that it reported, except measurements of the machine that are not objectives."""
    objectives = [objective.name for objective in definition.objectives]
    return tuple(
        (name, trial.curves[name].values.tobytes() if name in trial.curves else repr(trial.metrics[name]))
        for name in sorted(trial.metrics)
        if name in objectives or not _MACHINE_METRIC.search(name)
    )


def _last_scores(configuration: Configuration, definition: Definition) -> tuple[str, ...]:
    reps = sorted(configuration.reps, key=lambda trial: trial.rep)
    names = [objective.name for objective in definition.objectives]
    return tuple(repr(trial.curves[name].last_value) for trial in reps for name in names)


def _groups(rows: list[_Row], free: Sequence[str]) -> list[list[_Row]]:
    """The sets of several rows that differ in nothing but these parameters."""
    groups: dict[tuple[str, ...], list[_Row]] = {}
    for row in rows:
        other_levels = tuple(level for path, level in row.levels.items() if path not in free)
        groups.setdefault(other_levels, []).append(row)
    return [group for group in groups.values() if len(group) > 1]


def _are_all_alike(groups: list[list[_Row]]) -> bool:
    return bool(groups) and all(row.results == group[0].results for group in groups for row in group)


def _check_parameter(rows: list[_Row], path: str) -> Advice | None:
    """Look for values of one parameter that give the same results whenever all else is equal."""
    groups = _groups(rows, [path])
    values = {row.levels[path]: value_at(row.configuration, path) for group in groups for row in group}
    if len(values) > 2 and _are_all_alike(groups):
        return _advice([path], f"its {len(values)} values gave the same results", groups)
    numeric = all(map(is_number, values.values()))
    if numeric and len(values) > 2 and any(path in row.configuration.searched for row in rows):
        return None  # among many close numbers, some tie by chance
    pairs: Iterator[tuple[str, str]]
    if numeric:
        # Numbers that are not neighbours may lie on both sides of an optimum.
        pairs = pairwise(sorted(values, key=lambda level: values[level]))
    else:
        pairs = combinations(islice(values, _MAX_LEVELS), 2)
    by_level = [{row.levels[path]: row for row in group} for group in groups]
    alike = []
    for first, second in pairs:
        both = [[rows_of[first], rows_of[second]] for rows_of in by_level if first in rows_of and second in rows_of]
        if _are_all_alike(both):
            alike.append(
                (f"{format_value(values[first])} and {format_value(values[second])} gave the same results", both)
            )
    is_plateau = numeric and len(alike) > 1  # the numbers that differ show that it arrives
    return _advice([path], *alike[0]) if alike and not is_plateau else None


def _check_parameters_together(rows: list[_Row], paths: list[str]) -> Iterator[Advice]:
    """Look at parameters that never change alone, as those of an axis or of a search."""
    firsts: dict[Hashable, _Row] = {}
    differing: set[str] = set()
    for row in rows:
        first = firsts.setdefault(row.results, row)
        differing.update(path for path in paths if row.levels[path] != first.levels[path])
    free = [path for path in paths if path in differing]
    if not free:
        return
    groups = _groups(rows, free)
    if _are_all_alike(groups):
        yield _advice(free, "configurations that differ only there gave the same results", groups)


def _advice(paths: list[str], what: str, groups: list[list[_Row]]) -> Advice:
    names = ", ".join(paths)
    seeds = len(groups[0][0].configuration.reps)
    on_seeds = f" on all {seeds} seeds" if seeds > 1 else ""
    return Advice(
        kind="identical",
        text=f"Results are identical across values of {names}",
        evidence=f"{what}{on_seeds}, to the last digit, in {counted(sum(map(len, groups)), 'configuration')}",
        edit=f"{'does' if len(paths) == 1 else 'do'} {names} reach the program? Check that it reads what it is given",
    )
