"""The bases of the schedules that never pause: whenever a run is judged, it goes on or ends at once."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from besom.schedule.protocol import NOT_CONTINUED, Decision, Population, Run, ScheduleContext, Start
from besom.schedule.rungs import Rungs


class StoppingSchedule(ABC):
    """A schedule that decides about each run at once, and gives a free worker a new run."""

    slow = False

    def __init__(self, context: ScheduleContext) -> None:
        self._context = context
        self._held: dict[int, Run] = {}  # left by another schedule

    def judge(self, run: Run, population: Population) -> Sequence[Decision]:
        """Continue or end a due run."""
        self._update(population)
        return [self._decide(run)]

    def advance(self, population: Population) -> Sequence[Decision]:
        """Decide about a run that another schedule left paused, or else start a new one."""
        self._update(population)
        if self._held and not population.spent:
            return [self._decide(self._held[min(self._held)])]
        return [self._start()] if population.may_start else []

    def why_left(self, run: Run) -> str:
        """Return the reason for stopping a run that is still held at the end."""
        return NOT_CONTINUED

    def _update(self, population: Population) -> None:
        for run in population.changed:
            self._held.pop(run.number, None)
            if run.status == "held":
                self._held[run.number] = run

    @abstractmethod
    def _start(self) -> Start:
        """Return the decision that begins a new run."""

    @abstractmethod
    def _decide(self, run: Run) -> Decision:
        """Return the decision about a run that has trained as far as it may."""


class StoppingRule(StoppingSchedule):
    """A stopping schedule that compares runs with one another at rungs."""

    def __init__(self, context: ScheduleContext, rungs: Rungs) -> None:
        super().__init__(context)
        self._rungs = rungs

    def _update(self, population: Population) -> None:
        self._record(population.changed)
        super()._update(population)

    def _start(self) -> Start:
        return Start(self._rungs.after(0))

    @abstractmethod
    def _record(self, changed: Sequence[Run]) -> None:
        """Bring the losses that runs are compared with up to date."""
