"""A table of earlier results: a CSV file or a DataFrame, with a column for each parameter and objective."""

from __future__ import annotations

import csv
import json
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from besom.common.errors import InputError
from besom.common.trees import MISSING, is_number
from besom.driver.earlier.rows import Reading, Row, bounded_metrics, match_names, match_objectives, wanted_paths
from besom.space.distributions import Distribution
from besom.spec.sweep import Spec
from besom.state.attempts import Objective

DELIMITERS = {".csv": ",", ".tsv": "\t"}
# As besom, Optuna, Ray Tune, W&B, MLflow and scikit-learn export them.
_PARAMETER_PREFIXES = ("params.", "params_", "config/", "config.", "param_")
_METRIC_PREFIXES = ("metrics.", "user_attrs_", "values_", "summary.")
_UNFINISHED_STATES = {
    **dict.fromkeys(("failed", "fail", "crashed", "error", "killed"), "it failed"),
    **dict.fromkeys(("stopped", "pruned"), "it was stopped early"),
    **dict.fromkeys(("running", "waiting", "queued", "paused", "pending"), "it has no result"),
}
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def read_csv(path: Path, spec: Spec) -> Reading:
    """Return the results in a CSV or TSV file."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = [
                line
                for line in csv.reader(file, delimiter=DELIMITERS[path.suffix.lower()])
                if any(map(str.strip, line))
            ]
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as CSV UTF-8") from None
    except csv.Error as error:
        raise InputError(f"it cannot be read as a table ({error}); save it as CSV UTF-8") from None
    if not lines:
        raise InputError("it is empty; give it a header, and a row for each result")
    header, *rows = lines
    if len(header) == 1:
        raise InputError(
            "its first line has only one column; "
            "begin with the header, and separate columns with commas, or with tabs in a .tsv"
        )
    for number, row in enumerate(rows, 1):
        if any(map(str.strip, row[len(header) :])):
            raise InputError(
                f"row {number} has more values than the header has names; "
                "write decimals with a point, and quote text that holds a comma"
            )
    return _read_table(header, ([cell.strip() or MISSING for cell in row] for row in rows), spec)


def read_frame(frame: Any, spec: Spec) -> Reading:
    """Return the results in a pandas DataFrame."""
    cells = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    rows = (
        [MISSING if cell is None else cell.item() if hasattr(cell, "item") else cell for cell in row] for row in cells
    )
    return _read_table(list(map(str, frame.columns)), rows, spec)


def _read_table(header: Sequence[str], rows: Iterable[Sequence[Any]], spec: Spec) -> Reading:
    header = [name.strip() for name in header]
    reading = Reading()
    params = _columns(header, _PARAMETER_PREFIXES)
    metrics = _columns(header, _METRIC_PREFIXES)
    reading.names = match_names(wanted_paths(spec), params)
    # Optuna's table does not say in which direction its value was optimized.
    own = [Objective("value", spec.objectives[0].maximize)] if "value" in metrics and len(spec.objectives) == 1 else []
    objectives = match_objectives(spec, metrics, own, reading)
    for name in (*reading.names.values(), *(objective.name for objective in objectives)):
        if header.count(name) > 1:
            raise InputError(f"it has two columns called {name!r}; remove one")
    distributions = {
        reading.names.get(path): each for cell in spec.cells[:100] for path, each in cell.dimensions.items()
    }
    read = [name for name in params if any(name == own or name.startswith(f"{own}.") for own in reading.names.values())]
    lowered = [name.lower() for name in header]
    state_column = next((lowered.index(name) for name in ("state", "status") if name in lowered), None)
    for row in rows:
        cells = [*row, *[MISSING] * (len(header) - len(row))]
        state = "" if state_column is None else str(cells[state_column]).lower()
        values = [_typed(cells[metrics[objective.name]]) for objective in objectives]
        if state in _UNFINISHED_STATES:
            reading.left_out[_UNFINISHED_STATES[state]] += 1
        elif state == "diverged" or all(map(is_number, values)):
            losses = [
                each.loss(value) if is_number(value) else math.nan
                for each, value in zip(objectives, values, strict=True)
            ]
            given = {name: _parameter(cells[params[name]], distributions.get(name)) for name in read}
            measured = {name: _typed(cells[metrics[name]]) for name in bounded_metrics(spec) if name in metrics}
            group = str(cells[metrics["sweep"]]) if "sweep" in metrics else ""
            present = {name: value for name, value in given.items() if value is not MISSING}
            reading.rows.append(Row(present, losses, measured, group))
        else:
            name, value = next(
                (each.name, value) for each, value in zip(objectives, values, strict=True) if not is_number(value)
            )
            reading.left_out[f"its {name} is {'empty' if value is MISSING else 'not a number'}"] += 1
    return reading


def _columns(header: Sequence[str], prefixes: Sequence[str]) -> dict[str, int]:
    """Return each column's index by its name, and by that name without a prefix, which then takes precedence."""
    columns = {name: index for index, name in enumerate(header)}
    for index, name in enumerate(header):
        for prefix in prefixes:
            if name.startswith(prefix):
                columns[
                    name.removeprefix(prefix).replace("/", ".") if prefix == "config/" else name.removeprefix(prefix)
                ] = index
    return columns


def _parameter(cell: Any, distribution: Distribution | None) -> Any:
    """Return a cell as the value that a parameter takes. Text stays text where that is one of its choices."""
    if cell is MISSING:
        return None if distribution and distribution.unit(None) is not None else MISSING
    if not isinstance(cell, str):
        return (
            cell
            if isinstance(cell, bool | int | float | list | dict)
            else list(cell)
            if isinstance(cell, tuple)
            else str(cell)
        )
    return cell if distribution and distribution.unit(cell) is not None else _typed(cell)


def _typed(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    if cell.lower() in _WORDS:
        return _WORDS[cell.lower()]
    for convert in (int, float, json.loads):
        with suppress(ValueError, RecursionError):
            return convert(cell)
    return cell
