"""Saying how the bounds of `require` turned out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from besom.analysis.axes import format_value, value_at
from besom.analysis.ranking import Ranked, by_cell, has_result, is_ruled_out
from besom.common.errors import suggest
from besom.common.trees import MISSING
from besom.common.units import counted
from besom.state.events import Definition
from besom.state.scoring import Standing

_CELLS_SHOWN = 5


def nearest_misses(ranked: list[Ranked], definition: Definition) -> list[Ranked]:
    """Return the configuration that comes nearest to the bounds, in each cell that has results and no feasible one."""
    if not definition.require:
        return []
    return [members[0] for members in by_cell(ranked, definition).values() if is_ruled_out(members[0])]


def describe_bounds(ranked: list[Ranked], definition: Definition) -> Iterator[str]:
    """Yield sentences on how many configurations keep the bounds, and on the nearest where none does.

    Args:
        ranked: The configurations, best first.
        definition: The sweep.
    """
    if not definition.require:
        return
    misses = nearest_misses(ranked, definition)
    yield from (describe_miss(each, definition) for each in misses[:_CELLS_SHOWN])
    if len(misses) > _CELLS_SHOWN:
        yield f"Nothing is feasible in {counted(len(misses) - _CELLS_SHOWN, 'more cell')}."
    complete = [each for each in ranked if each.score.standing <= Standing.PARTIAL]
    feasible = list(filter(has_result, complete))
    is_led_by_a_partial_training = bool(complete) and not feasible and has_result(ranked[0])
    if feasible or is_led_by_a_partial_training:
        bounds = " and ".join(map(str, definition.require))
        yield f"{len(feasible):,} of {counted(len(complete), 'fully trained configuration')} kept {bounds}."
        yield from _describe_unmeasured(complete, definition)
    if is_led_by_a_partial_training:
        yield "The winner is feasible only as far as it was trained, and may not be after a full training."


def describe_miss(nearest: Ranked, definition: Definition) -> str:
    """Return a sentence which says that nothing is feasible in a configuration's cell, and how near that one came."""
    configuration, score = nearest
    cell = ", ".join(f"{path} = {format_value(value)}" for path, value in configuration.cell.items())
    opening = f"Nothing is feasible where {cell}" if definition.cells > 1 else "Nothing is feasible"
    checked = list(zip(definition.require, score.bounded, strict=True))
    if score.feasible is None:
        missing = [bound.metric for bound, value in checked if value is None]
        if not missing or not score.settled:
            return f"{opening} so far, since no training has come far enough to tell."
        reported = {name for trial in configuration.reps for name in trial.metrics}
        return f"{opening}, since {missing[0]!r} was not reported as a number; {suggest(missing[0], reported)}"
    broken = " and ".join(
        f"{bound.metric} = {format_value(value, 6)} (it needs {bound.operator} {bound.limit:.10g})"
        for bound, value in checked
        if value is not None and not bound.holds(value)
    )
    values = ((path, value_at(configuration, path)) for path in definition.varying if path not in configuration.cell)
    settings = ", ".join(f"{path} = {format_value(value)}" for path, value in values if value is not MISSING)
    at = f", at {settings}" if settings else ""
    return f"{opening}. The nearest is {configuration.reps[0].id}, with {broken}{at}."


def _describe_unmeasured(complete: Sequence[Ranked], definition: Definition) -> Iterator[str]:
    for index, bound in enumerate(definition.require):
        if count := sum(each.score.bounded[index] is None for each in complete):
            yield f"{count:,} did not report {bound.metric}, and so cannot win."
