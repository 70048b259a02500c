"""Picking, from the candidates that are offered for a cell, the first that can be run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import compress, islice
from typing import TYPE_CHECKING, Any

from besom.common.errors import BesomError, brief
from besom.common.trees import MISSING, Tree, flatten, is_within, lookup
from besom.engine.candidate_sampler import Candidate, CandidateSampler, searched_values
from besom.engine.coroutines import Coroutine, on_one_thread
from besom.space.cell import Cell

if TYPE_CHECKING:
    from besom.search.guidance import Guidance
    from besom.space.cube import Floats

_MAX_CANDIDATES = 1000
_MAX_PRICED = 100  # candidates whose cost is weighed at once


class CandidatePicker:
    """Picks candidates that are new, allowed, and can finish within the budget.

    Its methods take the cell's guidance, if it has any, which knows the budget.

    Args:
        cell: The cell.
        sampler: Checks candidates, and draws points where nothing else offers any.
    """

    def __init__(self, cell: Cell, sampler: CandidateSampler) -> None:
        self._cell = cell
        self._sampler = sampler
        self._drawn: list[Candidate] = []  # from the sampler, and so far too costly

    @property
    def has_passed_over(self) -> bool:
        """Whether the sampler has given configurations that were too costly, so that the space is not exhausted."""
        return bool(self._drawn)

    def first_of(self, candidates: Iterable[Any], guidance: Guidance | None) -> Coroutine[Candidate | None]:
        """Return the first that can be run. Each is a mapping of values, or a point of the cube."""
        values = map(self._searched_values_of, islice(candidates, _MAX_CANDIDATES))
        admitted = filter(None, map(self._sampler.admit, values))
        if guidance is None or not guidance.limits_cost:
            return next(admitted, None)
        for count in (1, _MAX_PRICED):  # the first nearly always will do
            if chosen := (yield from self._first_affordable(list(islice(admitted, count)), guidance)):
                return chosen
        return None

    def draw(self, guidance: Guidance | None) -> Coroutine[Candidate | None]:
        """Return the sampler's next configuration that can be run."""
        if guidance is None or not guidance.limits_cost:
            return self._sampler.next()
        # Those that were passed over stay first in line, as they would be in a resumed sweep.
        self._drawn = list(filter(self._sampler.is_new, self._drawn))
        self._drawn += islice(iter(self._sampler.next, None), _MAX_PRICED - len(self._drawn))
        return (yield from self._first_affordable(self._drawn, guidance))

    def expected_cost(self, candidate: Candidate, guidance: Guidance | None) -> Coroutine[float | None]:
        """Return what a full training of a candidate will cost, if there is a budget and some cost is known."""
        if guidance is None or not guidance.limits_cost:
            return None
        costs = yield on_one_thread(guidance.expected_cost, self._points_of([candidate]))
        return None if costs is None else float(costs[0])

    def _first_affordable(self, candidates: list[Candidate], guidance: Guidance) -> Coroutine[Candidate | None]:
        if not candidates:
            return None
        is_affordable = yield on_one_thread(guidance.is_affordable, self._points_of(candidates))
        return next(compress(candidates, is_affordable), None)

    def _points_of(self, candidates: list[Candidate]) -> Floats:
        import numpy as np

        return np.array([self._cell.encode(candidate.searched) for candidate in candidates])

    def _searched_values_of(self, candidate: Any) -> Tree:
        """Return the values of a searcher's candidate, which is a mapping of values or a point of the cube."""
        dimensions = self._cell.dimensions
        if isinstance(candidate, Mapping):
            given = dict(candidate)
            known = all(any(is_within(path, own) for own in dimensions) for path in flatten(given))
            values = ((lookup(given, path), distribution) for path, distribution in dimensions.items())
            if known and all(
                value is MISSING or distribution.unit(value) is not None for value, distribution in values
            ):
                return searched_values(self._cell, given)
        else:
            with suppress(TypeError, ValueError):
                return self._cell.decode([float(unit) for unit in candidate])
        raise BesomError(
            f"the searcher proposed {brief(candidate)}; a candidate is a mapping of values within their ranges, "
            f"or a number from 0 to 1 for each of {', '.join(dimensions)}"
        )
