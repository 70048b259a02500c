"""Turning a cell's points into configurations that are allowed and new."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator
from functools import lru_cache
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from besom.common.errors import InputError
from besom.common.hashing import fingerprint
from besom.common.trees import MISSING, Tree, flatten, is_number, lookup
from besom.search.sequences import PointSequence
from besom.space.cell import Cell, Point, paths_read
from besom.spec.sweep import Spec
from besom.state.trials import Configuration

if TYPE_CHECKING:
    from besom.space.cube import Floats
    from besom.space.region import Region

MAX_MISSES = 10_000  # in a row, before a way of drawing is given up. It decides which points a tight `where` gets
MAX_ENUMERATED = 200_000
_PREFILTER_AFTER = 100  # rejected points; by then numpy is worth its import
_BLOCK_SIZE = 512


class Candidate(NamedTuple):
    """A configuration that may become part of the sweep.

    Attributes:
        params: All its parameters, bound to the target's types.
        key: Its identity. Two candidates with the same key are the same configuration.
        searched: The values of the searched parameters that are present in it.
        fingerprint: A hash of the key. The sets of all configurations hold this, as a key grows with the parameters.
    """

    params: Tree
    key: str
    searched: Tree
    fingerprint: int

    @classmethod
    def of(cls, spec: Spec, params: Tree, searched: Tree) -> Candidate:
        """Return the candidate with these parameters, of which `searched` are the searched ones."""
        key = spec.identity(params)
        return cls(params, key, searched, fingerprint(key))


class Unchanged(NamedTuple):
    """A candidate with the very values of a configuration that exists. It holds no copy, as there may be a million."""

    configuration: Configuration
    fingerprint: int

    @property
    def params(self) -> Tree:
        """All its parameters."""
        return self.configuration.params

    @property
    def searched(self) -> Tree:
        """The values of the searched parameters that are present in it."""
        return self.configuration.searched


def make_candidate(spec: Spec, cell: Cell, searched: Tree) -> Candidate | None:
    """Return the cell's configuration with these searched values, or None if `where` rejects it.

    Raises:
        InputError: An expression or the target's types refuse the values.
    """
    values = cell.configure(searched)
    if values is None:
        return None
    params = spec.bind(values)
    present = {path: values[path] for path in cell.dimensions if path in values}
    return Candidate.of(spec, params, present)


def searched_values(cell: Cell, *sources: Tree) -> Tree:
    """Return a value for each searched parameter: the sources' first that is in range, or else the range's middle."""
    searched = {}
    for path, distribution in cell.dimensions.items():
        searched[path] = distribution.value(0.5)
        for source in sources:
            value = lookup(source, path)
            if value is not MISSING and (unit := distribution.unit(value)) is not None:
                exact = distribution.value(unit)
                searched[path] = value if is_number(value) and value != exact else exact
                break
    return searched


def is_for_cell(start_point: Tree, cell: Cell) -> bool:
    """Return whether an entry of `search.start` agrees with the cell's own values, and is within its ranges."""
    for path, value in flatten(start_point).items():
        if path in cell.label and path not in cell.dimensions and cell.label[path] != value:
            return False
    for path, distribution in cell.dimensions.items():
        value = lookup(start_point, path)
        if value is not MISSING and distribution.unit(value) is None:
            return False
    return True


def start_values(spec: Spec, cell: Cell) -> list[Tree]:
    """Return the searched values of the entries of `search.start` that are for this cell."""
    if not cell.dimensions:
        return []
    return [searched_values(cell, start_point) for start_point in spec.search.start if is_for_cell(start_point, cell)]


class CandidateSampler:
    """Draws a cell's configurations in a fixed order, skipping those that the sweep already has.

    Args:
        spec: The sweep.
        cell: The cell to draw from.
        points: The sweep's sequence of random or quasi-random points.
        taken: The fingerprints of the configurations that exist. The caller keeps it up to date.
        on_error: Called when an expression or the target's types refuse a point. By default nothing happens.
    """

    __slots__ = (
        "_cell",
        "_drawn",
        "_on_error",
        "_points",
        "_spec",
        "_start_points",
        "_taken",
        "enumerated",
        "rejected",
    )

    def __init__(
        self,
        spec: Spec,
        cell: Cell,
        points: PointSequence,
        taken: Container[int],
        on_error: Callable[[InputError], object] = id,
    ) -> None:
        self._spec = spec
        self._cell = cell
        self._points = points
        self._taken = taken
        self._on_error = on_error
        self._drawn: Iterator[Candidate] | None = None
        self._start_points: Iterator[Candidate] | None = None
        self.enumerated = False  # whether it has gone through every configuration that there is
        self.rejected = 0  # points of the sequence that `where` rejected

    def admit(self, searched: Tree, allow_repeat: bool = False) -> Candidate | None:
        """Return the candidate with these values, or None if it is refused, or taken while repeats are not allowed."""
        try:
            candidate = make_candidate(self._spec, self._cell, searched)
        except InputError as error:
            self._on_error(error)
            return None
        if candidate is None or (not allow_repeat and candidate.fingerprint in self._taken):
            return None
        return candidate

    def is_new(self, candidate: Candidate) -> bool:
        """Return whether the sweep does not have this configuration yet."""
        return candidate.fingerprint not in self._taken

    def next_start_point(self) -> Candidate | None:
        """Return the next usable entry of `search.start`, or None after the last."""
        if self._start_points is None:
            self._start_points = filter(None, map(self.admit, start_values(self._spec, self._cell)))
        return next(self._start_points, None)

    def has_unused_start_point(self) -> bool:
        """Return whether an entry of `search.start` could still be run."""
        return any(map(self.admit, start_values(self._spec, self._cell)))

    def next(self) -> Candidate | None:
        """Return the next new configuration, or None once no more can be found."""
        if not self._cell.dimensions:
            return self.admit({})
        if self._drawn is None:
            self._drawn = (candidate for candidate in self._draw() if candidate.fingerprint not in self._taken)
        return next(self._drawn, None)

    def _draw(self) -> Iterator[Candidate]:
        """Yield from the sequence until it misses too often; then enumerate the cell, or sample the allowed region.

        The order does not depend on what is taken, so that a resumed sweep goes on as it would have.
        """
        cell = self._cell
        size = cell.size or math.inf
        seen: set[int] = set()
        yield from self._new_among(self._sequence_points(), seen, min(MAX_MISSES, 10 * size))
        if size <= MAX_ENUMERATED:
            yield from filter(None, map(self.admit, cell.every_choice()))
            self.enumerated = True
        elif region := region_of(cell, self._spec.settings.seed):
            yield from self._new_among(self._region_points(region), seen, MAX_MISSES)

    def _new_among(self, points: Iterator[Point | None], seen: set[int], max_misses: float) -> Iterator[Candidate]:
        """Yield the points' unseen candidates, until more than `max_misses` in a row give none."""
        misses = 0
        for point in points:
            candidate = None if point is None else self.admit(self._cell.decode(point), allow_repeat=True)
            if candidate is None:
                self.rejected += 1
            if candidate and candidate.fingerprint not in seen:
                seen.add(candidate.fingerprint)
                misses = 0
                yield candidate
            else:
                misses += 1
                if misses > max_misses:
                    return

    def _sequence_points(self) -> Iterator[Point | None]:
        """The sweep's points. Once `where` has rejected many, None stands for those that it surely rejects."""
        index = 0
        region = None
        while region is None:
            yield self._point(index)
            index += 1
            if self.rejected >= _PREFILTER_AFTER:
                region = region_of(self._cell, self._spec.settings.seed)
        columns = [self._spec.searched_paths.index(path) for path in self._cell.dimensions]
        for start in count(index - index % _BLOCK_SIZE, _BLOCK_SIZE):
            block = _point_block(self._points, start)[max(index - start, 0) :, columns]
            for row, possible in enumerate(region.may_allow(block)):
                yield block[row].tolist() if possible else None

    def _region_points(self, region: Region) -> Iterator[Point]:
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
def _point_block(points: PointSequence, start: int) -> Floats:
    import numpy as np

    return np.array([points.point(index) for index in range(start, start + _BLOCK_SIZE)])


def region_of(cell: Cell, seed: int) -> Region | None:
    """Return the part of the cell's space that `where` allows, or None if `where` reads no searched value."""
    if not (cell.scope.where and paths_read(cell, cell.scope.where.names)):
        return None
    from besom.space.region import shared_region

    return shared_region(cell, seed)
