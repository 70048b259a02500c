"""The coverage and width of the 95% intervals of 12 configurations with 2 reps, and how often a lead is claimed.

    python benchmarks/intervals.py [--seeds 500]

Widths are over those of Student's interval from each configuration's own reps. Exits with 1 if, under equal noise,
the width is over 0.5 or the coverage is outside 93 to 98%.
"""

import argparse
import math
import sys
import time

import numpy as np
from scipy import stats

import besom

KINDS = ["a", "b"]
SIZES = [1, 2, 3, 4, 5, 6]
CELLS = [(kind, size) for kind in KINDS for size in SIZES]
IS_B = np.array([kind == "b" for kind, _ in CELLS])
SIZE = np.array([size for _, size in CELLS])
T_OF_TWO = stats.t.ppf(0.975, 1)

# Each gives the configurations' own deviations, and that of the luck which a seed brings to them all.
CASES = {
    "equal": lambda rng: (np.ones(12), 0),
    "tenfold, by a label": lambda rng: (1 + 9 * IS_B, 0),
    "tenfold, rising with a number": lambda rng: (10 ** ((SIZE - 1) / 5), 0),
    "tenfold, in a random half": lambda rng: (1 + 9 * rng.permutation(IS_B), 0),
    "tenfold, in a random two": lambda rng: (1 + 9 * (rng.permutation(12) < 2), 0),
    "equal, with as much luck shared by seed": lambda rng: (np.ones(12), 1),
    "equal, with ten times as much shared": lambda rng: (np.ones(12), 10),
}


def simulate(case, seed: int) -> list[list[float]]:
    """For each configuration: whether it is noisy, whether it is covered, its width, and Student's width."""
    rng = np.random.default_rng(seed)
    deviations, shared = case(rng)
    truth = rng.normal(0, 3, 12)
    luck = rng.normal(0, shared, 2)
    optimizer = besom.Optimizer({"kind": KINDS, "size": SIZES}, minimize="loss", reps=2)
    while job := optimizer.ask():
        index = CELLS.index((job.params["kind"], job.params["size"]))
        optimizer.tell(job, loss=truth[index] + luck[job.rep] + rng.normal(0, deviations[index]))
    rows = []
    for each in optimizer.results.ranking:
        index = CELLS.index((each.params["kind"], each.params["size"]))
        low, high = each.interval
        student = 2 * T_OF_TWO * each.spread / math.sqrt(2)
        rows.append([deviations[index] > 3, low <= truth[index] <= high, high - low, student])
    return rows


def leads(gap: float, seeds: int) -> tuple[float, float]:
    """How often two far better configurations, `gap` deviations apart, are told apart: by besom, and in pairs."""
    counts = np.zeros(2)
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        truth = [0, gap, *range(20, 30)]
        optimizer = besom.Optimizer({"index": list(range(12))}, minimize="loss", reps=2)
        losses = rng.normal(size=(12, 2)) + np.array(truth)[:, None]
        while job := optimizer.ask():
            optimizer.tell(job, loss=losses[job.params["index"], job.rep])
        counts += [not optimizer.results.ranking[1].tied, stats.ttest_rel(losses[0], losses[1]).pvalue < 0.05]
    return tuple(counts / seeds)


def cost() -> None:
    rng = np.random.default_rng(0)
    params = dict.fromkeys("abcde", besom.uniform(0, 1))
    optimizer = besom.Optimizer(params, minimize="loss", search="random", samples=10_000, reps=2)
    while job := optimizer.ask():
        optimizer.tell(job, loss=job.params["a"] + rng.normal(0, 10 ** job.params["b"]))
    results = optimizer.results
    began = time.process_time()
    repr(results)  # which replays the events
    replayed = time.process_time()
    assert results.best.interval
    spent = time.process_time() - replayed
    print(
        f"Ranking 10,000 configurations with intervals takes {spent:.2f} s, {spent / (replayed - began):.1f} × replay."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=500)
    seeds = parser.parse_args().seeds
    print("| noise | coverage | width | of the quiet: coverage | width | of the noisy: coverage | width |")
    figures = {}
    for name, case in CASES.items():
        rows = np.array([row for seed in range(seeds) for row in simulate(case, 1000 + seed)])
        parts = [rows, rows[rows[:, 0] == 0], rows[rows[:, 0] == 1]] if rows[:, 0].any() else [rows]
        figures[name] = [(part[:, 1].mean(), part[:, 2].sum() / part[:, 3].sum()) for part in parts]
        cells = [f"{coverage:.1%} | {width:.2f}" for coverage, width in figures[name]]
        print(f"| {name} | {' | '.join([*cells, ' | ', ' | '][:3])} |", flush=True)
    for gap in (0, 4):
        print(
            "With a gap of {} deviations, besom sees a lead in {:.1%}, and a paired t-test in {:.1%}.".format(
                gap, *leads(gap, seeds)
            )
        )
    cost()
    coverage, width = figures["equal"][0]
    sys.exit(not (0.93 <= coverage <= 0.98 and width <= 0.5))


if __name__ == "__main__":
    main()
