"""The acquisition function of the `auto` schedule: expected improvement per step of training."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from besom.schedule.curve_model import Posterior
from besom.search.acquisition import log_expected_improvement
from besom.space.cube import Floats

# A standard normal variable in 12 bins: what the next rung may show, from best to worst, and the probability of each.
_EDGES = np.linspace(3.75, -2.25, 13)
_OUTCOMES = _EDGES[:-1] / 2 + _EDGES[1:] / 2
_PROBABILITIES = -np.diff(ndtr(np.r_[np.inf, _EDGES[1:-1], -np.inf]))


def log_ei_per_cost(posterior: Posterior, best: float, steps_to_next: Floats, steps_to_end: Floats) -> Floats:
    """Return the logarithm of the expected improvement for each step that is expected to be spent.

    A run that disappoints at its next rung will be left there, so the rest of its cost counts only by the chance that
    it does not. What counts as disappointing is whatever makes the ratio highest, as in a Gittins index.

    Args:
        posterior: The final loss of each run.
        best: The loss to improve on.
        steps_to_next: What it costs to bring each run to its next rung.
        steps_to_end: What it costs to train each in full.
    """
    mean, deviation, revealed = (column[:, None] for column in posterior)
    mean_after_rung = mean - revealed * _OUTCOMES
    deviation_after_rung = np.sqrt(deviation**2 - revealed**2)
    log_ei = log_expected_improvement(mean_after_rung, deviation_after_rung, best)
    # Column k is the policy of going on after the k + 1 best outcomes only.
    cumulative_log_ei = np.logaddexp.accumulate(log_ei + np.log(_PROBABILITIES), axis=1)
    expected_cost = steps_to_next[:, None] + (steps_to_end - steps_to_next)[:, None] * np.cumsum(_PROBABILITIES)
    return (cumulative_log_ei - np.log(expected_cost)).max(axis=1)  # type: ignore[no-any-return]
