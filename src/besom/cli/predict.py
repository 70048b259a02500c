"""`besom best --predict`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from besom.analysis.tabular import strict_json
from besom.analysis.uncertainty import digits_for
from besom.api.results import Results
from besom.cli.output import read_sweep
from besom.common.errors import InputError, Problems, reading
from besom.spec.overrides import parse_value, split_overrides
from besom.state.sweep_state import SweepState
from besom.terminal.text import assignments, printable, say, short_text


def show_prediction(location: str, arguments: Sequence[str], as_json: bool) -> None:
    """Print the searched values to use in a cell that was not run.

    Args:
        location: The sweep's folder, or its file.
        arguments: The cell's parameters, each as `key=value`.
        as_json: Whether to print JSON. The notes then go to standard error.
    """
    state, folder = read_sweep(location)
    with reading(location):
        cell = _parse_cell(arguments, state)
        prediction = Results(state, folder.root).predict(cell)
    if as_json:
        print(strict_json({"params": prediction.params, "ranges": prediction.ranges}))
        for note in prediction.notes:
            say(f"note: {note}")
        return
    lines = [f"Predicted for {assignments(cell)}:"]
    for path, value in prediction.params.items():
        bounds = prediction.ranges.get(path)
        digits = digits_for(bounds)
        line = f"  {assignments({path: value}, digits)}"
        if bounds:
            line += f"  (80% range {short_text(bounds[0], digits)} to {short_text(bounds[1], digits)})"
        lines.append(line)
    print(printable("\n".join([*lines, *prediction.notes])))


def _parse_cell(arguments: Sequence[str], state: SweepState) -> dict[str, Any]:
    """Read each `key=value`. Text that a cell has as it stands, such as "1.5" or "none", stays text."""
    texts = split_overrides(arguments)
    if len(texts) < len(arguments):
        raise InputError("a key is given twice; predict for one cell at a time")
    cell = {}
    problems = Problems()
    for path, text in texts.items():
        is_label = any(each.cell.get(path) == text for each in state.configurations)
        with problems.at(path):
            cell[path] = text if is_label else parse_value(text, kinds=set())
    problems.raise_any()
    return cell
