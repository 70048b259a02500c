"""How good `Results.predict` is: on simulated laws, and on a table of real language-model trainings.

    python benchmarks/prediction.py [laws] [stopped] [flat] [table] [--seeds 12] [--table FOLDER]

FOLDER holds `scales.py`, whose `Scales` gives the small and the large cells and the loss of any settings in them.
A refusal is scored as copying. Exits with 1 if the excess loss is over 0.7 of copying the winner of the largest small
cell, if the 80% ranges hold the best value outside 70 to 92% of the time, or if over 10% of flat laws get an answer.
"""

import argparse
import math
import runpy
import sys
from pathlib import Path

import numpy as np
from prediction_laws import HELD_OUT, SHAPES, TUNED, Law

import besom

FIRST_SEED = 100  # the method was designed on lower ones
MAX_EXCESS = 3.0  # which a divergence counts as, so that one case does not decide a mean


def answer(results: besom.Results, cell: dict):
    try:
        return results.predict(cell)
    except besom.InputError:
        return None


def winner(results: besom.Results, cell: dict) -> dict:
    return next(each.params for each in results.winners if each.cell == cell)


def try_law(law: Law, stop_early: bool) -> list[float]:
    """The excess loss of predicting and of copying, the ranges that held the best value, all ranges, and refusals."""
    results = law.sweep(stop_early)
    copied = winner(results, law.small[-1])
    found = answer(results, law.large)
    excesses = [
        np.fmin(law.excess(law.large, each), MAX_EXCESS) for each in (found.params if found else copied, copied)
    ]
    best = dict(zip(law.names, np.exp(law.best(law.large)), strict=True))
    held = [low <= best[name] <= high for name, (low, high) in found.ranges.items()] if found else []
    return [*excesses, sum(held), len(held), found is None]


def laws(options: argparse.Namespace, stop_early: bool = False) -> bool:
    print("| shapes | sweeps | excess loss over copying | ranges that hold the best | refused |")
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    met = True
    for name, shapes in {"used in design": TUNED, "held out": HELD_OUT}.items():
        rows = [try_law(Law(shape, seed), stop_early) for shape in shapes for seed in seeds]
        predicted, copied, held, ranges, refused = np.sum(rows, axis=0)
        coverage = f"{held / ranges:.0%} of {ranges:.0f}"
        print(f"| {name} | {len(rows)} | {predicted / copied:.2f} | {coverage} | {refused:.0f} |", flush=True)
        met &= predicted <= 0.7 * copied and 0.7 <= held / ranges <= 0.92
    return met


def flat(options: argparse.Namespace) -> bool:
    cases = [Law(shape, FIRST_SEED + seed, moves=False) for shape in SHAPES for seed in range(options.seeds)]
    refused = sum(answer(law.sweep(), law.large) is None for law in cases)
    print(f"With no trend, {refused} of {len(cases)} sweeps were refused.")
    return refused >= 0.9 * len(cases)


def table(options: argparse.Namespace) -> bool:
    module = runpy.run_path(str(options.table / "scales.py"))
    task = module["Scales"]()
    small, large = ([{"size": size, "tokens": tokens} for size, tokens in each] for each in (task.small, task.large))
    params = {name: besom.loguniform(*ends) for name, ends in task.ranges.items()}
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + 4 * options.seeds):
        optimizer = besom.Optimizer(
            params, axes={"scale": small}, minimize="loss", samples=module["SAMPLES"], seed=seed
        )
        while job := optimizer.ask():
            optimizer.tell(job, loss=task.loss(**job.params))
        results = optimizer.results
        copied = {name: winner(results, small[-1])[name] for name in params}
        scores = []
        for cell in large:
            found = answer(results, cell)
            chosen = found.params if found else copied
            scores.append([task.excess(**cell, **chosen), task.excess(**cell, **copied), found is None])
        rows.append(np.mean(scores, axis=0))
    predicted, copied, refused = np.mean(rows, axis=0)
    errors = np.std(rows, axis=0, ddof=1) / math.sqrt(len(rows))
    print(f"{len(rows)} seeds: predicted {predicted:.3f} ± {errors[0]:.3f}%, copied {copied:.3f} ± {errors[1]:.3f}%")
    print(f"The ratio is {predicted / copied:.2f}, and {refused:.0%} were refused.")
    return bool(predicted <= 0.7 * copied)


def main() -> None:
    parts = {"laws": laws, "stopped": lambda options: laws(options, stop_early=True), "flat": flat, "table": table}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=12, help="for each shape; the table gets four times as many")
    parser.add_argument("--table", type=Path)
    options = parser.parse_args()
    if "table" in options.parts and not options.table:
        parser.error("the part `table` needs --table FOLDER")
    chosen = options.parts or [name for name in parts if name != "table" or options.table]
    met = [parts[name](options) for name in chosen]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
