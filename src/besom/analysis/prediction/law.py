"""How one number's best value moves with the cells: Bayesian regression, averaged over the plausible laws.

A law says which cell parameters matter, whether they act through their logarithms, and how far single cells stray
from it. Each is linear and Gaussian, so its posterior and its marginal likelihood are exact. Best values are on the
searched number's scale, where its range runs from 0 to 1.
"""

from __future__ import annotations

import math
from itertools import product

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, ndtr, softmax

from besom.analysis.prediction.bowl import Evidence
from besom.analysis.prediction.scales import Scale
from besom.space.cube import Floats

_QUANTILES = (0.1, 0.5, 0.9)
_MIN_ODDS = 3.0  # the Bayes factor from which there is said to be a trend

# The standard deviations of the priors.
_INTERCEPT = 0.4
_EXPONENT = 0.6  # of a power law
_CHANGE = 0.4  # across the cells, under any other law
_BEND = 0.04  # of the square of a cell parameter's logarithm, as a share of the slope's
_SCATTERS = (0.005, 0.012, 0.03, 0.07, 0.15, 0.3)  # of single cells about the law; all are equally likely
_TYPICAL_SCATTER = 0.03

# The prior chance that the cell parameters act as they are, and not through their logarithms.
_PLAIN_CHANCE_ON_LOG_SCALE = 0.01
_PLAIN_CHANCE = 0.3


class LawPrior:
    """What is expected of a law before any result is seen.

    Args:
        places: A row for each cell, with its place on the scale of each cell parameter.
        log: Whether each of those scales is logarithmic.
        scale: The searched number's scale.
    """

    def __init__(self, places: Floats, log: list[bool], scale: Scale) -> None:
        self.places = places
        self.plain_chance = _PLAIN_CHANCE_ON_LOG_SCALE if scale.log else _PLAIN_CHANCE
        self._log = np.array(log)
        self._middle = places.mean(axis=0)
        self._spans = np.maximum(np.ptp(places, axis=0), 1e-12)
        self._slopes = np.where(self._log & scale.log, _EXPONENT / scale.span, _CHANGE / self._spans)
        self._bends = _BEND * self._slopes * np.where(self._log, 1, 2 / self._spans)

    def features(self, places: Floats, plain: bool) -> Floats:
        """Return an intercept, each cell parameter and its square, scaled so that each weight's prior is N(0, 1)."""
        offsets = places - self._middle
        if plain:
            known = self._without_logs(self.places)
            stretch = self._spans / np.maximum(np.ptp(known, axis=0), 1e-12)
            offsets = (self._without_logs(places) - known.mean(axis=0)) * stretch
        bends = np.zeros(offsets.shape) if plain else self._bends * offsets**2
        return np.column_stack([np.full(len(places), _INTERCEPT), self._slopes * offsets, bends])

    def covariance(self) -> Floats:
        """Return the covariance of the cells' best values under a typical law."""
        features = self.features(self.places, plain=False)
        covariance: Floats = features @ features.T + _TYPICAL_SCATTER**2 * np.eye(len(features))
        return covariance

    def _without_logs(self, places: Floats) -> Floats:
        offsets = places - self._middle
        plain: Floats = np.where(self._log, np.exp(np.minimum(offsets, 100)), offsets)
        return plain


class Law:
    """The posterior over laws.

    Attributes:
        has_trend: Whether the results favour the laws in which some cell parameter matters.
    """

    def __init__(self, prior: LawPrior, evidence: Evidence) -> None:
        self._prior = prior
        count, size = prior.places.shape
        laws = []
        for scatter in _SCATTERS:
            # The likelihood of the law's values, with each cell's own departure from it integrated out.
            damping = np.eye(count) + scatter**2 * evidence.precision
            precision = np.linalg.solve(damping, evidence.precision)
            shift = np.linalg.solve(damping, evidence.shift)
            log_constant = (scatter**2 * evidence.shift @ shift - np.linalg.slogdet(damping)[1]) / 2
            for plain, matters in product((False, True), product((False, True), repeat=size)):
                used = np.array([True, *matters, *matters])
                features = prior.features(prior.places, plain) * used
                covariance = np.linalg.inv(np.eye(len(used)) + features.T @ precision @ features)
                mean = covariance @ features.T @ shift
                log_likelihood = log_constant + (mean @ features.T @ shift + np.linalg.slogdet(covariance)[1]) / 2
                log_weight = log_likelihood + math.log(prior.plain_chance if plain else 1 - prior.plain_chance)
                laws.append((log_weight, any(matters), plain, scatter, mean, covariance * np.outer(used, used)))
        log_weights, moves, self._plain, self._scatters, self._means, self._covariances = map(
            np.array, zip(*laws, strict=True)
        )
        self._weights = softmax(log_weights)
        log_odds = logsumexp(log_weights[moves]) - logsumexp(log_weights[~moves]) - math.log(2**size - 1)
        self.has_trend = bool(log_odds >= math.log(_MIN_ODDS))

    def means(self, places: Floats) -> Floats:
        """Return the posterior mean of the best value at each place."""
        return np.array([0.5 + self._weights @ self._components(place)[0] for place in places])

    def quantiles(self, place: Floats) -> list[float]:
        """Return the 10%, 50% and 90% points of the best value in a new cell at a place."""
        means, deviations = self._components(place)

        def excess(unit: float, share: float) -> float:
            return float(self._weights @ ndtr((unit - means) / deviations)) - share

        low = (means - 5 * deviations).min()
        high = (means + 5 * deviations).max()
        return [0.5 + brentq(excess, low, high, args=(share,), maxiter=2000) for share in _QUANTILES]

    def _components(self, place: Floats) -> tuple[Floats, Floats]:
        """Return each law's mean and standard deviation at a place."""
        by_form = np.vstack([self._prior.features(place[None], plain) for plain in (False, True)])
        features = by_form[self._plain.astype(int)]
        variances = np.einsum("li,lij,lj->l", features, self._covariances, features)
        return (features * self._means).sum(axis=1), np.sqrt(np.maximum(variances, 0) + self._scatters**2)
