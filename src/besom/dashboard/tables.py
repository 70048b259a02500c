"""The table of the best configurations, for the page and for notebooks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from besom.analysis.aggregated_metrics import AggregatedMetrics
from besom.analysis.axes import format_value, values_at
from besom.analysis.findings import SweepAnalysis
from besom.analysis.ranking import Ranked, standing_note
from besom.analysis.uncertainty import digits_for, show_interval
from besom.common.trees import MISSING
from besom.dashboard.markup import Html, joined, tag
from besom.state.events import Definition

_MAX_PARAMETERS = 30
_MAX_TEXT_LENGTH = 200


class HtmlTable(NamedTuple):
    """The text of a table. `more` counts the rows that are left out."""

    header: list[str]
    rows: list[list[str]]
    more: int


def ranking_table(analysis: SweepAnalysis, ranked: list[Ranked], limit: int) -> HtmlTable:
    """Return a table of the first `limit` of these configurations, without its empty columns."""
    definition = analysis.definition
    left_out = max(len(ranked) - limit, 0)
    ranked = ranked[:limit]
    columns = [("#", [str(rank) for rank in range(1, len(ranked) + 1)])]
    for index, objective in enumerate(definition.objectives):
        scores = [(each.score.values[index], each.score.spreads[index], each.score.n) for each in ranked]
        bounds = [analysis.noise.interval(each, index) for each in ranked]
        header = definition.columns.get(objective.name, objective.name)
        digits = max(map(digits_for, bounds), default=4)
        columns += [
            (header, ["" if math.isnan(value) else format_value(value, digits) for value, _, _ in scores]),
            ("95% interval", list(map(show_interval, bounds))),
            ("sd", ["" if math.isnan(deviation) else f"{deviation:.2g}" for _, deviation, _ in scores]),
        ]
    if any(each.score.n != 1 for each in ranked):
        columns.append(("n", [str(each.score.n) for each in ranked]))
    for index, bound in enumerate(definition.require):
        values = (each.score.bounded[index] for each in ranked)
        columns.append((str(bound), ["" if value is None else format_value(value) for value in values]))
    columns += _value_columns(ranked, definition)
    columns.append(("", [_remark(analysis, each) for each in ranked]))
    kept = [(header, cells) for header, cells in columns if any(cells)]
    rows = [list(row) for row in zip(*(cells for _, cells in kept), strict=True)]
    return HtmlTable(header=[header for header, _ in kept], rows=rows, more=left_out)


def _value_columns(ranked: list[Ranked], definition: Definition) -> Iterator[tuple[str, list[str]]]:
    """Yield the parameters and metrics that `columns` names, or else the parameters that vary."""
    configurations = [each.configuration for each in ranked]
    metrics = AggregatedMetrics(configurations, definition)
    objectives = {objective.name for objective in definition.objectives}
    wanted = definition.columns or {path: path for path in definition.varying[:_MAX_PARAMETERS]}
    for name, header in wanted.items():
        values = values_at(configurations, name)
        if all(value is MISSING for value in values) and name not in objectives:
            values = [metrics.value(row, name) for row in range(len(ranked))]
            header += " (last)" if metrics.shows_last(name) else ""
        yield header, ["" if value is MISSING else format_value(value)[:_MAX_TEXT_LENGTH] for value in values]


def _remark(analysis: SweepAnalysis, ranked: Ranked) -> str:
    standing = standing_note(ranked.score)
    tied = analysis.best and ranked is not analysis.best and analysis.noise.is_tied(ranked, analysis.best)
    return ", ".join(filter(None, (standing, "cannot be told from the best" if tied else "")))


def html_table(ranking: HtmlTable) -> Html:
    """Return a table as HTML, with a note of how many rows are left out."""
    head = tag("thead", tag("tr", *(tag("th", header) for header in ranking.header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in ranking.rows))
    return joined(tag("table", head, body), tag("p", f"And {ranking.more:,} more.") if ranking.more else "")
