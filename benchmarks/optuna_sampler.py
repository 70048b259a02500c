"""The regret of `BesomSampler` beside that of Optuna's default sampler, in the same studies. Prints Markdown tables.

python benchmarks/optuna_sampler.py --tasks DIR      # a folder with tasks.py
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from search_quality import MARKS, TRIALS, Curves, best_so_far, table
from search_tasks import Task, read_tasks
from search_tuners import Optuna, run
from threadpoolctl import threadpool_limits


def measure(tasks: list[Task], method: str, seeds: range) -> tuple[Curves, float]:
    """Return the regret on each task, and the seconds of CPU for each trial."""
    runs = [[run(Optuna(task, method, seed), task, TRIALS, seed) for seed in seeds] for task in tasks]
    regrets = np.array([[best_so_far(each) for each in row] for row in runs])
    errors = regrets[:, :, [mark - 1 for mark in MARKS]].std(axis=1, ddof=1) / np.sqrt(len(seeds))
    return Curves(regrets.mean(axis=1), errors), float(np.mean([each.seconds for row in runs for each in row]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", type=Path, metavar="DIR", required=True)
    parser.add_argument("--seeds", type=int, default=8)
    args = parser.parse_args()
    if args.seeds < 2:
        parser.error("a standard error needs at least 2 seeds")
    tasks = read_tasks(args.tasks)
    with threadpool_limits(1):
        ours, our_seconds = measure(tasks, "besom", range(args.seeds))
        theirs, their_seconds = measure(tasks, "tpe", range(args.seeds))

    groups = {"all": list(range(len(tasks)))}
    for row, task in enumerate(tasks):
        groups.setdefault(f"`{task.family}`", []).append(row)
    rows = []
    for name, group in groups.items():
        pairs = list(zip(ours.at_marks(group), theirs.at_marks(group), strict=True))
        rows.append([f"{name} ({len(group)})", *(f"{a.mean:.3f} / {b.mean:.3f}" for a, b in pairs)])
        if name == "all":
            rows.append(["ratio", *(a.over(b) for a, b in pairs)])
    table("Regret of `BesomSampler` / Optuna's default", ["tasks", *(f"{mark} trials" for mark in MARKS)], rows)
    print(f"\nCPU for each trial: {1000 * our_seconds:.1f} ms / {1000 * their_seconds:.1f} ms")


if __name__ == "__main__":
    main()
