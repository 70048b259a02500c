"""A schedule that ends a run when its loss has stopped improving."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import Field

from besom.common.options import Count
from besom.common.units import counted
from besom.schedule.every_report import EveryReportSchedule
from besom.schedule.method_options import MethodOptions
from besom.schedule.protocol import ScheduleContext


class PlateauOptions(MethodOptions):
    """The keys of the `plateau` schedule."""

    patience: Count = Field(
        default=5,
        description="A trial is done once this many reports in a row have not improved on its best.",
    )
    min_delta: float = Field(
        default=0.0,
        ge=0,
        allow_inf_nan=False,
        description="A report improves only if it beats the best by more than this, in the objective's unit.",
    )


class Plateau(EveryReportSchedule):
    """Schedule that ends a run when `patience` reports in a row have not improved on its best.

    As in the `EarlyStopping` callbacks of Keras and Lightning, a gain of `min_delta` or less does not move the best,
    so small gains add up until they count.

    Args:
        context: The objective and the searched parameters.
        options: The keys of [schedule].
    """

    def __init__(self, context: ScheduleContext, options: PlateauOptions) -> None:
        super().__init__(context)
        self._patience = options.patience
        self._min_delta = options.min_delta

    def reason_to_finish(self, steps: Sequence[float], losses: Sequence[float]) -> str | None:
        """Return why the run is done, or None if it trains on.

        Args:
            steps: The step of each report of the objective so far.
            losses: The loss at each, aggregated over the reps. Lower is better.
        """
        best = self._last_improvement(losses)
        waited = len(losses) - 1 - best
        if waited < self._patience:
            return None
        margin = f" by more than {self._min_delta:g}" if self._min_delta else ""
        return (
            f"{self._context.objective} was {self._context.show(losses[best])} at step {steps[best]:.10g}, "
            f"and did not improve{margin} in {counted(waited, 'more report')}"
        )

    def _last_improvement(self, losses: Sequence[float]) -> int:
        """Return the index of the last loss that counted as an improvement. The first always does."""
        best = 0
        for index, loss in enumerate(losses):
            if loss < losses[best] - self._min_delta:
                best = index
        return best
