"""The steps at which runs are judged."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, takewhile
from typing import NamedTuple

from besom.state.attempts import reached

# Without min_step, the first rung is no earlier than this share of a training: earlier values mostly mislead.
_LEAST_SHARE = 1 / 27
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Rungs:
    """Rising steps, all short of `end`. A run's level is the index of the highest that it has reached, or -1."""

    steps: tuple[float, ...]
    end: float

    @classmethod
    def of(cls, steps: Iterable[float], end: float, whole: bool) -> Rungs:
        tidy = {math.floor(step + 0.5) if whole else float(f"{step:.12g}") for step in steps}
        return cls(tuple(sorted(step for step in tidy if step > 0 and not reached(step, end))), end)

    def level(self, step: float) -> int:
        return bisect_left(self.steps, True, key=lambda rung: not reached(step, rung)) - 1

    def after(self, step: float) -> float | None:
        """The first rung that the step has not reached; None if only the end lies ahead."""
        index = self.level(step) + 1
        return self.steps[index] if index < len(self.steps) else None

    def describe(self) -> str:
        texts = [f"{step:.10g}" if step == int(step) else f"{step:.4g}" for step in self.steps]
        return ", ".join(texts if len(texts) <= 12 else [*texts[:4], "...", texts[-1]]) or "none"


def counts_whole(end: float, *given: float | None) -> bool:
    """Whether the user seems to count in whole steps. A training that is one step long must count in fractions."""
    return end > 1 and all(step is None or step == int(step) for step in (end, *given))


def rising(first: float | None, end: float, eta: float) -> Rungs:
    """first × eta^k. Without a first step they are counted down from the end."""
    if first is None:
        return falling(None, end, eta)
    steps = takewhile(lambda step: step < end, (first * eta**power for power in count()))
    return Rungs.of(steps, end, counts_whole(end, first))


def falling(least: float | None, end: float, eta: float) -> Rungs:
    """end / eta^k, down to the least step."""
    whole = counts_whole(end, least)
    least = least or min(end * _LEAST_SHARE, end / eta)
    steps = takewhile(lambda step: step >= least * (1 - _ROUNDING), (end / eta**power for power in count(1)))
    return Rungs.of(steps, end, whole)


def even(first: float | None, interval: float | None, end: float) -> Rungs:
    """From the first step on, one in each interval. Either stands in for the other, and a tenth of the end for both."""
    whole = counts_whole(end, first, interval)
    interval = interval or first or (math.ceil(end / 10) if whole else end / 10)
    first = first or interval
    return Rungs.of((first + index * interval for index in range(math.ceil((end - first) / interval))), end, whole)


class Bracket(NamedTuple):
    size: int
    rungs: Rungs


def brackets(rungs: Rungs, eta: float) -> list[Bracket]:
    """Hyperband's, the most ruthless first."""
    most = len(rungs.steps)
    return [
        Bracket(
            math.ceil((most + 1) * eta**cuts / (cuts + 1) - _ROUNDING), Rungs(rungs.steps[most - cuts :], rungs.end)
        )
        for cuts in range(most, -1, -1)
    ]


def survivors(size: int, eta: float, cuts: int) -> int:
    """How many of a bracket are left after so many cuts. One always is."""
    return max(math.floor(size / eta**cuts + _ROUNDING), 1)
