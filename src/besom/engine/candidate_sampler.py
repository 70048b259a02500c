"""Turning a cell's points into configurations that are allowed and new."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator
from functools import lru_cache
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from besom.common.errors import InputError
from besom.common.trees import MISSING, Tree, flatten, is_number, lookup
from besom.search.sequences import PointSequence
from besom.space.cell import Cell, Point, paths_read
from besom.spec.sweep import Spec

if TYPE_CHECKING:
    from besom.space.cube import Floats
    from besom.space.region import Region

MOST_MISSES = 10_000  # in a row, before a way of drawing is given up. It decides which points a tight `where` gets
MOST_LISTED = 200_000
_SIFTED_AFTER = 100  # rejected points; by then numpy is worth its import
_BLOCK = 512


class Candidate(NamedTuple):
    params: Tree  # bound
    key: str
    searched: Tree  # those that are present


def make_candidate(spec: Spec, cell: Cell, searched: Tree) -> Candidate | None:
    """None if `where` rejects it. Raises InputError if an expression or the target's types do."""
    if (values := cell.configure(searched)) is None:
        return None
    params = spec.bind(values)
    return Candidate(params, spec.identity(params), {path: values[path] for path in cell.dimensions if path in values})


def searched_values(cell: Cell, *sources: Tree) -> Tree:
    """For each searched parameter, the first of the sources' values that is in range; else the middle of the range."""
    searched = {}
    for path, distribution in cell.dimensions.items():
        searched[path] = distribution.value(0.5)
        for value in (lookup(source, path) for source in sources):
            if value is not MISSING and (unit := distribution.unit(value)) is not None:
                exact = distribution.value(unit)
                searched[path] = value if is_number(value) and value != exact else exact
                break
    return searched


def is_for_cell(guess: Tree, cell: Cell) -> bool:
    """A guess that names another cell's value is not for this one."""
    fixed = ((path, value) for path, value in flatten(guess).items() if path in cell.label)
    return all(cell.label[path] == value for path, value in fixed if path not in cell.dimensions) and all(
        value is MISSING or distribution.unit(value) is not None
        for value, distribution in ((lookup(guess, path), law) for path, law in cell.dimensions.items())
    )


def start_values(spec: Spec, cell: Cell) -> list[Tree]:
    """The user's first guesses for this cell."""
    return [searched_values(cell, guess) for guess in spec.search.start if cell.dimensions and is_for_cell(guess, cell)]


class CandidateSampler:
    """Draws a cell's configurations in a fixed order, passing over those whose keys are taken."""

    __slots__ = ("_cell", "_drawn", "_guesses", "_on_error", "_points", "_spec", "_taken", "listed", "passed_over")

    def __init__(
        self,
        spec: Spec,
        cell: Cell,
        points: PointSequence,
        taken: Container[str],
        on_error: Callable[[InputError], object] = id,
    ) -> None:
        self._spec, self._cell, self._points, self._taken, self._on_error = spec, cell, points, taken, on_error
        self._drawn: Iterator[Candidate] | None = None
        self._guesses: Iterator[Candidate] | None = None
        self.listed = False  # whether it has gone through every configuration that there is
        self.passed_over = 0  # points of the sequence that `where` rejected

    def admit(self, searched: Tree, repeat: bool = False) -> Candidate | None:
        try:
            candidate = make_candidate(self._spec, self._cell, searched)
        except InputError as error:
            self._on_error(error)
            return None
        return candidate if candidate and (repeat or candidate.key not in self._taken) else None

    def next_guess(self) -> Candidate | None:
        self._guesses = self._guesses or filter(None, map(self.admit, start_values(self._spec, self._cell)))
        return next(self._guesses, None)

    def has_unused_guess(self) -> bool:
        return any(map(self.admit, start_values(self._spec, self._cell)))

    def next(self) -> Candidate | None:
        """None once no new configuration can be found."""
        if not self._cell.dimensions:
            return self.admit({})
        self._drawn = self._drawn or (each for each in self._draw() if each.key not in self._taken)
        return next(self._drawn, None)

    def _draw(self) -> Iterator[Candidate]:
        """The order does not depend on what is taken, so that a resumed sweep goes on as it would have."""
        cell = self._cell
        size = cell.size or math.inf
        seen: set[str] = set()
        yield from self._new_among(self._sequence(), seen, min(MOST_MISSES, 10 * size))
        if size <= MOST_LISTED:
            yield from filter(None, map(self.admit, cell.every_choice()))
            self.listed = True
        elif region := region_of(cell, self._spec.settings.seed):
            yield from self._new_among(self._inside(region), seen, MOST_MISSES)

    def _new_among(self, points: Iterator[Point | None], seen: set[str], patience: float) -> Iterator[Candidate]:
        misses = 0
        for point in points:
            candidate = None if point is None else self.admit(self._cell.decode(point), repeat=True)
            self.passed_over += candidate is None
            if candidate and candidate.key not in seen:
                seen.add(candidate.key)
                misses = 0
                yield candidate
            elif (misses := misses + 1) > patience:
                return

    def _sequence(self) -> Iterator[Point | None]:
        """The sweep's points. Once `where` has rejected many, None stands for those that it surely rejects."""
        index = 0
        region = None
        while region is None:
            yield self._point(index)
            index += 1
            if self.passed_over >= _SIFTED_AFTER:
                region = region_of(self._cell, self._spec.settings.seed)
        columns = [self._spec.searched_paths.index(path) for path in self._cell.dimensions]
        for start in count(index - index % _BLOCK, _BLOCK):
            block = _block(self._points, start)[max(index - start, 0) :, columns]
            for row, possible in enumerate(region.may_allow(block)):
                yield block[row].tolist() if possible else None

    def _inside(self, region: Region) -> Iterator[Point]:
        """Points of the region. Parameters that `where` does not depend on still follow the sweep's sequence."""
        for index, inner in enumerate(region.points()):
            point = self._point(index)
            for column, unit in zip(region.columns, inner, strict=True):
                point[column] = unit
            yield point

    def _point(self, index: int) -> list[float]:
        whole = dict(zip(self._spec.searched_paths, self._points.point(index), strict=True))
        return [whole[path] for path in self._cell.dimensions]


@lru_cache(maxsize=64)  # every cell asks for the same
def _block(points: PointSequence, start: int) -> Floats:
    import numpy as np

    return np.array([points.point(index) for index in range(start, start + _BLOCK)])


def region_of(cell: Cell, seed: int) -> Region | None:
    """None if `where` has no say in the cell's search."""
    if not (cell.scope.where and paths_read(cell, cell.scope.where.names)):
        return None
    from besom.space.region import shared_region

    return shared_region(cell, seed)
