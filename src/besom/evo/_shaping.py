"""Fitness shaping. Members lie along the first axis, each column is shaped alone, and higher is better."""

from typing import Any

import numpy as np

from besom.evo._checks import Array, numbers


def centered_ranks(fitness: Any) -> Array:
    """Replace fitness by its ranks, scaled to run from -0.5 to 0.5.

    Args:
        fitness: A value for each member, or a row for each. Columns are ranked alone, and higher is better.

    Returns:
        An array of the same shape. Ties share their mean rank, and NaN ranks as minus infinity.

    Raises:
        ValueError: If there are fewer than two members.
    """
    values = _members(fitness)
    return ranks(values) / (len(values) - 1) - 0.5


def z_scores(fitness: Any) -> Array:
    """Standardise fitness to mean 0 and standard deviation 1.

    NaN and minus infinity count as the lowest finite value, and infinity as the highest.

    Args:
        fitness: A value for each member, or a row for each. Columns are standardised alone.

    Returns:
        An array of the same shape. A column of equal values gives zeros.

    Raises:
        ValueError: If there are fewer than two members.
    """
    values = clip_to_finite(_members(fitness))
    values = divide_or_zero(values, np.abs(values).max(axis=0))  # so that squares neither overflow nor vanish
    values -= values.mean(axis=0)
    return divide_or_zero(values, np.sqrt((values * values).mean(axis=0)))


def shaped(fitness: Array, method: str) -> Array:
    """Shape fitness by the method that a strategy's `shaping` names."""
    if method == "none":
        return clip_to_finite(fitness)
    if method == "rank_zscore":
        return z_scores(centered_ranks(fitness))
    return centered_ranks(fitness) if method == "rank" else z_scores(fitness)


def ranks(values: Array) -> Array:
    """Rank each column from 0, for the lowest. Ties share their mean rank."""
    values = np.where(np.isnan(values), -np.inf, values)
    order = np.argsort(values, axis=0)
    rising = np.take_along_axis(values, order, axis=0)
    first = _run_starts(rising)
    last = len(values) - 1 - _run_starts(rising[::-1])[::-1]
    found = np.empty(values.shape)
    np.put_along_axis(found, order, (first + last) / 2, axis=0)
    return found


def clip_to_finite(values: Array) -> Array:
    """Replace NaN and minus infinity by a column's lowest finite value, and infinity by its highest."""
    finite = np.isfinite(values)
    if finite.all():
        return values
    lowest = values.min(axis=0, where=finite, initial=np.inf)
    highest = values.max(axis=0, where=finite, initial=-np.inf)
    replaced = np.where(finite, values, np.where(values > 0, highest, lowest))
    return np.where(finite.any(axis=0), replaced, 0.0)


def divide_or_zero(numerator: Array, denominator: Array) -> Array:
    """Divide, giving zero where the denominator is zero."""
    quotient: Array = np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator != 0)
    return quotient


def _run_starts(ordered: Array) -> Array:
    """Return, for each place, where its run of equal values begins."""
    starts = np.zeros(ordered.shape, int)
    places = np.arange(1, len(ordered)).reshape(-1, *[1] * (ordered.ndim - 1))
    starts[1:] = np.where(ordered[1:] != ordered[:-1], places, 0)
    return np.maximum.accumulate(starts, axis=0)


def _members(fitness: Any) -> Array:
    values = numbers("fitness", fitness).astype(np.float64, copy=False)
    if not values.ndim or len(values) < 2:
        raise ValueError(f"fitness must have at least 2 members along its first axis, not shape {values.shape}")
    return values
