"""Scores that are the mean of several reports in a row."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from besom.state.attempts import Job


def window_mean(values: Sequence[float], end: int, window: int) -> float:
    """Return the mean of the `window` values up to the index `end`, or of as many as there are."""
    if window == 1:
        return values[end]
    members = values[max(end + 1 - window, 0) : end + 1]
    return sum(members) / len(members)


class BestWindow:
    """Follows an attempt's reports under score = "best", to tell whose checkpoint is to be kept.

    Args:
        job: The attempt. It says what the earlier ones reached.

    Attributes:
        loss: The lowest mean of a full window so far, or None if there is none.
        recent: The latest losses, as far back as they are finite, up to a window of them.
    """

    def __init__(self, job: Job) -> None:
        self._objective = job.objectives[0] if job.save_best else None
        self.loss = job.best_loss
        self.recent = deque(job.recent_losses, maxlen=self._objective.window if self._objective else 1)

    def is_improved_by(self, metrics: Mapping[str, Any]) -> bool:
        """Take in a report, and return whether it ends the best window so far."""
        objective = self._objective
        if objective is None or objective.name not in metrics:
            return False
        value = metrics[objective.name]
        if not (isinstance(value, int | float) and -math.inf < value < math.inf):
            self.recent.clear()
            return False
        self.recent.append(objective.loss(value))
        if len(self.recent) < objective.window:
            return False
        loss = window_mean(list(self.recent), objective.window - 1, objective.window)
        if self.loss is not None and loss >= self.loss:
            return False
        self.loss = loss
        return True
