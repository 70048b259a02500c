"""From the results of cells that differ only in numbers to a law for each searched number."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from besom.analysis.axes import value_at
from besom.analysis.prediction.bowl import Evidence, Observations, locate_centres
from besom.analysis.prediction.cells import Cell, Layout, is_quantity, searched_paths
from besom.analysis.prediction.law import Law, LawPrior
from besom.analysis.prediction.results import MIN_RESULTS, CellResults
from besom.analysis.prediction.scales import Scale
from besom.analysis.ranking import has_population
from besom.common.errors import InputError
from besom.common.hashing import exact_text
from besom.common.trees import MISSING
from besom.space.cube import Floats
from besom.state.events import Definition
from besom.state.trials import Configuration

_MAX_CELLS = 48
_MAX_CELL_PARAMETERS = 6
_MAX_ROWS = 1500
_MAX_DEPARTURES = 12
_MIN_LEVELS = 3  # below which a searched number is treated as a label
_VOTERS = 5  # of each cell's leaders
_LEADER_WEIGHTS = (0.6, 0.25, 0.15)
_MIN_LEADER_ERROR = 0.02  # as a share of the range
_EDGE = 0.02  # likewise
_ANY_EARLINESS = 0.3  # how much an early step may differ from the last, however near it is
_A_NUMBER = "a number"


def check_sweep(cells: Sequence[Cell], definition: Definition) -> None:
    """Raise an InputError, with the reason, if nothing can be predicted from this kind of sweep."""
    if not definition.objectives:
        raise InputError("the sweep has no objective, so nothing is best; set minimize or maximize")
    if has_population(definition):
        raise InputError(
            "under pbt the values change during training, so a cell has no best ones; use another schedule"
        )
    if not cells:
        raise InputError("the sweep has no results yet; run it first")
    if not searched_paths(cells):
        raise InputError(
            "the sweep searches nothing, since a list makes cells; "
            "write the parameters to predict as ranges, or as { choice = [...] }"
        )
    if definition.cells < 2:
        raise InputError("one cell is too few to show a trend; list at least 3 values of a parameter, such as a width")


def usable_results(cells: Sequence[Cell], definition: Definition, preferred: Sequence[str]) -> list[CellResults]:
    """Return the results of the cells that have enough of them.

    Raises:
        InputError: Too few cells have, for the number of parameters in which they differ.
    """
    results = [each for cell in cells if (each := CellResults(cell, definition)).is_usable]
    layout = Layout([each.cell for each in results], preferred)
    if len(layout.basis) > _MAX_CELL_PARAMETERS:
        raise InputError(f"the cells differ in over {_MAX_CELL_PARAMETERS} numbers, which is too many to fit")
    needed = max(len(layout.basis), 1) + 2
    if len(results) < needed:
        lacking = f", of {len(cells)}, with {MIN_RESULTS} or more results that differ" * (len(results) < len(cells))
        if lacking and definition.require:
            lacking += " and keep the bounds"
        remedy = "run more trials" if len(cells) >= needed else "add cells"
        raise InputError(
            f"too few cells to show a trend: it takes {needed}, and the sweep has {len(results)}{lacking}; {remedy}"
        )
    if not layout.basis:
        raise InputError("the cells differ in no number, so there is no trend to follow; list values of a size")
    return results


class ScalingModel:
    """How the best searched values move with the cells.

    Args:
        results: The cells' results.
        layout: Their places.
        target: The place of interest. Nearer cells weigh more in the choice of labels, and are kept if there are many.
        definition: The sweep.

    Attributes:
        results: The results that were used, the nearest cell's first.
        labels: The best value of each searched parameter that is not a number.
        scales: The scale of each searched number that goes with those labels.
        laws: The law of each such number.
        is_cut_off: Whether a bound cuts off the best results, so that the laws follow the best that keep it.

    Raises:
        InputError: No searched parameter is a number.
    """

    def __init__(self, results: list[CellResults], layout: Layout, target: Floats, definition: Definition) -> None:
        nearest = np.argsort(layout.distances(target), kind="stable")
        kept = nearest[np.unique(np.linspace(0, len(nearest) - 1, _MAX_CELLS).round().astype(int))]
        self.results = [results[index] for index in kept]
        self._layout = layout
        self._places = layout.places[kept]
        self._paths = searched_paths(each.cell for each in self.results)
        self._all_scales = self._find_scales(definition)
        typical = self._typical_leader()
        self._kinds = self._kinds_of(typical)
        values = {path: value_at(typical, path) for path, kind in self._kinds.items() if kind != _A_NUMBER}
        self.labels: dict[str, Any] = {path: value for path, value in values.items() if value is not MISSING}
        self.scales = {path: scale for path, scale in self._all_scales.items() if self._kinds[path] == _A_NUMBER}
        if not self.scales:
            raise InputError(
                f"no searched number took {_MIN_LEVELS} or more values, and only those can follow a trend; "
                "use the nearest cell's winner"
            )
        self.is_cut_off = any(each.is_cut_off for each in self.results)
        with threadpool_limits(1):  # threads only slow matrices this small
            self.laws = self._fit()

    @property
    def paths(self) -> list[str]:
        """The searched parameters that get a value."""
        return [path for path in self._paths if path in self.labels or path in self.scales]

    def quantiles(self, path: str, place: Floats) -> list[float]:
        """Return the 10%, 50% and 90% points of a number's best value at a place, on its scale from 0 to 1."""
        return self.laws[path].quantiles(place[self._layout.basis])

    def edge(self, path: str) -> float | None:
        """Return the end of its range at or beyond which a number's best value lies in all cells but one, if any."""
        units = self.laws[path].means(self._places[:, self._layout.basis])
        if (units > _EDGE).sum() <= 1:
            return self.scales[path].low
        return self.scales[path].high if (units < 1 - _EDGE).sum() <= 1 else None

    def has_trend(self, path: str) -> bool:
        """Whether a number's best value was seen to move with the cells."""
        return self.laws[path].has_trend and self.edge(path) is None

    def _find_scales(self, definition: Definition) -> dict[str, Scale]:
        configurations = [member.configuration for each in self.results for member in each.cell.members]
        scales = {}
        for path in self._paths:
            numbers = [value for each in configurations if is_quantity(value := value_at(each, path))]
            if len(set(numbers)) >= _MIN_LEVELS:
                scales[path] = Scale(path, numbers, definition.ranges.get(path))
        return scales

    def _kinds_of(self, configuration: Configuration) -> dict[str, str]:
        """Return, for each searched parameter, its label, or that it is a number or absent."""
        kinds = {}
        for path in self._paths:
            value = value_at(configuration, path)
            if path in self._all_scales and is_quantity(value):
                kinds[path] = _A_NUMBER
            else:
                kinds[path] = "absent" if value is MISSING else exact_text(value)
        return kinds

    def _typical_leader(self) -> Configuration:
        """Return the leader whose labels do best across the cells. Taking all from one keeps conditions whole."""
        votes: dict[tuple[str, str], float] = defaultdict(float)
        leaders: list[Configuration] = []
        for nearness, results in enumerate(self.results, 1):
            for rank, configuration in enumerate(results.ranked[:_VOTERS], 1):
                leaders.append(configuration)
                for item in self._kinds_of(configuration).items():
                    votes[item] += 1 / (nearness * rank**2)
        return max(leaders, key=lambda each: sum(votes[item] for item in self._kinds_of(each).items()))

    def _fit(self) -> dict[str, Law]:
        basis = self._layout.basis
        log = [self._layout.log[column] for column in basis]
        priors = [LawPrior(self._places[:, basis], log, scale) for scale in self._all_scales.values()]
        if self.is_cut_off:
            found = [self._leaders_evidence(scale) for scale in self._all_scales.values()]
        else:
            found = locate_centres(self._observations(), [prior.covariance() for prior in priors])
        return {
            path: Law(prior, evidence)
            for path, prior, evidence in zip(self._all_scales, priors, found, strict=True)
            if path in self.scales
        }

    def _observations(self) -> Observations:
        stages = [(cell, stage) for cell, results in enumerate(self.results) for stage in results.stages]
        rows = [
            (cell, group, stage.earliness, configuration, loss)
            for group, (cell, stage) in enumerate(stages)
            for configuration, loss in _thinned(list(stage.losses.items()), _MAX_ROWS // len(stages))
        ]
        cells, groups, earliness, configurations, losses = zip(*rows, strict=True)
        differences = [self._kinds_of(each).items() - self._kinds.items() for each in configurations]
        counts = Counter(item for items in differences for item in sorted(items))
        common = [item for item, _ in counts.most_common(_MAX_DEPARTURES)]
        departures = np.array(
            [
                [
                    early,
                    _ANY_EARLINESS * (early > 0),
                    len(items.difference(common)) > 0,
                    *(item in items for item in common),
                ]
                for early, items in zip(earliness, differences, strict=True)
            ]
        )
        points = [[_unit(each, scale) for scale in self._all_scales.values()] for each in configurations]
        return Observations(
            points=np.array(points),
            losses=np.array(losses),
            cells=np.array(cells),
            groups=np.array(groups),
            departures=departures[:, departures.any(axis=0)],
        )

    def _leaders_evidence(self, scale: Scale) -> Evidence:
        """Go by each cell's leaders, since a bowl would put its centre where the bound is broken."""
        weights = np.zeros((len(self.results), len(_LEADER_WEIGHTS)))
        units = np.zeros(weights.shape)
        for cell, results in enumerate(self.results):
            for rank, configuration in enumerate(results.ranked[: len(_LEADER_WEIGHTS)]):
                if not math.isnan(unit := _unit(configuration, scale)):
                    weights[cell, rank] = _LEADER_WEIGHTS[rank]
                    units[cell, rank] = unit - 0.5
        totals = weights.sum(axis=1)
        means = (weights * units).sum(axis=1) / np.maximum(totals, 1e-9)
        variance = (weights * (units - means[:, None]) ** 2).sum() / max(totals.sum(), 1e-9)
        precisions = totals / (variance + _MIN_LEADER_ERROR**2)
        return Evidence(np.diag(precisions), precisions * means)


def _unit(configuration: Configuration, scale: Scale) -> float:
    value = value_at(configuration, scale.path)
    return scale.to_unit(value) if is_quantity(value) else math.nan


def _thinned(best_first: list[tuple[Configuration, float]], most: int) -> list[tuple[Configuration, float]]:
    """Keep the leaders, and an even sample of the rest, which shows the bowl's shape."""
    if len(best_first) <= most:
        return best_first
    leaders = most // 4
    rest = np.linspace(leaders, len(best_first) - 1, most - leaders).round().astype(int)
    return best_first[:leaders] + [best_first[index] for index in rest]
