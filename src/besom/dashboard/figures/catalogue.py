"""Which figures a sweep gets."""

from __future__ import annotations

from besom.analysis.findings import SweepAnalysis
from besom.dashboard.figures import history, parameters
from besom.dashboard.figures.style import Figure

_DRAW_FUNCTIONS = (
    parameters.pareto,
    history.best_so_far,
    history.curves,
    parameters.parallel_coordinates,
    parameters.slices,
    parameters.importance,
    history.lineage,
    history.timeline,
)


def figures(analysis: SweepAnalysis) -> list[Figure]:
    """Return the figures that apply to a sweep."""
    return [figure for draw in _DRAW_FUNCTIONS for figure in draw(analysis)]
