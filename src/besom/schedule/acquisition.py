"""What a run promises for the steps that it would take."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from besom.schedule.curve_model import Posterior
from besom.search.acquisition import log_expected_improvement
from besom.space.cube import Floats

# What the next rung may show, in deviations, from the best surprise to the worst; and the chance of each.
_EDGES = np.linspace(3.75, -2.25, 13)
_SURPRISES = _EDGES[:-1] / 2 + _EDGES[1:] / 2
_CHANCES = -np.diff(ndtr(np.r_[np.inf, _EDGES[1:-1], -np.inf]))


def log_ei_per_cost(outlook: Posterior, best: float, to_next: Floats, to_end: Floats) -> Floats:
    """The logarithm of the expected improvement on `best` for each step that is expected to be spent.

    A run that disappoints at its next rung will be left there, so the rest of its cost counts only by the chance that
    it does not. What counts as disappointing is whatever makes the ratio highest, as in a Gittins index.
    """
    mean, deviation, revealed = (column[:, None] for column in outlook)
    gains = log_expected_improvement(mean - revealed * _SURPRISES, np.sqrt(deviation**2 - revealed**2), best)
    gained = np.logaddexp.accumulate(gains + np.log(_CHANCES), axis=1)
    spent = to_next[:, None] + (to_end - to_next)[:, None] * np.cumsum(_CHANCES)
    return (gained - np.log(spent)).max(axis=1)  # type: ignore[no-any-return]
