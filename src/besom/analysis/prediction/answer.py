"""The answer for one requested cell."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from besom.analysis.axes import format_value, value_at
from besom.analysis.findings import SweepAnalysis
from besom.analysis.prediction.cells import Cell, Layout, cells_of, choose_cells, show_values
from besom.analysis.prediction.model import ScalingModel, check_sweep, usable_results
from besom.analysis.prediction.results import MIN_RESULTS
from besom.common.errors import InputError
from besom.common.trees import MISSING
from besom.common.units import counted
from besom.space.cube import Floats
from besom.state.events import Definition


@dataclass(frozen=True)
class Prediction:
    """The searched values to use in a cell that was not run. Get one from `Results.predict`.

    Attributes:
        params: The value of each searched parameter, by dotted path.
        ranges: For each searched number, the ends of a range that holds its best value with a chance of 80%.
        notes: Sentences on what to know before using the values, such as that one lies outside its searched range.

    Example:
        ```python
        prediction = besom.load("sweep.toml").predict({"width": 4096})
        print(prediction.params["lr"], prediction.ranges["lr"])
        ```
    """

    params: dict[str, Any]
    ranges: dict[str, tuple[float, float]]
    notes: list[str]


def predict(analysis: SweepAnalysis, request: Mapping[str, Any]) -> Prediction:
    """Return the searched values to use in the cell with these values, by dotted path.

    Raises:
        InputError: The request cannot be used, or the cells are too few or show no trend.
    """
    definition = analysis.definition
    every_cell = cells_of(analysis)
    check_sweep(every_cell, definition)
    cells, numbers = choose_cells(every_cell, request)
    results = usable_results(cells, definition, preferred=list(numbers))
    layout = Layout([each.cell for each in results], preferred=numbers)
    _check_constants(results[0].cell, layout, numbers)
    place = layout.locate(numbers)
    model = ScalingModel(results, layout, place, definition)
    if not any(map(model.has_trend, model.scales)):
        raise InputError(_no_trend(model, layout))

    params = dict(model.labels)
    ranges = {}
    notes = []
    for path in model.scales:
        params[path], ranges[path], note = _predict_number(model, path, place)
        notes += note
    notes += _label_notes(model)
    notes += _cell_notes(layout, place, numbers)
    if len(results) < len(cells):
        left_out = counted(len(cells) - len(results), "cell")
        notes.append(f"It leaves out {left_out} with fewer than {MIN_RESULTS} usable results that differ.")
    notes += _sweep_notes(model, definition)
    return Prediction({path: params[path] for path in model.paths}, ranges, notes)


def why_no_trend(model: ScalingModel, path: str) -> str:
    """Return why a searched number has no trend, as a clause."""
    edge = model.edge(path)
    if edge is None:
        return f"the best {path} shows no trend beyond the noise"
    return f"the best {path} lies at or beyond {format_value(edge)}, the end of its range, so no trend can be seen"


def _check_constants(cell: Cell, layout: Layout, numbers: Mapping[str, float]) -> None:
    for path, value in numbers.items():
        if path not in layout.paths and value != cell.values[path]:
            known = format_value(cell.values[path])
            raise InputError(f"it is {known} in every cell that has results, so its effect is unknown; add cells", path)


def _no_trend(model: ScalingModel, layout: Layout) -> str:
    nearest = model.results[0]
    values = {path: value for path in model.paths if (value := value_at(nearest.ranked[0], path)) is not MISSING}
    edges = [why_no_trend(model, path) for path in model.scales if model.edge(path) is not None]
    remedy = "widen that range" if edges else "add samples, or cells that lie further apart"
    return (
        f"the cells show no trend with {' or '.join(layout.paths)}{''.join(f'; {edge}' for edge in edges)}. "
        f"Use the nearest cell's winner ({show_values(values)}), or {remedy}"
    )


def _predict_number(model: ScalingModel, path: str, place: Floats) -> tuple[float, tuple[float, float], list[str]]:
    """Return a searched number's value, its range, and the notes on it."""
    scale = model.scales[path]
    low, middle, high = model.quantiles(path, place)
    notes = []
    if model.has_trend(path):
        number = scale.from_unit(middle)
        value = scale.usable(number)
        searched = f"{format_value(scale.low)} to {format_value(scale.high)}"
        if not scale.low <= value <= scale.high:
            notes.append(f"The predicted {path} lies outside the searched range, {searched}.")
        elif not 0 <= middle <= 1:
            notes.append(f"The trend takes {path} beyond the searched values, {searched}, so it is held at their end.")
    else:
        edge = model.edge(path)
        value = scale.usable(min(max(scale.from_unit(middle), scale.low), scale.high) if edge is None else edge)
        outcome = "is what suits the cells that were run" if edge is None else "is that end"
        notes.append(f"Across the cells, {why_no_trend(model, path)}. Its value {outcome}.")
    if high - low > 1:
        notes.append(f"The range of {path} is wider than the one searched, so the cells say little about it.")
    ends = (scale.rounded(scale.from_unit(low), math.floor), scale.rounded(scale.from_unit(high), math.ceil))
    return value, (min(*ends, value), max(*ends, value)), notes


def _label_notes(model: ScalingModel) -> Iterator[str]:
    for path, value in model.labels.items():
        won = sum(value_at(each.ranked[0], path) == value for each in model.results)
        if won < len(model.results):
            yield (
                f"{path}={format_value(value)} won {won} of {len(model.results)} cells. "
                "It does best in the nearest ones, and follows no fitted trend."
            )


def _cell_notes(layout: Layout, place: Floats, numbers: Mapping[str, float]) -> Iterator[str]:
    for column, path in enumerate(layout.paths):
        if path not in numbers:
            implied = format_value(layout.value(column, place[column]))
            yield f"{path} moves together with the values that you gave, and is taken to be about {implied}."


def _sweep_notes(model: ScalingModel, definition: Definition) -> Iterator[str]:
    if len(definition.objectives) > 1:
        yield f"The values are for {definition.objectives[0].name}, the first objective, whatever the others do."
    if model.is_cut_off:
        yield "A bound cuts off the best results, so the values follow the best that keep it. They may still break it."
    if any(stage.earliness for each in model.results for stage in each.stages):
        yield "Trials that were stopped early count by their values at a shared step, which widens the ranges."
