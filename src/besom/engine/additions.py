"""Configurations that the user adds to a sweep, beside those of its search."""

from __future__ import annotations

from dataclasses import dataclass, replace

from besom.common.errors import InputError
from besom.common.hashing import canonical
from besom.common.trees import MISSING, Tree, is_within, lookup
from besom.engine.candidate_sampler import Candidate, make_candidate, searched_values
from besom.space.cell import Cell
from besom.spec.sweep import Spec
from besom.spec.variants import hold_values, rejected_by_where
from besom.state.trials import Configuration


@dataclass(frozen=True)
class Addition:
    """An added configuration, as the sweep makes it.

    Attributes:
        values: Those that the user gave, in the form of overrides.
        spec: The sweep with those values held, from which its jobs are made.
        cell: Its cell in that sweep.
        label: The values of the cell in which it is ranked. It is a new cell if no list has one of them.
        candidate: Its parameters.
        search: The index of the cell whose search could have drawn it, and so may learn from it, if there is one.
    """

    values: Tree
    spec: Spec
    cell: Cell
    label: Tree
    candidate: Candidate
    search: int | None

    @property
    def naming_cell(self) -> Cell:
        """Its cell, with all that varies in the sweep among the values that a trial's name shows."""
        return replace(self.cell, label=self.label | self.candidate.searched)


def make_addition(spec: Spec, values: Tree, like: Configuration | None) -> Addition:
    """Make a configuration from some values, and the others of an existing one.

    Args:
        spec: The sweep.
        values: By dotted path, as `hold_values` takes them. They may lie outside the ranges.
        like: Has the values that are left out. Without it they are those of the first cell, and of the ranges' middles.

    Raises:
        InputError: The sweep or its target does not take the values.
    """
    inherited = (like.added if like else None) or {}
    all_values = {path: value for path, value in inherited.items() if not any(is_within(path, new) for new in values)}
    all_values |= values
    held = hold_values(spec, all_values)
    cell = _nearest_cell(held.cells, like.cell if like else {})

    searched = searched_values(cell)
    for path in cell.dimensions:
        if like and path not in all_values:
            value = like.searched.get(path, lookup(like.params, path))
            if value is not MISSING:
                searched[path] = value
    configured = cell.configure(searched)
    if configured is None:
        raise rejected_by_where(spec)
    for path in values:
        if not _is_among(path, configured):
            raise InputError("its `when` is false in this configuration, so it would not be used; leave it out", path)

    params = held.bind(configured)
    spec.max_step_for(params)  # raises if the values leave it no length
    drawn = {path: configured[path] for path in spec.searched_paths if path in configured}
    candidate = Candidate(params, spec.identity(params), drawn)
    home = next((index for index, own in enumerate(spec.cells) if _has_label(own, cell)), None)
    if home is None:
        return Addition(all_values, held, cell, cell.label, candidate, search=None)
    search = home if _could_draw(spec, spec.cells[home], candidate) else None
    return Addition(all_values, held, cell, spec.cells[home].label, candidate, search)


def _is_among(path: str, values: Tree) -> bool:
    return any(is_within(path, other) or is_within(other, path) for other in values)


def _nearest_cell(cells: list[Cell], label: Tree) -> Cell:
    wanted = {(path, canonical(value)) for path, value in label.items()}
    return max(cells, key=lambda cell: sum((path, canonical(value)) in wanted for path, value in cell.label.items()))


def _has_label(cell: Cell, held_cell: Cell) -> bool:
    """Return whether a cell of the sweep has the listed values of one in which some values are held."""
    for path, value in cell.label.items():
        is_held = path in cell.varying and path not in held_cell.varying
        other = held_cell.label.get(path, MISSING)
        if not is_held and (other is MISSING or (value != other and canonical(value) != canonical(other))):
            return False
    return held_cell.label.keys() <= cell.label.keys()


def _could_draw(spec: Spec, cell: Cell, candidate: Candidate) -> bool:
    if not cell.dimensions or spec.search.plugin.builds_own_space:
        return False
    try:
        drawn = make_candidate(spec, cell, searched_values(cell, candidate.searched))
    except InputError:
        return False
    return drawn is not None and drawn.key == candidate.key
