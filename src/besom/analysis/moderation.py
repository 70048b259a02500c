"""Confidence intervals from few reps, by learning the noise from many configurations at once.

It is a Bayesian form of the moderated t statistic. The logarithm of each configuration's standard deviation lies about
a level that it shares with others. The answer is averaged over who those others are (all, or those on the same side
of a parameter or of the score) and over how closely they agree, each weighed by how well it explains the reps.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import erf, softmax
from threadpoolctl import threadpool_limits

from besom.space.cube import Floats

Indices = NDArray[np.intp]

_LEVEL = 0.95
_MAX_FITTED = 128  # configurations at once; more are first divided into neighbourhoods
_MAX_CUTS = 11  # of one feature
_STEP = 0.1
_GRID = _STEP * np.arange(-70, 71)  # logarithms of standard deviations, over the typical one
_WIDTHS = _STEP * np.arange(-70, 121)  # likewise of an interval's half-widths
_MAX_ABOVE = 4.0  # the logarithm of a sample's deviation from which it is judged alone
_LEVEL_DEVIATION = 2.0  # of the prior on a group's level
_SPLIT_CHANCE = 0.25
_STRAY_CHANCE = 1e-5  # that a configuration's noise has nothing to do with the others'
_CAUTION = 0.5  # the power of the deviation by which a miss is weighed
_TIE_SHARE = 0.3  # of the least spread that was seen, which stands for reps that agree to the last digit

#: The ways in which a group's members may differ: a prior chance, and normal components of the logarithm of their
#: deviation about the group's level, each as a share, an offset and a width.
_AGREEMENTS = (
    (0.85, ((1.0, 0.0, 0.01),)),
    (0.03, ((1.0, 0.0, 0.4),)),
    (0.04, ((1.0, 0.0, 1.0),)),
    (0.05, ((0.5, -1.15, 0.2), (0.5, 1.15, 0.2))),
    (0.03, ((0.8, 0.0, 0.2), (0.2, 2.3, 0.4))),
)

# The variance that a seed adds to all configurations alike, over each one's own: none, or any of these.
_SEED_RATIOS = np.append(0.0, np.geomspace(0.1, 1e8, 61))
_NO_SEED_CHANCE = 0.7
_SEED_TAIL = 0.02  # the power by which the prior chance of a larger ratio falls


class Samples(NamedTuple):
    """Configurations with two or more reps, a row for each.

    Attributes:
        spreads: The standard deviation of each one's reps.
        counts: The number of its reps.
        features: What makes configurations alike, as numbers.
        is_label: For each feature, whether its numbers only stand for labels.
        residuals: Its reps less their mean, with a column for each of the usual seeds. NaN if it ran on others.
    """

    spreads: Floats
    counts: Indices
    features: Floats
    is_label: list[bool]
    residuals: Floats

    def rows(self, chosen: Indices) -> Samples:
        """Return some of the configurations."""
        return Samples(
            self.spreads[chosen], self.counts[chosen], self.features[chosen], self.is_label, self.residuals[chosen]
        )


class Moderated(NamedTuple):
    """What is known of the noise, for each configuration.

    Attributes:
        margins: Half the width of the 95% interval of its mean. NaN if the others say nothing about it.
        shares_luck: Whether a seed was seen to move it and its like together.
    """

    margins: Floats
    shares_luck: NDArray[np.bool_]


def moderate(samples: Samples) -> Moderated:
    """Return each configuration's margin of error, given the spreads of all."""
    found = Moderated(np.full(len(samples.spreads), np.nan), np.zeros(len(samples.spreads), bool))
    with threadpool_limits(1):  # threads only slow matrices this small
        for rows in _neighbourhoods(samples, np.arange(len(samples.spreads))):
            if samples.spreads[rows].any():
                found.margins[rows], found.shares_luck[rows] = _fit(samples.rows(rows))
    return found


def _neighbourhoods(samples: Samples, rows: Indices) -> Iterator[Indices]:
    """Halve the configurations until few are left, each time along the feature that best separates their noise."""
    if len(rows) <= _MAX_FITTED:
        yield rows
        return
    ranks = samples.spreads[rows].argsort().argsort()
    half = len(rows) // 2
    orders = samples.features[rows].argsort(axis=0, kind="stable").T
    order = max(orders, key=lambda order: abs(ranks[order[:half]].mean() - ranks.mean()))
    yield from _neighbourhoods(samples, rows[order[:half]])
    yield from _neighbourhoods(samples, rows[order[half:]])


def _fit(samples: Samples) -> tuple[Floats, bool]:
    logs = np.log(np.maximum(samples.spreads, _TIE_SHARE * samples.spreads[samples.spreads > 0].min()))
    typical = np.median(logs)
    logs -= typical
    # The chi-squared likelihood of each spread, at each true deviation on the grid.
    ratios = np.minimum(logs, _GRID[-1])[:, None] - _GRID
    likelihoods = _exp((samples.counts[:, None] - 1) * (ratios - np.expm1(2 * ratios) / 2))
    is_alone = (logs > _MAX_ABOVE) | (logs < _GRID[0])
    likelihoods[is_alone] = 1  # a blow-up says nothing of the others
    posteriors = _posteriors(likelihoods, _splits(samples))
    deviations = np.exp(typical + np.where(is_alone, logs, posteriors @ _GRID))
    factors, chances = _seed_luck(samples.residuals / deviations[:, None])

    # The error is normal, given the deviation, so its coverage is a mixture over the deviation and the seeds' luck.
    steps = np.arange(len(_WIDTHS)) - np.arange(len(_GRID))[:, None]
    by_step = erf(np.exp(_STEP * np.arange(steps.min(), steps.max() + 1))[:, None] / factors / np.sqrt(2)) @ chances
    # A miss counts for more where the noise is larger, or the noisy would pay for the good coverage of the quiet.
    weights = posteriors * np.exp(_CAUTION * _GRID)
    coverages = weights / weights.sum(axis=1, keepdims=True) @ by_step[steps - steps.min()]
    log_widths = np.array([np.interp(_LEVEL, coverage, _WIDTHS) for coverage in coverages])
    margins = np.exp(typical + log_widths) / np.sqrt(samples.counts)
    return np.where(is_alone, np.nan, margins), bool(chances[0] < 0.5)


def _exp(logarithms: Floats) -> Floats:
    """Keep chances clear of the subnormal numbers, on which arithmetic is many times slower."""
    return np.exp(np.maximum(logarithms, -150))


@cache
def _kernels() -> Floats:
    """Return the chance of each deviation on the grid, by the way of agreeing and the group's level."""
    kernels = []
    for _, components in _AGREEMENTS:
        offsets = _GRID - _GRID[:, None]
        kernel = sum(
            share * softmax(-(((offsets - mean) / width) ** 2) / 2, axis=1) for share, mean, width in components
        )
        kernels.append((1 - _STRAY_CHANCE) * kernel + _STRAY_CHANCE / len(_GRID))
    return np.array(kernels)


def _splits(samples: Samples) -> tuple[Floats, Floats]:
    """Return the ways to part the configurations in two, as rows of 0 and 1, and their prior chances.

    The first leaves them all together.
    """
    by_feature = []
    for values, is_label in zip(samples.features.T, samples.is_label, strict=True):
        levels = np.unique(values)
        if is_label:
            sides = values == levels[:, None]
        else:
            cuts = np.unique(np.quantile(values, np.arange(1, _MAX_CUTS + 1) / (_MAX_CUTS + 1), method="lower"))
            sides = values <= cuts[:, None]
        smaller = np.minimum(sides.sum(axis=1), (~sides).sum(axis=1))
        if (smaller > 1).any():
            by_feature.append(sides[smaller > 1])
    chances = [np.full(len(sides), _SPLIT_CHANCE / len(by_feature) / len(sides)) for sides in by_feature]
    return np.vstack([np.ones(len(samples.spreads)), *by_feature]), np.concatenate([[1 - _SPLIT_CHANCE], *chances])


def _posteriors(likelihoods: Floats, splits: tuple[Floats, Floats]) -> Floats:
    """Return each configuration's posterior over the grid of deviations."""
    first_sides, split_chances = splits
    sides = np.vstack([first_sides, 1 - first_sides])
    kernels = _kernels().reshape(-1, len(_GRID))
    by_level = likelihoods @ kernels.T  # a configuration's likelihood, by the way of agreeing and its group's level
    level_prior = np.log(softmax(-((_GRID / _LEVEL_DEVIATION) ** 2) / 2))
    joint = (sides @ np.log(by_level)).reshape(2, len(first_sides), len(_AGREEMENTS), len(_GRID)) + level_prior
    peaks = joint.max(axis=3, keepdims=True)
    levels = _exp(joint - peaks)
    totals = levels.sum(axis=3, keepdims=True)
    model_prior = np.log(np.outer(split_chances, [chance for chance, _ in _AGREEMENTS]))
    log_models = (peaks + np.log(totals)).sum(axis=0) + model_prior[:, :, None]
    models = _exp(log_models - log_models.max())
    levels = (levels * (models / models.sum() / totals)).reshape(len(sides), -1)
    # With a configuration's own likelihood divided out, what is left is its prior, from all the others.
    posteriors: Floats = ((sides.T @ levels) / by_level) @ kernels * likelihoods
    return posteriors


def _seed_luck(residuals: Floats) -> tuple[Floats, Floats]:
    """Return factors by which the true deviations may exceed those that were seen, and their chances.

    If a seed moves all configurations together, their spreads repeat one piece of evidence: a few seeds may happen
    to be alike, however many configurations ran on them. This is a two-way analysis of variance.
    """
    residuals = residuals[~np.isnan(residuals).any(axis=1)]
    count, seeds = residuals.shape
    if count < 2 or not residuals.any():
        return np.ones(1), np.ones(1)
    between = count * (residuals.mean(axis=0) ** 2).sum() / (residuals**2).sum()  # the seeds' share of the squares
    inflations = 1 + count * _SEED_RATIOS
    own_shares = max(1 - between, 0) + between / inflations
    log_likelihoods = -(seeds - 1) / 2 * (np.log(inflations) + count * np.log(own_shares))
    prior = np.append(_NO_SEED_CHANCE, (1 - _NO_SEED_CHANCE) * softmax(-_SEED_TAIL * np.log(_SEED_RATIOS[1:])))
    return np.sqrt(own_shares * (1 + _SEED_RATIOS)), softmax(log_likelihoods + np.log(prior))
