"""Expected improvement: how much is to be gained from trying a point, given what a surrogate predicts there."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import erfcx, ndtr

from besom.space.cube import Floats


def log_expected_improvement(mean: Floats, deviation: Floats, best: float) -> Floats:
    """Return log EI, which is finite and still in order where EI itself would round to zero.

    EI = deviation × h(z), with h(z) = z Φ(z) + φ(z) and z = (best − mean) / deviation. For z below 0, log h is taken
    through erfcx, as in Ament et al. (2023), arXiv:2310.20708.

    Args:
        mean: The predicted loss at each point.
        deviation: Its standard deviation.
        best: The loss to improve on.
    """
    z = np.maximum((best - mean) / deviation, -1e6)
    above = np.maximum(z, 0.0)
    below = np.minimum(z, 0.0)
    log_h_above = np.log(above * ndtr(above) + np.exp(-(above**2) / 2) / math.sqrt(2 * math.pi))
    # This is log h(z) − log h(0), so it adds nothing where z is above 0.
    log_h_below = np.log1p(below * math.sqrt(math.pi / 2) * erfcx(-below / math.sqrt(2))) - below**2 / 2
    return np.log(deviation) + log_h_above + log_h_below  # type: ignore[no-any-return]


def log_noise_discount(deviation: Floats, noise: float) -> Floats:
    """Return the log factor of augmented expected improvement (Huang et al., 2006).

    It discounts points where a result with variance `noise` would add little. Without it, a model that is too sure of
    itself spends every trial next to its best point.
    """
    total = deviation**2 + noise
    return np.log(deviation**2 / (total + np.sqrt(noise * total)))  # 1 − √(noise / total), without the cancellation
