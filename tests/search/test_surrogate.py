"""The parts that bayes is made of."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import norm
from search.driving import cube_of, unit_params

import besom
from besom.search.acquisition import log_expected_improvement
from besom.search.acquisition_optimizer import optimize_acquisition
from besom.search.features import Encoder
from besom.search.gp import GaussianProcess, count_hyperparameters
from besom.search.hypervolume import HypervolumeImprovement
from besom.search.ranking import best_first
from besom.search.targets import standardise

CUBE = cube_of({"kind": besom.choice("abc"), "n": besom.integer(1, 4), "x": besom.uniform(0, 1, when="kind != 'a'")})


def test_snapping_rounds_to_values_and_blanks_what_is_absent():
    snapped = CUBE.snap(np.array([[0.1, 0.3, 0.7], [0.9, 1.2, np.nan]]))
    np.testing.assert_allclose(snapped, [[1 / 6, 0.375, np.nan], [5 / 6, 0.875, 0.5]])
    assert [CUBE.decode(point) for point in snapped] == [{"kind": "a", "n": 2}, {"kind": "c", "n": 4, "x": 0.5}]


def test_a_condition_is_followed_through_a_derived_parameter():
    params = {"a": besom.integer(1, 4), "twice": besom.expr("2 * a"), "x": besom.uniform(0, 1, when="twice > 4")}
    snapped = cube_of(params).snap(np.array([[0.1, 0.5], [0.9, 0.5]]))
    assert np.isnan(snapped[:, 1]).tolist() == [True, False]


def test_unordered_values_are_equally_far_apart():
    a, b, c = Encoder(cube_of({"kind": besom.choice("abc")}))(np.array([[0.1], [0.5], [1.0]])).values
    assert [np.linalg.norm(gap) for gap in (a - b, b - c, a - c)] == pytest.approx([1, 1, 1])


def test_the_gradient_of_the_likelihood_matches_its_differences():
    rng = np.random.default_rng(0)
    features, targets = Encoder(CUBE)(CUBE.snap(rng.random((15, 3)))), rng.standard_normal(15)
    settings = rng.normal(-0.5, 0.5, count_hyperparameters(features))

    def negative_log_likelihood(at):
        return GaussianProcess(features, targets, np.full(15, 0.01), at).negative_log_likelihood()

    differences = approx_fprime(settings, lambda at: negative_log_likelihood(at)[0], 1e-6)
    np.testing.assert_allclose(negative_log_likelihood(settings)[1], differences, atol=1e-4)


def test_the_process_predicts_and_knows_how_well():
    encode, points = Encoder(cube_of(unit_params("xyz"))), np.random.default_rng(0).random((240, 3))
    truth = 2 * np.sin(6 * points[:, 0] * points[:, 1])
    model = GaussianProcess.fit(encode(points[:40]), truth[:40], np.zeros(40))
    mean, deviation = model.predict(encode(points[40:]))
    assert np.median(np.abs(mean - truth[40:])) < 0.05
    assert 0.3 < np.std((mean - truth[40:]) / deviation) < 2
    assert model.length_scales[2] > 5 * model.length_scales[:2].max()


def test_expected_improvement_is_exact_and_stays_in_order_far_out():
    z = np.linspace(-5, 5, 21)
    exact = 2 * (z * norm.cdf(z) + norm.pdf(z))
    np.testing.assert_allclose(np.exp(log_expected_improvement(1 - 2 * z, np.full(21, 2.0), 1.0)), exact, rtol=1e-6)
    far = log_expected_improvement(np.geomspace(10, 1e5, 20), np.ones(20), 0.0)
    assert np.isfinite(far).all()
    assert (np.diff(far) < 0).all()


def test_hypervolume_gain_prefers_a_gap_in_the_front():
    gain = HypervolumeImprovement(np.array([[0.0, 1.0], [0.1, 0.9], [1.0, 0.0]]), np.random.default_rng(0))
    gap, crowded, beaten = gain(np.array([[0.5, 0.5], [0.05, 0.92], [0.8, 1.0]]), np.full((3, 2), 1e-3))
    assert gap > crowded > beaten


def test_targets_keep_the_order_whatever_the_units():
    losses, unknown = np.array([0.3, 0.1, np.inf, 1e9, 0.2, 0.25]), np.full(6, np.nan)
    targets = standardise(losses, unknown)[0]
    assert targets.argsort().tolist() == losses.argsort().tolist()
    assert targets[0] - targets[1] > 1  # the outlier leaves room for the rest
    np.testing.assert_allclose(standardise(1e-6 * losses - 1e-3, unknown)[0], targets, atol=1e-6)


def test_ranking_puts_progress_first_and_failures_last():
    losses, progress = np.array([[np.inf], [0.1], [0.9], [0.5]]), np.array([1, 0.3, 1, 1])
    assert best_first(losses, progress).tolist() == [3, 2, 1, 0]


def test_ranking_never_puts_a_row_before_one_that_beats_it():
    losses = np.random.default_rng(0).random((60, 3))
    ranked = losses[best_first(losses, np.ones(60))]
    assert not any((ranked[row + 1 :] < ranked[row]).all(axis=1).any() for row in range(60))


def test_climbing_gets_closer_than_as_many_random_points():
    cube, rng = cube_of(unit_params("abcdef")), np.random.default_rng(0)

    def score(points):
        return -((points - 0.3) ** 2).sum(axis=1)

    found = optimize_acquisition(score, cube, rng.random((5, 6)), rng)
    assert (np.diff(score(found)) < 0).all()
    assert score(found)[0] > score(rng.random((len(found), 6))).max() / 3
