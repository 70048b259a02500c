"""The interface between the planner and a searcher that learns from results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from besom.space.cube import Floats

if TYPE_CHECKING:
    from besom.search.guidance import Guidance


@dataclass(frozen=True)
class History:
    """A searcher's view of one cell: its configurations, oldest first, and their results.

    Attributes:
        points: The configurations in the unit cube, of shape (n, parameters). NaN where a parameter is absent.
        losses: The results, of shape (n, objectives), aggregated over reps and signed so that lower is better. NaN
            until there is a result, and +inf for a configuration that failed or diverged. One that breaks a bound
            of `require` is given a loss above that of every feasible one, and the higher the further it is out.
        variances: The variance of each loss, as its reps show it. NaN with fewer than two reps.
        progress: The share of a full training at which each loss was measured, of shape (n,). It is below 1 if a
            schedule cut the training short.
        memo: The memo of the searcher's latest proposal in this cell. None at first, and after an edit.
        neighbours: The histories of up to 8 other cells that search the same distributions. None of them is given
            under a schedule.
        guidance: What besom's own searchers know of costs, bounds and earlier results. It may change in any release.

    Example:
        ```python
        usable = ~history.pending & ~history.failed
        best = history.points[usable][history.losses[usable, 0].argmin()]
        ```
    """

    points: Floats
    losses: Floats
    variances: Floats
    progress: Floats
    memo: Any = None
    neighbours: Sequence[History] = ()
    guidance: Guidance | None = None

    @property
    def pending(self) -> NDArray[np.bool_]:
        """This mask is true for the configurations that have no result yet."""
        return np.isnan(self.losses).any(axis=1)  # type: ignore[return-value]

    @property
    def failed(self) -> NDArray[np.bool_]:
        """This mask is true for the configurations that failed or diverged."""
        return np.isinf(self.losses).any(axis=1)  # type: ignore[return-value]

    @property
    def is_informative(self) -> bool:
        """This is true once two results differ. Until then there is nothing to learn."""
        results = self.losses[~self.pending]
        return bool((results != results[:1]).any())


@dataclass(frozen=True)
class Proposal:
    """A searcher's answer: the points that it would like to try, in order of preference.

    besom runs the first candidate that is new and that `where` allows. If there is none, it takes a quasirandom
    point, so a searcher never has to find out that a space is exhausted.

    Attributes:
        candidates: Points of the unit cube, or mappings from parameter names to values. They may come from a
            generator, and at most the first 1,000 are read.
        memo: A small JSON value that the journal keeps, and that comes back as `History.memo`.
        exhaustive: If true and no candidate can be used, the cell's search ends instead of taking a quasirandom point.

    Example:
        ```python
        def propose(self, history, rng):
            return besom.Proposal(rng.random((10, len(self.cube))))
        ```
    """

    candidates: Iterable[Sequence[float] | Floats]
    memo: Any = None
    exhaustive: bool = False


class NoProposal(Enum):
    """A searcher returns one of these when it has no point to propose.

    Attributes:
        WAIT: Ask again when a pending configuration has a result. With none pending, the search ends.
        FINISHED: This cell's search is over.

    Example:
        ```python
        if history.pending.any():
            return besom.NoProposal.WAIT
        ```
    """

    WAIT = "wait"
    FINISHED = "finished"


class Searcher(Protocol):
    """A search method that learns from results. One is built for each cell, as `Searcher(cube, **options)`.

    A proposal must depend only on the arguments of `propose`: a resumed sweep builds a new searcher, and has to
    continue as the old one would have. State that is costly to derive goes in the memo.
    """

    def propose(self, history: History, rng: np.random.Generator) -> Proposal | NoProposal:
        """Choose the next configuration.

        Args:
            history: The cell's configurations and results so far.
            rng: The only source of randomness to use. It is seeded by the sweep, the cell and the length of the search.

        Returns:
            The candidates, or the reason why there are none.
        """


@runtime_checkable
class BatchSearcher(Searcher, Protocol):
    """A built-in searcher that can serve many idle workers from one look at the history."""

    def propose_batch(self, history: History, rng: np.random.Generator, count: int) -> Proposal:
        """Return `count` candidates, all of which are to be tried."""
