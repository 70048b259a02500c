"""Learning curves as the page gets them: arrays of little-endian floats, in base64."""

from __future__ import annotations

from array import array
from base64 import b64encode
from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct

from besom.state.trials import Trial

_POINTS_IN_A_FILE = 350_000  # about 6 MB
_FEWEST_POINTS = 20
_LEADERS = 20  # trials whose curves keep more of their points
_LEADERS_SHARE = 0.2  # of the points


class CurveRequest(Struct):
    """Asks for a trial's curve, of which the page has `count` reports, the last of them made after `seconds`."""

    trial: str
    count: int = 0
    seconds: float = 0.0


class CurvePacker:
    """Collects curves for the page. Steps that several curves share are sent once."""

    def __init__(self) -> None:
        self._steps: dict[bytes, int] = {}
        self._curves: list[tuple[str, str, int, str, str, int, int]] = []

    def add(self, trial: Trial, metric: str, most_points: int, start: int = 0) -> int:
        """Add a curve from its report number `start` on, thinned to about `most_points`. Return how many it keeps."""
        curve = trial.curves[metric]
        total = len(curve.values)
        steps = curve.steps if trial.has_steps(metric) else array("d", range(1, total + 1))
        stride = max(-(-(total - start) // most_points), 1)
        kept = _thinned(steps, start, stride)
        steps_index = self._steps.setdefault(kept.tobytes(), len(self._steps))
        values = b64encode(_thinned(curve.values, start, stride)).decode()
        seconds = b64encode(_thinned(curve.seconds, start, stride)).decode()
        self._curves.append((trial.id, metric, steps_index, values, seconds, start, total))
        return len(kept)

    def packed(self) -> dict[str, Any]:
        """Return all that was added."""
        return {"steps": [b64encode(steps).decode() for steps in self._steps], "curves": self._curves}


def _thinned(numbers: array[float], start: int, stride: int) -> array[float]:
    """Every so-manyth number, and the last."""
    return numbers[start:-1:stride] + numbers[max(start, len(numbers) - 1) :]


def requested_curves(
    trials: dict[str, Trial], metric: str, requests: Sequence[CurveRequest], most_points: int
) -> dict[str, Any]:
    """Return what a live page lacks of some curves: their new reports, or all if the trial has gone back since."""
    packer = CurvePacker()
    for request in requests:
        trial = trials.get(request.trial)
        if trial and metric in trial.curves:
            seconds = trial.curves[metric].seconds
            goes_on = 0 < request.count <= len(seconds) and seconds[request.count - 1] == request.seconds
            packer.add(trial, metric, most_points, start=request.count if goes_on else 0)
    return packer.packed()


def embedded_curves(trials: Sequence[Trial], metrics: Collection[str]) -> dict[str, Any]:
    """Return the curves for a page that has no server. In a large sweep they are thinned, and the worst left out.

    Args:
        trials: The trials, best first.
        metrics: The metrics that have curves.
    """
    curves = [(trial, metric) for trial in trials for metric in trial.curves if metric in metrics]
    leaders = set(trials[:_LEADERS])
    leading = sum(trial in leaders for trial, _ in curves)
    usual_points = _fair_share([len(trial.curves[metric].values) for trial, metric in curves])
    leaders_points = max(usual_points, int(_LEADERS_SHARE * _POINTS_IN_A_FILE / max(leading, 1)))
    packer = CurvePacker()
    room = (1 + 2 * _LEADERS_SHARE) * _POINTS_IN_A_FILE
    for trial, metric in curves:
        if room > 0:
            room -= packer.add(trial, metric, leaders_points if trial in leaders else usual_points)
    return packer.packed()


def _fair_share(lengths: list[int]) -> int:
    """The most points of each curve with which all fit. What a short curve does not need goes to the longer ones."""
    room = _POINTS_IN_A_FILE
    for done, length in enumerate(sorted(lengths)):
        share = room // (len(lengths) - done)
        if length > share:
            return max(share, _FEWEST_POINTS)
        room -= length
    return _POINTS_IN_A_FILE
