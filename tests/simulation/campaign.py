"""Simulate seeds in turn, and count the faults and the violations. `make simulate` runs this."""

import argparse
import gc
import importlib
import pkgutil
import sys
import time
from collections import Counter
from itertools import count

import besom
from simulation.user import simulate

_LAZY_PACKAGES = (
    "analysis",
    "driver.earlier",
    "engine",
    "schedule",
    "search",
    "space",
    "state",
    "store",
    "store.snapshot",
)
_SEEDS_A_COLLECTION = 100


def import_everything():
    """A module that was imported during a simulation might keep one of its stand-ins."""
    for package in _LAZY_PACKAGES:
        for module in pkgutil.iter_modules([f"{besom.__path__[0]}/{package.replace('.', '/')}"]):
            importlib.import_module(f"besom.{package}.{module.name}")


def _parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, help="stop after so many seeds")
    parser.add_argument("--faults", type=int, default=100_000, help="stop once so many faults have landed")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print all that happens under one seed")
    return parser.parse_args()


def main():
    arguments = _parse_arguments()
    import_everything()
    if arguments.replay is not None:
        world, violation = simulate(arguments.replay, is_traced=True)
        print(f"digest {world.faults.digest:08x}: {violation or 'no violation'}")
        return bool(violation)
    landed = Counter()
    totals = Counter()
    for seed in count(arguments.first):
        world, violation = simulate(seed)
        landed += world.faults.landed
        totals.update(seeds=1, runs=len(world.runs), attempts=len(world.record.all_attempts()))
        totals["snapshots"] += world.snapshots_compared
        if violation:
            totals["violations"] += 1
            print(f"seed {seed}: {violation}", flush=True)
        if seed % _SEEDS_A_COLLECTION == 0:
            gc.collect()  # besom moves young objects to the oldest generation, where they would pile up
        if totals["seeds"] == arguments.seeds or landed.total() >= arguments.faults:
            break
    for kind, number in landed.most_common():
        print(f"{number:9,} {kind}")
    print(f"{totals['snapshots']:,} states were read from a snapshot, and compared with the journal's")
    print(
        f"{landed.total():,} faults in {totals['seeds']:,} seeds, {totals['runs']:,} runs and {totals['attempts']:,} "
        f"attempts: {totals['violations']} violations, in {time.process_time():.0f} s of CPU"
    )
    return bool(totals["violations"])


if __name__ == "__main__":
    sys.exit(main())
