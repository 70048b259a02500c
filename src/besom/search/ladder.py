"""The learning-rate ladder: multiply the rate until it does harm, and divide it if the start was too high."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from besom.search.protocol import History, NoProposal, Proposal
from besom.space.cube import Cube


class Ladder:
    """Searcher that tries one rung at a time, upwards from the start and then downwards.

    Args:
        cube: It has one column, with the rungs start × factor^n in order, and the start in the middle.
        threshold: How much worse than the best a rung may be before the walk stops.
        cap: The most rungs to try.
    """

    def __init__(self, cube: Cube, threshold: float, cap: int) -> None:
        self._centres = cube.bins[0][:, 2]
        self._threshold = threshold
        self._cap = cap

    def propose(self, history: History, rng: np.random.Generator) -> Proposal | NoProposal:
        """Propose the next rung, once the one before it has a result."""
        if history.pending.any():
            return NoProposal.WAIT
        rungs = np.abs(history.points[:, :1] - self._centres).argmin(axis=1)
        losses = dict(zip(rungs.tolist(), history.losses[:, 0].tolist(), strict=True))
        if len(losses) >= self._cap:
            return NoProposal.FINISHED
        for rung in self._walk(losses):
            if rung not in losses:
                # Should `where` forbid this rung, there is no other to try.
                return Proposal([[self._centres[rung]]], exhaustive=True)
        return NoProposal.FINISHED

    def _walk(self, losses: dict[int, float]) -> Iterator[int]:
        """Yield the rungs in the order that they are tried. Each one's loss is read before the next is given."""
        start = len(self._centres) // 2
        best_loss = math.inf
        best_rung = start
        for rung in range(start, len(self._centres)):
            yield rung
            if losses[rung] == math.inf or losses[rung] > best_loss + self._threshold:
                break
            if losses[rung] < best_loss:  # a tie keeps the smaller rate
                best_loss = losses[rung]
                best_rung = rung
        if best_rung != start:
            return
        for rung in reversed(range(start)):
            yield rung
            if losses[rung] > best_loss + self._threshold:
                return
            best_loss = min(best_loss, losses[rung])
