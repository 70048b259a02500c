"""The default schedule: spend the next steps on whichever run, paused or new, promises most for their cost."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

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
from besom.search.sequences import RobertsPoints
from besom.search.threads import one_blas_thread
from besom.space.cube import Floats

_INITIAL_DESIGN_SIZE = 16  # results at the first rung, before the model is asked
_INITIAL_DESIGN_WIDTH = 0.7  # as a share of each range: the best values seldom lie at the ends
_INITIAL_DESIGN_CANDIDATES = 32
_FIRST_FINISH = 2.0  # trainings' worth of steps, after which the leader is finished
_RESERVE = 0.15  # the share of a budget, up to one training, that is kept for finishing a second run
# In the model's units. Smaller gains count as none, or the search would make twins of its leader.
_MIN_IMPROVEMENT = 0.4
_MIN_WIN_PROBABILITY = 0.15  # of beating the best, for a run to go on once no new one can start
_MIN_FEASIBLE_PROBABILITY = 0.1  # for a run to go on
_TRADE_OFFS_TRIED = 5
# A new run's acquisition value has weight 1. It is the highest of many estimates, and so too high.
_LOG_WEIGHT_CONTINUE = 0.2
_LOG_WEIGHT_FINISH = -1.2  # only brings forward a gain that would keep
_LOG_WEIGHT_UNPAUSABLE = 1.0  # on top, for a run that cannot be paused


class Auto:
    """Schedule that gives each free worker the run with the highest expected improvement per step.

    The final losses are predicted by `CurveModel`. The first runs are an initial design that fills the space.

    Args:
        context: The objective and the searched parameters.
        options: The keys of [schedule].
    """

    slow = True

    def __init__(self, context: ScheduleContext, options: AutoOptions) -> None:
        self._context = context
        self._rungs = options.rungs
        self._curves = CurveTable(self._rungs, len(context.cube or ()), max(len(context.objectives), 1))
        self._encode = Encoder(context.cube) if context.cube else None

    def judge(self, run: Run, population: Population) -> Sequence[Decision]:
        """Continue, hold or stop a due run. Who else gets its worker is decided now too, to fit the model only once."""
        choice = self._choose(population, run)
        if isinstance(choice, Continue) and choice.run.number == run.number:
            return [choice]
        decision = Hold(run) if run.resumable else StopRun(run, self.why_left(run))
        return [decision, choice] if choice else [decision]

    def advance(self, population: Population) -> Sequence[Decision]:
        """Continue the best held run, or start a new one."""
        choice = self._choose(population, None)
        return [choice] if choice else []

    def why_left(self, run: Run) -> str:
        """Return the reason for stopping a run, with the loss that it was compared with."""
        level = self._rungs.level(run.judged_step)
        if level < 0 or not run.steps:
            return NOT_CONTINUED
        if run.more_losses:
            rung = self._rungs.steps[level]
            values = self._context.show_all(run.losses_at(rung) or ())
            return f"{values} at rung {rung:.10g}; it promised to add too little to the Pareto front"
        losses = self._curves.losses
        if np.isfinite(losses[:, -1]).any():
            cutoff = np.nanmin(losses[:, -1])
            rule = "the best full training, which it promised too little to beat"
        else:
            cutoff = np.nanmin(losses[:, level])
            rule = "the best there so far, and it promised too little"
        loss = losses[self._curves.rows[run.number], level]
        return self._context.shortfall(self._rungs.steps[level], loss, cutoff, rule)

    def _choose(self, population: Population, due: Run | None) -> Start | Continue | None:
        """Return what a worker should do next, if anything. `due` is the run that has the worker now."""
        curves = self._curves
        curves.update(population.changed)
        budget = math.inf if population.steps_left is None else population.steps_left
        steps_left = min(budget, population.reach) + 1e-9
        may_start = population.may_start and (steps_left >= self._rungs.end or not self._has_viable_run())
        unpausable = due if due and not due.resumable else None
        if unpausable and not self._has_full_run():
            return Continue(unpausable, None)
        if population.spent or not (may_start or curves.waiting.any()):
            return None
        results = np.count_nonzero(~np.isnan(curves.losses[:, 0]))
        is_early = results < _INITIAL_DESIGN_SIZE
        has_spare_steps = steps_left >= self._rungs.end + self._reserve(steps_left)
        may_explore = has_spare_steps and (self._has_full_run() or not self._first_finish_is_due())
        # A run that cannot be paused has to be weighed now, however little is known.
        in_initial_design = is_early and not unpausable and (may_explore or not curves.waiting.any())
        if may_start and (in_initial_design or not self._rungs.steps):
            return self._initial_design(population)
        if not results:  # another schedule left them short of the first rung
            return self._continue(curves.runs[curves.waiting.argmax()])
        choice = None
        with one_blas_thread():
            for weights in self._trade_offs():
                if weights is not None:
                    curves.scalarise(weights)
                forecast = Forecast(
                    curves=curves,
                    cube=self._context.cube,
                    encode=self._encode,
                    due=due,
                    refit=not may_start,
                    guidance=population.guidance,
                )
                if choice := self._best_by_acquisition(forecast, population, steps_left, may_start, unpausable):
                    break
        if is_early and unpausable and isinstance(choice, Start):
            return replace(self._initial_design(population), memo=choice.memo)
        return choice

    def _trade_offs(self) -> list[Floats | None]:
        """Return the weights of several objectives: those in turn now, and others for when they give nothing to do.

        The turn passes with each full training, so that those spread along the front. With one objective it is [None].
        """
        objectives = len(self._context.objectives)
        if objectives < 2:
            return [None]
        turn = sum(map(_is_finishing, self._curves.runs))
        return [_trade_off(turn + later, objectives) for later in range(_TRADE_OFFS_TRIED)]

    def _best_by_acquisition(
        self, forecast: Forecast, population: Population, steps_left: float, may_start: bool, unpausable: Run | None
    ) -> Start | Continue | None:
        """Compare continuing each waiting run, finishing it, and starting a new one."""
        runs = forecast.runs
        mean, deviation, _ = forecast.posterior
        costs = np.array([run.cost_to(self._rungs.end) for run in runs]).clip(self._rungs.end * 1e-6)
        is_likely_feasible = forecast.chance_feasible >= 0.5
        is_done = np.array([run.status == "done" and not run.infeasible for run in runs])
        finishing = np.array([_is_finishing(run) for run in runs]) & (is_likely_feasible | is_done)
        waiting = np.array([run.status in ("due", "held") for run in runs])
        eligible = waiting & ((costs <= steps_left) | ~finishing.any())
        if may_start or finishing.any():
            eligible &= forecast.chance_feasible >= _MIN_FEASIBLE_PROBABILITY
        training = np.array([run.status == "training" and bool(run.steps) for run in runs])
        # A finish has to beat what is in hand. Looking further has to beat what could be had by finishing.
        best_finishing = mean[finishing].min(initial=math.inf)
        is_unpausable = np.array([run is unpausable for run in runs])
        rivals = (finishing | ((eligible | training) & is_likely_feasible)) & ~is_unpausable
        incumbent = mean[rivals].min() if rivals.any() else mean.min() if is_likely_feasible.any() else mean.max()

        def log_ei_of_finishing(margin: float) -> Floats:
            gains: Floats = log_expected_improvement(mean, deviation, best_finishing - margin) - np.log(costs)
            return gains + forecast.log_weights

        best_acquisition = -math.inf
        choice = None
        if eligible.any():
            merit = log_ei_of_finishing(0.0) if finishing.any() else np.log(forecast.chance_feasible + 1e-12) - mean
            leader = _argmax_among(merit, eligible)
            if steps_left < costs[leader] + self._reserve(steps_left) and not (is_unpausable[leader] and may_start):
                return Continue(runs[leader], None)
            if not finishing.any() and self._first_finish_is_due():
                return self._continue(runs[leader])
            acquisition = forecast.acquisition_of_runs(incumbent - _MIN_IMPROVEMENT) + _LOG_WEIGHT_CONTINUE
            if finishing.any():
                acquisition = np.maximum(acquisition, log_ei_of_finishing(_MIN_IMPROVEMENT) + _LOG_WEIGHT_FINISH)
            acquisition += _LOG_WEIGHT_UNPAUSABLE * is_unpausable
            to_beat = np.where(np.arange(len(runs)) == leader, best_finishing, incumbent)
            hopeful = ndtr((to_beat - mean) / deviation) >= _MIN_WIN_PROBABILITY
            # With a set number of samples and no budget, no other run gains the steps that this one is denied.
            if unpausable and steps_left == math.inf and hopeful[is_unpausable].any():
                return self._continue(unpausable)
            eligible &= hopeful | may_start
            if eligible.any():
                best_acquisition = acquisition[eligible].max()
                choice = self._continue(runs[_argmax_among(acquisition, eligible)])
        if may_start:
            new_acquisition, points = forecast.acquisition_of_new(
                incumbent - _MIN_IMPROVEMENT, self._context.may_choose_points, population.rng
            )
            if new_acquisition > best_acquisition:
                return Start(self._rungs.after(0), candidates=points, memo=forecast.memo())
        return choice

    def _initial_design(self, population: Population) -> Start:
        """Start a run at the centre, and later ones at points far from all before them (a maximin design)."""
        cube = self._context.cube
        earlier = self._curves.points
        if not (cube and self._encode and self._context.may_choose_points and self._rungs.steps):
            return Start(self._rungs.after(0))
        points = population.rng.random((_INITIAL_DESIGN_CANDIDATES, len(cube)))
        width = _INITIAL_DESIGN_WIDTH if len(earlier) < _INITIAL_DESIGN_SIZE else 1.0
        if not len(earlier):
            width = 0.0
        points = cube.snap(np.where(cube.categorical, points, 0.5 + (points - 0.5) * width))
        differences = self._encode(points).values[:, None] - self._encode(earlier[-4 * _INITIAL_DESIGN_SIZE :]).values
        nearest = (differences**2).sum(axis=2).min(axis=1, initial=math.inf)
        if population.guidance and population.guidance.weighs_points:
            with one_blas_thread():
                nearest = np.log(nearest + 1e-12) / 2 + population.guidance.log_weight(points)
        return Start(self._rungs.after(0), candidates=points[np.argsort(-nearest)])

    def _has_full_run(self) -> bool:
        """Return whether any run is done, or on its way to the end."""
        curves = self._curves
        if np.isfinite(curves.losses[:, -1]).any():
            return True
        return any(curves.runs[row].until is None for row in curves.training)

    def _has_viable_run(self) -> bool:
        return self._has_full_run() or bool(self._curves.training or self._curves.waiting.any())

    def _first_finish_is_due(self) -> bool:
        return bool(self._curves.steps.sum() >= _FIRST_FINISH * self._rungs.end)

    def _reserve(self, steps_left: float) -> float:
        """Steps to keep beyond those that finish the leader. One more look at a new run has to fit in them."""
        share = min(_RESERVE * (steps_left + self._curves.steps.sum()), self._rungs.end)
        return float(max(share, self._curves.marks[0]))

    def _continue(self, run: Run) -> Continue:
        return Continue(run, self._rungs.after(max(run.step, run.until or 0.0)))


def _trade_off(turn: int, objectives: int) -> Floats:
    """Return weights that add up to 1. The first are equal, and the rest fill the simplex evenly."""
    if turn == 0:
        return np.full(objectives, 1 / objectives)
    cuts = RobertsPoints([str(each) for each in range(objectives - 1)], seed=0).point(turn)
    return np.diff([0.0, *sorted(cuts), 1.0])


def _is_finishing(run: Run) -> bool:
    """Return whether a run is done, or on its way to the end."""
    return run.status == "done" or (run.status == "training" and run.until is None)


def _argmax_among(values: Floats, among: NDArray[np.bool_]) -> int:
    return int(np.flatnonzero(among)[values[among].argmax()])
