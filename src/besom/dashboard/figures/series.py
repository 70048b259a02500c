"""Dividing results into the series of a legend."""

from __future__ import annotations

from besom.analysis.axes import format_value
from besom.analysis.findings import SweepAnalysis
from besom.analysis.ranking import Ranked, by_cell
from besom.dashboard.figures.style import COLOURS


def series_by_cell(analysis: SweepAnalysis, ranked: list[Ranked], without: str = "") -> dict[str, list[Ranked]]:
    """Return a named series for each cell, or one for all if there are too many to tell apart.

    Args:
        analysis: The sweep.
        ranked: The configurations to divide.
        without: The path of a parameter to ignore, so that cells that differ only there share a series.
    """
    paths = [axis.path for axis in analysis.axes if not axis.searched and axis.path != without]
    if not paths:
        return {"": ranked}

    def name(member: Ranked) -> str:
        cell = member.configuration.cell
        return ", ".join(f"{path}={format_value(cell[path])}" for path in paths if path in cell)

    series: dict[str, list[Ranked]] = {}
    for members in analysis.cells.values():  # in one order for every figure, so that colours agree
        series.setdefault(name(members[0]), [])
        if len(series) > len(COLOURS):
            return {"": ranked}
    for members in by_cell(ranked, analysis.definition).values():
        series[name(members[0])] += members
    return series
