"""A table of earlier results: a CSV file or a DataFrame, with a column for each parameter and objective."""

from __future__ import annotations

import csv
import json
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from besom.common.errors import InputError
from besom.common.hashing import canonical
from besom.common.trees import MISSING, is_number, is_within
from besom.driver.earlier.rows import Reading, Row, bounded_metrics, match_names, match_objectives, wanted_paths
from besom.space.distributions import Distribution
from besom.spec.sweep import Spec
from besom.state.attempts import Objective

DELIMITERS = {".csv": ",", ".tsv": "\t"}
# As besom, Optuna, Ray Tune, W&B, MLflow and scikit-learn export them.
_PARAMETER_PREFIXES = ("params.", "params_", "config.", "param_")
_METRIC_PREFIXES = ("metrics.", "user_attrs_", "values_", "summary.")
_UNFINISHED_STATES = {
    **dict.fromkeys(("failed", "fail", "crashed", "error", "killed"), "it failed"),
    **dict.fromkeys(("stopped", "pruned"), "it was stopped early"),
    **dict.fromkeys(("running", "waiting", "queued", "paused", "pending"), "it has no result"),
}
_STEP_COLUMNS = ("step", "global_step", "_step", "epoch", "training_iteration")
_RUN_COLUMNS = ("id", "trial_id", "run_id", "run id", "trial", "run", "name", "number", "rep", "seed", "fold")
_CELLS_EXAMINED = 100
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def read_csv(path: Path, spec: Spec) -> Reading:
    """Return the results in a CSV or TSV file."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter=DELIMITERS[path.suffix.lower()])
            lines = [line for line in reader if any(map(str.strip, line))]
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as CSV UTF-8") from None
    except csv.Error as error:
        raise InputError(f"it cannot be read as a table ({error}); save it as CSV UTF-8") from None
    if not lines:
        raise InputError("it is empty; give it a header, and a row for each result")
    header, *rows = lines
    if sum(bool(name.strip()) for name in header) == 1:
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
    cells = [[cell.strip() or MISSING for cell in row] + [MISSING] * (len(header) - len(row)) for row in rows]
    return _TableReader(header, cells, spec).read()


def read_frame(frame: Any, spec: Spec) -> Reading:
    """Return the results in a pandas DataFrame."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame  # as after a groupby
    # Optuna's table has columns such as ("params", "lr") under multi_index=True.
    header = [
        "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name) for name in frame.columns
    ]
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    cells = [list(map(_plain, row)) for row in rows]
    return _TableReader(header, cells, spec).read()


def _plain(cell: Any) -> Any:
    """Return a DataFrame's cell as a value that the journal can hold."""
    if cell is None:
        return MISSING
    if hasattr(cell, "tolist"):  # numpy's numbers and arrays
        return cell.tolist()
    return json.loads(json.dumps(cell, default=str))


class _TableReader:
    """Finds the sweep's parameters and metrics among a table's columns, and reads its rows.

    Args:
        header: The names of the columns.
        rows: A cell for each column. An empty one is MISSING.
        spec: The sweep that is to learn.
    """

    def __init__(self, header: Sequence[str], rows: Sequence[Sequence[Any]], spec: Spec) -> None:
        header = [name.strip() for name in header]
        self._rows = rows
        self._spec = spec
        self._reading = Reading()
        self._metrics = _columns(header, _METRIC_PREFIXES)
        self._state = next((index for index, name in enumerate(header) if name.lower() in ("state", "status")), None)
        self._objectives = self._match_objectives()

        columns = _columns(header, _PARAMETER_PREFIXES)
        names = match_names(wanted_paths(spec), columns)
        self._reading.names = names
        for name in (*names.values(), *(objective.name for objective in self._objectives)):
            if header.count(name) > 1:
                raise InputError(f"it has two columns called {name!r}; remove one")
        self._params = {
            name: index for name, index in columns.items() if any(is_within(name, own) for own in names.values())
        }
        others = {name.lower(): index for index, name in enumerate(header) if index not in self._params.values()}
        self._step = next((others[name] for name in _STEP_COLUMNS if name in others), None)
        self._run_columns = [others[name] for name in _RUN_COLUMNS if name in others]
        cells = spec.cells[:_CELLS_EXAMINED]
        self._distributions = {names.get(path): each for cell in cells for path, each in cell.dimensions.items()}
        # An empty cell is no fault where a parameter may be absent, or where the table has no value of it at all.
        self._needed = [
            name
            for path, name in names.items()
            if all(path in cell.dimensions and not cell.varying[path].when for cell in cells)
            and name in self._params
            and any(row[self._params[name]] is not MISSING for row in rows)
        ]

    def read(self) -> Reading:
        """Return the table's results. Of a run that has a row for each step, only the last counts."""
        found = []
        last_steps: dict[str, float] = {}
        for cells in self._rows:
            row = self._row_of(cells)
            if isinstance(row, str):
                self._reading.left_out[row] += 1
                continue
            run, step = self._run_and_step(row, cells)
            last_steps[run] = max(step, last_steps.get(run, step))
            found.append((row, run, step))
        for row, run, step in found:
            if step < last_steps[run]:
                self._reading.left_out["a later step of the same run is used"] += 1
            else:
                self._reading.rows.append(row)
        return self._reading

    def _match_objectives(self) -> list[Objective]:
        """Return the column and direction for each objective. Optuna's or scikit-learn's may stand in."""
        objectives = self._spec.objectives
        own = []
        if len(objectives) == 1 and "mean_test_score" in self._metrics:
            own = [Objective("mean_test_score", maximize=True)]
        elif len(objectives) == 1 and "value" in self._metrics and objectives[0].name not in self._metrics:
            own = [Objective("value", objectives[0].maximize)]
            self._reading.doubt(
                "it does not say in which direction its value was optimized, so this sweep's is assumed; "
                f"name the study itself, or call the column {objectives[0].name}"
            )
        return match_objectives(self._spec, self._metrics, own, self._reading)

    def _run_and_step(self, row: Row, cells: Sequence[Any]) -> tuple[str, float]:
        """Return what tells a row's run from the others, and its step. A row without one is a final result."""
        step: Any = None if self._step is None else _typed(cells[self._step])
        if not is_number(step):
            return "", math.inf
        return canonical([row.params, row.group, [str(cells[index]) for index in self._run_columns]]), step

    def _row_of(self, cells: Sequence[Any]) -> Row | str:
        """Return a row's result, or the reason why it has none."""
        state = "" if self._state is None else str(cells[self._state]).lower()
        if state in _UNFINISHED_STATES:
            return _UNFINISHED_STATES[state]
        losses = []
        for objective in self._objectives:
            value = math.nan if state == "diverged" else self._metric(cells, objective.name)
            if not is_number(value):
                return f"its {objective.name} is {'empty' if value is MISSING else 'not a number'}"
            losses.append(objective.loss(value))
        params = {}
        for name, index in self._params.items():
            value = _parameter(cells[index], self._distributions.get(name))
            if value is not MISSING:
                params[name] = value
            elif name in self._needed:
                return f"its {name} is empty"
        metrics = {name: self._metric(cells, name) for name in bounded_metrics(self._spec)}
        return Row(params, losses, metrics, group=str(self._metric(cells, "sweep")))

    def _metric(self, cells: Sequence[Any], name: str) -> Any:
        return _typed(cells[self._metrics[name]]) if name in self._metrics else MISSING


def _columns(header: Sequence[str], prefixes: Sequence[str]) -> dict[str, int]:
    """Return each column's index by its name, and by that name without a prefix, which then takes precedence."""
    columns = {name: index for index, name in enumerate(header)}
    for index, name in enumerate(header):
        dotted = name.replace("/", ".") if name.startswith("config/") else name  # Ray Tune nests with slashes
        columns |= {dotted.removeprefix(prefix): index for prefix in prefixes if dotted.startswith(prefix)}
    return columns


def _parameter(cell: Any, distribution: Distribution | None) -> Any:
    """Return a cell as the value that a parameter takes. Text stays text where that is one of its choices."""
    if cell is MISSING:
        return None if distribution and distribution.unit(None) is not None else MISSING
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
