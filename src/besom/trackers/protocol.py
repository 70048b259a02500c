"""What a tracker is given."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol


class TrackedRun(NamedTuple):
    id: str  # the same in every attempt of the trial
    trial: str
    shard: str  # a folder for it that few enough others share
    name: str
    sweep: str
    params: dict[str, Any]  # flat
    tags: list[str]
    began: float


class MetricPoint(NamedTuple):
    time: float
    step: float
    metrics: dict[str, Any]


class TrialEnd(NamedTuple):
    time: float
    state: str  # the trial's
    metrics: dict[str, Any]  # the latest of each


class Tracker(Protocol):
    #: Whether what `log` was given is safe only once the run has been closed.
    buffers: bool

    def open(self, run: TrackedRun) -> Any:
        """Begin the run or, if it exists, continue it. Returns what the other methods take."""

    def log(self, handle: Any, points: Sequence[MetricPoint], first: int) -> None:
        """`first` numbers the first point. It rises over all of the trial's attempts."""

    def close(self, handle: Any, ending: TrialEnd | None) -> None:
        """With None, the trial is still running."""


def numbers(point: MetricPoint) -> dict[str, float]:
    return {name: float(value) for name, value in point.metrics.items() if isinstance(value, int | float)}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
