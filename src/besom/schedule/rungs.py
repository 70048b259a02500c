"""The steps at which runs are judged, and Hyperband's brackets of them."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import count, takewhile
from typing import NamedTuple

from besom.state.attempts import least_reaching, reached

# Without min_step, the first rung is no earlier than this share of a training: earlier values mostly mislead.
_LEAST_SHARE = 1 / 27
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Rungs:
    """The rising steps at which runs are judged, all short of `end`, where a full training ends."""

    steps: tuple[float, ...]
    end: float

    @classmethod
    def rounded(cls, steps: Iterable[float], end: float, whole: bool) -> Rungs:
        """Return rungs at these steps, rounded to whole steps or to 12 digits, without repeats."""
        rounded = {math.floor(step + 0.5) if whole else float(f"{step:.12g}") for step in steps}
        return cls(tuple(sorted(step for step in rounded if step > 0 and not reached(step, end))), end)

    def level(self, step: float) -> int:
        """Return the index of the highest rung that the step has reached, or -1 if it has reached none."""
        return bisect_right(self._least_steps, step) - 1

    @cached_property
    def _least_steps(self) -> list[float]:
        return list(map(least_reaching, self.steps))

    def after(self, step: float) -> float | None:
        """Return the first rung that the step has not reached, or None if only the end lies ahead."""
        index = self.level(step) + 1
        return self.steps[index] if index < len(self.steps) else None

    def describe(self) -> str:
        """Return the steps as text, abridged if they are many."""
        texts = [f"{step:.10g}" if step == int(step) else f"{step:.4g}" for step in self.steps]
        if len(texts) > 12:
            texts = [*texts[:4], "...", texts[-1]]
        return ", ".join(texts) or "none"


def _counts_whole_steps(end: float, *given: float | None) -> bool:
    """Whether the user seems to count in whole steps. A training that is one step long must count in fractions."""
    return end > 1 and all(step is None or step == int(step) for step in (end, *given))


def rungs_from_start(first: float | None, end: float, eta: float) -> Rungs:
    """Return rungs at first × eta^k. Without a first step they are counted down from the end."""
    if first is None:
        return rungs_from_end(None, end, eta)
    steps = takewhile(lambda step: step < end, (first * eta**power for power in count()))
    return Rungs.rounded(steps, end, whole=_counts_whole_steps(end, first))


def rungs_from_end(least: float | None, end: float, eta: float) -> Rungs:
    """Return rungs at end / eta^k, down to the least step."""
    whole = _counts_whole_steps(end, least)
    least = least or min(end * _LEAST_SHARE, end / eta)
    steps = takewhile(lambda step: step >= least * (1 - _ROUNDING), (end / eta**power for power in count(1)))
    return Rungs.rounded(steps, end, whole)


def even_rungs(first: float | None, interval: float | None, end: float) -> Rungs:
    """Return a rung in each interval from the first step on.

    Either of `first` and `interval` stands in for the other, and a tenth of the end for both.
    """
    whole = _counts_whole_steps(end, first, interval)
    tenth = math.ceil(end / 10) if whole else end / 10
    interval = interval or first or tenth
    first = first or interval
    number = math.ceil((end - first) / interval)
    return Rungs.rounded((first + index * interval for index in range(number)), end, whole)


class Bracket(NamedTuple):
    """One round of successive halving: how many runs begin it, and where they are cut."""

    size: int
    rungs: Rungs


def brackets(rungs: Rungs, eta: float) -> list[Bracket]:
    """Return Hyperband's brackets, beginning with the one that cuts most often (Li et al., 2018, algorithm 1)."""
    most_cuts = len(rungs.steps)  # the paper's s_max
    found = []
    for cuts in range(most_cuts, -1, -1):
        size = math.ceil((most_cuts + 1) * eta**cuts / (cuts + 1) - _ROUNDING)
        found.append(Bracket(size, Rungs(rungs.steps[most_cuts - cuts :], rungs.end)))
    return found


def survivors(size: int, eta: float, cuts: int) -> int:
    """Return how many runs of a bracket are left after so many cuts. One always is."""
    return max(math.floor(size / eta**cuts + _ROUNDING), 1)
