"""Figures of how the sweep went: progress, curves, lineage and workers."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from operator import itemgetter

from besom.analysis.axes import value_at
from besom.analysis.findings import SweepAnalysis
from besom.analysis.ranking import Ranked, best_rep, has_result
from besom.common.trees import MISSING
from besom.dashboard import style
from besom.dashboard.series import series_by_cell
from besom.dashboard.style import Figure, Trace, plain, rounded, thinned
from besom.state.attempts import Objective
from besom.state.scoring import Standing
from besom.state.trials import Configuration, Trial

_MOST_CURVES, _MOST_POINTS = 300, 60
_HIGHLIGHTED = 3
_MOST_MEMBERS, _MOST_SPANS, _MOST_RECORDS, _MOST_SCHEDULES = 4000, 2000, 500, 12
_ENDINGS = [
    ("stopped", "x-thin", style.COLOURS[4]),
    ("failed", "triangle-down", style.COLOURS[3]),
    ("diverged", "triangle-up", style.COLOURS[3]),
]
_UNITS = [("hours", 3600), ("minutes", 60), ("seconds", 1)]

Line = tuple[list[float | None], list[float | None]]


def _time_unit(seconds: float) -> tuple[str, int]:
    return next((unit for unit in _UNITS if seconds >= 3 * unit[1]), _UNITS[-1])


def progress(study: SweepAnalysis) -> Iterator[Figure]:
    if len(study.complete) < 3:
        return
    objective, (ends, spent) = study.definition.objectives[0], _compute_spent(study.trials)
    unit, size = _time_unit(spent[-1])
    complete = [each for each in study.planned if each.score.standing <= Standing.PARTIAL]
    groups = series_by_cell(study, complete) if any(axis.searched for axis in study.axes) else {"": complete}
    data: list[Trace] = []
    for index, (name, members) in enumerate(groups.items()):
        if not members:
            continue
        records = [(spent[bisect_right(ends, end)], value) for end, value in _records(members, objective)]
        steps = thinned([*records, (spent[-1], records[-1][1])], _MOST_RECORDS)
        marker = style.marked(index) | {"size": [6] * (len(steps) - 1) + [0], "line": {"width": 0}, "opacity": 1}
        data.append(
            {
                "x": rounded(seconds / size for seconds, _ in steps),
                "y": rounded(value for _, value in steps),
                "name": plain(name),
                "line": {"shape": "hv", "color": marker["color"], "width": 2},
                "marker": marker,
                "mode": "lines+markers",
            }
        )
    heights = style.value_scale(f"best {objective.name}", (y for trace in data for y in trace["y"]))
    layout = {
        "xaxis": style.scale(f"compute (trial-{unit})") | {"rangemode": "tozero"},
        "yaxis": heights,
        "showlegend": len(data) > 1,
    }
    yield Figure("progress", "Best so far", data, layout)


def _compute_spent(trials: list[Trial]) -> tuple[list[float], list[float]]:
    """When attempts ended, in order; and the seconds that the first none, one, two and so on of them took."""
    spans = sorted((span for trial in trials for span in trial.spans), key=itemgetter(1))
    return [end for _, end in spans], [0.0, *accumulate([end - start for start, end in spans])]


def _records(results: list[Ranked], objective: Objective) -> Iterator[tuple[float, float]]:
    """When each result that beat all earlier ones came, and its score."""
    ends, values = [_ended(each.configuration) for each in results], [each.score.values[0] for each in results]
    sign, least = objective.loss(1), math.inf
    for place in sorted(range(len(ends)), key=ends.__getitem__):
        if sign * values[place] < least:
            least = sign * values[place]
            yield ends[place], values[place]


def _ended(configuration: Configuration) -> float:
    latest = 0.0
    for trial in configuration.trials:
        if trial.end and trial.end.time > latest and not trial.rep_aside:
            latest = trial.end.time
    return latest


def curves(study: SweepAnalysis) -> Iterator[Figure]:
    if not study.curved:
        return
    trials = [trial for each in study.ranked for trial in each.configuration.reps]
    objectives = [objective.name for objective in study.definition.objectives]
    others = {name: None for trial in trials[:50] for name in trial.curves}
    highlighted = filter(has_result, study.ranked[:_HIGHLIGHTED] if objectives else [])
    leaders = [best_rep(each.configuration, study.definition) for each in highlighted]
    for name in objectives or list(others)[:4]:
        if name in study.curved:
            reporting = [trial for trial in trials if name in trial.curves]
            yield _curves(study, name, reporting, [trial for trial in leaders if _has_line(trial, name)])


def _has_line(trial: Trial, name: str) -> bool:
    return name in trial.curves and (len(trial.curves[name].steps) > 1 or bool(trial.parent))


def _points(study: SweepAnalysis, trial: Trial, name: str) -> Line:
    curve = trial.curves[name]
    indices = thinned(range(len(curve.steps)), _MOST_POINTS)
    points = [(curve.steps[index], curve.values[index]) for index in indices]
    if trial.origin and (inherited := study.state.trials[trial.parent or ""].curves.get(name)):
        fork = bisect_right(inherited.steps, trial.origin.step) - 1
        if fork >= 0:
            points.insert(0, (inherited.steps[fork], inherited.values[fork]))
    return rounded(x for x, _ in points), rounded(y for _, y in points)


def _curves(study: SweepAnalysis, name: str, trials: list[Trial], leaders: list[Trial]) -> Figure:
    lines = {trial: _points(study, trial, name) for trial in [*thinned(trials, _MOST_CURVES, head=50), *leaders]}
    faint = {"color": style.GREY if leaders else style.COLOURS[0], "width": 1}
    rest = (line for trial, line in lines.items() if trial not in leaders)
    data = [style.segments(rest, line=faint, opacity=0.35 if len(lines) > 20 else 0.7, showlegend=False)]
    data += _endings(lines)
    for index, trial in reversed(list(enumerate(leaders))):
        line = {"color": style.COLOURS[index], "width": 2.5, "dash": ["solid", "dash", "dot"][index]}
        xs, ys = lines[trial]
        data.append(
            {
                "x": xs,
                "y": ys,
                "mode": "lines",
                "name": ["best", "second", "third"][index],
                "line": line,
                "legendrank": index + 1,
            }
        )
    heights = style.value_scale(name, (y for _, ys in lines.values() for y in ys if y is not None))
    note = style.shown(len(lines), len(trials), "curves")
    if any(len(trial.curves[name].steps) > _MOST_POINTS for trial in lines):
        note += f" Each is thinned to {_MOST_POINTS} points."
    return Figure(
        f"curves:{name}", f"Learning curves of {name}", data, {"xaxis": style.scale("step"), "yaxis": heights}, note
    )


def _endings(lines: dict[Trial, Line]) -> Iterator[Trace]:
    """A mark at the last point of each curve that ended early."""
    for state, symbol, colour in _ENDINGS:
        ends = {
            trial: points[-1]
            for trial, line in lines.items()
            if trial.state == state and (points := [(x, y) for x, y in zip(*line, strict=True) if y is not None])
        }
        if ends:
            yield {
                "x": [x for x, _ in ends.values()],
                "y": [y for _, y in ends.values()],
                "text": [plain(t.configuration.stop.reason if t.configuration.stop else t.name, 120) for t in ends],
                "mode": "markers",
                "name": state,
                "marker": {"symbol": symbol, "size": 7, "color": colour, "line": {"width": 1.5, "color": colour}},
            }


def lineage(study: SweepAnalysis) -> Iterator[Figure]:
    if not (study.best and any(trial.parent for trial in study.trials)):
        return
    ancestry = [study.best.configuration.trials[0]]
    while ancestry[-1].parent:
        ancestry.append(study.state.trials[ancestry[-1].parent])
    ancestry.reverse()
    trials = study.trials[:_MOST_MEMBERS]
    rows = _family_rows([*trials, *ancestry])

    def branch(trial: Trial, end: float | None) -> tuple[list[float], list[int]]:
        start, row = _start(trial), rows[trial.id]
        return [start, start, start if end is None else end], [rows.get(trial.parent or "", row), row, row]

    handovers = [*map(_start, ancestry[1:]), ancestry[-1].step]
    stopped = [trial for trial in trials if trial.state == "stopped"]
    cross = {"symbol": "x-thin", "size": 7, "line": {"width": 1.5, "color": style.COLOURS[4]}}
    data = [
        style.segments((branch(t, t.step) for t in trials), line={"color": style.GREY, "width": 1.2}, name="members"),
        style.segments(
            map(branch, ancestry, handovers), line={"color": style.COLOURS[0], "width": 3.5}, name="the winner's line"
        ),
        {
            "x": [t.step for t in stopped],
            "y": [rows[t.id] for t in stopped],
            "mode": "markers",
            "marker": cross,
            "name": "replaced",
            "hoverinfo": "x",
        },
    ]
    layout = {"xaxis": style.scale("step"), "yaxis": {"visible": False}}
    yield Figure("lineage", "Lineage", data, layout, _first(len(trials), len(study.trials), "members"))
    yield from _winners_schedules(study, ancestry)


def _start(trial: Trial) -> float:
    return trial.origin.step if trial.origin else 0


def _first(count: int, total: int, noun: str) -> str:
    return f"The first {count:,} of {total:,} {noun}." if count < total else ""


def _winners_schedules(study: SweepAnalysis, ancestry: list[Trial]) -> Iterator[Figure]:
    for axis in [axis for axis in study.axes if axis.searched][:_MOST_SCHEDULES]:
        stages = [
            (_start(trial), value)
            for trial in ancestry
            if (value := value_at(trial.configuration, axis.path)) is not MISSING
        ]
        if stages:
            stages.append((ancestry[-1].step or 0, stages[-1][1]))
            values = [value if axis.numeric else plain(str(value)) for _, value in stages]
            trace = {
                "x": [step for step, _ in stages],
                "y": values,
                "mode": "lines",
                "line": {"shape": "hv", "color": style.COLOURS[0], "width": 2.5},
            }
            heights = style.scale(axis.path) | ({} if axis.numeric else {"type": "category"})
            yield Figure(
                f"schedule:{axis.path}",
                f"The winner's schedule of {axis.path}",
                [trace],
                {"xaxis": style.scale("step"), "yaxis": heights},
            )


def _family_rows(trials: list[Trial]) -> dict[str, int]:
    """Each clone beside its parent, the latest nearest, so that no lines cross."""
    known = {trial.id: trial for trial in trials}
    children: dict[str | None, list[Trial]] = {}
    for trial in known.values():
        children.setdefault(trial.parent if trial.parent in known else None, []).append(trial)
    rows: dict[str, int] = {}
    waiting = list(children.get(None, []))
    while waiting:
        trial = waiting.pop()
        rows[trial.id] = len(rows)
        waiting += sorted(children.get(trial.id, []), key=_start)
    return rows


def timeline(study: SweepAnalysis) -> Iterator[Figure]:
    spans = [(start, end, trial.state) for trial in study.trials for start, end in trial.spans]
    if len(spans) < 2:
        return
    drawn = sorted(spans, key=itemgetter(0))[:_MOST_SPANS]
    first = drawn[0][0]
    unit, size = _time_unit(max(end for _, end, _ in drawn) - first)
    busy: list[tuple[float, int]] = []
    lines: dict[str, list[tuple[float, float, int]]] = {}
    for start, end, state in drawn:
        lane = heapq.heappop(busy)[1] if busy and busy[0][0] <= start else len(busy) + 1
        heapq.heappush(busy, (end, lane))
        lines.setdefault(state, []).append(((start - first) / size, (end - start) / size, lane))
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "base": rounded(start for start, _, _ in bars),
            "x": rounded(length for _, length, _ in bars),
            "y": [lane for *_, lane in bars],
            "width": 0.7,
            "name": state,
            "hoverinfo": "name",
            "marker": {
                "color": style.STATE_COLOURS.get(state, style.COLOURS[1]),
                "line": {"width": 0.5 if len(drawn) < 500 else 0},
            },
        }
        for state, bars in lines.items()
    ]
    lanes = {"title": {"text": "worker"}, "tickformat": "d", "dtick": math.ceil(len(busy) / 8), "showgrid": False}
    layout = {
        "xaxis": style.scale(f"{unit} since the first trial"),
        "yaxis": lanes,
        "barmode": "overlay",
        "showlegend": True,
        "height": min(170 + 16 * len(busy), 420),
    }
    yield Figure("timeline", "Workers", data, layout, _first(len(drawn), len(spans), "attempts"), wide=True)
