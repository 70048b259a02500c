"""The options of the schedules that judge at rungs.

They stand apart from their schedules, which import numpy, so that reading a sweep file stays quick.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from besom.common.errors import InputError
from besom.common.options import Names, Positive
from besom.schedule.method_options import MAX_STEP_DESCRIPTION, MaxStep, MethodOptions
from besom.schedule.rungs import Rungs, brackets, even_rungs, rungs_from_end, rungs_from_start, survivors

MOST_RUNGS = 50
MOST_INTERVALS = 1000
DEFAULT_ETA = 3
Eta = Annotated[Positive, Field(gt=1, le=1000)]


class RungOptions(MethodOptions):
    """The options of a schedule that compares trials at fixed steps, its rungs."""

    max_step: MaxStep = Field(description=MAX_STEP_DESCRIPTION)
    min_step: Positive | None = Field(default=None, description="The step of the first rung.")

    @property
    @abstractmethod
    def rungs(self) -> Rungs:
        """The steps at which trials are judged."""

    @abstractmethod
    def describe_rule(self) -> list[str]:
        """Return lines that say what happens at the rungs."""

    def describe(self) -> list[str]:
        """Return lines for `besom plan`: the rungs, and what happens at them."""
        rungs = self.rungs
        head = f"rungs {rungs.describe()}; a full training ends at step {rungs.end:.10g}"
        if not rungs.steps:
            return [head, "every trial runs to its end; lower min_step or interval for any to be judged"]
        return [head, *self.describe_rule()]

    def _refuse_beyond_max_step(self, key: str, step: float | None) -> None:
        if step is not None and step > self.max_step:
            raise InputError(f"{key} is {step:g}, beyond max_step = {self.max_step:g}; lower it, or remove it")


class GeometricOptions(RungOptions):
    """The options of a schedule whose rungs lie a constant ratio apart."""

    eta: Eta = Field(default=DEFAULT_ETA, description="The ratio between one rung and the next.")

    @model_validator(mode="after")
    def _check_rungs(self) -> Self:
        self._refuse_beyond_max_step("min_step", self.min_step)
        first = self.min_step or self.max_step / 27
        count = math.log(self.max_step / first, self.eta)
        if count > MOST_RUNGS:
            raise InputError(
                f"eta = {self.eta:.10g} makes about {count:,.0f} rungs, and {MOST_RUNGS} is the most; "
                "raise eta (3 is usual) or min_step"
            )
        return self

    @property
    def rungs(self) -> Rungs:
        """The rungs, counted up from `min_step` if that is given."""
        return rungs_from_start(self.min_step, self.max_step, self.eta)


class IntervalOptions(RungOptions):
    """The options of a schedule whose rungs lie a constant number of steps apart."""

    interval: Positive | None = Field(default=None, description="The number of steps between one rung and the next.")

    @model_validator(mode="after")
    def _check_rungs(self) -> Self:
        self._refuse_beyond_max_step("min_step", self.min_step)
        self._refuse_beyond_max_step("interval", self.interval)
        spacing = self.interval or self.min_step
        if spacing and self.max_step / spacing > MOST_INTERVALS:
            raise InputError(
                f"a rung every {spacing:g} steps makes over {MOST_INTERVALS:,} of them; "
                f"set interval to {self.max_step / MOST_INTERVALS:g} or more"
            )
        return self

    @property
    def rungs(self) -> Rungs:
        """The rungs, one in each interval."""
        return even_rungs(self.min_step, self.interval, self.max_step)


class AutoOptions(GeometricOptions):
    """The options of the default schedule."""

    def describe_rule(self) -> list[str]:
        """Return lines that say what happens at the rungs."""
        return [
            "at each rung a model of the curves picks the paused or new trial that promises most for its cost",
            "trials that save no checkpoints are stopped instead of paused",
        ]


class AshaOptions(GeometricOptions):
    """The options of asynchronous successive halving."""

    promote: bool | None = Field(
        default=None,
        description="Pause a trial that falls short, in place of stopping it. By default, if it saves checkpoints.",
    )

    def describe_rule(self) -> list[str]:
        """Return a line that says who goes on at a rung, and what becomes of the others."""
        others = {
            True: "pause, and resume if they come to rank that well",
            False: "stop",
            None: "pause if they save checkpoints, and stop if they do not",
        }
        return [f"at each rung the best 1 in {self.eta:g} go on; the others {others[self.promote]}"]


class HyperbandOptions(GeometricOptions):
    """The options of Hyperband and BOHB."""

    @property
    def rungs(self) -> Rungs:
        """The rungs, counted down from `max_step`."""
        return rungs_from_end(self.min_step, self.max_step, self.eta)

    def describe_rule(self) -> list[str]:
        """Return a line for each bracket, with the number of trials that reach each of its rungs."""
        lines = []
        for number, (size, rungs) in enumerate(brackets(self.rungs, self.eta), 1):
            steps = (*rungs.steps, rungs.end)
            stages = [f"{survivors(size, self.eta, cuts):,} to step {step:.6g}" for cuts, step in enumerate(steps)]
            lines.append(f"bracket {number}: {', '.join(stages)}")
        return lines


class MedianOptions(IntervalOptions):
    """The options of the median stopping rule."""

    def describe_rule(self) -> list[str]:
        """Return a line that says who stops at a rung."""
        return ["at each rung a trial stops if it is worse than the median of three or more others there"]


class PbtOptions(IntervalOptions):
    """The options of population-based training."""

    frozen: Names = Field(default=[], description="The parameters or groups that a clone inherits unchanged.")

    def check_fit(self, searched: Sequence[str], samples: int | None, reps: int) -> None:
        """Raise InputError unless the sweep has a population of single trials with something to mutate."""
        if reps > 1:
            raise InputError("pbt copies one trial's weights to another, so it cannot have reps; remove reps")
        if not searched:
            raise InputError("pbt mutates searched parameters, and there are none; give one a range or a choice")
        if samples is None or samples < 2:
            raise InputError("pbt needs a population of at least 2; set samples to its size, such as 8")

    def describe_rule(self) -> list[str]:
        """Return a line that says who is replaced at a rung."""
        kept = f"; frozen: {', '.join(self.frozen)}" if self.frozen else ""
        return [f"at each rung the worst quarter give way to mutated clones of the best quarter{kept}"]
