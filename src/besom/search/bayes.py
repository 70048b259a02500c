"""Bayesian optimisation: try next where a Gaussian process expects the most improvement."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.special import log_ndtr
from threadpoolctl import ThreadpoolController

from besom.search.acquisition import HypervolumeGain, log_expected_improvement, log_novelty
from besom.search.acquisition_optimizer import offspring, optimize_acquisition
from besom.search.differential_mutation import differential_mutation, halfway_out, leads_a_niche
from besom.search.features import Encoder, Features
from besom.search.gp import GaussianProcess, count_settings
from besom.search.protocol import History, Proposal
from besom.search.ranking import best_of_each
from besom.search.training_data import MOST_ROWS, TrainingData
from besom.space.cube import Cube, Floats

_OPENING = 4  # results needed before a model is worth asking
_SCATTERED = 32
_LEADERS = 5
_BEST_FEW = 3
_MOST_STOPPED = 64
# Explore the whole space, refine the best results, branch out from the best of a niche, exploit the surrogate's mean.
_TURNS = ("explore", "refine", "branch", "exploit")
_TURNS_FROM = 30  # results; until then every proposal explores
_SLIGHT_DOUBT = 0.3  # the share of the surrogate's uncertainty that is heeded in exploiting it
_WORTH_EXPLOITING = 0.003  # the expected improvement, in deviations of the targets, below which that turn refines
_MOSTLY_NOISE = 0.125  # the share of the targets' variance at which all proposals are nearly blind
_BLIND_DRAWS, _BRANCHING_DRAWS, _REFINING_DRAWS = 10, 30, 100
_BATCH_DRAWS = 16  # for each point of a batch
_BATCH_RUNNING = 32  # the running trials that a batch anticipates; its draws keep it apart from the others
_COLD_STEPS, _WARM_STEPS, _FINE_STEPS = 15, 5, 8

Acquisition = Callable[[Floats], Floats]


class Bayes:
    """The memo holds the surrogates' settings, and how many results there were when they were last fitted."""

    def __init__(self, cube: Cube) -> None:
        self._cube = cube
        self._encode = Encoder(cube)

    def propose(self, history: History, rng: np.random.Generator) -> Proposal:
        with _thread_pools().limit(limits=1, user_api="blas"):
            if (results := _count_results(history)) < _OPENING:
                return Proposal(self._opening(history, rng))
            evidence = TrainingData(history, self._encode)
            models, memo = _fit(evidence, results, history.memo)
            running = history.points[history.pending][-MOST_ROWS:]
            turn = _TURNS[len(history.points) % len(_TURNS)] if evidence.complete.sum() >= _TURNS_FROM else "explore"
            return Proposal(self._candidates(turn, models, evidence, running, rng), memo)

    def propose_batch(self, history: History, rng: np.random.Generator, count: int) -> Proposal:
        """Each point is the most promising of a few draws: strides among the best, wider ones, or blind ones."""
        cube = self._cube
        with _thread_pools().limit(limits=1, user_api="blas"):
            if (results := _count_results(history)) < _OPENING:
                return Proposal(cube.draw(count, rng))
            evidence = TrainingData(history, self._encode)
            models, memo = _fit(evidence, results, history.memo)
            running = history.points[history.pending][-_BATCH_RUNNING:]
            if len(models) > 1:
                score = _front_gain(models, evidence, running, 1.0, rng)
            else:
                score = _improvement(models[0], evidence, running)
            ranked, quarter = evidence.ranked, math.ceil(count / 4) * _BATCH_DRAWS
            promising = optimize_acquisition(score, cube, ranked[:_LEADERS], rng)
            draws = [
                offspring(promising[:_LEADERS], quarter, cube, rng),
                differential_mutation(ranked[:_LEADERS], ranked[: len(ranked) // 2], quarter, cube, rng),
                offspring(ranked[:_LEADERS], quarter, cube, rng),
                halfway_out(ranked[:_LEADERS], quarter, cube, rng),
            ]
            points = np.vstack([best_of_each(some, score(some), quarter // _BATCH_DRAWS) for some in draws])
            return Proposal(np.vstack([promising[:1], rng.permutation(points)[: count - 1]]), memo)

    def _candidates(
        self,
        turn: str,
        models: list[GaussianProcess],
        evidence: TrainingData,
        running: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        cube, leaders = self._cube, evidence.ranked[:_LEADERS]
        doubt = _SLIGHT_DOUBT if turn in ("refine", "exploit") else 1.0
        if len(models) > 1:
            return optimize_acquisition(_front_gain(models, evidence, running, doubt, rng), cube, leaders, rng)
        (model,) = models
        if rng.random() < model.common_noise / _MOSTLY_NOISE:
            # A surrogate that sees much noise favours the corners, and would never find a narrow optimum.
            points = halfway_out(leaders[:_BEST_FEW], _BLIND_DRAWS, cube, rng)
            return _in_order(points, _improvement(model, evidence, running))
        if turn in ("explore", "exploit"):
            score = _improvement(model, evidence, running, doubt)
            points = optimize_acquisition(score, cube, leaders, rng)
            if turn == "explore" or score(points[:1])[0] > np.log(_WORTH_EXPLOITING):
                return points
        half = evidence.better_half()
        if turn == "branch":
            rivals = half.ranked[leads_a_niche(half.features.values)]
            start = rng.choice(rivals[:_LEADERS], 1)
            points = differential_mutation(
                start, rivals if len(rivals) > 2 else half.ranked, _BRANCHING_DRAWS, cube, rng
            )
            return _in_order(points, _improvement(model, evidence, running))
        points = differential_mutation(leaders[:_BEST_FEW], half.ranked, _REFINING_DRAWS, cube, rng)
        return _in_order(points, _fine_improvement(model, evidence, half, running))

    def _opening(self, history: History, rng: np.random.Generator) -> Floats:
        """The centre, then a few points far from all before them, and then plain draws until results differ."""
        points = self._cube.snap(self._cube.draw(_SCATTERED, rng))
        if not len(history.points):
            return np.where(self._cube.categorical, points, self._cube.centre)
        if len(history.points) >= 2 * _OPENING:
            return points
        apart = self._encode(points).values[:, None] - self._encode(history.points).values
        return points[np.argsort(-(apart**2).sum(axis=2).min(axis=1))]


def _count_results(history: History) -> int:
    return sum(int((~cell.pending).sum()) for cell in (history, *history.neighbours) if cell.is_informative)


def _fit(evidence: TrainingData, results: int, memo: Any) -> tuple[list[GaussianProcess], Any]:
    """A surrogate for each objective. Settings change slowly, so they are refitted only as results grow by a share."""
    features = evidence.features
    if not memo or np.shape(memo["settings"]) != (len(evidence.columns), count_settings(features)):
        models = [GaussianProcess.fit(features, *column, steps=_COLD_STEPS) for column in evidence.columns]
    else:
        earlier = zip(evidence.columns, np.array(memo["settings"]), strict=True)
        if abs(results - memo["results"]) < min(results / 14, 32):
            return [GaussianProcess(features, *column, settings) for column, settings in earlier], memo
        models = [GaussianProcess.fit(features, *column, settings, _WARM_STEPS) for column, settings in earlier]
    return models, {"results": results, "settings": [model.settings.tolist() for model in models]}


def _anticipate(model: GaussianProcess, evidence: TrainingData, running: Floats) -> tuple[GaussianProcess, Floats]:
    """The surrogate, and the targets reached so far, if the running trials turn out as predicted."""
    any_complete = evidence.complete.any()
    reached = model.fitted[evidence.complete] if any_complete else model.predict(evidence.at(evidence.ranked))[0]
    # A point that was stopped would be stopped again, so it cannot beat the best, however its end might have been.
    settled = np.vstack([running, evidence.stopped[:_MOST_STOPPED]])
    if not len(settled):
        return model, reached
    features = evidence.at(settled)
    expected = model.predict(features)[0]
    expected[len(running) :] = expected[len(running) :].clip(min=reached.min())
    return model.including(features, expected), np.append(reached, expected[: len(running)])


def _improvement(model: GaussianProcess, evidence: TrainingData, running: Floats, doubt: float = 1.0) -> Acquisition:
    model, reached = _anticipate(model, evidence, running)
    best = reached.min()

    def score(points: Floats) -> Floats:
        mean, deviation = model.predict(evidence.at(points))
        return log_expected_improvement(mean, doubt * deviation, best) + log_novelty(deviation, model.common_noise)

    return score


def _fine_improvement(
    model: GaussianProcess, evidence: TrainingData, half: TrainingData, running: Floats
) -> Acquisition:
    """The improvement that a surrogate of the better half expects, where `model` expects a result in that half.

    Cliffs and bad regions set the scales of `model`, which leaves it blind to the small differences among the best.
    """
    fine = GaussianProcess.fit(half.features, *half.columns[0], model.settings, _FINE_STEPS)
    improvement = _improvement(fine, half, running)
    median = np.median(evidence.columns[0][0][evidence.complete])
    return lambda points: improvement(points) + 2 * _log_chance_below(median, model, evidence.at(points))


def _front_gain(
    models: list[GaussianProcess], evidence: TrainingData, running: Floats, doubt: float, rng: np.random.Generator
) -> Acquisition:
    """The growth of the front's volume, times the chance of a result that is not one more of a kind.

    Whole regions can give one result, as where a penalty leaves no weights. If it is an end of the front, surrogates
    that know nothing of one another hope for ever to find one objective as good there and the other better.
    """
    anticipating, reached = zip(*(_anticipate(model, evidence, running) for model in models), strict=True)
    gain = HypervolumeGain(np.column_stack(reached), rng)
    results = np.column_stack([targets for targets, _ in evidence.columns])
    stale = (results[:, None] == results).all(axis=2).sum(axis=1) > 2
    plateau = None
    if stale.any():
        plateau = GaussianProcess(evidence.features, 2.0 * stale - 1, np.full(len(stale), 0.05), models[0].settings)

    def score(points: Floats) -> Floats:
        features = evidence.at(points)
        means, deviations = np.stack([model.predict(features) for model in anticipating], axis=2)
        return gain(means, doubt * deviations) + (_log_chance_below(0.0, plateau, features) if plateau else 0.0)

    return score


def _in_order(points: Floats, score: Acquisition) -> Floats:
    return points[np.argsort(-score(points))]


def _log_chance_below(level: float, model: GaussianProcess, features: Features) -> Floats:
    mean, deviation = model.predict(features)
    return log_ndtr((level - mean) / deviation)  # type: ignore[no-any-return]


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the libraries takes milliseconds; limiting them does not
