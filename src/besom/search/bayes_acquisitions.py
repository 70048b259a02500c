"""The acquisition functions of the Bayesian searcher, built from its fitted surrogates. All give logarithms."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from besom.search.acquisition import log_expected_improvement, log_noise_discount
from besom.search.features import Features
from besom.search.gp import GaussianProcess
from besom.search.hypervolume import HypervolumeImprovement
from besom.search.training_data import TrainingData
from besom.space.cube import Floats

_MOST_STOPPED = 64
_LOCAL_FIT_STEPS = 8
_PLATEAU_NOISE = 0.05

Acquisition = Callable[[Floats], Floats]


def expected_improvement(
    model: GaussianProcess, data: TrainingData, running: Floats, exploration: float = 1.0
) -> Acquisition:
    """Return the augmented expected improvement on one objective.

    Args:
        model: The surrogate.
        data: What it was fitted to.
        running: The points that have no result yet.
        exploration: The share of the surrogate's standard deviation that counts.
    """
    model, incumbents = _believe_predictions(model, data, running)
    best = incumbents.min()

    def score(points: Floats) -> Floats:
        mean, deviation = model.predict(data.features_at(points))
        improvement = log_expected_improvement(mean, exploration * deviation, best)
        return improvement + log_noise_discount(deviation, model.common_noise) + _log_weight(data, points)

    return score


def local_expected_improvement(
    model: GaussianProcess, data: TrainingData, better_half: TrainingData, running: Floats
) -> Acquisition:
    """Return the improvement that a surrogate of the better half expects, where `model` expects a result in that half.

    Cliffs and bad regions set the scales of `model`, which leaves it blind to the small differences among the best.
    """
    local_model = GaussianProcess.fit(
        better_half.features, *better_half.objectives[0], start=model.hyperparameters, steps=_LOCAL_FIT_STEPS
    )
    improvement = expected_improvement(local_model, better_half, running)
    targets, _ = data.objectives[0]
    median = np.median(targets[data.feasible if data.feasible.any() else data.complete])

    def score(points: Floats) -> Floats:
        return improvement(points) + 2 * _log_probability_below(median, model, data.features_at(points))

    return score


def expected_hypervolume_improvement(
    models: list[GaussianProcess], data: TrainingData, running: Floats, exploration: float, rng: np.random.Generator
) -> Acquisition:
    """Return the growth of the front's volume, times the probability that a point is not on a plateau.

    Whole regions can give one result, as where a penalty leaves no weights. If it is an end of the front, surrogates
    that know nothing of one another hope for ever to find one objective as good there and the other better.
    """
    believers, incumbents = zip(*(_believe_predictions(model, data, running) for model in models), strict=True)
    improvement = HypervolumeImprovement(np.column_stack(incumbents), rng)
    plateau_model = _plateau_model(data, models[0].hyperparameters)

    def score(points: Floats) -> Floats:
        features = data.features_at(points)
        means, deviations = np.stack([model.predict(features) for model in believers], axis=2)
        scores = improvement(means, exploration * deviations) + _log_weight(data, points)
        if plateau_model is None:
            return scores
        return scores + _log_probability_below(0.0, plateau_model, features)

    return score


def _believe_predictions(model: GaussianProcess, data: TrainingData, running: Floats) -> tuple[GaussianProcess, Floats]:
    """Return the surrogate, and the targets reached so far, if the running trials turn out as predicted.

    This is the kriging believer of Ginsbourger et al. (2010).
    """
    if data.feasible.any():
        incumbents = model.fitted[data.feasible]
    else:
        incumbents, _ = model.predict(data.features_at(data.ranked))
        is_likely = _is_likely_feasible(data, data.ranked) & ~data.complete
        # With nothing feasible in hand, any loss is a gain, and the chance of keeping the bounds decides.
        incumbents = incumbents[is_likely] if is_likely.any() else incumbents.max(keepdims=True) + 1
    unobserved = np.vstack([running, data.stopped[:_MOST_STOPPED]])
    if not len(unobserved):
        return model, incumbents
    features = data.features_at(unobserved)
    predicted, _ = model.predict(features)
    # A point that was stopped would be stopped again, so it cannot beat the best, however its end might have been.
    predicted[len(running) :] = predicted[len(running) :].clip(min=incumbents.min())
    believed = predicted[: len(running)][_is_likely_feasible(data, running)]
    return model.conditioned_on(features, predicted), np.append(incumbents, believed)


def _log_weight(data: TrainingData, points: Floats) -> Floats | float:
    return data.guidance.log_weight(points) if data.guidance else 0.0


def _is_likely_feasible(data: TrainingData, points: Floats) -> NDArray[np.bool_]:
    return data.guidance.is_likely_feasible(points) if data.guidance else np.full(len(points), True)


def _plateau_model(data: TrainingData, hyperparameters: Floats) -> GaussianProcess | None:
    """Return a process that is above 0 where three or more points gave the same result, or None if none did."""
    results = np.column_stack([targets for targets, _ in data.objectives])
    on_plateau = (results[:, None] == results).all(axis=2).sum(axis=1) > 2
    if not on_plateau.any():
        return None
    labels = 2.0 * on_plateau - 1
    return GaussianProcess(data.features, labels, np.full(len(labels), _PLATEAU_NOISE), hyperparameters)


def _log_probability_below(level: float, model: GaussianProcess, features: Features) -> Floats:
    mean, deviation = model.predict(features)
    return log_ndtr((level - mean) / deviation)  # type: ignore[no-any-return]
