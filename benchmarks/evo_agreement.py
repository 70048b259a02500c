"""Whether besom.evo takes the same steps as evosax, when both are told of the same members.

    python benchmarks/evo_agreement.py [--seeds 10]

Exits with 1 if a mean or a sigma differs by more than float32's rounding explains.
"""

import argparse
import sys

import numpy as np

from besom import evo

SIZE, POPULATION, ROUNDS = 12, 16, 20
SIGMA, RATE, MOMENTUM, MAX_SPEED, GROWTH = 0.3, 0.05, 0.9, 0.12, 1.03
BOUNDS = {"clip_min": -0.4, "clip_max": 0.6}
TOLERANCE = 1e-4
CASES = {
    "OpenES, clipped": ("OpenES", BOUNDS),
    "PGPE, clipped": ("PGPE", BOUNDS),
    "SNES, clipped": ("SNES", BOUNDS),
    "OpenES, ClipUp": ("OpenES", {"optimizer": "clipup", "max_speed": MAX_SPEED}),
    "PGPE, ClipUp": ("PGPE", {"optimizer": "clipup", "max_speed": MAX_SPEED}),
    "OpenES, z-scores of ranks": ("OpenES", {"shaping": "rank_zscore"}),
    "OpenES, growing sigma": ("OpenES", {"sigma_decay": GROWTH}),
}


def peer(name: str, settings: dict):
    """The same strategy in evosax. It has no bounds of its own, and learns from the members that it is given."""
    import optax
    from evosax import algorithms
    from evosax.core import fitness_shaping, optimizer

    def rank_zscore(members, fitness, *others):
        ranks = fitness_shaping.centered_rank_fitness_shaping_fn(members, fitness, *others)
        return fitness_shaping.standardize_fitness_shaping_fn(members, ranks, *others)

    keys = {}
    if name != "SNES":
        keys["optimizer"] = optimizer.clipup(RATE, MAX_SPEED) if "max_speed" in settings else optax.sgd(RATE, MOMENTUM)
    if "shaping" in settings:
        keys["fitness_shaping_fn"] = rank_zscore
    start = np.zeros(SIZE, np.float32)
    if name != "OpenES":
        strategy = getattr(algorithms, name)(POPULATION, start, **keys)
        return strategy, strategy.default_params.replace(std_init=SIGMA)
    growth = settings.get("sigma_decay", 1.0)
    # After round t, evosax asks its schedule for t, and so for the sigma that besom has in round t + 1.
    strategy = algorithms.Open_ES(POPULATION, start, std_schedule=lambda t: SIGMA * growth ** (t + 1), **keys)
    return strategy, strategy.default_params


def difference(case: str, seeds: int) -> float:
    """The greatest difference in a weight's mean or sigma, over all rounds."""
    name, settings = CASES[case]
    rate = {} if name == "SNES" else {"rate": RATE}
    strategy = getattr(evo, name)(population=POPULATION, sigma=SIGMA, **rate, **settings)
    other, params = peer(name, settings)
    key = np.zeros(2, np.uint32)
    greatest = 0.0
    for seed in range(seeds):
        start, target = np.random.default_rng(seed).normal(0, [[0.2], [1]], (2, SIZE)).astype(np.float32)
        ours = strategy.init(start, seed=seed)
        theirs = other.init(key, start, params)
        theirs = theirs.replace(std=np.full(np.shape(theirs.std), SIGMA, np.float32))
        for _ in range(ROUNDS):
            members = strategy.ask(ours)
            fitness = ((members - target) ** 2).sum(axis=1)
            ours = strategy.tell(ours, fitness)
            theirs, _ = other.tell(key, members, fitness, theirs, params)
            greatest = np.max([greatest, np.abs(ours.mean - theirs.mean).max(), np.abs(ours.sigma - theirs.std).max()])
    return float(greatest)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10)
    seeds = parser.parse_args().seeds
    differences = {case: difference(case, seeds) for case in CASES}
    for case, value in differences.items():
        print(f"| {case} | {value:.1e} |")
    sys.exit(not all(value < TOLERANCE for value in differences.values()))
