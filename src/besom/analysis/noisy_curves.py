"""Advising a windowed score where single reports are too noisy to rank by."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from msgspec.structs import replace

from besom.analysis.advice import Advice
from besom.analysis.axes import format_value
from besom.analysis.ranking import Ranked
from besom.state.curves import Curve
from besom.state.events import Definition
from besom.state.scoring import score_of

_WINDOWS = {"last": 5, "best": 3}
_MIN_REPORTS = 8
_TAIL = 20  # the reports from which the noise is estimated
_LEADERS = 20
_MIN_FLIPS = 0.3  # the share of a curve's moves that turn back; pure noise has two thirds
_MEDIAN_SECOND_DIFFERENCE = 0.6745 * math.sqrt(6)  # of normal noise with a deviation of 1


def noisy_curves(complete: Sequence[Ranked], definition: Definition) -> Iterator[Advice]:
    """Advise a window if another configuration would win by it, and the curves' jitter can explain the difference.

    Args:
        complete: The configurations that could win, best first.
        definition: The sweep, which has one objective.
    """
    (objective,) = definition.objectives
    leaders = complete[:_LEADERS]
    curves = [
        trial.curves[objective.name] for each in leaders for trial in each.configuration.reps if trial.state == "done"
    ]
    if objective.window > 1 or len(leaders) < 2 or min(curve.length for curve in curves) < _MIN_REPORTS:
        return
    window = _WINDOWS[definition.score]
    windowed = replace(definition, objectives=[replace(objective, window=window)], require=[])
    losses = [objective.loss(score_of(each.configuration, windowed).values[0]) for each in leaders]
    place = min(range(len(leaders)), key=lambda place: math.inf if math.isnan(losses[place]) else losses[place])
    if place == 0:
        return
    winner = leaders[0]
    rival = leaders[place]
    reps = [trial for each in (winner, rival) for trial in each.configuration.reps if trial.state == "done"]
    jitter = max(_jitter(trial.curves[objective.name]) for trial in reps)
    lead = abs(rival.score.values[0] - winner.score.values[0])
    if not lead < 6 * jitter:
        return
    yield Advice(
        kind="noise",
        text=f"The curves of {objective.name} are noisy enough to change the ranking",
        evidence=(
            f"a report jitters by about {format_value(jitter, 2)}, and with {window} reports averaged "
            f"number {place + 1} would win, which now trails by {format_value(lead, 2)}"
        ),
        edit=f"set score = {{ {definition.score} = {window} }}; no trial runs again",
    )


def _jitter(curve: Curve) -> float:
    """Estimate the deviation of a curve's late reports around its trend. It is 0 for a curve that only bends."""
    tail = [value for value in curve.values[-_TAIL:] if math.isfinite(value)]
    moves = [after - before for before, after in pairwise(tail)]
    pairs = list(pairwise(moves))
    if not pairs or sum(first * second < 0 for first, second in pairs) < _MIN_FLIPS * len(pairs):
        return 0.0
    return median(abs(second - first) for first, second in pairs) / _MEDIAN_SECOND_DIFFERENCE
