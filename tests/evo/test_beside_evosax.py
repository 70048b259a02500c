"""The benchmarks, run small: evosax does the same work, and gets no further."""

import runpy
from argparse import Namespace

import numpy as np
import pytest

from support import REPOSITORY

pytestmark = [pytest.mark.frameworks, pytest.mark.newest]


@pytest.fixture(autouse=True)
def _quick_compiler():
    """For problems this small, optimising takes XLA longer than it saves."""
    import jax

    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.mark.parametrize("name", ["OpenES", "PGPE", "SNES"])
def test_standard_functions(name):
    benchmark = Namespace(**runpy.run_path(REPOSITORY / "benchmarks" / "evo_quality.py"))
    besom, evosax = benchmark.Besom(name), benchmark.Evosax(name)
    for label, (ours, theirs) in benchmark.compare(besom, evosax, seeds=3).items():
        # Where in Rosenbrock's valley a run ends, and in which of Rastrigin's minima, is luck.
        limit = {"rosenbrock": theirs + 10, "rastrigin": 3 * theirs}.get(label, 10 * theirs + 1e-9)
        assert ours < limit, label

    # Told of the same members, both take the same step.
    key, start = np.zeros(2, np.uint32), np.asarray(evosax.start)
    ours, theirs = besom.strategy.init(start, seed=0), evosax.strategy.init(key, evosax.start, evosax.params)
    members = besom.strategy.ask(ours)
    fitness = benchmark.FUNCTIONS["rosenbrock"](members)
    ours = besom.strategy.tell(ours, fitness)
    theirs, _ = evosax.strategy.tell(key, members, fitness, theirs, evosax.params)
    np.testing.assert_allclose(ours.mean, theirs.mean, atol=1e-5)
    if name != "OpenES":  # whose sigma evosax decays a round later
        np.testing.assert_allclose(ours.sigma, theirs.std, atol=1e-5)


def test_bounds_clipup_shaping_and_a_growing_sigma_give_the_same_numbers():
    benchmark = Namespace(**runpy.run_path(REPOSITORY / "benchmarks" / "evo_agreement.py"))
    for case in benchmark.CASES:
        assert benchmark.difference(case, seeds=1) < benchmark.TOLERANCE, case


def test_the_timed_rounds_make_equal_progress():
    benchmark = Namespace(**runpy.run_path(REPOSITORY / "benchmarks" / "evo_speed.py"))
    target = np.random.default_rng(0).standard_normal(4000, np.float32)
    sizes = {"parts": 20, "population": 32, "noise": "shared"}
    rounds = [benchmark.besom_round(target, name, **sizes) for name in ("PBGE", "OpenES")]
    progress = []
    for advance in (benchmark.evosax_round(target, **sizes), *rounds):
        for _ in range(20):
            mean = advance()
        progress.append(np.asarray(mean).ravel() @ target)
    assert progress[0] > 0 and progress[1:] == pytest.approx([progress[0]] * 2, rel=0.05)
