"""What the planner and a schedule say to each other.

A schedule sees configurations, never trials: the planner aggregates reps, and makes them pause and stop together.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from besom.space.cube import Cube, Floats
from besom.space.distributions import Distribution
from besom.state.attempts import Objective, least_reaching, mark_after

if TYPE_CHECKING:
    from besom.search.guidance import Guidance

NOT_CONTINUED = "it was not continued before the search ended"
#: The `until` of a new run that is to be judged at its first report, whatever step that has.
FIRST_REPORT = 0.0


@dataclass(slots=True)  # not frozen, since one is made for each report, and that would take three times as long
class Run:
    """A run is one configuration, as a schedule sees it.

    It is `due` when it has reached `until` and has not been judged there.
    """

    number: int
    status: Literal["training", "due", "held", "done", "stopped", "failed"]
    until: float | None  # how far it may train; None is to max_step
    group: int  # as given to Start
    #: The steps that every rep has reached, and the aggregate loss at each, by the sweep's `score` rule.
    #: Lower is better; +inf stands for NaN and infinity. A clone's curve begins after its parent's step.
    steps: Sequence[float]
    losses: Sequence[float]
    #: Whether its trials can save checkpoints. One that cannot has to start again if it is held and then continued.
    resumable: bool
    #: The step of a checkpoint that every rep has, and from which a clone would go on.
    checkpoint_step: float | None
    point: tuple[float, ...]  # in its cell's unit cube
    values: dict[str, Any]  # of its searched parameters
    parent: int | None = None
    first_step: float = 0.0  # where a clone began
    restarts: bool = False  # a rep has given up its worker without a checkpoint
    memo: Any = None  # as given to Start, perhaps by another schedule
    #: The losses of the objectives after the first, each at the same steps. They are +inf until it is first reported.
    more_losses: Sequence[Sequence[float]] = ()
    infeasible: bool = False  # it is done and breaks a bound, or was stopped for breaking one

    @property
    def step(self) -> float:
        """The latest step that every rep has reached."""
        return self.steps[-1] if self.steps else self.first_step

    @property
    def judged_step(self) -> float:
        """The step of the first report that reaches `until`.

        Reports need not fall on a rung, and a trial may have run ahead.
        """
        index = len(self.steps) if self.until is None else self._first_reaching(self.until)
        return self.steps[index] if index < len(self.steps) else self.step

    @property
    def next_report(self) -> float:
        """The `until` at which the run is due again at its next report, whatever step that has."""
        return max(mark_after(self.judged_step), math.nextafter(self.until or 0.0, math.inf))

    @property
    def broken(self) -> bool:
        """Whether it failed, diverged or is infeasible. It then ranks last at every step, however well it began."""
        return self.infeasible or self.has_failed

    @property
    def has_failed(self) -> bool:
        """Whether it failed or diverged."""
        return self.status == "failed" or (self.status == "stopped" and math.inf in self.losses[-1:])

    def loss_at(self, mark: float) -> float | None:
        """Return the loss at the first step that reaches the mark, or at its end if the run was done sooner."""
        index = self._first_reaching(mark)
        if index < len(self.steps):
            return self.losses[index]
        return self.losses[-1] if self.status == "done" and self.losses else None

    def losses_at(self, mark: float) -> tuple[float, ...] | None:
        """Return the loss of each objective, at the report that `loss_at` reads."""
        if self.loss_at(mark) is None:
            return None
        index = min(self._first_reaching(mark), len(self.steps) - 1)
        return tuple(losses[index] for losses in (self.losses, *self.more_losses))

    def cost_to(self, mark: float) -> float:
        """Return the number of steps that it takes to reach the mark."""
        return max(mark - (0.0 if self.restarts else self.step), 0.0)

    def _first_reaching(self, mark: float) -> int:
        return bisect_left(self.steps, least_reaching(mark))


@dataclass
class Population:
    """A population holds the runs that compete: those of one cell or, in a plain grid, of all cells."""

    runs: Sequence[Run]  # oldest first
    changed: Sequence[Run]  # since this schedule object was last called; at its first call, all
    may_start: bool  # false once samples, the space or the budget is used up
    starts_left: int | None  # by `samples`, or the grid's size; None if open-ended
    #: What a budget leaves, in steps of one configuration, beyond what has been allowed already. None without one.
    steps_left: float | None
    seed: int
    reach: float = math.inf  # the steps that one run can still train before a time budget ends
    guidance: Guidance | None = None  # the search's bounds, costs and earlier results; given to a `slow` schedule

    @cached_property
    def rng(self) -> np.random.Generator:
        """The generator from which a schedule must draw, so that a resumed sweep decides the same."""
        return np.random.default_rng(self.seed)

    @property
    def spent(self) -> bool:
        """Whether the budget leaves no steps to allow."""
        return self.steps_left is not None and self.steps_left <= 1e-9


@dataclass(frozen=True)
class Start:
    """Begin a new configuration. Unless `candidates` has a new and allowed point, the sweep's searcher picks it."""

    until: float | None
    group: int = 0
    candidates: Iterable[Sequence[float] | Floats] = ()
    #: Show the searcher only the configurations that reached this step, with their losses there.
    learn_at: float | None = None
    #: A small JSON value that the journal keeps, for state that is costly to derive.
    memo: Any = None


@dataclass(frozen=True)
class Continue:
    """Let a due or held run train on, to a step beyond its present `until` or with None to max_step."""

    run: Run
    until: float | None


@dataclass(frozen=True)
class Hold:
    """Pause a due run, to be continued or stopped later."""

    run: Run


@dataclass(frozen=True)
class StopRun:
    """End a due or held run as `stopped`, because it is worse than others. It ranks below those that are done."""

    run: Run
    reason: str  # for the user, with the figures behind it


@dataclass(frozen=True)
class Finish:
    """End a due or held run as `done`: its reps save a checkpoint where they stand, and it ranks as fully trained."""

    run: Run
    reason: str  # for the user, with the figures behind it


@dataclass(frozen=True)
class Clone:
    """Go on from the parent's checkpoint with the first of these searched values that is allowed, else with its own."""

    parent: Run
    candidates: Iterable[dict[str, Any]]
    until: float | None


Decision = Start | Continue | Hold | StopRun | Finish | Clone


@dataclass(frozen=True)
class ScheduleContext:
    """The context holds what a schedule is built with, besides its options."""

    cube: Cube | None  # None in a plain grid
    may_choose_points: bool  # false if the user named a searcher that the schedule may not stand in for
    objective: str = "loss"
    sign: float = 1.0  # loss × sign is the value that the user reported
    dimensions: Mapping[str, Distribution] = field(default_factory=dict)
    objectives: Sequence[Objective] = ()  # all of them; `objective` and `sign` are those of the first

    def show(self, loss: float) -> str:
        """Return a loss as text, with the sign that the user reported it with."""
        return f"{loss * self.sign:.6g}"

    def show_all(self, losses: Sequence[float]) -> str:
        """Return each objective's name and value, as text."""
        pairs = zip(self.objectives, losses, strict=True)
        return " and ".join(f"{each.name} was {each.loss(loss):.6g}" for each, loss in pairs if math.isfinite(loss))

    def shortfall(self, rung: float, loss: float, cutoff: float, rule: str) -> str:
        """Return the reason for a stop at a rung. `rule` says what the cutoff is."""
        return f"{self.objective} was {self.show(loss)} at rung {rung:.10g}; the cutoff was {self.show(cutoff)}, {rule}"


class Schedule(Protocol):
    """A schedule decides how far each run of a population trains.

    Decisions must depend only on the arguments, since a resumed sweep builds a new schedule. Caches are fine.

    When a population has nothing training and `advance` decides nothing, the planner closes it: if no run is done, it
    continues the best held one to the end, and it stops the other held ones. A population that earlier runs have
    closed, with a run that is done, is asked nothing.
    """

    #: Whether calls fit a model, and so belong off the controller's thread.
    slow: bool

    def judge(self, run: Run, population: Population) -> Sequence[Decision]:
        """Decide about a due run, whose loss is finite. Left undecided, it is held."""

    def advance(self, population: Population) -> Sequence[Decision]:
        """Start or continue something for a free worker. With no decision, it is asked again when a run changes."""

    def why_left(self, run: Run) -> str:
        """Return the reason to record for a run that is still held when its population closes."""
