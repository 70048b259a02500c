"""Figures of what the parameters do."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from besom.analysis.axes import FEW_LEVELS, MAX_MAGNITUDE, Axis, format_value, level_of, value_at, values_at
from besom.analysis.findings import Importance, SweepAnalysis
from besom.analysis.ranking import Ranked, has_result
from besom.common.trees import MISSING
from besom.dashboard.figures import style
from besom.dashboard.figures.series import series_by_cell
from besom.dashboard.figures.style import Figure, Trace, plain, rounded, thinned
from besom.state.scoring import Standing

_MAX_AXES = 12
_MAX_LINES = 400
_MAX_DEPENDENCE_LINES = 6
_MAX_MARKERS = 1500
_WINDOWS = 8  # into which a range is cut
_MAX_WINDOWS = 30  # of a list, which has one for each value
# The bands of the parallel coordinates: the name of each, and the share of the ranking at which it ends.
_BANDS = {"best 5%": 0.05, "to 15%": 0.15, "to 30%": 0.3, "to 50%": 0.5, "to 75%": 0.75, "the rest": 1}

Point = tuple[Any, float]


def _leading_axes(analysis: SweepAnalysis) -> list[Axis]:
    shares = analysis.findings.importance.shares if analysis.findings.importance else {}
    return sorted(analysis.axes, key=lambda axis: -shares.get(axis.path, 0))[:_MAX_AXES]


def parallel_coordinates(analysis: SweepAnalysis) -> Iterator[Figure]:
    """Draw parallel coordinates, as plain lines: plotly's own need WebGL, which a mailed page cannot count on."""
    axes = _leading_axes(analysis)
    results = analysis.complete
    if len(axes) < 2 or len(results) < 3:
        return
    objective = analysis.definition.objectives[0]
    drawn = thinned(results, _MAX_LINES, head=50)
    scores = [each.score.values[0] for each in drawn]
    if not 1 / MAX_MAGNITUDE < max(scores) - min(scores) < MAX_MAGNITUDE:
        return
    score_axis = Axis(
        path=objective.name,
        searched=False,
        levels=[],
        numeric=True,
        low=min(scores),
        high=max(scores),
        log=style.metric_layout("", scores)["type"] == "log",
    )
    columns = list(range(len(axes) + 1))

    def line(each: Ranked) -> tuple[list[int], list[float | None]]:
        units = [axis.to_unit(value_at(each.configuration, axis.path)) for axis in axes]
        return columns, rounded(round(unit, 3) for unit in [*units, score_axis.to_unit(each.score.values[0])])

    cuts = [0, *(math.ceil(len(drawn) * share) for share in _BANDS.values())]
    names = list(_BANDS)
    data = [
        style.segments(
            map(line, drawn[cuts[band] : cuts[band + 1]]),
            line={"color": style.SHADES[band], "width": 2.2 if band == 0 else 1.1},
            opacity=1 if band == 0 else 0.7,
            name=names[band],
            legendrank=band + 1,
        )
        for band in reversed(range(len(names)))
        if cuts[band] < cuts[band + 1]
    ]
    verticals = [([x, x], [0, 1]) for x in columns]
    data.append(style.segments(verticals, line={"color": style.GREY, "width": 1.5}, showlegend=False))
    ticks = [
        {
            "x": x,
            "y": unit,
            "text": plain(text, 18),
            "showarrow": False,
            "xanchor": "left",
            "xshift": 3,
            "font": {"size": 11},
        }
        for x, axis in enumerate([*axes, score_axis])
        for unit, text in _ticks(axis)
    ]
    titles = [plain(axis.path, 24) for axis in [*axes, score_axis]]
    x_axis = {
        "tickvals": columns,
        "ticktext": titles,
        "range": [-0.1, len(axes) * 1.08],
        "showgrid": False,
        "showline": False,
        "ticks": "",
    }
    layout = {"xaxis": x_axis, "yaxis": {"visible": False, "range": [-0.05, 1.05]}, "annotations": ticks, "height": 400}
    note = style.thinning_note(len(drawn), len(results), "configurations")
    yield Figure(name="parallel", title="Parallel coordinates", data=data, layout=layout, note=note)


def _ticks(axis: Axis) -> list[tuple[float, str]]:
    if axis.levels:
        return [(axis.to_unit(level), format_value(level)) for level in thinned(axis.levels, 10)]
    return [
        (axis.to_unit(value), style.tick_label(value)) for value in style.tick_values(axis.low, axis.high, axis.log)
    ]


def slices(analysis: SweepAnalysis) -> Iterator[Figure]:
    """Draw the objective against each of the leading parameters."""
    if len(analysis.scored) < 2:
        return
    objective = analysis.definition.objectives[0]
    drawn = thinned(analysis.scored, _MAX_MARKERS, head=100)
    y_axis = style.metric_layout(objective.name, (each.score.values[0] for each in drawn))
    for axis in _leading_axes(analysis):
        values = values_at([each.configuration for each in drawn], axis.path)
        present = [each for each, value in zip(drawn, values, strict=True) if value is not MISSING]
        groups = series_by_cell(analysis, present, without=axis.path)
        data: list[Trace] = []
        for index, (name, members) in enumerate(groups.items()):
            data += _slice_traces(analysis, axis, index, name, members)
        x_axis = style.parameter_layout(axis)
        if not axis.numeric:
            levels = axis.levels if len(axis.levels) <= _MAX_MARKERS else sorted(set(map(level_of, values)))
            x_axis |= {"categoryarray": list(map(plain, levels))}
        elif 0 < len(axis.levels) <= FEW_LEVELS:
            x_axis |= {"tickvals": axis.levels, "ticktext": list(map(format_value, axis.levels))}
        note = style.thinning_note(len(drawn), len(analysis.scored), "configurations")
        layout = {"xaxis": x_axis, "yaxis": y_axis, "showlegend": len(groups) > 1}
        yield Figure(
            name=f"parameter:{axis.path}",
            title=f"{objective.name} against {axis.path}",
            data=data,
            layout=layout,
            note=note,
        )


def _slice_traces(analysis: SweepAnalysis, axis: Axis, index: int, name: str, members: list[Ranked]) -> Iterator[Trace]:
    """Yield one series' points, hollow if they were stopped or are infeasible, and a line along the best others."""
    objective = analysis.definition.objectives[0]
    by_level = 0 < len(axis.levels) <= _MAX_WINDOWS
    stopped: list[Point] = []
    full: list[Point] = []
    windows: dict[float, list[Point]] = {}
    values = values_at([each.configuration for each in members], axis.path)
    for (_, score), value in zip(members, values, strict=True):
        point = (value if axis.numeric else plain(level_of(value)), score.values[0])
        if score.tier > Standing.PARTIAL:
            stopped.append(point)
        else:
            full.append(point)
            unit = axis.to_unit(value)
            window = unit if by_level else min(int(unit * _WINDOWS), _WINDOWS - 1)
            windows.setdefault(window, []).append(point)
    best = [min(windows[key], key=lambda point: objective.loss(point[1])) for key in sorted(windows)]
    marker = style.marker_style(index, 7 if len(members) < 200 else 4)
    shared = {"mode": "markers", "name": plain(name), "legendgroup": index, "showlegend": False, "marker": marker}
    layers: list[tuple[list[Point], Trace]] = [
        (stopped, {"marker": marker | {"symbol": marker["symbol"] + "-open"}}),
        (full, {"opacity": 0.55}),
        (best, {"mode": "lines+markers", "line": {"color": marker["color"], "width": 2}, "showlegend": True}),
    ]
    for points, own_style in layers:
        if points:
            yield {"x": [x for x, _ in points], "y": rounded(y for _, y in points), **shared, **own_style}


def importance(analysis: SweepAnalysis) -> Iterator[Figure]:
    """Draw each parameter's share of the variation, and the partial dependence of the leading ones."""
    found = analysis.findings.importance
    if found is None:
        return
    objective = analysis.definition.objectives[0].name
    if found.step is not None:
        objective += f" at step {found.step:g}"
    yield _shares_figure(found, objective)
    yield _dependence_figure(found, objective, analysis.modelled_axes)


def _shares_figure(found: Importance, objective: str) -> Figure:
    paths = list(found.shares)[:_MAX_AXES]
    paths.reverse()  # plotly draws the first bar at the bottom
    shares = [found.shares[path] for path in paths]
    rows = list(range(len(paths)))
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": rows,
        "x": rounded(shares),
        "width": 0.6,
        "hoverinfo": "skip",
        "marker": {"color": style.COLOURS[0]},
        "text": [f"{share:.0%}" for share in shares],
        "textposition": "outside",
        "cliponaxis": False,
    }
    layout = {
        "xaxis": {
            "title": {"text": plain(f"share of the variation in {objective}")},
            "tickformat": ".0%",
            "range": [0, 1.15 * max(shares)],
        },
        "yaxis": {"tickvals": rows, "ticktext": [plain(path, 30) for path in paths], "showgrid": False},
    }
    note = f"From a model of {found.n:,} results, whose cross-validated R² is {found.fit:.2f}."
    return Figure(name="importance", title="Importance", data=[bars], layout=layout, note=note)


def _dependence_figure(found: Importance, objective: str, axes: list[Axis]) -> Figure:
    axis_of = {axis.path: axis for axis in axes}
    data = []
    for index, path in enumerate(list(found.shares)[:_MAX_DEPENDENCE_LINES]):
        values = [value for value, _ in found.dependence[path]]
        means = [mean for _, mean in found.dependence[path]]
        trace = {
            "x": rounded(axis_of[path].to_unit(value) for value in values),
            "y": rounded(means),
            "text": [plain(format_value(value)) for value in values],
            "hoverinfo": "text+y+name",
            "name": plain(f"{path} ({format_value(values[0])} to {format_value(values[-1])})"),
            "mode": "lines+markers",
            "marker": style.marker_style(index, 5),
            "line": {"color": style.COLOURS[index], "width": 2},
        }
        data.append(trace)
    x_axis = {
        "title": {"text": "place in the parameter's range"},
        "tickvals": [0, 0.5, 1],
        "ticktext": ["lowest", "middle", "highest"],
    }
    return Figure(
        name="dependence",
        title="Partial dependence",
        data=data,
        layout={"xaxis": x_axis, "yaxis": style.axis_layout(objective)},
        note=f"The model's mean {objective} as one parameter moves, averaged over the others.",
    )


def pareto(analysis: SweepAnalysis) -> Iterator[Figure]:
    """Draw each further objective against the first, with each cell's Pareto front."""
    objectives = analysis.definition.objectives
    if len(objectives) < 2 or not analysis.best:
        return
    drawn = thinned(analysis.scored, _MAX_MARKERS)
    front = thinned(list(filter(has_result, analysis.winners)), _MAX_MARKERS)
    note = style.thinning_note(len(drawn), len(analysis.scored), "configurations")
    has_two = len(objectives) == 2  # with more, a front is no line

    def objective_layout(column: int) -> dict[str, Any]:
        objective = objectives[column]
        title = f"{objective.name} ({'higher' if objective.maximize else 'lower'} is better)"
        return style.metric_layout(title, (each.score.values[column] for each in drawn))

    for column, other in enumerate(objectives[1:], 1):
        grey = {"color": style.GREY, "size": 6}
        data = [_scatter(drawn, column, mode="markers", name="dominated", marker=grey, opacity=0.5)]
        for index, (name, members) in enumerate(series_by_cell(analysis, front).items()):
            ordered = sorted(members, key=lambda each: objectives[0].loss(each.score.values[0]))
            marker = style.marker_style(index, 8)
            line = {"shape": "hv", "color": marker["color"], "width": 2 if has_two else 0}
            title = plain(name or "front")
            data.append(_scatter(ordered, column, mode="lines+markers", name=title, marker=marker, line=line))
        layout = {"xaxis": objective_layout(0), "yaxis": objective_layout(column), "height": 420}
        yield Figure(name=f"pareto:{other.name}", title="Pareto front", data=data, layout=layout, note=note)


def _scatter(results: list[Ranked], column: int, **more: Any) -> Trace:
    """Return a trace of the objective with the index `column` against the first."""
    return {
        "x": rounded(each.score.values[0] for each in results),
        "y": rounded(each.score.values[column] for each in results),
        "text": [plain(each.configuration.reps[0].name) for each in results],
        **more,
    }
