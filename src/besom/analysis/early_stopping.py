"""What a schedule saved, whether it may have cut a winner, and what its stopped trials can tell."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import StatisticsError, linear_regression, median
from typing import NamedTuple

from besom.analysis.advice import Advice
from besom.analysis.axes import format_value
from besom.analysis.ranking import Ranked, by_cell
from besom.common.trees import is_number
from besom.common.units import counted, show_seconds
from besom.state.attempts import passed, reached
from besom.state.events import Definition
from besom.state.scoring import Standing, aggregate, value_of
from besom.state.trials import Configuration, Trial

_MAX_POPULATIONS = 20
_MAX_COMPARED = 30  # of a population's configurations, those that trained furthest
_MAX_STOPPED = 2000
_MIN_FITTED = 5  # configurations, if there are so many, to whose early and later losses a line is fitted
_MARGIN_DEVIATIONS = 2.0
_MIN_SHARE_AT_STEP = 0.75  # of the results, which must have reached the step that they are compared at


def last_step(configuration: Configuration, definition: Definition) -> float:
    """Return the step up to which a configuration's objective is known in all its reps that did not fail."""
    steps = (trial.scored_step(definition.objectives) for trial in configuration.reps if trial.state != "failed")
    return min((step or 0.0 for step in steps), default=0.0)


def loss_at(configuration: Configuration, step: float, definition: Definition) -> float:
    """Return a configuration's objective as of a step, aggregated over its reps and signed so that lower is better."""
    objective = definition.objectives[0]
    reps = (trial for trial in configuration.reps if trial.state != "failed")
    values = [value_of(trial, objective, definition.score, step) for trial in reps]
    finite = [value for value in values if value is not None and math.isfinite(value)]
    return objective.loss(aggregate(finite, definition.aggregate)) if len(finite) == len(values) else math.nan


def by_progress(scored: Sequence[Ranked], definition: Definition) -> list[Ranked]:
    """Order results as their schedule did: the full trainings, and then the stopped ones, the furthest first."""

    def order(each: Ranked) -> float:
        is_full = each.score.standing <= Standing.PARTIAL
        return -math.inf if is_full else -last_step(each.configuration, definition)

    return sorted(scored, key=order)


def common_step(scored: Sequence[Ranked], definition: Definition) -> tuple[float, dict[Configuration, float]]:
    """Return the latest step that most results reached, and their losses there."""
    steps = {each.configuration: last_step(each.configuration, definition) for each in scored}
    step = sorted(steps.values(), reverse=True)[math.ceil(_MIN_SHARE_AT_STEP * len(steps)) - 1]
    losses = {each: loss_at(each, step, definition) for each, last in steps.items() if reached(last, step)}
    return step, {each: loss for each, loss in losses.items() if math.isfinite(loss)}


def describe_savings(planned: Sequence[Ranked], definition: Definition) -> Iterator[str]:
    """Yield a sentence on the training that was not done, if the schedule ended any trial early."""
    cells = [
        [trial for each in members for trial in each.configuration.wanted_reps if trial.state in ("done", "stopped")]
        for members in by_cell(list(planned), definition).values()
    ]
    # An added trial may have a length of its own, which the stopped ones would not have had.
    own = [trial for trials in cells for trial in trials if trial.configuration.added is None]
    usual_length = _full_length(own)
    by_max_step: dict[float | None, list[Trial]] = {}
    for trial in own:
        by_max_step.setdefault(trial.max_step, []).append(trial)
    lengths = {max_step: _full_length(trials) for max_step, trials in by_max_step.items()}
    max_step = definition.schedule.get("max_step")
    if usual_length is None and is_number(max_step):
        usual_length = max_step
    spent = 0.0
    in_full = 0.0
    seconds_saved = 0.0
    ended_early = 0
    for trials in cells:
        cell_length = _full_length([trial for trial in trials if trial.configuration.added is None])
        pace = _seconds_per_step(trials)
        for trial in trials:
            steps = trial.step or 0.0
            if trial.stop_event:
                length = cell_length or lengths.get(trial.max_step) or usual_length
                if length is None:
                    return
                ended_early += 1
                steps = max(steps, length)
                seconds_saved += pace * max(length - trial.steps_spent, 0.0)
            spent += trial.steps_spent
            in_full += steps
    if not (ended_early and in_full):
        return
    sentence = f"Early stopping ended {counted(ended_early, 'trial')}, so the search trained {spent:,.10g} steps"
    if spent >= in_full:
        yield f"{sentence}. That saved nothing: full trainings take {in_full:,.10g}, and some steps had to be repeated."
        return
    hours = f", or about {show_seconds(seconds_saved)} of trials' time" if seconds_saved >= 60 else ""
    yield f"{sentence} in place of {in_full:,.10g}. That saved {1 - spent / in_full:.0%}{hours}."


def _full_length(trials: Sequence[Trial]) -> float | None:
    steps = [trial.step for trial in trials if trial.state == "done" and trial.step and not trial.stop_event]
    return median(steps) if steps else None


def _seconds_per_step(trials: Sequence[Trial]) -> float:
    """Go by the longest trainings, in which the time to start weighs least."""
    furthest = max((trial.step or 0.0 for trial in trials), default=0.0)
    longest = [trial for trial in trials if reached(trial.step, furthest) and trial.steps_spent]
    return sum(each.seconds for each in longest) / sum(each.steps_spent for each in longest) if longest else 0.0


def _noise_margin(losses: list[tuple[float, float]]) -> float:
    """Return the early deficit that chance may make up, from pairs of an early and a later loss.

    It is the deficit whose effect on the later loss, by a straight line, is two standard deviations of the difference
    of two residuals. The largest comeback that was seen is too small a bound when few configurations went on.
    """
    finite = [pair for pair in losses if math.isfinite(sum(pair))]
    if len(finite) < 3:
        return 0.0
    early, later = zip(*finite, strict=True)
    try:
        slope, intercept = linear_regression(early, later)
    except (StatisticsError, OverflowError, ValueError):  # the early losses are all equal, or huge
        return 0.0
    deviation = math.hypot(*(y - slope * x - intercept for x, y in finite)) / math.sqrt(len(finite) - 2)
    if slope <= 0:
        return math.inf if len(set(later)) > 1 else 0.0
    return _MARGIN_DEVIATIONS * math.sqrt(2) * deviation / slope


class _Doubt(NamedTuple):
    """A stopped configuration that was within reach of the winner."""

    configuration: Configuration
    step: float
    deficit: float  # behind the winner at that step
    comeback: float  # the largest deficit at that step that could be made up, going by those that went on


class StoppingCheck:
    """Asks of each stopped configuration whether it was too far behind the winner to catch up.

    Args:
        scored: The full trainings, best first, and then those that were stopped.
        definition: The sweep.
    """

    def __init__(self, scored: Sequence[Ranked], definition: Definition) -> None:
        scored = [each for each in scored if not each.configuration.is_cancelled]  # no schedule stopped those
        self._definition = definition
        self._doubts: list[_Doubt] = []
        self._checked = 0
        self._stopped = sum(each.score.standing is Standing.STOPPED for each in scored)
        is_searched = any(each.configuration.searched for each in scored)
        populations = list(by_cell(list(scored), definition).values()) if is_searched else [list(scored)]
        for members in populations[:_MAX_POPULATIONS]:
            if members and members[0].score.standing <= Standing.PARTIAL:
                self._check(members)

    def _check(self, members: list[Ranked]) -> None:
        definition = self._definition
        winner = members[0].configuration
        ordered = by_progress(members, definition)
        ends = {each.configuration: last_step(each.configuration, definition) for each in ordered[:_MAX_COMPARED]}
        losses: dict[tuple[Configuration, float], float] = {}

        def loss(configuration: Configuration, step: float) -> float:
            if (configuration, step) not in losses:
                losses[configuration, step] = loss_at(configuration, step, definition)
            return losses[configuration, step]

        outcomes = []  # of each pair: the last step that both reached, and which was ahead there
        for one, other in combinations(ends, 2):
            end = min(ends[one], ends[other])
            ahead, behind = (one, other) if loss(one, end) < loss(other, end) else (other, one)
            if loss(ahead, end) < loss(behind, end):
                outcomes.append((end, ahead, behind))

        comebacks: dict[float, float | None] = {}
        stopped = [each.configuration for each in ordered if each.score.standing is Standing.STOPPED]
        for configuration in stopped[:_MAX_STOPPED]:
            step = last_step(configuration, definition)
            if step not in comebacks:
                gaps = [loss(ahead, step) - loss(behind, step) for end, ahead, behind in outcomes if passed(end, step)]
                later = sorted((end for end in ends.values() if passed(end, step)), reverse=True)[:_MIN_FITTED]
                went_on = [each for each, end in ends.items() if later and reached(end, later[-1])]
                noise = _noise_margin([(loss(each, step), loss(each, later[-1])) for each in went_on])
                comebacks[step] = max([noise, *filter(math.isfinite, gaps)]) if gaps else None
            comeback = comebacks[step]
            deficit = loss_at(configuration, step, definition) - loss(winner, step)
            if deficit < (comeback or 0.0):
                self._doubts.append(_Doubt(configuration, step, deficit, comeback or 0.0))
            if comeback is not None or deficit < 0:
                self._checked += 1

    def describe(self) -> Iterator[str]:
        """Yield a sentence if there is nothing to advise, so that silence is not taken for safety."""
        if self._doubts or not self._stopped:
            return
        if not self._checked:
            yield "Too few trials were trained on to tell whether early stopping cut a winner."
            return
        some = self._checked < self._stopped
        which = f" that could be checked, {self._checked:,} of {self._stopped:,}," if some else ""
        yield (
            f"There is no sign that it cut a winner: each stopped configuration{which} was too far behind to catch "
            "up, going by those that went on. A slow starter unlike them would not show."
        )

    def advice(self) -> Iterator[Advice]:
        """Advise training a doubtful configuration in full: the best of those that came furthest."""
        if not self._doubts:
            return
        configuration, step, deficit, comeback = min(self._doubts, key=lambda each: (-each.step, each.deficit))
        trial = configuration.reps[0]
        name = self._definition.objectives[0].name
        standing = f"{format_value(abs(deficit))} {'ahead of' if deficit < 0 else 'behind'} the winner in {name}"
        evidence = f"{trial.name} was stopped at step {step:g}, {standing}"
        if comeback == math.inf:
            evidence += ", and the values at that step did not predict the later ones"
        elif comeback:
            evidence += f", and the curves that went on leave room to make up {format_value(comeback)}"
        if others := len(self._doubts) - 1:
            evidence += f"; {others:,} more of the {self._stopped:,} stopped were within reach too"
        yield Advice(
            kind="stopping",
            text="Early stopping may have cut a winner",
            evidence=evidence,
            edit=f"train it in full with `besom rerun` and `--trial {trial.id}`, or raise schedule.min_step",
        )
