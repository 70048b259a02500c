"""The default schedule: spend the next steps on whichever run, paused or new, promises most for their cost."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr
from threadpoolctl import ThreadpoolController

from besom.schedule.builtin_options import AutoOptions
from besom.schedule.curve_table import CurveTable
from besom.schedule.forecast import Forecast
from besom.schedule.protocol import (
    NOT_CONTINUED,
    Continue,
    Decision,
    Hold,
    Population,
    Run,
    ScheduleContext,
    Start,
    StopRun,
)
from besom.search.acquisition import log_expected_improvement
from besom.search.features import Encoder
from besom.space.cube import Floats

_OPENING = 16  # results at the first rung, before the model is asked
_INNER = 0.7  # the opening's share of each range: the best values seldom lie at the ends
_SCATTERED = 32
_FIRST_FINISH = 2.0  # trainings' worth of steps, after which the leader is finished
_RESERVE = 0.15  # the share of a budget, up to one training, that is kept for finishing a second run
_MARGIN = 0.4  # in the model's units. Smaller gains count as none, or the search would make twins of its leader
_LEAST_CHANCE = 0.15  # of beating the best, for a run to go on once no new one can start
# Logarithms of weights, where a new run's promise has weight 1. It is the highest of many estimates, and so too high.
_CONTINUING = 0.2
_FINISHING = -1.2  # only brings forward a gain that would keep
_LAST_CHANCE = 1.0  # on top, for a run that cannot be paused


class Auto:
    slow = True

    def __init__(self, context: ScheduleContext, options: AutoOptions) -> None:
        self._context = context
        self._rungs = options.rungs
        self._book = CurveTable(self._rungs, len(context.cube or ()))
        self._encode = Encoder(context.cube) if context.cube else None

    def judge(self, run: Run, population: Population) -> Sequence[Decision]:
        """If another run or a new one should have the worker, that is decided now too, to ask the model only once."""
        choice = self._choose(population, run)
        if isinstance(choice, Continue) and choice.run.number == run.number:
            return [choice]
        left = Hold(run) if run.resumable else StopRun(run, self.why_left(run))
        return [left, choice] if choice else [left]

    def advance(self, population: Population) -> Sequence[Decision]:
        choice = self._choose(population, None)
        return [choice] if choice else []

    def why_left(self, run: Run) -> str:
        if (level := self._rungs.level(run.judged_step)) < 0 or not run.steps:
            return NOT_CONTINUED
        losses = self._book.losses
        if np.isfinite(losses[:, -1]).any():
            cutoff, rule = np.nanmin(losses[:, -1]), "the best full training, which it promised too little to beat"
        else:
            cutoff, rule = np.nanmin(losses[:, level]), "the best there so far, and it promised too little"
        return self._context.shortfall(
            self._rungs.steps[level], losses[self._book.rows[run.number], level], cutoff, rule
        )

    def _choose(self, population: Population, due: Run | None) -> Start | Continue | None:
        book = self._book
        book.update(population.changed)
        left = min(math.inf if population.steps_left is None else population.steps_left, population.reach) + 1e-9
        may_start = population.may_start and (left >= self._rungs.end or not self._has_hope())
        doomed = due if due and not due.resumable else None
        if doomed and not self._has_winner():
            return Continue(doomed, None)
        if population.spent or not (may_start or book.waiting.any()):
            return None
        results = np.count_nonzero(~np.isnan(book.losses[:, 0]))
        is_early = results < _OPENING
        roomy = left >= self._rungs.end + self._reserve(left) and (self._has_winner() or not self._is_overdue())
        # A run that cannot be paused has to be weighed now, however little is known.
        if may_start and (not self._rungs.steps or (is_early and not doomed and (roomy or not book.waiting.any()))):
            return self._opening(population)
        if not results:  # another schedule left them short of the first rung
            return self._continue(book.runs[book.waiting.argmax()])
        with _thread_pools().limit(limits=1, user_api="blas"):  # the trials need the cores
            forecast = Forecast(book, self._context.cube, self._encode, due, refit=not may_start)
            choice = self._weigh(forecast, population, left, may_start, doomed)
        if is_early and doomed and isinstance(choice, Start):
            return replace(self._opening(population), memo=choice.memo)
        return choice

    def _weigh(
        self, forecast: Forecast, population: Population, left: float, may_start: bool, doomed: Run | None
    ) -> Start | Continue | None:
        runs, (mean, deviation, _) = forecast.runs, forecast.outlook
        costs = np.array([run.cost_to(self._rungs.end) for run in runs]).clip(self._rungs.end * 1e-6)
        finishing = np.array([_is_finishing(run) for run in runs])
        able = np.array([run.status in ("due", "held") for run in runs]) & ((costs <= left) | ~finishing.any())
        training = np.array([run.status == "training" and bool(run.steps) for run in runs])
        # A finish has to beat what is in hand. Looking further has to beat what could be had by finishing.
        in_hand = mean[finishing].min(initial=math.inf)
        is_doomed = np.array([run is doomed for run in runs])
        rivals = (finishing | able | training) & ~is_doomed
        bar = mean[rivals].min() if rivals.any() else mean.min()

        def finishes(margin: float) -> Floats:
            gains: Floats = log_expected_improvement(mean, deviation, in_hand - margin) - np.log(costs)
            return gains

        worth, choice = -math.inf, None
        if able.any():
            leader = _highest(finishes(0.0) if finishing.any() else -mean, able)
            if left < costs[leader] + self._reserve(left) and not (is_doomed[leader] and may_start):
                return Continue(runs[leader], None)
            if not finishing.any() and self._is_overdue():
                return self._continue(runs[leader])
            promises = forecast.promise_of_runs(bar - _MARGIN) + _CONTINUING
            if finishing.any():
                promises = np.maximum(promises, finishes(_MARGIN) + _FINISHING)
            promises += _LAST_CHANCE * is_doomed
            to_beat = np.where(np.arange(len(runs)) == leader, in_hand, bar)
            hopeful = ndtr((to_beat - mean) / deviation) >= _LEAST_CHANCE
            # With a set number of samples and no budget, no other run gains the steps that this one is denied.
            if doomed and left == math.inf and hopeful[is_doomed].any():
                return self._continue(doomed)
            able &= hopeful | may_start
            if able.any():
                worth, choice = promises[able].max(), self._continue(runs[_highest(promises, able)])
        if may_start:
            promise, points = forecast.of_new(bar - _MARGIN, self._context.may_choose_points, population.rng)
            if promise > worth:
                return Start(self._rungs.after(0), candidates=points, memo=forecast.memo())
        return choice

    def _opening(self, population: Population) -> Start:
        """The centre, and then points far from all before them."""
        cube, earlier = self._context.cube, self._book.points
        if not (cube and self._encode and self._context.may_choose_points and self._rungs.steps):
            return Start(self._rungs.after(0))
        points = population.rng.random((_SCATTERED, len(cube)))
        width = _INNER if len(earlier) < _OPENING else 1.0
        if not len(earlier):
            width = 0.0
        points = cube.snap(np.where(cube.categorical, points, 0.5 + (points - 0.5) * width))
        apart = self._encode(points).values[:, None] - self._encode(earlier[-4 * _OPENING :]).values
        nearest = (apart**2).sum(axis=2).min(axis=1, initial=math.inf)
        return Start(self._rungs.after(0), candidates=points[np.argsort(-nearest)])

    def _has_winner(self) -> bool:
        """Whether a run is done, or on its way to the end."""
        book = self._book
        return bool(np.isfinite(book.losses[:, -1]).any()) or any(book.runs[row].until is None for row in book.training)

    def _has_hope(self) -> bool:
        return self._has_winner() or bool(self._book.training or self._book.waiting.any())

    def _is_overdue(self) -> bool:
        return bool(self._book.steps.sum() >= _FIRST_FINISH * self._rungs.end)

    def _reserve(self, left: float) -> float:
        """Steps to keep beyond those that finish the leader. One more look at a new run has to fit in them."""
        share = min(_RESERVE * (left + self._book.steps.sum()), self._rungs.end)
        return float(max(share, self._book.marks[0]))

    def _continue(self, run: Run) -> Continue:
        return Continue(run, self._rungs.after(max(run.step, run.until or 0.0)))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _is_finishing(run: Run) -> bool:
    return run.status == "done" or (run.status == "training" and run.until is None)


def _highest(values: Floats, among: NDArray[np.bool_]) -> int:
    return int(np.flatnonzero(among)[values[among].argmax()])
