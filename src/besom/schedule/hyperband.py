"""Hyperband (Li et al., 2018): brackets of successive halving, from many short runs to a few full ones."""

from __future__ import annotations

import math
from collections.abc import Sequence

from besom.schedule.builtin_options import HyperbandOptions
from besom.schedule.protocol import NOT_CONTINUED, Continue, Decision, Population, Run, ScheduleContext, Start, StopRun
from besom.schedule.rungs import Bracket, Rungs, brackets, survivors


class Hyperband:
    """Schedule that cycles through brackets of successive halving.

    A run's group is the serial number of its bracket. While one bracket waits for stragglers, the next begins. See Li
    et al. (2018), "Hyperband: A Novel Bandit-Based Approach to Hyperparameter Optimization".

    Args:
        context: The objective and the searched parameters.
        options: The keys of [schedule].
    """

    slow = False

    def __init__(self, context: ScheduleContext, options: HyperbandOptions) -> None:
        self._context = context
        self._eta = options.eta
        self._brackets = brackets(options.rungs, options.eta)
        self._members: dict[int, dict[int, Run]] = {0: {}}
        self._training: dict[int, set[int]] = {}
        self._waiting: dict[int, set[int]] = {}
        self._newest = 0

    def judge(self, run: Run, population: Population) -> Sequence[Decision]:
        """Cut the run's bracket, if this run was the last of it to reach the rung."""
        self._update(population)
        return self._successive_halving(run.group, population)

    def advance(self, population: Population) -> Sequence[Decision]:
        """Cut a bracket that is ready, or else start a run in the newest bracket that has room."""
        self._update(population)
        for group in sorted(self._waiting):
            if decisions := self._successive_halving(group, population):
                return decisions
        if not population.may_start:
            return []
        group = self._newest + 1 if self._is_full(self._newest) else self._newest
        start = Start(until=self._bracket(group).rungs.after(0), group=group)
        return [self._start(start, population)]

    def why_left(self, run: Run) -> str:
        """Return the reason for stopping a run that is still held at the end."""
        return NOT_CONTINUED

    def _start(self, start: Start, population: Population) -> Start:
        """Return the decision to start a run. A subclass may choose its point here."""
        return start

    def _update(self, population: Population) -> None:
        for run in population.changed:
            self._members.setdefault(run.group, {})[run.number] = run
            self._newest = max(self._newest, run.group)
            _set_membership(self._training, run, run.status == "training")
            _set_membership(self._waiting, run, run.status in ("due", "held"))

    def _bracket(self, group: int) -> Bracket:
        return self._brackets[group % len(self._brackets)]

    def _is_full(self, group: int) -> bool:
        return group < self._newest or len(self._members[group]) >= self._bracket(group).size

    def _successive_halving(self, group: int, population: Population) -> list[Decision]:
        """Once all of a bracket have reached a rung, continue the best and stop the others."""
        if group in self._training or population.spent or (population.may_start and not self._is_full(group)):
            return []
        rungs = self._bracket(group).rungs
        members = self._members[group]
        levels = {number: rungs.level(members[number].judged_step) for number in sorted(self._waiting[group])}
        level = min(levels.values())
        waiting = [members[number] for number in levels if levels[number] == level]
        if level < 0:  # another schedule left them short of the first rung
            return [_continue(run, rungs) for run in waiting]
        rung = rungs.steps[level]
        losses = {run.number: math.inf if run.broken else run.loss_at(rung) for run in members.values()}
        ranking = sorted((loss, number) for number, loss in losses.items() if loss is not None)
        kept = min(survivors(len(members), self._eta, level + 1), len(ranking))
        if population.steps_left is not None:
            cost = max(run.cost_to(rungs.after(rung) or rungs.end) for run in waiting)
            kept = min(kept, math.ceil(population.steps_left / max(cost, 1e-9)))
        rule = f"for the best {kept} of {len(ranking)} in its bracket"
        decisions: list[Decision] = []
        for rank, (loss, number) in enumerate(ranking):
            if levels.get(number) != level:
                continue
            if rank < kept:
                decisions.append(_continue(members[number], rungs))
            else:
                cutoff, _ = ranking[kept - 1]
                decisions.append(StopRun(members[number], self._context.shortfall(rung, loss, cutoff, rule)))
        return decisions


def _set_membership(groups: dict[int, set[int]], run: Run, belongs: bool) -> None:
    """Enter the run under its group, or take it out. A group that has none is removed."""
    if belongs:
        groups.setdefault(run.group, set()).add(run.number)
    elif run.group in groups:
        groups[run.group].discard(run.number)
        if not groups[run.group]:
            del groups[run.group]


def _continue(run: Run, rungs: Rungs) -> Continue:
    return Continue(run, rungs.after(max(run.judged_step, run.until or 0.0)))
