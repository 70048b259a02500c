"""What the schedules share that never pause: at each rung, a run goes on or stops at once."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from besom.schedule.protocol import NOT_CONTINUED, Decision, Population, Run, ScheduleContext, Start
from besom.schedule.rungs import Rungs


class StoppingRule(ABC):
    slow = False

    def __init__(self, setting: ScheduleContext, rungs: Rungs) -> None:
        self._setting, self._rungs = setting, rungs
        self._held: dict[int, Run] = {}  # left by another schedule

    def judge(self, run: Run, field: Population) -> Sequence[Decision]:
        self._update(field)
        return [self._verdict(run)]

    def advance(self, field: Population) -> Sequence[Decision]:
        self._update(field)
        if self._held and not field.spent:
            return [self._verdict(self._held[min(self._held)])]
        return [Start(self._rungs.after(0))] if field.may_start else []

    def why_left(self, run: Run) -> str:
        return NOT_CONTINUED

    def _update(self, field: Population) -> None:
        self._record(field.changed)
        for run in field.changed:
            self._held.pop(run.number, None)
            if run.status == "held":
                self._held[run.number] = run

    @abstractmethod
    def _record(self, changed: Sequence[Run]) -> None:
        """Bring the losses that runs are compared with up to date."""

    @abstractmethod
    def _verdict(self, run: Run) -> Decision: ...
