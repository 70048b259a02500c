"""Which cells a prediction rests on, and where they lie among one another."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from besom.analysis.axes import MAX_MAGNITUDE, format_value
from besom.analysis.findings import SweepAnalysis
from besom.analysis.ranking import Ranked
from besom.common.errors import InputError, brief, suggest
from besom.common.hashing import canonical
from besom.common.trees import MISSING, flatten, is_number
from besom.space.cube import Floats

# A cell parameter moves together with others if they leave less than this share of its standard deviation unexplained.
_OWN_SHARE = 0.05
# How far a request may depart from such a rule, as a share of the parameter's span, the request included.
_DEPARTURE_ALLOWED = 0.1


@dataclass(frozen=True, eq=False)
class Cell:
    """The values that tell a cell from the others, and its configurations."""

    values: dict[str, Any]
    members: list[Ranked]


def is_quantity(value: Any) -> bool:
    """Whether a value is a number that can be put on a scale."""
    return is_number(value) and -MAX_MAGNITUDE < value < MAX_MAGNITUDE


def show_values(values: Mapping[str, Any]) -> str:
    """Return values as "name=value name=value"."""
    return " ".join(f"{path}={format_value(value)}" for path, value in values.items())


def searched_paths(cells: Iterable[Cell]) -> list[str]:
    """Return the parameters that a searcher chose in any of these cells."""
    return list({path: None for cell in cells for each in cell.members for path in each.configuration.searched})


def cells_of(analysis: SweepAnalysis) -> list[Cell]:
    """Return a sweep's cells. A range that differs between them is not among their values."""
    cells = [Cell(members[0].configuration.cell, members) for members in analysis.cells.values()]
    searched = set(searched_paths(cells))
    return [
        Cell({path: value for path, value in cell.values.items() if path not in searched}, cell.members)
        for cell in cells
    ]


def varying_numbers(cells: Sequence[Cell]) -> list[str]:
    """Return the cell parameters that are numbers in all of these cells, and not all the same."""
    return [
        path
        for path in _paths(cells)
        if all(is_quantity(cell.values.get(path)) for cell in cells) and len({cell.values[path] for cell in cells}) > 1
    ]


def families(cells: Sequence[Cell]) -> list[tuple[dict[str, Any], list[Cell]]]:
    """Split cells into sets that differ only in numbers, each with the other values that tell it from the rest."""
    paths = [path for path in _paths(cells) if len({_kind(cell, path) for cell in cells}) > 1]
    paths = [path for path in paths if not _named_number(path, cells)]
    by_kinds: dict[tuple[str, ...], list[Cell]] = {}
    for cell in cells:
        by_kinds.setdefault(tuple(_kind(cell, path) for path in paths), []).append(cell)
    return [
        ({path: value for path, value in same[0].values.items() if path in paths and not is_quantity(value)}, same)
        for same in by_kinds.values()
    ]


def choose_cells(cells: list[Cell], request: Mapping[str, Any]) -> tuple[list[Cell], dict[str, float]]:
    """Return the cells that differ from a requested one only in numbers, and the numbers that it gives.

    Raises:
        InputError: A key is no cell parameter, a value cannot be reached from the cells, or a label is left out.
    """
    _check_keys(cells, request)
    numbers = {}
    chosen = cells
    for path, value in request.items():
        if is_number(value) and not is_quantity(value):
            raise InputError(f"{brief(value)} cannot be put on a scale; give a finite number", path)
        matching = [cell for cell in chosen if _kind(cell, path) == _kind_of(value)]
        if is_quantity(value) and matching:
            numbers[path] = value
        if matching:
            chosen = matching
        elif not _named_number(path, chosen):
            known = {format_value(cell.values[path]): None for cell in chosen if path in cell.values}
            if not known:
                raise InputError("the cells with the other values that you gave do not have it; leave it out", path)
            has_numbers = any(is_quantity(cell.values.get(path)) for cell in chosen)
            remedy = "give one number" if has_numbers else suggest(format_value(value), known)
            raise InputError(f"no cell has the value {brief(value)}; {remedy}", path)

    # A parameter that is left out may mean the cells that do not have it.
    sets = families(chosen)
    optional = {path for path in _paths(chosen) if any(path not in cell.values for cell in chosen)}
    unnamed = [
        (labels, same) for labels, same in sets if {*labels, *optional.intersection(same[0].values)} <= request.keys()
    ]
    if len(sets) > 1 and len(unnamed) != 1:
        options = [show_values(labels) or ", ".join(same[0].values) for labels, same in sets]
        raise InputError(f"the cells differ in more than numbers; add one of: {'; '.join(options[:12])}")
    return (unnamed or sets)[0][1], numbers


def _check_keys(cells: list[Cell], request: Mapping[str, Any]) -> None:
    known = _paths(cells)
    if not request:
        raise InputError(f"say which cell to predict for, by a value for each of: {', '.join(known)}")
    for path in request:
        if path in known:
            continue
        if path in searched_paths(cells):
            problem = "it is searched, so it is predicted and not given"
        elif path in flatten(cells[0].members[0].configuration.used_params):
            problem = "it is fixed or derived, so the cells cannot tell what it does"
        else:
            problem = "there is no such cell parameter"
        raise InputError(f"{problem}; {suggest(path, known)}", path)


def _paths(cells: Sequence[Cell]) -> list[str]:
    return list({path: None for cell in cells for path in cell.values})


def _kind_of(value: Any) -> str:
    if value is MISSING:
        return "absent"
    return "a number" if is_quantity(value) else canonical(value)


def _kind(cell: Cell, path: str) -> str:
    return _kind_of(cell.values.get(path, MISSING))


def _named_number(path: str, cells: Sequence[Cell]) -> bool:
    """Whether a label only names a numeric parameter's values, as "small" and "large" may name widths."""
    if any(path not in cell.values or is_quantity(cell.values[path]) for cell in cells):
        return False
    labels = {_kind(cell, path) for cell in cells}
    return any(
        len({(_kind(cell, path), cell.values[number]) for cell in cells}) == len(labels)
        for number in varying_numbers(cells)
    )


class Layout:
    """The places of cells that differ only in numbers. A parameter that is always positive has a logarithmic scale.

    Args:
        cells: The cells.
        preferred: The parameters to keep in the basis, where several move together.

    Attributes:
        paths: The numeric parameters that vary.
        log: Whether each has a logarithmic scale.
        places: A row for each cell, with its place on each scale.
        basis: The columns that move independently. The others follow from them.
    """

    def __init__(self, cells: Sequence[Cell], preferred: Iterable[str] = ()) -> None:
        first = set(preferred)
        self.paths = sorted(varying_numbers(cells), key=lambda path: path not in first)
        self.log = [all(cell.values[path] > 0 for cell in cells) for path in self.paths]
        columns = range(len(self.paths))
        self.places = np.array([[self._to_scale(i, cell.values[self.paths[i]]) for i in columns] for cell in cells])
        self.basis: list[int] = []
        for column in columns:
            unexplained = self.places[:, column] - self.implied(column, self.basis, self.places)
            if unexplained.std() > _OWN_SHARE * self.places[:, column].std():
                self.basis.append(column)

    def value(self, column: int, place: float) -> float:
        """Return the value at a place on a parameter's scale."""
        return math.exp(min(place, 700)) if self.log[column] else float(place)

    def implied(self, column: int, by: list[int], places: Floats) -> Floats:
        """Return where a column would be at these places, by its linear regression on other columns."""
        middle = self.places.mean(axis=0)
        centred = self.places - middle
        slopes = np.linalg.lstsq(centred[:, by], centred[:, column], rcond=None)[0]
        implied: Floats = middle[column] + (places - middle)[..., by] @ slopes
        return implied

    def locate(self, numbers: Mapping[str, float]) -> Floats:
        """Return the place of a requested cell. The parameters that follow from others may be left out.

        Raises:
            InputError: A parameter is missing, or has a value on which the cells cannot speak.
        """
        missing = [self.paths[column] for column in self.basis if self.paths[column] not in numbers]
        if missing:
            raise InputError(f"the cells also differ in {' and '.join(missing)}; add a value, as {missing[0]}=NUMBER")
        place = np.zeros(len(self.paths))
        for column, path in enumerate(self.paths):
            if path not in numbers:
                continue
            if self.log[column] and numbers[path] <= 0:
                raise InputError(
                    "it is above 0 in every cell, and so has a logarithmic scale; give a value above 0", path
                )
            place[column] = self._to_scale(column, numbers[path])
        for column, path in enumerate(self.paths):
            if column in self.basis:
                continue
            implied = float(self.implied(column, self.basis, place))
            span = np.ptp([*self.places[:, column], implied])
            if path in numbers and abs(place[column] - implied) > _DEPARTURE_ALLOWED * span:
                others = " and ".join(self.paths[each] for each in self.basis)
                raise InputError(
                    f"in the cells it moves together with {others}, so their effects cannot be told apart; "
                    f"leave it out, give about {format_value(self.value(column, implied), 3)}, "
                    "or add cells in which it moves alone",
                    path,
                )
            place[column] = implied
        return place

    def distances(self, place: Floats) -> Floats:
        """Return how far each cell is from a place, with each parameter's span as its unit."""
        offsets = (self.places - place) / np.ptp(self.places, axis=0)
        distances: Floats = np.linalg.norm(offsets[:, self.basis], axis=1)
        return distances

    def _to_scale(self, column: int, value: float) -> float:
        return math.log(value) if self.log[column] else float(value)
