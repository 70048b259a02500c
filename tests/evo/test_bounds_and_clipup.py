"""Bounds on members, ClipUp, z-scores of ranks and a growing sigma; and strategies from before they existed."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from besom import evo
from besom.binding.encoder import ValueEncoder
from besom.evo import _noise

BOUNDS = {"clip_min": -0.2, "clip_max": 0.3}
START = np.linspace(-0.3, 0.3, 7)


def step(strategy, state):
    if isinstance(strategy, evo.PBGE):
        return strategy.decode(state, strategy.encode(state, np.ones(state.mean.size)))
    return strategy.tell(state, strategy.ask(state)[:, 0])


@pytest.mark.parametrize("kind", [evo.OpenES, evo.PGPE, evo.SNES])
def test_members_are_clipped_and_the_search_ends_at_the_bound(kind):
    strategy = kind(population=16, parts=2, **BOUNDS)
    state = strategy.init(START.astype(np.float32), seed=0)
    assert_array_equal(strategy.ask(state), kind(population=16, parts=2).ask(state).clip(-0.2, 0.3))
    assert kind(population=16, clip_min=0).ask(state).min() == 0
    target = np.array([1, 1, -1, -1, 0.1, 0, 1])
    for _ in range(300):
        state = strategy.tell(state, ((strategy.ask(state) - target) ** 2).sum(axis=1))
    assert state.mean.dtype == np.float32
    assert_allclose(state.mean.clip(-0.2, 0.3), target.clip(-0.2, 0.3), atol=0.08)


@pytest.mark.parametrize("kind", [evo.OpenES, evo.PGPE, evo.SNES, evo.PBGE])
def test_bounds_that_no_member_reaches_change_nothing(kind):
    plain, bounded = kind(population=6), kind(population=6, clip_min=-1e300, clip_max=np.inf)
    state = plain.init(START.astype(np.float32), seed=0)
    assert_allclose(step(bounded, state).mean, step(plain, state).mean, atol=1e-6)


@pytest.mark.parametrize("noise", ["shared", "independent"])
@pytest.mark.parametrize("block", [_noise.BLOCK, 1])
def test_the_step_and_the_message_come_from_the_clipped_members(noise, block, monkeypatch):
    monkeypatch.setattr(_noise, "BLOCK", block)
    settings = {"population": 20, "parts": 2, "noise": noise, "sigma": 0.3, "rate": 1, **BOUNDS}
    strategy, codec = evo.OpenES(**settings), evo.PBGE(**settings)
    state = strategy.init(START, seed=0)
    members = strategy.ask(state)
    distances = (evo.split(members - 1, 2) ** 2).sum(axis=2)
    gradient = (evo.centered_ranks(-distances)[:, :, None] * evo.split(members - START, 2)).sum(axis=0) / 20 / 0.3**2
    assert_allclose(strategy.tell(state, distances).mean, START + evo.join(gradient, 7))
    assert_allclose(codec.encode(state, np.ones(7)), distances.mean(axis=0) - distances, atol=1e-6)
    assert_allclose(codec.decode(state, -distances).mean, START + evo.join(gradient, 7))


@pytest.mark.parametrize(("max_speed", "speeds"), [(None, [0.1, 0.19, 0.2, 0.2]), (0.3, [0.1, 0.19, 0.271, 0.3])])
def test_clipup_gathers_speed_up_to_its_limit_whatever_the_fitness_scale(max_speed, speeds):
    strategy = evo.OpenES(population=8, optimizer="clipup", rate=0.1, max_speed=max_speed, shaping="none")
    state = strategy.init(np.zeros(1), seed=0)
    for scale, speed in zip([1, 1e6, 0.1, 7], speeds, strict=True):
        before, state = state, strategy.tell(state, scale * strategy.ask(state)[:, 0])
        assert before.mean - state.mean == pytest.approx(speed)
    start = strategy.init(START, seed=0)
    assert np.linalg.norm(step(strategy, start).mean - START) == pytest.approx(0.1)
    assert_array_equal(strategy.tell(start, np.zeros(8)).mean, START)


def test_z_scores_of_ranks_scale_the_step_of_ranks():
    ranks, both = (evo.OpenES(population=8, shaping=shaping) for shaping in ("rank", "rank_zscore"))
    state = ranks.init(np.zeros(5), seed=0)
    assert_allclose(step(both, state).mean, step(ranks, state).mean / np.linspace(-0.5, 0.5, 8).std())


@pytest.mark.parametrize("kind", [evo.OpenES, evo.PGPE, evo.PBGE])
def test_sigma_grows_until_it_would_overflow(kind):
    strategy = kind(population=4, sigma=1, sigma_decay=1e4, **({"sigma_rate": 0} if kind is evo.PGPE else {}))
    state = strategy.init(np.zeros(3, np.float32), seed=0)
    for _ in range(4):
        state = step(strategy, state)
    assert_allclose(state.sigma, 1e16, rtol=1e-6)
    with pytest.raises(ValueError, match="lower sigma_decay"):
        step(strategy, state)


def test_pickles_of_the_first_release_go_on_alike():
    """The file holds each strategy, its state after one round, and the mean that the next round gave."""
    for strategy, state, mean in pickle.loads(Path(__file__).with_name("strategies-0.2.0.pickle").read_bytes()):
        assert_allclose(step(strategy, state).mean, mean, rtol=1e-6)
        assert "clip_min=None" in repr(strategy)


def test_a_swept_strategy_keeps_its_identity_until_it_uses_a_newer_setting():
    assert not {"clip_min", "clip_max", "max_speed"} & ValueEncoder()(evo.OpenES(population=4)).keys()
    assert ValueEncoder()(evo.OpenES(population=4, clip_min=0))["clip_min"] == 0
