"""Figures of what the parameters do."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from besom.analysis.axes import FEW_LEVELS, HUGE, Axis, label, level_of, value_at, values_at
from besom.analysis.findings import SweepAnalysis
from besom.analysis.ranking import Ranked, has_result
from besom.common.trees import MISSING
from besom.dashboard import style
from besom.dashboard.series import series_by_cell
from besom.dashboard.style import Figure, Trace, plain, rounded, thinned
from besom.state.scoring import Standing

_MOST_AXES = 12
_MOST_LINES = 400
_MOST_MARKERS = 1500
_WINDOWS, _MOST_WINDOWS = 8, 30  # into which a range is cut; and of a list, which has one for each value

Point = tuple[Any, float]


def _leading_axes(study: SweepAnalysis) -> list[Axis]:
    shares = study.findings.importance.shares if study.findings.importance else {}
    return sorted(study.axes, key=lambda axis: -shares.get(axis.path, 0))[:_MOST_AXES]


def parallel(study: SweepAnalysis) -> Iterator[Figure]:
    """Drawn as plain lines: plotly's own needs WebGL, which a mailed page cannot count on."""
    axes, results = _leading_axes(study), study.complete
    if len(axes) < 2 or len(results) < 3:
        return
    objective, drawn = study.definition.objectives[0], thinned(results, _MOST_LINES, head=50)
    scores = [each.score.values[0] for each in drawn]
    if not 1 / HUGE < max(scores) - min(scores) < HUGE:
        return
    last = Axis(
        objective.name, False, [], True, min(scores), max(scores), style.value_scale("", scores)["type"] == "log"
    )
    columns = list(range(len(axes) + 1))

    def line(each: Ranked) -> tuple[list[int], list[float | None]]:
        units = [axis.unit(value_at(each.configuration, axis.path)) for axis in axes]
        return columns, rounded(round(unit, 3) for unit in [*units, last.unit(each.score.values[0])])

    cuts = [0, *(math.ceil(len(drawn) * share) for share in (0.05, 0.15, 0.3, 0.5, 0.75, 1))]
    names = ["best 5%", "to 15%", "to 30%", "to 50%", "to 75%", "the rest"]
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
    data.append(
        style.segments((([x, x], [0, 1]) for x in columns), line={"color": style.GREY, "width": 1.5}, showlegend=False)
    )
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
        for x, axis in enumerate([*axes, last])
        for unit, text in _ticks(axis)
    ]
    titles = [plain(axis.path, 24) for axis in [*axes, last]]
    across = {
        "tickvals": columns,
        "ticktext": titles,
        "range": [-0.1, len(axes) * 1.08],
        "showgrid": False,
        "showline": False,
        "ticks": "",
    }
    layout = {"xaxis": across, "yaxis": {"visible": False, "range": [-0.05, 1.05]}, "annotations": ticks, "height": 400}
    yield Figure(
        "parallel", "Parallel coordinates", data, layout, style.shown(len(drawn), len(results), "configurations"), True
    )


def _ticks(axis: Axis) -> list[tuple[float, str]]:
    if axis.levels:
        return [(axis.unit(level), label(level)) for level in thinned(axis.levels, 10)]
    return [(axis.unit(value), style.tick(value)) for value in style.round_values(axis.low, axis.high, axis.log)]


def slices(study: SweepAnalysis) -> Iterator[Figure]:
    if len(study.scored) < 2:
        return
    objective, drawn = study.definition.objectives[0], thinned(study.scored, _MOST_MARKERS, head=100)
    heights = style.value_scale(objective.name, (each.score.values[0] for each in drawn))
    for axis in _leading_axes(study):
        values = values_at([each.configuration for each in drawn], axis.path)
        present = [each for each, value in zip(drawn, values, strict=True) if value is not MISSING]
        groups = series_by_cell(study, present, without=axis.path)
        data = [trace for index, group in enumerate(groups.items()) for trace in _series(study, axis, index, *group)]
        across = style.axis_scale(axis)
        if not axis.numeric:
            levels = axis.levels if len(axis.levels) <= _MOST_MARKERS else sorted(set(map(level_of, values)))
            across |= {"categoryarray": list(map(plain, levels))}
        elif 0 < len(axis.levels) <= FEW_LEVELS:
            across |= {"tickvals": axis.levels, "ticktext": list(map(label, axis.levels))}
        note = style.shown(len(drawn), len(study.scored), "configurations")
        layout = {"xaxis": across, "yaxis": heights, "showlegend": len(groups) > 1}
        yield Figure(f"parameter:{axis.path}", f"{objective.name} against {axis.path}", data, layout, note)


def _series(study: SweepAnalysis, axis: Axis, index: int, name: str, members: list[Ranked]) -> Iterator[Trace]:
    """Its points, hollow if they were stopped early, and a line along the best of them."""
    objective, by_level = study.definition.objectives[0], 0 < len(axis.levels) <= _MOST_WINDOWS
    stopped: list[Point] = []
    full: list[Point] = []
    windows: dict[float, list[Point]] = {}
    for (_, score), value in zip(members, values_at([each.configuration for each in members], axis.path), strict=True):
        point = (value if axis.numeric else plain(level_of(value)), score.values[0])
        if score.standing is Standing.STOPPED:
            stopped.append(point)
        else:
            full.append(point)
            unit = axis.unit(value)
            windows.setdefault(unit if by_level else min(int(unit * _WINDOWS), _WINDOWS - 1), []).append(point)
    best = [min(windows[key], key=lambda point: objective.loss(point[1])) for key in sorted(windows)]
    marker = style.marked(index, 7 if len(members) < 200 else 4)
    shared = {"mode": "markers", "name": plain(name), "legendgroup": index, "showlegend": False, "marker": marker}
    looks: list[tuple[list[Point], Trace]] = [
        (stopped, {"marker": marker | {"symbol": marker["symbol"] + "-open"}}),
        (full, {"opacity": 0.55}),
        (best, {"mode": "lines+markers", "line": {"color": marker["color"], "width": 2}, "showlegend": True}),
    ]
    for points, look in looks:
        if points:
            yield {"x": [x for x, _ in points], "y": rounded(y for _, y in points), **shared, **look}


def importance(study: SweepAnalysis) -> Iterator[Figure]:
    if (found := study.findings.importance) is None:
        return
    paths, name = list(found.shares)[:_MOST_AXES], study.definition.objectives[0].name
    shares = [found.shares[path] for path in reversed(paths)]
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": list(range(len(paths))),
        "x": rounded(shares),
        "width": 0.6,
        "hoverinfo": "skip",
    }
    bars |= {
        "marker": {"color": style.COLOURS[0]},
        "text": [f"{share:.0%}" for share in shares],
        "textposition": "outside",
        "cliponaxis": False,
    }
    layout = {
        "xaxis": {
            "title": {"text": plain(f"share of the variation in {name}")},
            "tickformat": ".0%",
            "range": [0, 1.15 * max(shares)],
        },
        "yaxis": {"tickvals": bars["y"], "ticktext": [plain(path, 30) for path in reversed(paths)], "showgrid": False},
    }
    note = f"From a model of {found.n:,} results, whose cross-validated R² is {found.fit:.2f}."
    yield Figure("importance", "Importance", [bars], layout, note)
    axes = {axis.path: axis for axis in study.modelled_axes}
    data = [
        {
            "x": rounded(axes[path].unit(value) for value, _ in found.dependence[path]),
            "y": rounded(mean for _, mean in found.dependence[path]),
            "text": [plain(label(value)) for value, _ in found.dependence[path]],
            "hoverinfo": "text+y+name",
            "name": plain(f"{path} ({label(found.dependence[path][0][0])} to {label(found.dependence[path][-1][0])})"),
            "mode": "lines+markers",
            "marker": style.marked(index, 5),
            "line": {"color": style.COLOURS[index], "width": 2},
        }
        for index, path in enumerate(paths[:6])
    ]
    across = {
        "title": {"text": "place in the parameter's range"},
        "tickvals": [0, 0.5, 1],
        "ticktext": ["lowest", "middle", "highest"],
    }
    note = f"The model's mean {name} as one parameter moves, averaged over the others."
    yield Figure("dependence", "Partial dependence", data, {"xaxis": across, "yaxis": style.scale(name)}, note)


def pareto(study: SweepAnalysis) -> Iterator[Figure]:
    objectives = study.definition.objectives
    if len(objectives) < 2 or not study.best:
        return
    drawn = thinned(study.scored, _MOST_MARKERS)
    front = thinned(list(filter(has_result, study.winners)), _MOST_MARKERS)
    note = style.shown(len(drawn), len(study.scored), "configurations")

    def points(results: list[Ranked], column: int, **more: Any) -> Trace:
        names = [plain(each.configuration.reps[0].name) for each in results]
        return {
            "x": rounded(e.score.values[0] for e in results),
            "y": rounded(e.score.values[column] for e in results),
            "text": names,
            **more,
        }

    for column, other in enumerate(objectives[1:], 1):
        data = [
            points(
                drawn, column, mode="markers", name="dominated", marker={"color": style.GREY, "size": 6}, opacity=0.5
            )
        ]
        for index, (name, members) in enumerate(series_by_cell(study, front).items()):
            ordered = sorted(members, key=lambda each: objectives[0].loss(each.score.values[0]))
            line = {"shape": "hv", "color": style.marked(index)["color"], "width": 2 if len(objectives) == 2 else 0}
            data.append(
                points(
                    ordered,
                    column,
                    mode="lines+markers",
                    name=plain(name or "front"),
                    marker=style.marked(index, 8),
                    line=line,
                )
            )
        scales = [
            style.value_scale(
                f"{each.name} ({'higher' if each.maximize else 'lower'} is better)", (e.score.values[at] for e in drawn)
            )
            for at, each in ((0, objectives[0]), (column, other))
        ]
        layout = {"xaxis": scales[0], "yaxis": scales[1], "height": 420}
        yield Figure(f"pareto:{other.name}", "Pareto front", data, layout, note, wide=len(objectives) == 2)
