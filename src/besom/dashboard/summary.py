"""What the page says of a sweep as a whole. frontend/src/data/wire.ts has the same shapes."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import msgspec

from besom.analysis.axes import value_at
from besom.analysis.fields import known_names
from besom.analysis.findings import SweepAnalysis
from besom.analysis.ranking import best_rep
from besom.common.trees import is_number
from besom.common.units import counted, show_seconds
from besom.dashboard.front import is_a_grid, shown_winners
from besom.dashboard.records import wire_value, wire_values
from besom.dashboard.tables import ranking_table
from besom.state.measures import cost_of
from besom.state.scoring import objective_rule

_WINNERS_SHOWN = 200
_BEST_SHOWN = 5
_FEWEST_CELLS = 3  # whose winners are worth a plot without a prediction


def summary_of(analysis: SweepAnalysis) -> dict[str, Any]:
    """Return the parts of a sweep's summary by name. A live page is sent only those that have changed."""
    definition = analysis.definition
    findings = analysis.findings
    return {
        "about": {
            "name": definition.name,
            "objectives": definition.objectives,
            "score": definition.score,
            "aggregate": definition.aggregate,
            "varying": definition.varying,
            "columns": list(definition.columns.items()),
            "grid": is_a_grid(analysis),
            "compared": [axis.path for axis in analysis.axes if not axis.searched],
            "continuous": [path for path, span in definition.ranges.items() if not span.stepped],
            "logarithmic": [axis.path for axis in analysis.axes if axis.log],
            "bounds": [msgspec.structs.asdict(bound) | {"text": str(bound)} for bound in definition.require],
            "cost": definition.cost,
            "curves": sorted(analysis.curve_metrics),
        },
        "names": {group: list(names) for group, names in known_names([analysis.state]).items()},
        "facts": facts(analysis),
        "leaders": leaders(analysis),
        "sentences": findings.summary,
        "advice": findings.advice,
        "importance": _importance(analysis),
        "trends": _trends(analysis),
    }


def facts(analysis: SweepAnalysis) -> list[str]:
    """Return the sweep's size, its compute and its objective, in words."""
    state = analysis.state
    definition = analysis.definition
    total = state.counts.total()
    planned = definition.planned or 0
    size = f"{total:,} of {counted(planned, 'planned trial')}" if total < planned else counted(total, "trial")
    found = [
        f"{size} in {counted(definition.cells, 'cell')}" if definition.cells > 1 else size,
        f"{show_seconds(sum(trial.seconds for trial in state.trials.values()))} of compute",
    ]
    if definition.objectives:
        found.append(objective_rule(definition))
    if definition.cost:
        trials = analysis.trials
        if definition.cost_budget:  # added configurations and confirmations come on top of it
            trials = [each for each in trials if each.configuration.added is None and not each.configuration.confirms]
        spent = sum(cost_of(trial, definition.cost) or 0.0 for trial in trials)
        budget = f" of {_amount(definition.cost_budget * definition.cells)}" if definition.cost_budget else ""
        found.append(f"{_amount(spent)}{budget} {definition.cost} spent")
    return found


def _amount(cost: float) -> str:
    return f"{cost:,.0f}" if 100 <= cost < 1e9 else f"{cost:.3g}"


def leaders(analysis: SweepAnalysis) -> dict[str, Any]:
    """Return the table of the best configurations, with a trial of each; or else why there is none."""
    definition = analysis.definition
    if not analysis.best:
        return {"title": "No winner yet", "absence": _why_no_winner(analysis)}
    if len(definition.objectives) > 1:
        title = "Pareto front of each cell" if definition.cells > 1 and not is_a_grid(analysis) else "Pareto front"
        ranked = shown_winners(analysis)
    elif definition.cells > 1:
        title = "Winner of each cell"
        ranked = analysis.winners
    else:
        title = "Best configurations"
        ranked = analysis.ranked[:_BEST_SHOWN]
    return {
        "title": title,
        "table": ranking_table(analysis, ranked, _WINNERS_SHOWN)._asdict(),
        "trials": [best_rep(each.configuration, definition).id for each in ranked[:_WINNERS_SHOWN]],
    }


def _why_no_winner(analysis: SweepAnalysis) -> str:
    counts = analysis.state.counts
    if not counts.total():
        return "No trial has run yet."
    if not analysis.definition.objectives:
        return (
            "This sweep has no objective, so nothing is ranked. "
            "Set `minimize` or `maximize` and run it again; no trial repeats."
        )
    if counts["failed"] == counts.total():
        return "Every trial failed. The causes are listed below."
    if analysis.definition.require and analysis.scored:
        return "No configuration keeps the bounds yet."
    return "No configuration has a result yet."


def _importance(analysis: SweepAnalysis) -> dict[str, Any] | None:
    found = analysis.findings.importance
    if found is None:
        return None
    axes = {axis.path: axis for axis in analysis.modelled_axes}
    parameters = [
        {
            "path": path,
            "share": share,
            "dependence": [(axes[path].to_unit(at), wire_value(at), mean) for at, mean in found.dependence[path]],
        }
        for path, share in found.shares.items()
    ]
    return {"parameters": parameters, "fit": found.fit, "n": found.n, "step": found.step}


def _trends(analysis: SweepAnalysis) -> list[dict[str, Any]]:
    """Return how the best searched values move with the cells' numbers, with the trial that won each cell."""
    axes = analysis.axes
    has_both = any(axis.searched for axis in axes) and any(axis.numeric and not axis.searched for axis in axes)
    if not (has_both and analysis.best):
        return []
    from besom.analysis.prediction import trends  # which loads numpy and scipy

    found = []
    for trend in trends(analysis):
        if len(trend.bests) < _FEWEST_CELLS and not trend.line:
            continue
        ids = {}
        for configuration, _ in reversed(analysis.ranked):
            if all(configuration.cell.get(path) == value for path, value in trend.group.items()):
                place = (configuration.cell.get(trend.cell_param), value_at(configuration, trend.param))
                if all(map(is_number, place)):
                    ids[place] = configuration.reps[0].id
        winners = [(x, y, ids.get((x, y), "")) for x, y in trend.bests]
        found.append(asdict(trend) | {"group": wire_values(trend.group), "winners": winners})
    return found
