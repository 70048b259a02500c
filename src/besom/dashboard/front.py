"""Which configurations the page marks as winners."""

from __future__ import annotations

import msgspec

from besom.analysis.findings import SweepAnalysis
from besom.analysis.ranking import Ranked, winners


def is_a_grid(analysis: SweepAnalysis) -> bool:
    """Whether no cell searches, so that each has one configuration."""
    return not any(each.configuration.searched for each in analysis.planned)


def shown_winners(analysis: SweepAnalysis) -> list[Ranked]:
    """Return each cell's winner or Pareto front; but in a grid, where each cell is its own front, that of all cells."""
    definition = analysis.definition
    if len(definition.objectives) > 1 and is_a_grid(analysis):
        return winners(analysis.ranked, msgspec.structs.replace(definition, cells=1))
    return analysis.winners
