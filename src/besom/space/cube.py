"""A cell's searched parameters as the unit cube, for searchers that handle many points at once."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from besom.common.errors import InputError
from besom.common.trees import MISSING, is_number
from besom.space.cell import Cell, Point, paths_read
from besom.space.distributions import Distribution

if TYPE_CHECKING:
    from besom.space.region import Region

Floats = NDArray[np.float64]

_MOST_CACHED = 100_000
_TAIL = 0.002


class Cube:
    """A searcher sees its cell's searched parameters as the unit cube.

    A point is a row with a coordinate in [0, 1] for each parameter, and `len(cube)` is their number. A uniform point is
    a draw from the parameters' distributions. besom builds the cube, and passes it to the searcher's constructor.

    A custom searcher may rely on the two attributes below, and on `decode`, `encode`, `snap`, `draw` and `pull_in`. The
    other attributes serve besom's own searchers, and may change.

    Attributes:
        names: The dotted paths of the searched parameters, in the order of the columns.
        categorical: A mask of the columns whose values have no order, so that only "same or different" means anything.

    Example:
        ```python
        points = cube.snap(cube.draw(10, rng))
        values = cube.decode(points[0])
        ```
    """

    def __init__(self, cell: Cell, region: Region | None = None) -> None:
        self._cell = cell
        self._region = region if region and region.is_tight else None
        distributions = list(cell.dimensions.values())
        self.names = list(cell.dimensions)
        self.categorical = np.array([not each.ordered for each in distributions], bool)

        # The rest is for besom's own searchers.
        #: For each column, rows of (low, high, centre): the stretches of [0, 1] that give one value each.
        self.bins: list[Floats] = [np.array(each.bins(), float).reshape(-1, 3) for each in distributions]
        #: Columns with few enough values that `bins` lists them all.
        self.discrete = np.array(
            [each.size == len(bins) for each, bins in zip(distributions, self.bins, strict=True)], bool
        )
        #: Columns that hold single values beside ranges, as "0 or 1e-5 to 0.1" does; `bins` lists the single values.
        self.mixed = np.array([len(bins) > 0 for bins in self.bins], bool) & ~self.discrete
        #: The mean width of a value in a discrete column; 0 in the others.
        self.steps: Floats = self.discrete / np.array([max(len(bins), 1) for bins in self.bins], float)
        #: The lowest and the highest coordinates worth a search. They stop short of a long tail's far end.
        self.limits: Floats = np.array([_limits(each) for each in distributions]).reshape(-1, 2).T
        #: Columns that a `when` can switch off.
        self.conditional = np.array([cell.varying[name].when is not None for name in self.names], bool)
        #: Whether `where` leaves so little of the cube that `draw` and `pull_in` are needed to stay inside.
        self.tight = self._region is not None
        #: The middle of what `where` leaves of each column, and its width as a share of the column's.
        self.centre: Floats = np.full(len(self.names), 0.5)
        self.widths: Floats = np.ones(len(self.names))
        if self._region:
            self.centre[self._region.columns] = self._region.population.mean(axis=0)
            # A uniform distribution is √12 standard deviations wide.
            self.widths[self._region.columns] = np.minimum(self._region.population.std(axis=0) * 12**0.5, 1.0)
        self._condition_columns = self._columns_that_conditions_read()
        self._absence_cache: dict[bytes, list[bool]] = {}

    def __len__(self) -> int:
        return len(self.names)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw uniform points.

        Args:
            count: How many to draw.
            rng: The source of randomness.

        Returns:
            A row for each point. If `where` allows only a small share of the cube, they come from that share.
        """
        points = rng.random((count, len(self)))
        if self._region:
            points[:, self._region.columns] = self._region.draw(count, rng)
        return points

    def pull_in(self, points: Floats, origins: Floats) -> Floats:
        """Move points that `where` rejects towards allowed ones, until they are allowed too.

        It does nothing unless `where` allows only a small share of the cube.

        Args:
            points: The rows to move.
            origins: An allowed point for each row.

        Returns:
            The moved points. The array that was given is not changed.
        """
        return self._region.pull_in(points, origins) if self._region else points

    def snap(self, points: Floats) -> Floats:
        """Round points to what trials would see.

        Args:
            points: A row for each point.

        Returns:
            New rows, clipped to the cube, with discrete values at their centres and NaN where a parameter is absent.
        """
        snapped: Floats = np.where(np.isnan(points), 0.5, points).clip(0.0, 1.0)
        for column, bins in enumerate(self.bins):
            if len(bins):
                units = snapped[:, column]
                found = bins[1:, 0].searchsorted(units, side="right")
                if self.discrete[column]:
                    units[:] = bins[found, 2]
                else:
                    low, high, centre = bins[found].T
                    np.copyto(units, centre, where=(units >= low) & ((units < high) | (high >= 1.0)))
        if self.conditional.any():
            snapped[self._absent(snapped)] = np.nan
        return snapped

    def decode(self, point: Point) -> dict[str, Any]:
        """Convert a point to the values of the searched parameters.

        Args:
            point: A coordinate for each of `names`. NaN stands for the centre.

        Returns:
            The values by name, without those that a `when` switches off.
        """
        values = self._cell.resolve(self._cell.decode(point))
        return {name: values[name] for name in self.names if values[name] is not MISSING}

    def encode(self, values: dict[str, Any]) -> Floats:
        """Convert the values of the searched parameters to a point.

        Args:
            values: The values by name, flat or nested.

        Returns:
            The point, with NaN for a value that is missing or out of range.
        """
        return np.array(self._cell.encode(values))

    def _absent(self, points: Floats) -> NDArray[np.bool_]:
        # Conditions are slow to evaluate, and mostly read a choice or two: do each combination once.
        deciding = np.ascontiguousarray(points[:, self._condition_columns])
        keys = deciding.view(np.dtype((np.void, deciding.itemsize * deciding.shape[1]))).ravel()
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        if len(self._absence_cache) > _MOST_CACHED:
            self._absence_cache.clear()
        rows = []
        for first in firsts:
            key = keys[first].tobytes()
            if key not in self._absence_cache:
                self._absence_cache[key] = self._absent_at(points[first].tolist())
            rows.append(self._absence_cache[key])
        return np.array(rows, bool).reshape(-1, len(self))[inverse]

    def _absent_at(self, point: Point) -> list[bool]:
        try:
            active = self.decode(point)
        except InputError:  # the planner passes over such a point
            return [False] * len(self)
        return [name not in active for name in self.names]

    def _columns_that_conditions_read(self) -> list[int]:
        conditions = [setting.when for setting in self._cell.varying.values() if setting.when]
        read = paths_read(self._cell, tuple(name for condition in conditions for name in condition.names))
        return [column for column, name in enumerate(self.names) if name in read]


def _limits(distribution: Distribution) -> tuple[float, float]:
    """Return the lowest and the highest coordinates worth a search.

    Searchers like to try the ends of a range, but the end of a normal distribution is seven deviations out.
    """

    def has_tail(end: float, inwards: float) -> bool:
        last, near, inner = (distribution.value(end + inwards * share) for share in (0, _TAIL, 2 * _TAIL))
        return all(map(is_number, (last, near, inner))) and abs(last - near) > 3 * abs(near - inner)

    if distribution.size is not None and distribution.size == len(distribution.bins()):
        return 0.0, 1.0
    low = _TAIL if has_tail(end=0.0, inwards=1.0) else 0.0
    high = 1 - _TAIL if has_tail(end=1.0, inwards=-1.0) else 1.0
    return low, high
