"""The [schedule] table, and the schedule that it names."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from pydantic import Field, model_validator

from besom.common.errors import InputError, brief, suggest
from besom.common.options import MethodTable, Names, Positive
from besom.schedule.rungs import Rungs, brackets, even, falling, rising, survivors

if TYPE_CHECKING:
    from besom.schedule.protocol import Schedule, ScheduleContext

MOST_RUNGS = 50
MOST_INTERVALS = 1000


class ScheduleOptions(MethodTable):
    KEYS: ClassVar = {
        "auto": ("min_step", "eta"),
        "asha": ("min_step", "eta", "promote"),
        "hyperband": ("min_step", "eta"),
        "bohb": ("min_step", "eta"),
        "median": ("min_step", "interval"),
        "pbt": ("min_step", "interval", "frozen"),
    }

    max_step: Annotated[Positive, Field(le=1e15)] | None = None
    min_step: Positive | None = None
    eta: Annotated[Positive, Field(gt=1, le=1000)] = 3
    promote: bool | None = None
    interval: Positive | None = None
    frozen: Names = Field(default=[])

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.method not in self.KEYS:
            raise InputError(f"unknown method {brief(self.method)}; {suggest(self.method, self.KEYS)}")
        self.refuse_keys_beyond(("max_step", *self.KEYS[self.method]))
        if self.max_step is None:
            raise InputError("max_step is missing; give the step at which a full training ends")
        for key, step in (("min_step", self.min_step), ("interval", self.interval)):
            if step is not None and step > self.max_step:
                raise InputError(f"{key} is {step:g}, beyond max_step = {self.max_step:g}; lower it, or remove it")
        if "interval" in self.KEYS[self.method]:
            if (spacing := self.interval or self.min_step) and self.max_step / spacing > MOST_INTERVALS:
                raise InputError(
                    f"a rung every {spacing:g} steps makes over {MOST_INTERVALS:,} of them; "
                    f"set interval to {self.max_step / MOST_INTERVALS:g} or more"
                )
        elif (count := math.log(self.max_step / (self.min_step or self.max_step / 27), self.eta)) > MOST_RUNGS:
            raise InputError(
                f"eta = {self.eta:.10g} makes about {count:,.0f} rungs, and {MOST_RUNGS} is the most; "
                "raise eta (3 is usual) or min_step"
            )
        return self

    @property
    def default_search(self) -> str:
        """What `search = "auto"` means beside this schedule."""
        return {"bohb": "tpe", "pbt": "quasirandom"}.get(self.method, "bayes")

    @property
    def clones(self) -> bool:
        """Whether trials must save a checkpoint wherever they are judged, for others to start from."""
        return self.method == "pbt"

    @property
    def judges_as_logged(self) -> bool:
        """Whether it sees each report as it is, whatever the sweep's `score` rule."""
        return False

    @property
    def rungs(self) -> Rungs:
        assert self.max_step
        if self.method in ("median", "pbt"):
            return even(self.min_step, self.interval, self.max_step)
        return (falling if self.method in ("hyperband", "bohb") else rising)(self.min_step, self.max_step, self.eta)

    def check_fit(self, search: str, searched: Sequence[str], samples: int | None, reps: int) -> None:
        """Refuse a pairing that makes no sense."""
        if search == "ladder":
            raise InputError("the ladder compares final losses, so no trial may stop early; remove [schedule]")
        if self.method != "pbt":
            return
        if reps > 1:
            raise InputError("pbt copies one trial's weights to another, so it cannot have reps; remove reps")
        if not searched:
            raise InputError("pbt mutates searched parameters, and there are none; give one a range or a choice")
        if samples is None or samples < 2:
            raise InputError("pbt needs a population of at least 2; set samples to its size, such as 8")

    def describe(self) -> list[str]:
        """Lines for `besom plan`: the rungs, and what happens at them."""
        rungs = self.rungs
        head = f"{self.method}: rungs {rungs.describe()}; a full training ends at step {rungs.end:.10g}"
        if not rungs.steps:
            return [head, "every trial runs to its end; lower min_step or interval for any to be judged"]
        return [head, *self._rules()]

    def build(self, setting: ScheduleContext) -> Schedule:
        from besom.schedule import asha, bohb, hyperband, median, pbt

        match self.method:
            case "auto":
                from besom.schedule.auto import Auto  # it alone needs scipy

                return Auto(setting, self.rungs)
            case "asha":
                return asha.Asha(setting, self.rungs, self.eta, self.promote)
            case "hyperband":
                return hyperband.Hyperband(setting, self.rungs, self.eta)
            case "bohb":
                return bohb.Bohb(setting, self.rungs, self.eta)
            case "median":
                return median.Median(setting, self.rungs)
        return pbt.Pbt(setting, self.rungs, self.frozen)

    def _rules(self) -> list[str]:
        match self.method:
            case "asha":
                others = {
                    True: "pause, and resume if they come to rank that well",
                    False: "stop",
                    None: "pause if they save checkpoints, and stop if they do not",
                }
                return [f"at each rung the best 1 in {self.eta:g} go on; the others {others[self.promote]}"]
            case "hyperband" | "bohb":
                return [
                    f"bracket {number}: "
                    + ", ".join(
                        f"{survivors(size, self.eta, cuts):,} to step {step:.6g}"
                        for cuts, step in enumerate((*rungs.steps, rungs.end))
                    )
                    for number, (size, rungs) in enumerate(brackets(self.rungs, self.eta), 1)
                ]
            case "median":
                return ["at each rung a trial stops if it is worse than the median of three or more others there"]
            case "pbt":
                kept = f"; frozen: {', '.join(self.frozen)}" if self.frozen else ""
                return [f"at each rung the worst quarter give way to mutated clones of the best quarter{kept}"]
        return [
            "at each rung a model of the curves picks the paused or new trial that promises most for its cost",
            "trials that save no checkpoints are stopped instead of paused",
        ]
