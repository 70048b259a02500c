"""A cell's results, in sets that can be compared with one another."""

from __future__ import annotations

import math
from typing import NamedTuple

from besom.analysis.early_stopping import last_step, loss_at
from besom.analysis.prediction.cells import Cell
from besom.state.attempts import reached
from besom.state.events import Definition
from besom.state.scoring import Score, Standing
from besom.state.trials import Configuration

MIN_RESULTS = 3  # that a cell needs, to say anything of where its best values lie
_SHARES_AT_STEP = (0.2, 0.75)  # of a cell's configurations, that reached each early step at which they are compared
_EARLINESS_UNIT = 3.0  # the logarithm of a ratio of steps


class Stage(NamedTuple):
    """Losses that were measured equally far into training, the best first.

    Attributes:
        earliness: It is 0 for full trainings, and grows with the logarithm of the share that was left out.
        losses: By configuration. Infinity stands for one that diverged.
    """

    earliness: float
    losses: dict[Configuration, float]


class CellResults:
    """What a cell's trials tell. Those that failed, or that break a bound, are left out.

    Attributes:
        cell: The cell.
        stages: The full trainings and, if some were stopped early, up to two earlier steps. The latest is first.
        ranked: The configurations that have a loss, by how far they trained and then by that loss.
        is_cut_off: Whether a configuration that breaks a bound beat all that keep it.
    """

    def __init__(self, cell: Cell, definition: Definition) -> None:
        self.cell = cell
        ruled_out = {each.configuration for each in cell.members if not _may_count(each.score)}
        self.stages = []
        self.is_cut_off = False
        for earliness, losses in _stages(cell, definition):
            order = sorted(losses, key=losses.__getitem__)
            self.is_cut_off |= bool(order) and order[0] in ruled_out
            if kept := {each: losses[each] for each in order if each not in ruled_out}:
                self.stages.append(Stage(earliness, kept))
        self.ranked = list({each: None for stage in self.stages for each in stage.losses})
        self.is_usable = len(self.ranked) >= MIN_RESULTS and any(
            len(set(stage.losses.values())) > 1 for stage in self.stages
        )
        if self.stages:
            diverged = (each.configuration for each in cell.members if each.score.standing is Standing.DIVERGED)
            self.stages[-1].losses.update(dict.fromkeys(diverged, math.inf))


def _may_count(score: Score) -> bool:
    """A partial training counts until it breaks a bound, and a full one only if it is known to keep them."""
    return bool(score.feasible) or (score.feasible is None and score.standing > Standing.PARTIAL)


def _stages(cell: Cell, definition: Definition) -> list[Stage]:
    objective = definition.objectives[0]
    scored = [each for each in cell.members if each.score.n and each.score.standing <= Standing.UNFINISHED]
    full = {
        configuration: objective.loss(score.values[0])
        for configuration, score in scored
        if score.standing <= Standing.PARTIAL
    }
    stages = [Stage(0.0, full)]
    if not any(each.score.standing is Standing.STOPPED for each in scored):
        return stages
    # A stopped trial's last value cannot be set beside a full training's, so all are read at a step that they share.
    ends = {each.configuration: last_step(each.configuration, definition) for each in scored}
    furthest_first = sorted(ends.values(), reverse=True)
    for share in _SHARES_AT_STEP:
        step = furthest_first[math.ceil(share * len(ends)) - 1]
        losses = {each: loss_at(each, step, definition) for each, end in ends.items() if reached(end, step)}
        losses = {each: loss for each, loss in losses.items() if math.isfinite(loss)}
        if step > 0 and losses.keys() - stages[-1].losses.keys():
            stages.append(Stage(math.log(furthest_first[0] / step) / _EARLINESS_UNIT, losses))
    return stages
