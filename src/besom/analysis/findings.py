"""What a sweep found, and whether to believe it."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from besom.analysis import advice
from besom.analysis.advice import Advice
from besom.analysis.axes import Axis, axes_of, label
from besom.analysis.identical import identical_results
from besom.analysis.ranking import (
    Ranked,
    by_cell,
    has_result,
    search_ranking,
    search_scores,
    versus,
    winners,
    with_confirmations,
)
from besom.analysis.uncertainty import digits_for, interval, show_interval
from besom.common.hashing import exact_text
from besom.common.units import counted
from besom.state.scoring import Standing
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration, Trial

if TYPE_CHECKING:
    from besom.analysis.importance import Model

_LEAST_RESULTS, _RESULTS_A_PARAMETER = 12, 3
_LEAST_FIT, _SURE_FIT = 0.3, 0.7
_NEGLIGIBLE = 0.01
_MOST_PARAMETERS, _MOST_LABELS = 40, 100


@dataclass(frozen=True)
class Importance:
    shares: dict[str, float]  # of the variation, interactions included; they add up to 1. The largest is first
    alone: dict[str, float]  # what each explains by itself
    fit: float  # R² of predicting each result from the others
    n: int
    dependence: dict[str, list[tuple[Any, float]]] = field(repr=False)  # the mean objective at some values of each


@dataclass(frozen=True)
class Findings:
    summary: list[str]
    advice: list[Advice]
    importance: Importance | None


class SweepAnalysis:
    """A sweep's state, and what is derived from it, each piece once."""

    def __init__(self, state: SweepState) -> None:
        self.state, self.definition = state, state.definition
        self.planned = search_scores(state)
        self._searched = search_ranking(self.planned, self.definition)
        self.ranked = with_confirmations(self._searched, state)
        self.winners = winners(self.ranked, self.definition)
        self.best = self.winners[0] if self.winners and has_result(self.winners[0]) else None

    @cached_property
    def trials(self) -> list[Trial]:
        return self.state.active_trials()

    @cached_property
    def cells(self) -> dict[str, list[Ranked]]:
        """Each cell's search, as it was planned."""
        return by_cell(self.planned, self.definition)

    @cached_property
    def complete(self) -> list[Ranked]:
        """The search's own results that were fully trained, best first; confirmations repeat some of them."""
        count = bisect_right(self._searched, Standing.PARTIAL, key=lambda each: each.score.standing)
        return self._searched[:count] if self.definition.objectives else []

    @cached_property
    def scored(self) -> list[Ranked]:
        """Those, and then the ones that were stopped early."""
        rest = self._searched[len(self.complete) :] if self.definition.objectives else []
        return self.complete + list(filter(has_result, rest))

    @cached_property
    def curved(self) -> set[str]:
        """The metrics that some trial reported more than once, or took over from a parent."""
        return {
            name
            for trial in self.trials
            for name, curve in trial.curves.items()
            if len(curve.steps) > 1 or trial.parent
        }

    @cached_property
    def axes(self) -> list[Axis]:
        return axes_of([each.configuration for each in self.planned], self.definition)

    @cached_property
    def modelled_axes(self) -> list[Axis]:
        if len(self.complete) == len(self.planned):
            return self.axes
        full = [configuration for configuration, score in self.planned if score.standing <= Standing.PARTIAL]
        return axes_of(full, self.definition)

    @cached_property
    def findings(self) -> Findings:
        importance, what_mattered = self._importance()
        summary = [*self._trust(), what_mattered] if what_mattered else list(self._trust())
        return Findings(summary, list(self._advice(importance)), importance)

    @cached_property
    def _observations(self) -> tuple[list[Configuration], list[float]]:
        """The complete configurations, and their losses."""
        sign = self.definition.objectives[0].loss(1)
        return [each.configuration for each in self.complete], [sign * each.score.values[0] for each in self.complete]

    def _importance(self) -> tuple[Importance | None, str]:
        """With a sentence that gives it, or that says why there is none if more results would help."""
        if not self._can_be_modelled():
            return None, ""
        count, axes = len(self.complete), self.modelled_axes
        needed = max(_LEAST_RESULTS, _RESULTS_A_PARAMETER * len(axes))
        if count < needed or not axes:
            return None, f"There is too little data to say which parameters matter: {count} of {needed} full results."
        objective, found = self.definition.objectives[0], self._model(self._observations[1], with_dependence=True)
        if not found.fit >= _LEAST_FIT:
            fit = f"cross-validated R² {max(found.fit, 0):.2f}"
            return None, f"There is too little data, or too much noise, to say which parameters matter ({fit})."
        order = sorted(range(len(axes)), key=lambda column: -found.total[column])
        importance = Importance(
            shares={axes[column].path: found.total[column] / sum(found.total) for column in order},
            alone={axes[column].path: found.alone[column] for column in order},
            fit=found.fit,
            n=found.n,
            dependence={
                axes[c].path: [(value, objective.loss(loss)) for value, loss in found.dependence[c]] for c in order
            },
        )
        return importance, _describe(importance, objective.name)

    def _can_be_modelled(self) -> bool:
        return (
            2 <= len(self.axes) <= _MOST_PARAMETERS
            and advice.has_distinct_scores(self.complete, 2)
            and all(axis.numeric or len(axis.levels) <= _MOST_LABELS for axis in self.modelled_axes)
            # A clone's score is its ancestors' work too.
            and not any(each.parent for each, score in self.planned if score.standing <= Standing.PARTIAL)
        )

    def _model(self, losses: list[float], with_dependence: bool = False) -> Model:
        from besom.analysis.importance import model

        return model(self.modelled_axes, self._observations[0], losses, with_dependence)

    def _idle(self, importance: Importance | None) -> dict[str, float]:
        """The parameters that make no difference, among the better results too: blow-ups can hide all else."""
        if importance is None or importance.fit < _SURE_FIT or min(importance.shares.values()) >= _NEGLIGIBLE:
            return {}
        losses = self._observations[1]
        ordered = sorted(losses)
        cap = next(loss for loss in ordered[len(ordered) // 2 :] if loss > ordered[0])
        levelled = self._model([loss if loss < cap else cap for loss in losses])
        total = dict(zip((axis.path for axis in self.modelled_axes), levelled.total, strict=True))
        shares = importance.shares.items()
        return {path: share for path, share in shares if max(share, total[path] / sum(total.values())) < _NEGLIGIBLE}

    def _trust(self) -> Iterator[str]:
        if self.best is None or len(self.definition.objectives) > 1:
            return
        (configuration, score), name = self.best, self.definition.objectives[0].name
        bounds = interval(score.values[0], score.spreads[0], score.n, self.definition.aggregate)
        if bounds is None:
            remedy = "; raise confirm.reps" if configuration.confirms else "; set reps, or run with --confirm"
            evolves = self.definition.schedule.get("method") == "pbt"
            yield f"With one rep the noise is unknown, so the lead may be luck{'' if evolves else remedy}."
            return
        sentence = (
            f"The best {name} is {label(score.values[0], digits_for(bounds))} (95% interval {show_interval(bounds)})"
        )
        if original := configuration.confirms:
            searched = next((e.score.values[0] for e in self.scored if e.configuration is original), math.nan)
            yield f"{sentence}, on {score.n} fresh seeds. In the search it was {label(searched)}."
        else:
            flattered = " Being the best of many flatters it; --confirm measures it on fresh seeds."
            yield f"{sentence}, over {score.n} reps.{flattered if len(self.scored) > 2 else ''}"
        yield from self._lead(self.best)

    def _lead(self, best: Ranked) -> Iterator[str]:
        if len(self.winners) > 1:
            noun, rivals = "other cell", self.winners[1:]
        else:
            noun = "other configuration"
            rivals = [each for each in self.ranked[1:] if each.score.standing == best.score.standing]
        if comparisons := [found for each in rivals if (found := versus(each, best, self.definition))]:
            tied = sum(each.tied for each in comparisons)
            how = "in pairs, on shared seeds" if all(each.paired for each in comparisons) else "without shared seeds"
            verdict = f"{tied} cannot be told from the best" if tied else "the best leads by more than noise"
            yield f"Against {counted(len(comparisons), noun)}, {how}: {verdict}."

    def _advice(self, importance: Importance | None) -> Iterator[Advice]:
        yield from identical_results(self.planned, self.definition)
        if self.complete and len(self.definition.objectives) == 1:
            idle, leader = self._idle(importance), self.complete[0].configuration
            yield from advice.edges(self.complete, [axis for axis in self.axes if axis.path not in idle])
            yield from advice.still_improving(self.cells[exact_text(leader.cell)], self.definition)
            if importance:
                yield from advice.irrelevant(idle, importance.fit, leader)
            if self.definition.objectives[0].name in self.curved:
                yield from advice.misleading_starts(self.complete, self.definition)
        yield from advice.failure_regions(self.planned, self.state)
        yield from advice.mixed_code(self.state)


def _describe(importance: Importance, objective: str) -> str:
    shares = ", ".join(f"{path} {share:.0%}" for path, share in list(importance.shares.items())[:6])
    fit = f"cross-validated R² {importance.fit:.2f}, from {importance.n} results"
    return f"What mattered to {objective}: {shares} ({fit})."
