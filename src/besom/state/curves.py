"""The numbers that a trial has reported for one metric, and the score that they give."""

from __future__ import annotations

import math
from array import array

from besom.state.attempts import Objective, reached
from besom.state.windows import window_mean


class Curve:
    """The numbers reported for one metric, in order. Reports that give no step stand at step 0.

    `seconds` has the time for which the trial had run at each report, over all its attempts.

    A curve from a snapshot reads its arrays from disk when one is first touched. So code that visits every trial should
    ask for `length`, `last_step`, `last_value`, `score` and `scored_step`, which need none of them.
    """

    __slots__ = ("attempt", "saved", "seconds", "steps", "values")

    def __init__(self) -> None:
        self.steps = array("d")
        self.values = array("d")
        self.seconds = array("f")
        self.attempt = 0  # the one that reported last
        self.saved = 0  # how many of its first reports are still as the latest snapshot has them

    @property
    def length(self) -> int:
        """The number of reports."""
        return len(self.steps)

    @property
    def last_step(self) -> float:
        """The step of the latest report."""
        return self.steps[-1]

    @property
    def last_value(self) -> float:
        """The value of the latest report."""
        return self.values[-1]

    @property
    def has_steps(self) -> bool:
        """Whether any report gave a step."""
        return self.last_step != 0 or any(self.steps)

    def cut(self, step: float, keep_equal: bool) -> None:
        """Forget the reports past a step, and unless `keep_equal` those at it too."""
        while self.steps and (self.steps[-1] > step or (self.steps[-1] == step and not keep_equal)):
            self.steps.pop()
            self.values.pop()
            self.seconds.pop()
        self.saved = min(self.saved, len(self.steps))

    def first_reaching(self, mark: float | None) -> float | None:
        """Return the first step that reaches the mark, or None if none does."""
        return next((step for step in self.steps if reached(step, mark)), None)

    def scored(self, objective: Objective, rule: str, mark: float | None = None) -> int:
        """Return the index of the report that counts under `rule`, among those up to the first that reaches `mark`.

        Of a window of reports, it is the last.
        """
        last = len(self.steps) - 1
        if mark is not None:
            last = next((index for index, step in enumerate(self.steps) if reached(step, mark)), last)
        window = objective.window
        if window > 1 and self.ends_in_repeat():
            last = min(last, len(self.steps) - 2)
        if rule == "last":
            return last
        means = self.values if window == 1 else [window_mean(self.values, end, window) for end in range(last + 1)]
        finite = (index for index in range(window - 1, last + 1) if math.isfinite(means[index]))
        return min(finite, key=lambda index: objective.loss(means[index]), default=last)

    def score(self, objective: Objective, rule: str, mark: float | None = None) -> float:
        """Return the value that counts under `rule`. The arguments are those of `scored`."""
        return window_mean(self.values, self.scored(objective, rule, mark), objective.window)

    def scored_step(self, objective: Objective, rule: str) -> float:
        """Return the step of the report that counts under `rule`."""
        return self.steps[self.scored(objective, rule)]

    def ends_in_repeat(self) -> bool:
        """Whether the last report only repeats the one before, as when a function returns what it has just reported."""
        steps = self.steps
        return len(steps) > 1 and steps[-1] == steps[-2] != 0 and self.values[-1] == self.values[-2]
