"""The base of schedules that judge each run on its own, at every report."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence

from besom.schedule.protocol import FIRST_REPORT, Continue, Decision, Finish, Run, Start
from besom.schedule.stopping import StoppingSchedule


class EveryReportSchedule(StoppingSchedule, ABC):
    """A schedule that ends a run as `done` when its own learning curve says that it has trained enough.

    A subclass defines `reason_to_finish`, and its entry in the registry sets `judges_every_report`.
    """

    @abstractmethod
    def reason_to_finish(self, steps: Sequence[float], losses: Sequence[float]) -> str | None:
        """Return why a run is done at its latest report, in words for the user, or None if it trains on.

        The answer must depend only on the arguments, since a resumed sweep builds a new schedule.

        Args:
            steps: The step of each report of the objective so far. There is at least one.
            losses: The loss at each, aggregated over the reps. Lower is better, also under `maximize`.
        """

    def _start(self) -> Start:
        return Start(FIRST_REPORT)

    def _decide(self, run: Run) -> Decision:
        # A program that only prints may have run ahead. Its later reports are judged in their turn.
        count = bisect_right(run.steps, run.judged_step)
        reason = self.reason_to_finish(run.steps[:count], run.losses[:count]) if count else None
        return Continue(run, run.next_report) if reason is None else Finish(run, reason)
