"""Putting results in order, for one objective or several."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from besom.space.cube import Floats

_SCALARISATIONS = 128


def best_first(losses: Floats, progress: Floats, excess: Floats | None = None) -> NDArray[np.intp]:
    """Return the rows' indices in order of merit, with failures last.

    They go by how far they trained, then by their `excess` over any bounds, and then by loss.
    """
    failed = np.isinf(losses).any(axis=1)
    merit = losses[:, 0] if losses.shape[1] == 1 else _distance_from_front(losses)
    if excess is None:
        return np.lexsort((merit, -progress, failed))
    return np.lexsort((merit, np.where(np.isnan(excess), 0.0, excess), -progress, failed))


def with_penalties(losses: Floats, excess: Floats) -> Floats:
    """Return losses in which each row that breaks a bound is worse than all others, in the order of its excess."""
    has_result = np.isfinite(losses).all(axis=1)
    is_broken = has_result & (excess > 0)
    if not is_broken.any():
        return losses
    known = losses[has_result]
    span = np.where(np.ptp(known, axis=0) > 0, np.ptp(known, axis=0), 1.0)
    places = 1 + np.searchsorted(np.sort(excess[is_broken]), excess[is_broken])
    penalised = losses.copy()
    penalised[is_broken] = known.max(axis=0) + span * places[:, None] / is_broken.sum()
    return penalised


def best_of_each(points: Floats, scores: Floats, count: int) -> Floats:
    """Return the highest-scoring point in each of `count` equal groups. Groups are drawn apart, so winners differ."""
    size = len(points) // count
    best_in_group = scores.reshape(count, size).argmax(axis=1)
    return points[best_in_group + size * np.arange(count)]  # type: ignore[no-any-return]


def random_directions(count: int, objectives: int, rng: np.random.Generator) -> Floats:
    """Draw unit vectors with positive entries. Each is a way to trade the objectives against one another."""
    drawn = np.abs(rng.standard_normal((count, objectives))) + 1e-6
    return drawn / np.linalg.norm(drawn, axis=1, keepdims=True)  # type: ignore[no-any-return]


def _distance_from_front(losses: Floats) -> Floats:
    """Return how far each row lags the best under the Chebyshev scalarisation that suits it most.

    A row never lags less than one that dominates it. It works on ranks, so the objectives' units do not matter, and
    takes time linear in the number of rows.
    """
    ranks = [np.searchsorted(np.sort(column), column) for column in losses.T]
    directions = random_directions(_SCALARISATIONS, len(ranks), np.random.default_rng(0))
    scalarised = np.full((len(directions), len(losses)), np.inf)
    for rank, weights in zip(ranks, directions.T, strict=True):
        np.minimum(scalarised, (len(losses) - rank) / weights[:, None], out=scalarised)
    lag = (scalarised.max(axis=1, keepdims=True, initial=0) - scalarised).min(axis=0)
    tie_break = 1e-9 * np.sum(ranks, axis=0)
    return lag + tie_break  # type: ignore[no-any-return]
