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
from besom.dashboard.figures import style
from besom.dashboard.figures.series import series_by_cell
from besom.dashboard.figures.style import Figure, Trace, plain, rounded, thinned
from besom.state.attempts import Objective
from besom.state.scoring import Standing
from besom.state.trials import Configuration, Trial

_MAX_CURVES = 300
_MAX_POINTS = 60
_HIGHLIGHTS = ["solid", "dash", "dot"]  # the dashes of the best curves
_MAX_MEMBERS = 4000
_MAX_SPANS = 2000
_MAX_RECORDS = 500
_MAX_SCHEDULES = 12
# The symbol and the colour that mark the end of a curve, by the state of its trial.
_ENDINGS = [
    ("stopped", "x-thin", style.COLOURS[4]),
    ("failed", "triangle-down", style.COLOURS[3]),
    ("diverged", "triangle-up", style.COLOURS[3]),
]
_UNITS = [("hours", 3600), ("minutes", 60), ("seconds", 1)]

Line = tuple[list[float | None], list[float | None]]


def _time_unit(seconds: float) -> tuple[str, int]:
    """Return the name and the seconds of the largest unit of which a duration holds three."""
    return next((unit for unit in _UNITS if seconds >= 3 * unit[1]), _UNITS[-1])


def best_so_far(analysis: SweepAnalysis) -> Iterator[Figure]:
    """Draw the best score so far against the compute that had been spent."""
    if len(analysis.complete) < 3:
        return
    objective = analysis.definition.objectives[0]
    ends, spent = _compute_spent(analysis.trials)
    unit, unit_seconds = _time_unit(spent[-1])
    complete = [each for each in analysis.planned if each.score.tier <= Standing.PARTIAL]
    groups = series_by_cell(analysis, complete) if any(axis.searched for axis in analysis.axes) else {"": complete}
    data: list[Trace] = []
    for index, (name, members) in enumerate(groups.items()):
        if not members:
            continue
        improvements = [(spent[bisect_right(ends, end)], value) for end, value in _improvements(members, objective)]
        steps = thinned([*improvements, (spent[-1], improvements[-1][1])], _MAX_RECORDS)
        sizes = [6] * (len(steps) - 1) + [0]  # the last point only carries the line to the end
        marker = style.marker_style(index) | {"size": sizes, "line": {"width": 0}, "opacity": 1}
        data.append(
            {
                "x": rounded(seconds / unit_seconds for seconds, _ in steps),
                "y": rounded(value for _, value in steps),
                "name": plain(name),
                "line": {"shape": "hv", "color": marker["color"], "width": 2},
                "marker": marker,
                "mode": "lines+markers",
            }
        )
    y_axis = style.metric_layout(f"best {objective.name}", (y for trace in data for y in trace["y"]))
    layout = {
        "xaxis": style.axis_layout(f"compute (trial-{unit})") | {"rangemode": "tozero"},
        "yaxis": y_axis,
        "showlegend": len(data) > 1,
    }
    yield Figure("progress", "Best so far", data, layout)


def _compute_spent(trials: list[Trial]) -> tuple[list[float], list[float]]:
    """When attempts ended, in order; and the seconds that the first none, one, two and so on of them took."""
    spans = sorted((span for trial in trials for span in trial.spans), key=itemgetter(1))
    return [end for _, end in spans], [0.0, *accumulate([end - start for start, end in spans])]


def _improvements(results: list[Ranked], objective: Objective) -> Iterator[tuple[float, float]]:
    """When each result that beat all earlier ones came, and its score."""
    ends = [_end_time(each.configuration) for each in results]
    values = [each.score.values[0] for each in results]
    sign = objective.loss(1)
    best_loss = math.inf
    for place in sorted(range(len(ends)), key=ends.__getitem__):
        if sign * values[place] < best_loss:
            best_loss = sign * values[place]
            yield ends[place], values[place]


def _end_time(configuration: Configuration) -> float:
    latest = 0.0
    for trial in configuration.trials:
        if trial.end and trial.end.time > latest and not trial.rep_aside:
            latest = trial.end.time
    return latest


def curves(analysis: SweepAnalysis) -> Iterator[Figure]:
    """Draw the learning curves of each objective, or without one, of the first few metrics."""
    if not analysis.curve_metrics:
        return
    trials = [trial for each in analysis.ranked for trial in each.configuration.reps]
    objectives = [objective.name for objective in analysis.definition.objectives]
    others = {name: None for trial in trials[:50] for name in trial.curves}
    highlighted = filter(has_result, analysis.ranked[: len(_HIGHLIGHTS)] if objectives else [])
    leaders = [best_rep(each.configuration, analysis.definition) for each in highlighted]
    for name in objectives or list(others)[:4]:
        if name in analysis.curve_metrics:
            reporting = [trial for trial in trials if name in trial.curves]
            yield _curves_figure(analysis, name, reporting, [trial for trial in leaders if _has_line(trial, name)])


def _has_line(trial: Trial, name: str) -> bool:
    return name in trial.curves and (len(trial.curves[name].steps) > 1 or bool(trial.parent))


def _curve_points(analysis: SweepAnalysis, trial: Trial, name: str) -> Line:
    """Return a trial's curve, thinned. A clone's begins where it left its parent's."""
    curve = trial.curves[name]
    indices = thinned(range(len(curve.steps)), _MAX_POINTS)
    points = [(curve.steps[index], curve.values[index]) for index in indices]
    inherited = analysis.state.trials[trial.parent or ""].curves.get(name) if trial.origin else None
    if trial.origin and inherited:
        fork = bisect_right(inherited.steps, trial.origin.step) - 1
        if fork >= 0:
            points.insert(0, (inherited.steps[fork], inherited.values[fork]))
    return rounded(x for x, _ in points), rounded(y for _, y in points)


def _curves_figure(analysis: SweepAnalysis, name: str, trials: list[Trial], leaders: list[Trial]) -> Figure:
    lines = {
        trial: _curve_points(analysis, trial, name) for trial in [*thinned(trials, _MAX_CURVES, head=50), *leaders]
    }
    faint = {"color": style.GREY if leaders else style.COLOURS[0], "width": 1}
    rest = (line for trial, line in lines.items() if trial not in leaders)
    data = [style.segments(rest, line=faint, opacity=0.35 if len(lines) > 20 else 0.7, showlegend=False)]
    data += _end_markers(lines)
    for index, trial in reversed(list(enumerate(leaders))):
        title = plain(f"#{index + 1} {trial.name}")
        line = {"color": style.COLOURS[index], "width": 2.5, "dash": _HIGHLIGHTS[index]}
        xs, ys = lines[trial]
        data.append({"x": xs, "y": ys, "mode": "lines", "name": title, "line": line, "legendrank": index + 1})
    y_axis = style.metric_layout(name, (y for _, ys in lines.values() for y in ys if y is not None))
    note = style.thinning_note(len(lines), len(trials), "curves")
    if any(len(trial.curves[name].steps) > _MAX_POINTS for trial in lines):
        note += f" Each is thinned to {_MAX_POINTS} points."
    layout = {"xaxis": style.axis_layout("step"), "yaxis": y_axis}
    return Figure(name=f"curves:{name}", title=f"Learning curves of {name}", data=data, layout=layout, note=note)


def _end_markers(lines: dict[Trial, Line]) -> Iterator[Trace]:
    """A mark at the last point of each curve that ended early."""
    for state, symbol, colour in _ENDINGS:
        ends = {}
        for trial, line in lines.items():
            if trial.state != state:
                continue
            points = [(x, y) for x, y in zip(*line, strict=True) if y is not None]
            if points:
                ends[trial] = points[-1]
        if ends:
            yield {
                "x": [x for x, _ in ends.values()],
                "y": [y for _, y in ends.values()],
                "text": [plain(_hover_text(trial), 120) for trial in ends],
                "mode": "markers",
                "name": state,
                "marker": {"symbol": symbol, "size": 7, "color": colour, "line": {"width": 1.5, "color": colour}},
            }


def _hover_text(trial: Trial) -> str:
    stop = trial.stop_event if trial.cancelled else trial.configuration.stop
    return stop.reason if stop else trial.name


def lineage(analysis: SweepAnalysis) -> Iterator[Figure]:
    """Draw which trial was cloned from which, and then how the winner's parameters changed."""
    if not (analysis.best and any(trial.parent for trial in analysis.trials)):
        return
    ancestry = [analysis.best.configuration.trials[0]]
    while ancestry[-1].parent:
        ancestry.append(analysis.state.trials[ancestry[-1].parent])
    ancestry.reverse()
    trials = analysis.trials[:_MAX_MEMBERS]
    rows = _family_rows([*trials, *ancestry])

    def branch(trial: Trial, end: float | None) -> tuple[list[float], list[int]]:
        start = _start_step(trial)
        row = rows[trial.id]
        parent_row = rows.get(trial.parent or "", row)
        return [start, start, start if end is None else end], [parent_row, row, row]

    handovers = [*map(_start_step, ancestry[1:]), ancestry[-1].step]
    stopped = [trial for trial in trials if trial.state == "stopped"]
    cross = {"symbol": "x-thin", "size": 7, "line": {"width": 1.5, "color": style.COLOURS[4]}}
    data = [
        style.segments(
            (branch(trial, trial.step) for trial in trials), line={"color": style.GREY, "width": 1.2}, name="members"
        ),
        style.segments(
            map(branch, ancestry, handovers), line={"color": style.COLOURS[0], "width": 3.5}, name="the winner's line"
        ),
        {
            "x": [trial.step for trial in stopped],
            "y": [rows[trial.id] for trial in stopped],
            "mode": "markers",
            "marker": cross,
            "name": "replaced",
            "hoverinfo": "x",
        },
    ]
    layout = {"xaxis": style.axis_layout("step"), "yaxis": {"visible": False}}
    note = _truncation_note(len(trials), len(analysis.trials), "members")
    yield Figure(name="lineage", title="Lineage", data=data, layout=layout, note=note)
    yield from _winners_schedules(analysis, ancestry)


def _start_step(trial: Trial) -> float:
    return trial.origin.step if trial.origin else 0


def _truncation_note(count: int, total: int, noun: str) -> str:
    return f"The first {count:,} of {total:,} {noun}." if count < total else ""


def _winners_schedules(analysis: SweepAnalysis, ancestry: list[Trial]) -> Iterator[Figure]:
    """Draw each searched parameter against the step, along the winner's line of ancestors."""
    searched = [axis for axis in analysis.axes if axis.searched]
    for axis in searched[:_MAX_SCHEDULES]:
        stages = [(_start_step(trial), value_at(trial.configuration, axis.path)) for trial in ancestry]
        stages = [(step, value) for step, value in stages if value is not MISSING]
        if not stages:
            continue
        stages.append((ancestry[-1].step or 0, stages[-1][1]))
        trace = {
            "x": [step for step, _ in stages],
            "y": [value if axis.numeric else plain(str(value)) for _, value in stages],
            "mode": "lines",
            "line": {"shape": "hv", "color": style.COLOURS[0], "width": 2.5},
        }
        y_axis = style.axis_layout(axis.path)
        if not axis.numeric:
            y_axis["type"] = "category"
        yield Figure(
            name=f"schedule:{axis.path}",
            title=f"The winner's schedule of {axis.path}",
            data=[trace],
            layout={"xaxis": style.axis_layout("step"), "yaxis": y_axis},
        )


def _family_rows(trials: list[Trial]) -> dict[str, int]:
    """Return a row for each trial's id: each clone beside its parent, the latest nearest, so that no lines cross."""
    known = {trial.id: trial for trial in trials}
    children: dict[str | None, list[Trial]] = {}
    for trial in known.values():
        children.setdefault(trial.parent if trial.parent in known else None, []).append(trial)
    rows: dict[str, int] = {}
    waiting = list(children.get(None, []))
    while waiting:
        trial = waiting.pop()
        rows[trial.id] = len(rows)
        waiting += sorted(children.get(trial.id, []), key=_start_step)
    return rows


def timeline(analysis: SweepAnalysis) -> Iterator[Figure]:
    """Draw each attempt as a bar in time, on as few lanes as can hold them."""
    spans = [(start, end, trial.state) for trial in analysis.trials for start, end in trial.spans]
    if len(spans) < 2:
        return
    drawn = sorted(spans, key=itemgetter(0))[:_MAX_SPANS]
    first = drawn[0][0]
    unit, unit_seconds = _time_unit(max(end for _, end, _ in drawn) - first)
    busy: list[tuple[float, int]] = []  # a heap of the lanes, by when each becomes free
    lines: dict[str, list[tuple[float, float, int]]] = {}
    for start, end, state in drawn:
        if busy and busy[0][0] <= start:
            _, lane = heapq.heappop(busy)
        else:
            lane = len(busy) + 1
        heapq.heappush(busy, (end, lane))
        lines.setdefault(state, []).append(((start - first) / unit_seconds, (end - start) / unit_seconds, lane))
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
        "xaxis": style.axis_layout(f"{unit} since the first trial"),
        "yaxis": lanes,
        "barmode": "overlay",
        "showlegend": True,
        "height": min(170 + 16 * len(busy), 420),
    }
    note = _truncation_note(len(drawn), len(spans), "attempts")
    yield Figure(name="timeline", title="Workers", data=data, layout=layout, note=note)
