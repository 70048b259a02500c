"""What the configurations of a cell, or of an earlier sweep, measured beside their objectives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from besom.search.protocol import History
from besom.space.cube import Floats


@dataclass(frozen=True)
class Measurements:
    """A history, with an entry for each of its rows in each array.

    Attributes:
        history: The points, and their losses as they were reported.
        excess: How far each configuration is beyond the bounds: 0 if it keeps them, and NaN if that is not known.
        metrics: The values of the cost and of the bounded metrics, by name. They are NaN where there is none, and
            infinite where the value was no number. The cost and the seconds are scaled up to a full training.
    """

    history: History
    excess: Floats
    metrics: Mapping[str, Floats]
