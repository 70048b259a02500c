"""Warping and standardising losses, so that a Gaussian process can model them."""

from __future__ import annotations

import numpy as np

from besom.space.cube import Floats

_WIDEST_GAP = 0.7
_FAILURE_GAP = 0.2


def standardise(losses: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Turn one objective's losses into targets with zero mean and unit variance.

    The order is kept. The better half stays nearly linear and the rest turns logarithmic, because it matters little
    how bad a bad result is. Wide gaps are closed, so that a loss of 1e9 is just the worst, and failures follow it.

    Args:
        losses: The losses, with infinity for a failure.
        variances: The variance of each loss, or NaN where it is unknown.

    Returns:
        The targets, and the noise variance of each.
    """
    finite = np.isfinite(losses)
    levels, level_of = np.unique(losses[finite] / 4, return_inverse=True)  # a quarter of any float can be subtracted
    if not len(levels):
        return np.zeros(len(losses)), np.zeros(len(losses))
    shifted = levels - levels[0]
    shifted += shifted[len(shifted) // 2] or 1.0
    gaps = np.minimum(np.diff(np.log(shifted)), _WIDEST_GAP)
    warped = np.append(0.0, gaps.cumsum())
    targets = np.full(len(losses), warped[-1] + _FAILURE_GAP)
    targets[finite] = warped[level_of]

    # The logarithm divides a small deviation by the value.
    deviations = np.minimum(np.sqrt(variances[finite]) / 4, shifted[level_of]) / shifted[level_of]
    noise = np.zeros(len(losses))
    noise[finite] = _shrunk_variances(deviations)
    spread = targets.std() or 1.0
    return (targets - targets.mean()) / spread, noise / spread**2


def _shrunk_variances(deviations: Floats) -> Floats:
    """Return variances that are shrunk halfway to their median, since two or three reps can agree by luck."""
    known = ~np.isnan(deviations)
    if not known.any():
        return np.zeros(len(deviations))
    median = np.median(deviations[known] ** 2)
    return np.where(known, (deviations**2 + median) / 2, median)
