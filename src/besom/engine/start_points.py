"""Saying which of the user's first guesses, `search.start`, will not run as they are written."""

from __future__ import annotations

from collections.abc import Iterator

from besom.common.errors import InputError, brief
from besom.common.trees import MISSING, Tree, flatten, is_within, lookup
from besom.engine.candidate_sampler import is_for_cell, make_candidate, searched_values
from besom.space.cell import Cell
from besom.spec.sweep import Spec

_MAX_CELLS = 100  # that each guess is tried in


def unused_start_points(spec: Spec) -> Iterator[str]:
    """Yield a warning for each entry of `search.start` that no cell runs as it is written."""
    searching = [cell for cell in spec.cells if cell.dimensions]
    if spec.search.start and not searching:
        yield "search.start is not used, since no parameter is searched; add its values to the lists"
        return
    earlier: dict[int, set[str]] = {}  # the keys of the guesses that each cell runs
    for index, start_point in enumerate(spec.search.start):
        cells = [cell for cell in searching if is_for_cell(start_point, cell)][:_MAX_CELLS]
        faults = [_why_unused(spec, cell, start_point, earlier.setdefault(id(cell), set())) for cell in cells]
        if all(faults):
            fault = faults[0] if faults else "is not used, since no cell that searches has its values; correct them"
            yield f"search.start[{index}] {fault}"


def _why_unused(spec: Spec, cell: Cell, start_point: Tree, earlier: set[str]) -> str | None:
    """Return why a cell does not run a start point as written. The key of one that runs is added to `earlier`."""
    try:
        candidate = make_candidate(spec, cell, searched_values(cell, start_point))
    except InputError:  # which is reported as a problem
        return None
    if candidate is None:
        partial = any(lookup(start_point, path) is MISSING for path in cell.dimensions)
        filled = " with the other parameters at the middle of their ranges" if partial else ""
        return f"is not used, since `where` rejects it{filled}; change either"
    if candidate.key in earlier:
        return "is not used, since it repeats an earlier one; remove it"
    if len(earlier) == spec.samples_in(cell):
        return f"is not used, since samples = {len(earlier)} ends the search before it; raise samples"
    earlier.add(candidate.key)
    for path, value in flatten(start_point).items():
        if any(is_within(path, own) for own in candidate.searched):
            continue
        actual = lookup(candidate.params, path, cell.label.get(path, MISSING))
        if actual is MISSING:
            return f"sets {path}, which is not used, since its `when` is false there; remove it"
        if actual != value and cell.label.get(path, MISSING) != value:
            return (
                f"sets {path} = {brief(value)}, which is not used, since {path} is not searched; it is {brief(actual)}"
            )
    return None
