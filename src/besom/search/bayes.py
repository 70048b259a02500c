"""Bayesian optimisation: try next where a Gaussian process expects the most improvement."""

from __future__ import annotations

import math
from dataclasses import replace
from enum import Enum, auto
from typing import Any

import numpy as np

from besom.search.acquisition_optimizer import offspring, optimize_acquisition
from besom.search.bayes_acquisitions import (
    Acquisition,
    expected_hypervolume_improvement,
    expected_improvement,
    local_expected_improvement,
)
from besom.search.differential_mutation import differential_mutation, halfway_to_random, is_best_in_niche
from besom.search.features import Encoder
from besom.search.gp import GaussianProcess, count_hyperparameters
from besom.search.protocol import History, Proposal
from besom.search.ranking import best_of_each
from besom.search.threads import one_blas_thread
from besom.search.training_data import MOST_ROWS, TrainingData
from besom.space.cube import Cube, Floats

_STARTUP_RESULTS = 4  # results needed before a model is worth asking
_STARTUP_DRAWS = 32
_CENTRE_AFTER = 3  # configurations, in a search that begins from earlier results
_PARENTS = 5  # the best points, from which candidates are bred
_LOCAL_PARENTS = 3  # the same, for refining and for noisy objectives
_PHASES_FROM = 30  # results; until then every proposal explores
_LOW_EXPLORATION = 0.3  # the share of the surrogate's uncertainty that counts in exploiting it
_WORTH_EXPLOITING = 0.003  # the expected improvement, in deviations of the targets, below which that phase refines
_MOSTLY_NOISE = 0.125  # the share of the targets' variance at which all proposals are nearly random
_NOISY_DRAWS = 10
_BRANCHING_DRAWS = 30
_REFINING_DRAWS = 100
_BATCH_DRAWS = 16  # for each point of a batch
_MOST_BATCH_DRAWS = 2048  # in all: a batch is larger only when thousands of workers wait for it
_BATCH_RUNNING = 32  # the running trials that a batch anticipates; its draws keep it apart from the others
_REFIT_RESULTS = 32  # the most new results before the hyperparameters are fitted again
_REFIT_BATCHES = 8  # the same, in batches, when points are asked for a batch at a time
_COLD_FIT_STEPS = 15
_WARM_FIT_STEPS = 5


class _Phase(Enum):
    """What a proposal is for. Successive proposals cycle through the phases in this order."""

    EXPLORE = auto()  # the whole space
    REFINE = auto()  # the best results
    BRANCH = auto()  # out from the best point of a niche
    EXPLOIT = auto()  # the surrogate's mean


class Bayes:
    """Searcher that fits a Gaussian process to each objective, and maximises the expected improvement.

    Its memo holds the surrogates' hyperparameters, and how many results there were when they were last fitted.

    Args:
        cube: The searched parameters, scaled to [0, 1].
    """

    def __init__(self, cube: Cube) -> None:
        self._cube = cube
        self._encode = Encoder(cube)

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        """Propose candidates for the next phase, the most promising first."""
        with one_blas_thread():
            history = _with_earlier_results(history)
            result_count = _count_results(history)
            if result_count < _STARTUP_RESULTS:
                return Proposal(self._after_centre(self._initial_design(history, rng), history))
            data = TrainingData(history, self._encode, history.guidance.excess if history.guidance else None)
            models, memo = _fit(data, result_count, history.memo)
            running = history.points[history.pending][-MOST_ROWS:]
            phase = _Phase.EXPLORE
            if data.complete.sum() >= _PHASES_FROM:
                phase = list(_Phase)[len(history.points) % len(_Phase)]
            return Proposal(self._after_centre(self._candidates(phase, models, data, running, rng), history), memo)

    def propose_batch(self, history: History, rng: np.random.Generator, count: int) -> Proposal:
        """Propose the acquisition function's maximum, and points that are each the most promising of a few draws.

        The draws are of four kinds, from near that maximum to halfway between the best points and random ones.
        """
        cube = self._cube
        with one_blas_thread():
            history = _with_earlier_results(history)
            result_count = _count_results(history)
            if result_count < _STARTUP_RESULTS:
                return Proposal(cube.draw(count, rng))
            data = TrainingData(history, self._encode, history.guidance.excess if history.guidance else None)
            models, memo = _fit(data, result_count, history.memo, most_new=_REFIT_BATCHES * count)
            running = history.points[history.pending][-_BATCH_RUNNING:]
            if len(models) > 1:
                score = expected_hypervolume_improvement(models, data, running, exploration=1.0, rng=rng)
            else:
                score = expected_improvement(models[0], data, running)
            best = data.ranked[:_PARENTS]
            better_half = data.ranked[: len(data.ranked) // 2]
            points_per_kind = math.ceil(count / 4)
            draws_per_kind = points_per_kind * min(_BATCH_DRAWS, math.ceil(_MOST_BATCH_DRAWS / count))
            maxima = optimize_acquisition(score, cube, best, rng)
            kinds = [
                offspring(maxima[:_PARENTS], draws_per_kind, cube, rng),
                differential_mutation(best, better_half, draws_per_kind, cube, rng),
                offspring(best, draws_per_kind, cube, rng),
                halfway_to_random(best, draws_per_kind, cube, rng),
            ]
            points = np.vstack([best_of_each(draws, score(draws), points_per_kind) for draws in kinds])
            return Proposal(np.vstack([maxima[:1], rng.permutation(points)[: count - 1]]), memo)

    def _candidates(
        self,
        phase: _Phase,
        models: list[GaussianProcess],
        data: TrainingData,
        running: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        best = data.ranked[:_PARENTS]
        exploration = _LOW_EXPLORATION if phase in (_Phase.REFINE, _Phase.EXPLOIT) else 1.0
        if len(models) > 1:
            score = expected_hypervolume_improvement(models, data, running, exploration, rng)
            return optimize_acquisition(score, self._cube, best, rng)
        (model,) = models
        if rng.random() < model.common_noise / _MOSTLY_NOISE:
            # A surrogate that sees much noise favours the corners, and would never find a narrow optimum.
            points = halfway_to_random(best[:_LOCAL_PARENTS], _NOISY_DRAWS, self._cube, rng)
            return _sorted_by(expected_improvement(model, data, running), points)
        if phase in (_Phase.EXPLORE, _Phase.EXPLOIT):
            score = expected_improvement(model, data, running, exploration)
            points = optimize_acquisition(score, self._cube, best, rng)
            if phase is _Phase.EXPLORE or score(points[:1])[0] > np.log(_WORTH_EXPLOITING):
                return points
        if phase is _Phase.BRANCH:
            return self._branch(model, data, running, rng)
        return self._refine(model, data, running, rng)

    def _branch(self, model: GaussianProcess, data: TrainingData, running: Floats, rng: np.random.Generator) -> Floats:
        """Return candidates around the best point of one niche."""
        half = data.better_half()
        niche_bests = half.ranked[is_best_in_niche(half.features.values)]
        start = rng.choice(niche_bests[:_PARENTS], 1)
        good = niche_bests if len(niche_bests) > 2 else half.ranked
        points = differential_mutation(start, good, _BRANCHING_DRAWS, self._cube, rng)
        return _sorted_by(expected_improvement(model, data, running), points)

    def _refine(self, model: GaussianProcess, data: TrainingData, running: Floats, rng: np.random.Generator) -> Floats:
        """Return candidates around the best few points."""
        half = data.better_half()
        points = differential_mutation(data.ranked[:_LOCAL_PARENTS], half.ranked, _REFINING_DRAWS, self._cube, rng)
        return _sorted_by(local_expected_improvement(model, data, half, running), points)

    def _after_centre(self, candidates: Floats, history: History) -> Floats:
        """Put the centre first if a search that began from earlier results is to try it now.

        Results near their leaders cannot show that they mislead. One at the centre can, and is a cold start's first.
        """
        guidance = history.guidance
        count = len(history.points)
        if guidance is None or not guidance.has_earlier_results or count > _CENTRE_AFTER:
            return candidates
        if count < _CENTRE_AFTER and guidance.trusted_histories():
            return candidates
        cube = self._cube
        centre = cube.snap(np.where(cube.categorical, candidates[:1], cube.centre))
        is_elsewhere = (np.abs(history.points - centre) > 1e-6) & ~cube.categorical
        return np.vstack([centre, candidates]) if is_elsewhere.any(axis=1).all() else candidates

    def _initial_design(self, history: History, rng: np.random.Generator) -> Floats:
        """Return the centre, then a few points far from all before them, and then plain draws until results differ."""
        points = self._cube.snap(self._cube.draw(_STARTUP_DRAWS, rng))
        if not len(history.points):
            return np.where(self._cube.categorical, points, self._cube.centre)
        if len(history.points) >= 2 * _STARTUP_RESULTS:
            return points
        offsets = self._encode(points).values[:, None] - self._encode(history.points).values
        squared_distance_to_nearest = (offsets**2).sum(axis=2).min(axis=1)
        if history.guidance and history.guidance.weighs_points:
            log_distance = np.log(squared_distance_to_nearest + 1e-12) / 2
            return points[np.argsort(-log_distance - history.guidance.log_weight(points))]
        return points[np.argsort(-squared_distance_to_nearest)]


def _with_earlier_results(history: History) -> History:
    """Trusted earlier results are modelled as neighbouring cells are."""
    if history.guidance is None:
        return history
    return replace(history, neighbours=[*history.guidance.trusted_histories(), *history.neighbours])


def _count_results(history: History) -> int:
    informative = (cell for cell in (history, *history.neighbours) if cell.is_informative)
    return sum(int((~cell.pending).sum()) for cell in informative)


def _fit(
    data: TrainingData, result_count: int, memo: Any, most_new: int = _REFIT_RESULTS
) -> tuple[list[GaussianProcess], Any]:
    """Return a surrogate for each objective, and the next memo, whose keys are stored in journals.

    Hyperparameters change slowly, so they are refitted only as the results grow by a share, or by `most_new`.
    """
    features = data.features
    if not memo or np.shape(memo["settings"]) != (len(data.objectives), count_hyperparameters(features)):
        models = [GaussianProcess.fit(features, *objective, steps=_COLD_FIT_STEPS) for objective in data.objectives]
    else:
        earlier = zip(data.objectives, np.array(memo["settings"]), strict=True)
        if abs(result_count - memo["results"]) < min(result_count / 14, most_new):
            return [GaussianProcess(features, *objective, fitted) for objective, fitted in earlier], memo
        models = [
            GaussianProcess.fit(features, *objective, start=fitted, steps=_WARM_FIT_STEPS)
            for objective, fitted in earlier
        ]
    return models, {"results": result_count, "settings": [model.hyperparameters.tolist() for model in models]}


def _sorted_by(score: Acquisition, points: Floats) -> Floats:
    return points[np.argsort(-score(points))]
