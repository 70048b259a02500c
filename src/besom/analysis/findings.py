"""What a sweep found, and whether to believe it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from besom.analysis import advice
from besom.analysis.advice import Advice
from besom.analysis.axes import Axis, axes_of, format_value
from besom.analysis.early_stopping import StoppingCheck, by_progress, common_step, describe_savings
from besom.analysis.feasibility import describe_bounds
from besom.analysis.identical import has_identical_reps, identical_reps, identical_results
from besom.analysis.noise import NoiseModel
from besom.analysis.noisy_curves import noisy_curves
from besom.analysis.ranking import (
    Ranked,
    by_cell,
    has_population,
    has_result,
    is_ruled_out,
    search_ranking,
    search_scores,
    winners,
    with_confirmations,
)
from besom.analysis.uncertainty import digits_for, show_interval
from besom.common.hashing import exact_text
from besom.common.units import counted, tidy
from besom.state.scoring import Standing
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration, Trial

if TYPE_CHECKING:
    from besom.analysis.importance import Sensitivity

_MIN_RESULTS = 12
_MIN_RESULTS_PER_PARAMETER = 3
_MIN_FIT = 0.3  # the R² from which importances are shown
_GOOD_FIT = 0.7  # the R² from which a parameter may be called irrelevant
_NEGLIGIBLE_SHARE = 0.01
_MAX_PARAMETERS = 40
_MAX_LABELS = 100


@dataclass(frozen=True)
class Importance:
    """How much each parameter mattered to the first objective, according to a Gaussian process fitted to the results.

    Parameters are named by their dotted paths, and the most important comes first.

    Attributes:
        shares: Each parameter's share of the variation, interactions included. These are the total Sobol indices,
            scaled to add up to 1.
        alone: The share of the variation that each explains by itself: its first-order Sobol index.
        fit: The R² of predicting each result from the others. The nearer it is to 1, the more the shares can be
            trusted.
        n: The number of results that the model was fitted to.
        dependence: Each parameter's partial dependence: some of its values, each with the model's mean objective there.
        step: The step at which the results were compared, if early stopping left too few full ones. Otherwise None.
    """

    shares: dict[str, float]
    alone: dict[str, float]
    fit: float
    n: int
    dependence: dict[str, list[tuple[Any, float]]] = field(repr=False)
    step: float | None = None


@dataclass(frozen=True)
class Findings:
    """What a sweep found, and how far to believe it. `besom best` prints the same.

    Attributes:
        summary: Sentences on how sure the winner is, and on which parameters mattered.
        advice: What to change before the next run.
        importance: How much each parameter mattered, or None if the results cannot tell.

    Example:
        ```python
        findings = besom.load("sweep.toml").findings
        print(*findings.summary)
        if findings.importance:
            print(findings.importance.shares)
        ```
    """

    summary: list[str]
    advice: list[Advice]
    importance: Importance | None


class SweepAnalysis:
    """A sweep's state and what is derived from it. Each piece is computed once.

    Attributes:
        planned: The search's own configurations, in the order that they were planned.
        ranked: The configurations, best first, with confirmations in the place of those that they repeat.
        winners: The best of each cell, or each cell's Pareto front.
        best: The best of all, or None if nothing has a result.
        noise: The scores' intervals, and their comparisons.
    """

    def __init__(self, state: SweepState) -> None:
        self.state = state
        self.definition = state.definition
        self.planned = search_scores(state)
        self._searched = search_ranking(self.planned, self.definition)
        self.ranked = with_confirmations(self._searched, state)
        self.winners = winners(self.ranked, self.definition)
        self.best = self.winners[0] if self.winners and has_result(self.winners[0]) else None
        self.noise = NoiseModel(self.ranked, self.definition)

    @cached_property
    def trials(self) -> list[Trial]:
        """The trials that are not set aside."""
        return self.state.active_trials()

    @cached_property
    def cells(self) -> dict[str, list[Ranked]]:
        """Each cell's search, as it was planned."""
        return by_cell(self.planned, self.definition)

    @cached_property
    def complete(self) -> list[Ranked]:
        """The search's own results that were fully trained, best first, and the infeasible ones last."""
        if not self.definition.objectives:
            return []
        return [each for each in self._searched if each.score.standing <= Standing.PARTIAL]

    @cached_property
    def scored(self) -> list[Ranked]:
        """The `complete` results, and then those that were stopped early."""
        if not self.definition.objectives:
            return []
        rest = (each for each in self._searched if each.score.standing > Standing.PARTIAL)
        return self.complete + [each for each in rest if has_result(each) or is_ruled_out(each)]

    @cached_property
    def curve_metrics(self) -> set[str]:
        """The metrics that some trial reported more than once, or took over from a parent."""
        return {
            name for trial in self.trials for name, curve in trial.curves.items() if curve.length > 1 or trial.parent
        }

    @cached_property
    def axes(self) -> list[Axis]:
        """The parameters that vary among the planned configurations."""
        return axes_of([each.configuration for each in self.planned], self.definition)

    @cached_property
    def modelled_axes(self) -> list[Axis]:
        """The parameters that vary among the configurations that importance is estimated from."""
        if self._early_losses:
            return axes_of(list(self._early_losses[1]), self.definition)
        if len(self.complete) == len(self.planned):
            return self.axes
        fully_trained = [configuration for configuration, score in self.planned if score.standing <= Standing.PARTIAL]
        return axes_of(fully_trained, self.definition)

    @cached_property
    def findings(self) -> Findings:
        """The summary, the advice and the importances."""
        importance, what_mattered = self._importance()
        summary = [*describe_bounds(self.ranked, self.definition), *self._describe_best()]
        if what_mattered:
            summary.append(what_mattered)
        if self._stops_early:
            summary += describe_savings(self.planned, self.definition)
            summary += self._stopping_check.describe()
        return Findings(summary, list(self._advice(importance)), importance)

    @cached_property
    def _stops_early(self) -> bool:
        """Whether a schedule ends trainings early. Under PBT they are carried on by clones."""
        definition = self.definition
        return bool(definition.schedule) and len(definition.objectives) == 1 and not has_population(definition)

    @cached_property
    def _stopping_check(self) -> StoppingCheck:
        return StoppingCheck(list(filter(has_result, self.scored)), self.definition)

    @cached_property
    def _early_losses(self) -> tuple[float, dict[Configuration, float]] | None:
        """An early step and the losses there, if early stopping has left too few full results to model."""
        if not self._stops_early or len(self.scored) == len(self.complete):
            return None
        if len(self.complete) >= _results_needed(self.axes):
            return None
        return common_step(self.scored, self.definition)

    @cached_property
    def _modelled(self) -> dict[Configuration, float]:
        """The configurations that importance is estimated from, with their losses."""
        if self._early_losses:
            return self._early_losses[1]
        sign = self.definition.objectives[0].loss(1)
        return {each.configuration: sign * each.score.values[0] for each in self.complete}

    @cached_property
    def _losses(self) -> list[float]:
        return list(self._modelled.values())

    def _importance(self) -> tuple[Importance | None, str]:
        """Return the importances, and a sentence that gives them or says that more results would help."""
        if not self._can_be_modelled():
            return None, ""
        count = len(self._modelled)
        step = tidy(self._early_losses[0]) if self._early_losses else None
        axes = self.modelled_axes
        needed = _results_needed(axes)
        if count < needed or not axes:
            kind = "full results" if step is None else "results"
            shortfall = f"{count} of the {needed} {kind} needed"
            return None, f"There is too little data to say which parameters matter: {shortfall}."
        found = self._sensitivity(self._losses, with_dependence=True)
        if not found.fit >= _MIN_FIT:  # which holds for NaN too
            fit = f"cross-validated R² {max(found.fit, 0):.2f}"
            return None, f"There is too little data, or too much noise, to say which parameters matter ({fit})."

        objective = self.definition.objectives[0]
        shares = {}
        alone = {}
        dependence = {}
        for column in sorted(range(len(axes)), key=lambda column: -found.total[column]):
            path = axes[column].path
            shares[path] = found.total[column] / sum(found.total)
            alone[path] = found.first_order[column]
            dependence[path] = [(value, objective.loss(loss)) for value, loss in found.dependence[column]]
        importance = Importance(shares=shares, alone=alone, fit=found.fit, n=found.n, dependence=dependence, step=step)
        return importance, _describe_importance(importance, objective.name)

    def _can_be_modelled(self) -> bool:
        return (
            2 <= len(self.axes) <= _MAX_PARAMETERS
            and bool(self.definition.objectives)
            and len(set(self._losses)) > 1
            and all(axis.numeric or len(axis.levels) <= _MAX_LABELS for axis in self.modelled_axes)
            # A clone's score is its ancestors' work too.
            and not any(each.parent for each, score in self.planned if score.standing <= Standing.PARTIAL)
        )

    def _sensitivity(self, losses: list[float], with_dependence: bool = False) -> Sensitivity:
        from besom.analysis.importance import estimate_sensitivity  # which loads numpy and scipy

        return estimate_sensitivity(self.modelled_axes, list(self._modelled), losses, with_dependence)

    def _irrelevant_shares(self, importance: Importance | None) -> dict[str, float]:
        """Return the parameters that make no difference, among the better results too: blow-ups can hide all else."""
        if importance is None or importance.step is not None:  # what does not matter early may do so later
            return {}
        if importance.fit < _GOOD_FIT or min(importance.shares.values()) >= _NEGLIGIBLE_SHARE:
            return {}
        ordered = sorted(self._losses)
        cap = next(loss for loss in ordered[len(ordered) // 2 :] if loss > ordered[0])
        capped = self._sensitivity([loss if loss < cap else cap for loss in self._losses])
        capped_shares = {
            axis.path: total / sum(capped.total) for axis, total in zip(self.modelled_axes, capped.total, strict=True)
        }
        return {
            path: share
            for path, share in importance.shares.items()
            if max(share, capped_shares[path]) < _NEGLIGIBLE_SHARE
        }

    def _axes_with_known_ends(self) -> list[Axis]:
        """Return the axes, less the lists while some cell has not begun: their ends are only those seen so far."""
        have_all_begun = len(self.cells) >= self.definition.cells
        return [axis for axis in self.axes if have_all_begun or axis.bounded]

    def _describe_best(self) -> Iterator[str]:
        """Yield sentences on how far the best score can be trusted."""
        if self.best is None or len(self.definition.objectives) > 1:
            return
        configuration, score = self.best
        bounds = self.noise.interval(self.best)
        if bounds is None:
            if has_population(self.definition):
                remedy = ""
            elif configuration.confirms:
                remedy = "; raise confirm.reps"
            else:
                remedy = "; set reps, or run with --confirm"
            yield f"With one rep the noise is unknown, so the lead may be luck{remedy}."
            return
        name = self.definition.objectives[0].name
        if has_identical_reps(configuration, self.definition):
            value = format_value(score.values[0])
            yield f"The best {name} is {value} in each of {score.n} reps, so the noise is unknown if they share a seed."
            return
        value = format_value(score.values[0], digits_for(bounds))
        sentence = f"The best {name} is {value} (95% interval {show_interval(bounds)})"
        if original := configuration.confirms:
            searched = next((each.score.values[0] for each in self.scored if each.configuration is original), math.nan)
            yield f"{sentence}, on {score.n} fresh seeds. In the search it was {format_value(searched)}."
        else:
            caveat = " Being the best of many flatters it; --confirm measures it on fresh seeds."
            yield f"{sentence}, over {score.n} reps.{caveat if len(self.scored) > 2 else ''}"
        yield from self._describe_lead(self.best)

    def _describe_lead(self, best: Ranked) -> Iterator[str]:
        """Yield a sentence on whether the best leads its rivals by more than noise, if that can be told."""
        if len(self.winners) > 1:
            noun = "other cell"
            rivals = self.winners[1:]
        else:
            noun = "other configuration"
            rivals = [each for each in self.ranked[1:] if each.score.standing == best.score.standing]
        comparisons = list(filter(None, (self.noise.compare(each, best) for each in rivals)))
        if not comparisons:
            return
        tied = sum(each.tied for each in comparisons)
        how = "in pairs, on shared seeds" if all(each.paired for each in comparisons) else "without shared seeds"
        if any(each.pooled for each in comparisons):
            how = "by the noise that all their reps show"
        outcome = f"{tied} cannot be told from the best" if tied else "the best leads by more than noise"
        yield f"Against {counted(len(comparisons), noun)}, {how}: {outcome}."

    def _advice(self, importance: Importance | None) -> Iterator[Advice]:
        yield from identical_results(self.planned, self.definition)
        yield from identical_reps(self.planned, self.definition)
        if self.complete and has_result(self.complete[0]) and len(self.definition.objectives) == 1:
            # A parameter that makes no difference to the objective may still decide a bound.
            irrelevant = {} if self.definition.require else self._irrelevant_shares(importance)
            leader = self.complete[0].configuration
            results = by_progress(self.scored, self.definition) if self._stops_early else self.complete
            axes = [axis for axis in self._axes_with_known_ends() if axis.path not in irrelevant]
            yield from advice.edges(list(filter(has_result, results)), axes)
            yield from advice.still_improving(self.cells[exact_text(leader.cell)], self.definition)
            if importance:
                yield from advice.irrelevant(irrelevant, importance.fit, leader)
            if self.definition.objectives[0].name in self.curve_metrics:
                yield from advice.misleading_starts(self.complete, self.definition)
                yield from noisy_curves(list(filter(has_result, self.complete)), self.definition)
        if self._stops_early:
            yield from self._stopping_check.advice()
        yield from advice.failure_regions(self.planned, self.state)
        yield from advice.mixed_code(self.state)


def _results_needed(axes: list[Axis]) -> int:
    return max(_MIN_RESULTS, _MIN_RESULTS_PER_PARAMETER * len(axes))


def _describe_importance(importance: Importance, objective: str) -> str:
    shares = ", ".join(f"{path} {share:.0%}" for path, share in list(importance.shares.items())[:6])
    fit = f"cross-validated R² {importance.fit:.2f}, from {importance.n} results"
    if importance.step is not None:
        return f"What mattered to {objective} at step {importance.step:g}: {shares} ({fit}, stopped ones included)."
    return f"What mattered to {objective}: {shares} ({fit})."
