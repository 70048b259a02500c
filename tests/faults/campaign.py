"""Strike real sweeps with seeded faults, repeat the command, and check that every promise held.

    python tests/faults/campaign.py [FAULT ...] [--rounds 10] [--seed 0] [--quick]

Prints how many faults of each kind landed, and exits with 1 if any broke a promise. docs/reliability.md has the method.
"""

import argparse
import os
import random
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count
from multiprocessing import get_context
from pathlib import Path

# Controllers are forked from here, which is unsafe once BLAS has threads.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
sys.path[0] = str(Path(__file__).parent.parent)

from faults import commands, strikes
from faults.cases import SWEEPS, Broken, Case, preload
from faults.checks import recover_and_check

# Each strikes at its first, second, ... chance: up to this many, or else until the sweep ends first.
NUMBERED = {"journal_write": None, "checkpoint_save": 24, "checkpoint_removal": 8}
AT_RANDOM = [
    *("kill_controller", "kill_fork_server", "kill_supervisor", "kill_trial", "kill_everything", "power_cut"),
    *("torn_report", "doubled_report", "late_report", "two_runs", "frozen_controller", "skewed_clocks"),
    *("moved_folder", "copied_folder", "read_only_folder"),
]
COMMANDS = ["killed_add", "killed_cancel", "killed_update", "killed_clean", "killed_rerun"]
MOUNTING = ["full_disk", "read_only_disk"]
FAULTS = [*NUMBERED, *AT_RANDOM, *MOUNTING, "flood", *COMMANDS]
SLOW_IMPORTS = ["search.bayes", "schedule.auto"]
_ISOLATED = "FAULT_CAMPAIGN_ISOLATED"


def strike(fault, sweep, number, options):
    """Returns whether the fault landed, and how it broke a promise if it did."""
    name = f"{fault}-{sweep}-{number}-seed-{options.seed}"
    root = Path(tempfile.mkdtemp(prefix=f"{name}-")).resolve()
    arguments = [number] if fault in NUMBERED else [400 if options.quick else 3000] if fault == "flood" else []
    with ExitStack() as stack:
        case = Case(root, sweep, name, stack)
        try:
            landed = getattr(commands if fault in COMMANDS else strikes, fault)(case, *arguments)
            recover_and_check(case)
        except Exception as error:
            case.signal_all(signal.SIGKILL)
            if os.path.ismount(case.disk):
                shutil.copytree(case.disk, root / "disk-as-it-was")
            return True, f"{root} ({case.target}): {error if isinstance(error, Broken) else traceback.format_exc()}"
    shutil.rmtree(root)
    return landed, None


def series(fault, sweep, options):
    if options.quick:
        numbers = [random.Random(f"{fault} {sweep} {options.seed}").randint(1, NUMBERED.get(fault) or 12)]
    elif fault in NUMBERED:
        numbers = range(1, NUMBERED[fault] + 1) if NUMBERED[fault] else count(1)
    else:
        numbers = range(1 if fault == "flood" else options.rounds)
    results = []
    for number in numbers:
        results.append(strike(fault, sweep, number, options))
        if complaint := results[-1][1]:
            print(f"BROKEN {complaint}", flush=True)
        if fault in NUMBERED and not results[-1][0]:
            break
    return results


def pairs(faults, options):
    """A quick campaign gives each fault one of the sweeps, in turn."""
    for fault in faults:
        sweeps = [
            sweep for sweep in SWEEPS if sweep != "brief" or not fault.startswith(("checkpoint", "flood", "killed"))
        ]
        if fault == "killed_rerun":  # a line of clones is no one training
            sweeps.remove("pbt")
        if options.quick:
            sweeps = [sweeps[(FAULTS.index(fault) + options.seed) % len(sweeps)]]
        yield from ((fault, sweep) for sweep in sweeps)


def isolate():
    """As root: keep mounts from the rest of the machine, and obey file permissions as any user must."""
    if strikes.can_mount() and not os.environ.get(_ISOLATED):
        os.environ[_ISOLATED] = "1"
        prefix = ["unshare", "--mount"] if set(MOUNTING) & set(sys.argv) or not set(FAULTS) & set(sys.argv) else []
        os.execvp((command := [*prefix, "setpriv", "--bounding-set=-dac_override", *sys.orig_argv])[0], command)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("faults", nargs="*", metavar="FAULT", help=f"any of {', '.join(FAULTS)}; by default all")
    parser.add_argument("--rounds", type=int, default=10, help="of each random fault on each sweep")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="sweeps at once")
    parser.add_argument("--quick", action="store_true", help="one of each fault")
    options = parser.parse_args()
    faults = options.faults or FAULTS
    if unknown := set(faults) - set(FAULTS):
        parser.error(f"no fault is called {unknown.pop()}")
    if set(faults) & set(MOUNTING) and not strikes.can_mount():
        parser.error(f"{' and '.join(MOUNTING)} mount file systems, which needs root on Linux; name the other faults")
    isolate()
    preload(*SLOW_IMPORTS)
    landed, broken, planned = Counter(), 0, list(pairs(faults, options))
    with ProcessPoolExecutor(options.jobs, get_context("fork")) as pool:
        outcomes = pool.map(partial(series, options=options), *zip(*planned, strict=True))
        for pair, results in zip(planned, outcomes, strict=True):
            landed[pair] += sum(hit for hit, _ in results)
            broken += sum(complaint is not None for _, complaint in results)
    print(f"{'':20}", *(f"{sweep:>6}" for sweep in SWEEPS), f"{'all':>6}")
    for fault in faults:
        row = [landed[fault, sweep] for sweep in SWEEPS]
        print(f"{fault:20}", *(f"{each:6}" for each in (*row, sum(row))))
    print(f"{landed.total()} faults landed, and {broken} broke a promise")
    sys.exit(broken > 0)


if __name__ == "__main__":
    main()
