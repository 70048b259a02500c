"""The interface of a tracker, and the records that it is given."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol


class TrackedRun(NamedTuple):
    """A trial, as the run that a tracker makes of it.

    Attributes:
        id: The run's id, which is the same in every attempt of the trial.
        trial: The trial's id.
        shard: The name of a folder for the run that few enough other runs share.
        name: The trial's name.
        sweep: The sweep's name.
        params: The parameters, by dotted path.
        tags: The sweep's tags.
        start_time: When the trial started, in seconds since the epoch.
    """

    id: str
    trial: str
    shard: str
    name: str
    sweep: str
    params: dict[str, Any]
    tags: list[str]
    start_time: float


class MetricPoint(NamedTuple):
    """The metrics that a trial reported at one step."""

    time: float
    step: float
    metrics: dict[str, Any]


class TrialEnd(NamedTuple):
    """The end of an attempt, with the trial's state and the latest value of each metric."""

    time: float
    state: str
    metrics: dict[str, Any]


class Tracker(Protocol):
    """Sends trials to a tracking service. It is made in a process of its own, from `TrackerOptions.arguments`.

    Any method may raise: what was not sent is tried again later.

    Attributes:
        buffers: Whether what `log` was given is safe only once the run has been closed.
    """

    buffers: bool

    def open(self, run: TrackedRun) -> Any:
        """Begin the run or, if it exists, continue it. Return the handle that the other methods take."""

    def log(self, handle: Any, points: Sequence[MetricPoint], first: int) -> None:
        """Add points to a run. `first` numbers the first of them, and rises over all of the trial's attempts."""

    def close(self, handle: Any, ending: TrialEnd | None) -> None:
        """Close a run. If `ending` is None, the trial is still running."""


def numeric_metrics(point: MetricPoint) -> dict[str, float]:
    """Return the metrics of a point that are numbers."""
    return {name: float(value) for name, value in point.metrics.items() if isinstance(value, int | float)}


def as_text(value: Any) -> str:
    """Return text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value)
