"""OpenES, PGPE and SNES, against formulas."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from besom import evo

every_strategy = pytest.mark.parametrize("kind", [evo.OpenES, evo.PGPE, evo.SNES])
both_noises = pytest.mark.parametrize("noise", ["shared", "independent"])


def evolve(strategy, start, function, rounds):
    state = strategy.init(start, seed=0)
    for _ in range(rounds):
        state = strategy.tell(state, function(strategy.ask(state)))
    return state


@both_noises
def test_members_are_mirrored_normal_draws_shared_or_not(noise):
    strategy = evo.OpenES(population=8, parts=2, sigma=0.5, noise=noise)
    z = (strategy.ask(strategy.init(np.full(9999, 3.0), seed=0)) - 3) / 0.5
    assert_allclose(z[:4], -z[4:], atol=1e-12)
    assert stats.kstest(z[:4, :5000].ravel(), "norm").pvalue > 0.01
    assert np.corrcoef(z[0, :4999], z[0, 5000:])[0, 1] == pytest.approx(float(noise == "shared"), abs=0.05)


@every_strategy
def test_a_round_depends_only_on_the_state(kind):
    strategy, start = kind(population=4, parts=3, sigma=np.float64(0.2)), np.ones(7, np.float32)
    first = strategy.init(start, seed=1)
    start += 1
    members = strategy.ask(first)
    second = strategy.tell(first, [1, 2, 3, 4])
    assert (first.mean.tolist(), first.round, second.round) == ([1] * 7, 0, 1)
    assert members.dtype == second.mean.dtype == np.float32
    assert_array_equal(strategy.ask(first), members)
    assert_array_equal(strategy.ask(pickle.loads(pickle.dumps(second))), strategy.ask(second))
    assert not np.isclose(members, strategy.ask(strategy.init(first.mean, seed=2))).any()
    assert not np.isclose((members - 1) / first.sigma, (strategy.ask(second) - second.mean) / second.sigma).any()
    with pytest.raises(ValueError, match="read-only"):
        second.mean[0] = 0


@both_noises
def test_the_gradient_estimate_has_its_analytic_value(noise):
    # Under Gaussian smoothing, the slope of sin(x) is cos(x) exp(-sigma² / 2).
    strategy = evo.OpenES(population=20_000, parts=2, noise=noise, sigma=0.7, rate=1, shaping="none", maximize=True)
    start = np.array([0.0, 1.0, 2.0, 3.0, -0.5])
    state = evolve(strategy, start, lambda members: evo.split(np.sin(members), 2).sum(axis=2), 1)
    assert_allclose(state.mean - start, np.cos(start) * np.exp(-(0.7**2) / 2), atol=0.03)


def test_pgpes_estimates_have_their_analytic_values():
    # The mean of a x² is a (mean² + sigma²), and PGPE scales both of its slopes by sigma².
    strategy = evo.PGPE(population=40_000, sigma=0.5, rate=1, sigma_rate=0.1, shaping="none")
    start, a = np.array([0.5, -0.5]), np.array([1.0, 2.0])
    state = evolve(strategy, start, lambda members: members**2 @ a, 1)
    assert_allclose(state.mean - start, -0.25 * 2 * a * start, rtol=0.05)
    assert_allclose(state.sigma - 0.5, -0.1 * 0.25 * 2 * a * 0.5, rtol=0.1)


def test_pgpe_limits_the_change_of_sigma():
    strategy = evo.PGPE(population=1000, sigma=1, sigma_rate=100, sigma_max_change=0.1)
    assert_allclose(evolve(strategy, np.zeros(2), lambda members: members**2 @ [1, -1], 1).sigma, [0.9, 1.1])


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_steps_decays_and_floors_follow_the_formulas(optimizer):
    decays = {"rate_decay": 0.5, "rate_floor": 0.03, "sigma_decay": 0.5, "sigma_floor": 0.2}
    strategy = evo.OpenES(population=6, optimizer=optimizer, momentum=0.8, rate=0.1, sigma=1, **decays)
    state, mean, first, second = strategy.init(np.ones(5), seed=0), np.ones(5), 0, 0
    for t, (rate, sigma) in enumerate([(0.1, 1), (0.05, 0.5), (0.03, 0.25), (0.03, 0.2), (0.03, 0.2)], 1):
        assert (state.rate, state.sigma) == (rate, sigma)
        members = strategy.ask(state)
        fitness = (members**2).sum(axis=1)
        gradient = evo.centered_ranks(fitness) @ ((members - mean) / sigma) / (6 * sigma)
        first, second = 0.8 * first + gradient, 0.999 * second + 0.001 * gradient**2
        adam = 0.2 * first / (1 - 0.8**t) / (np.sqrt(second / (1 - 0.999**t)) + 1e-8)
        mean = mean - rate * (adam if optimizer == "adam" else first)
        state = strategy.tell(state, fitness)
        assert_allclose(state.mean, mean)


@every_strategy
@both_noises
def test_each_part_finds_its_own_optimum_though_some_members_fail(kind, noise):
    optimum, rng = np.linspace(-1, 1, 11), np.random.default_rng(0)

    def distances(members):
        fitness = evo.split((members - optimum) ** 2, 5).sum(axis=2)  # the last part is all padding
        return np.where(rng.random(fitness.shape) < 0.05, np.nan, fitness)

    settings = {evo.OpenES: {"rate_decay": 0.97}, evo.PGPE: {"momentum": 0.5, "rate": 0.5}}.get(kind, {})
    strategy = kind(population=16, parts=5, noise=noise, sigma=0.3, **settings)
    assert_allclose(evolve(strategy, np.zeros(11), distances, 150).mean, optimum, atol=0.05)


@every_strategy
def test_maximising_is_minimising_the_negative(kind):
    down = evolve(kind(population=8), np.ones(4), lambda members: members.sum(axis=1), 5)
    up = evolve(kind(population=8, maximize=True), np.ones(4), lambda members: -members.sum(axis=1), 5)
    assert_array_equal(down.mean, up.mean)
    assert down.mean.sum() < 4


@every_strategy
@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("shape", [(16,), (16, 2)])
def test_weight_decay_shrinks_weights_in_either_direction(kind, maximize, shape):
    strategy = kind(population=16, parts=2, weight_decay=0.1, maximize=maximize)
    state = evolve(strategy, [3.0, -3.0, 3.0], lambda _: np.zeros(shape), 40)
    assert (np.abs(state.mean) < 2.7).all()


@every_strategy
def test_a_round_in_which_all_members_fail_moves_nothing(kind):
    state = evolve(kind(population=6), np.ones(3), lambda _: [np.nan] * 6, 2)
    assert_allclose(state.mean, 1)
    assert_allclose(state.sigma, 0.1)


@pytest.mark.parametrize("kind", [evo.PGPE, evo.SNES])
def test_a_learnt_sigma_stops_at_its_floor(kind):
    strategy = kind(population=16, sigma_floor=0.05, sigma_rate=1)
    assert evolve(strategy, np.zeros(2), lambda members: (members**2).sum(axis=1), 20).sigma.min() == 0.05


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (evo.OpenES, {"population": 5}, "population must be even"),
        (evo.OpenES, {"population": 4.0}, "population must be an integer, not 4.0"),
        (evo.SNES, {"population": 1}, "population must be at least 2"),
        (evo.OpenES, {"parts": True}, "parts must be an integer"),
        (evo.OpenES, {"sigma": 0}, r"sigma must be in \(0, inf\), not 0"),
        (evo.OpenES, {"rate": np.nan}, "rate must be in"),
        (evo.OpenES, {"rate": "1e-3"}, "rate must be a number"),
        (evo.OpenES, {"momentum": 1}, r"momentum must be in \[0, 1\)"),
        (evo.OpenES, {"sigma_decay": 0}, "sigma_decay must be in"),
        (evo.OpenES, {"clip_min": 1, "clip_max": 1}, "must be below clip_max"),
        (evo.SNES, {"clip_max": np.nan}, "clip_max must be in"),
        (evo.OpenES, {"max_speed": 1}, "max_speed needs optimizer='clipup'"),
        (evo.PGPE, {"optimizer": "clipup", "max_speed": 0}, "max_speed must be in"),
        (evo.PBGE, {"encoding": "projection", "clip_min": 0}, "no members to clip"),
        (evo.OpenES, {"sigma_floor": 1}, "must not be above sigma"),
        (evo.OpenES, {"rate_floor": 1}, "must not be above rate"),
        (evo.OpenES, {"optimizer": "Adam"}, "optimizer must be one of 'sgd', 'adam', 'clipup', not 'Adam'"),
        (evo.OpenES, {"maximize": "loss"}, "maximize must be one of False, True"),
        (evo.PGPE, {"shaping": None}, "shaping must be one of"),
        (evo.PGPE, {"sigma_max_change": 1}, "sigma_max_change must be in"),
        (evo.SNES, {"noise": "same"}, "noise must be one of"),
        (evo.SNES, {"weight_decay": -1}, "weight_decay must be in"),
        (evo.PBGE, {"encoding": "backprop"}, "encoding must be one of 'rank', 'projection'"),
        (evo.PBGE, {"encoding": "projection", "similarity": "l1"}, "needs encoding='rank'"),
    ],
)
def test_bad_settings(kind, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kind(**{"population": 4} | settings)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda es, _: es.init({"w": np.ones(4)}, seed=0), "Layout.flatten makes one"),
        (lambda es, _: es.init([np.ones(4), np.ones(2)], seed=0), "Layout.flatten makes one"),
        (lambda es, _: es.init([1, np.nan], seed=0), "weights must be finite"),
        (lambda es, _: es.init([1], seed=0), "cannot be cut into 2 parts"),
        (lambda es, _: es.init([1, 2], seed=-1), "seed must be at least 0"),
        (lambda es, state: es.ask(state.mean), "state must be the State"),
        (lambda es, state: es.tell(state, np.ones((2, 4))), r"shape \(4,\) or \(4, 2\), not \(2, 4\)"),
        (lambda es, state: es.tell(state, np.ones(4)), "would move all parts alike"),
        (lambda _, state: evo.SNES(population=4).ask(state), "needs a sigma for each weight.*another kind of strategy"),
        (lambda _, state: replace(state, sigma=0), r"sigma must be in \(0, inf\)"),
        (lambda _, state: replace(state, sigma=np.ones(3)), "sigma must have 4 numbers, not 3"),
        (lambda _, state: replace(state, rate=np.nan), "rate must be in"),
    ],
)
def test_bad_calls(call, message):
    strategy = evo.OpenES(population=4, parts=2, noise="shared")
    with pytest.raises((TypeError, ValueError), match=message):
        call(strategy, strategy.init(np.ones(4), seed=0))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda state: pickle.loads(pickle.dumps(state, 4))])
def test_a_state_from_a_checkpoint_is_still_read_only(clone):
    state = evolve(evo.PGPE(population=4, optimizer="adam"), np.ones(3), lambda members: members[:, 0], 2)
    for name in ("mean", "sigma", "velocity", "squares"):
        assert_array_equal(getattr(clone(state), name), getattr(state, name))
        assert not getattr(clone(state), name).flags.writeable


@every_strategy
def test_a_schedule_in_numpy_keeps_float32(kind):
    strategy = kind(population=4)
    state = strategy.init(np.ones(3, np.float32), seed=0)
    state = replace(state, rate=0.1 * np.cos(0.2), sigma=state.sigma * np.cos(0.2))
    assert strategy.tell(state, [1, 2, 3, 4]).mean.dtype == np.float32


def test_replacing_the_mean_leaves_the_callers_array_alone():
    weights = np.zeros(3)
    state = replace(evo.OpenES(population=2).init(np.ones(3), seed=0), mean=weights)
    weights += 1
    assert state.mean.tolist() == [0, 0, 0]


@pytest.mark.frameworks
@pytest.mark.newest
def test_a_state_and_a_list_of_losses_may_come_from_torch_or_jax():
    import jax.numpy as jnp
    import torch

    strategy = evo.OpenES(population=4, rate=0.5)
    state = strategy.init(np.ones(3, np.float32), seed=0)
    expected = strategy.tell(state, [0, 1, 2, 3]).mean
    for make in (lambda x: torch.tensor(x, dtype=torch.bfloat16, requires_grad=True), jnp.bfloat16):
        mine = replace(state, mean=make([1.0] * 3), rate=make(0.5))
        assert_array_equal(strategy.tell(mine, [make(float(i)) for i in range(4)]).mean, expected, strict=True)
