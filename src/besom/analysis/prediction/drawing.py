"""The fitted trends as plain data, for the report to draw."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from besom.analysis.axes import value_at
from besom.analysis.findings import SweepAnalysis
from besom.analysis.prediction.answer import why_no_trend
from besom.analysis.prediction.cells import Cell, Layout, cells_of, families, is_quantity, searched_paths
from besom.analysis.prediction.model import ScalingModel, check_sweep, usable_results
from besom.analysis.prediction.results import CellResults
from besom.common.errors import InputError
from besom.space.cube import Floats
from besom.state.events import Definition

_MAX_FAMILIES = 8
_POINTS = 25
_REACH = (0.15, 0.75)  # how far a line goes below and above the cells, as a share of their span
_MAX_HELD_CORRELATION = 0.7


@dataclass(frozen=True)
class Trend:
    """How the best value of one searched number moves with one numeric cell parameter.

    Attributes:
        param: The searched number, on the y axis.
        cell_param: The cell parameter, on the x axis.
        group: The values other than numbers that these cells share, and that tell them from the other cells.
        log_x: Whether the x axis is logarithmic.
        log_y: Whether the y axis is.
        bests: The x and y of each cell's winner.
        held: The values of other cell parameters along the line. Those that move together with x are not held.
        line: Points of x, and the low end, the middle and the high end of the 80% band. Empty if there is a `reason`.
        reason: Why there is no line, or "".
    """

    param: str
    cell_param: str
    group: dict[str, Any]
    log_x: bool
    log_y: bool
    bests: list[tuple[float, float]]
    held: dict[str, float]
    line: list[tuple[float, float, float, float]]
    reason: str


def trends(analysis: SweepAnalysis) -> list[Trend]:
    """Return a trend for each searched number and numeric cell parameter, in up to 8 groups of cells."""
    cells = cells_of(analysis)
    try:
        check_sweep(cells, analysis.definition)
    except InputError:
        return []
    groups = families(cells)[:_MAX_FAMILIES]
    return [trend for labels, same in groups for trend in _trends_of(labels, same, analysis.definition)]


def _trends_of(labels: dict[str, Any], cells: list[Cell], definition: Definition) -> Iterator[Trend]:
    model = None
    refusal = ""
    try:
        results = usable_results(cells, definition, preferred=[])
        layout = Layout([each.cell for each in results])
        model = ScalingModel(results, layout, layout.places.max(axis=0), definition)
        log_y = {path: scale.log for path, scale in model.scales.items()}
    except InputError as error:
        refusal = str(error)
        results = [CellResults(cell, definition) for cell in cells]
        layout = Layout(cells)
        log_y = {path: definition.ranges[path].log for path in searched_paths(cells) if path in definition.ranges}

    for path in log_y:
        winners = [(each.cell, value_at(each.ranked[0], path)) for each in results if each.ranked]
        reason = why_no_trend(model, path) if model and not model.has_trend(path) else refusal
        for column, cell_param in enumerate(layout.paths):
            places, held = _along(layout, column)
            line = []
            if model and not reason:
                for place in places:
                    low, middle, high = map(model.scales[path].from_unit, model.quantiles(path, place))
                    line.append((layout.value(column, place[column]), min(low, middle), middle, max(middle, high)))
            yield Trend(
                param=path,
                cell_param=cell_param,
                group=labels,
                log_x=layout.log[column],
                log_y=log_y[path],
                bests=[(cell.values[cell_param], value) for cell, value in winners if is_quantity(value)],
                held=held,
                line=line,
                reason=reason,
            )


def _along(layout: Layout, column: int) -> tuple[Floats, dict[str, float]]:
    """Return places along one cell parameter, and the values at which the others are held."""
    own = layout.places[:, column]
    places = np.tile(layout.places.mean(axis=0), (_POINTS, 1))
    places[:, column] = own.min() + np.ptp(own) * np.linspace(-_REACH[0], 1 + _REACH[1], _POINTS)
    held = {}
    for other, path in enumerate(layout.paths):
        if abs(np.corrcoef(own, layout.places[:, other])[0, 1]) > _MAX_HELD_CORRELATION:
            places[:, other] = layout.implied(other, [column], places)
        else:
            held[path] = layout.value(other, places[0, other])
    return places, held
