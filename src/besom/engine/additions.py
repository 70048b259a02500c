"""Configurations that the user adds to a sweep, beside those of its search."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from besom.binding.coercion import kinds_at
from besom.common.errors import InputError, brief
from besom.common.hashing import canonical, exact_text
from besom.common.trees import MISSING, Tree, is_number, is_within, lookup, overlaps
from besom.engine.candidate_sampler import Candidate, make_candidate, searched_values
from besom.space.cell import Cell
from besom.space.distributions import MOST_BINS
from besom.spec.sweep import Spec
from besom.spec.variants import hold_values, rejected_by_where
from besom.state.attempts import passed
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
    # A new configuration takes the sweep's values of the ignored parameters, whatever its model was given.
    replaced = [*values, *spec.settings.ignore] if values else []
    all_values = {path: value for path, value in inherited.items() if not any(is_within(path, new) for new in replaced)}
    addition = _addition_of(spec, all_values | values, values, like)
    for path in list(addition.values):
        if any(is_within(path, ignored) for ignored in spec.settings.ignore):
            addition = _settle_ignored_value(spec, addition, path, path in values, like)
    return addition


def _settle_ignored_value(
    spec: Spec, addition: Addition, path: str, is_new: bool, like: Configuration | None
) -> Addition:
    """Let an ignored parameter follow the sweep if it says nothing new, or if a raise of `max_step` has overtaken it.

    Raises:
        InputError: The value has just been given, and makes the training shorter than the sweep's.
    """
    others = {other: value for other, value in addition.values.items() if other != path}
    try:
        following = _addition_of(spec, others, {}, like)
    except InputError:
        return addition
    length = spec.max_step_for(addition.candidate.params)
    usual_length = spec.max_step_for(following.candidate.params)
    is_shorter = passed(usual_length, length)
    if is_shorter and is_new:
        problem = f"the trial would end at step {length:g}, and be ranked against those of step {usual_length:g}"
        raise InputError(f"{problem}; leave it out, or use `besom rerun`", path)
    is_redundant = is_new and exact_text(following.candidate.params) == exact_text(addition.candidate.params)
    return following if is_shorter or is_redundant else addition


def _addition_of(spec: Spec, all_values: Tree, new_paths: Collection[str], like: Configuration | None) -> Addition:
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
    for path in new_paths:
        if not _is_among(path, configured):
            raise InputError("its `when` is false in this configuration, so it would not be used; leave it out", path)
        value = configured.get(path)
        if value is not None and not is_number(value) and _takes_only_numbers(spec, path):
            raise InputError(f"the sweep's values for it are numbers, and {brief(value)} is not one", path)

    params = held.bind(configured)
    spec.max_step_for(params)  # raises if the values leave it no length
    drawn = {path: configured[path] for path in spec.searched_paths if path in configured}
    candidate = Candidate.of(spec, params, drawn)
    home = next((index for index, own in enumerate(spec.cells) if _has_label(own, cell)), None)
    if home is None:
        return Addition(all_values, held, cell, cell.label, candidate, search=None)
    search = home if _could_draw(spec, spec.cells[home], candidate) else None
    return Addition(all_values, held, cell, spec.cells[home].label, candidate, search)


def _takes_only_numbers(spec: Spec, path: str) -> bool:
    """Return whether a parameter's ranges and lists hold only numbers. A target that declares its type is the judge."""
    if spec.shape.kind != "any" and kinds_at(spec.shape, path):
        return False
    values = [cell.label[path] for cell in spec.cells if path in cell.label and path not in cell.dimensions]
    for distribution in (cell.dimensions[path] for cell in spec.cells if path in cell.dimensions):
        is_small = distribution.size is not None and distribution.size <= MOST_BINS
        values += distribution.values() if is_small else [distribution.value(0.5)]
    return bool(values) and all(map(is_number, values))


def _is_among(path: str, values: Tree) -> bool:
    return any(overlaps(path, other) for other in values)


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
