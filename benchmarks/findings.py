"""Whether besom's findings are true, on problems whose truth is known; and the size and cost of the page.

    python benchmarks/findings.py [confirm] [importance] [page] [large]

Exits with 1 if coverage is outside 93 to 97%, importance is less accurate than Optuna's, or the page is over 15 MB.
"""

import io
import math
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from whole_commands import timed

import besom
from besom.driver.run import Finished, conclude
from besom.engine.controller import RunOutcome
from besom.state import events
from besom.state.attempts import Objective
from besom.state.sweep_state import SweepState
from besom.store.folder import SweepFolder

CANDIDATES, SIMULATIONS, SEEDS, TRIALS = 12, 2000, 10, 100


def simulate(seed: int) -> Counter[str]:
    """Twelve configurations whose true losses differ by as much as the noise of one trial."""
    rng = random.Random(seed)
    truth = [rng.gauss(0, 1) for _ in range(CANDIDATES)]

    def winner(**keys: object):
        params = {"x": besom.choice(range(CANDIDATES))}
        optimizer = besom.Optimizer(params, minimize="loss", search="random", samples=CANDIDATES, seed=seed, **keys)
        while job := optimizer.ask():
            optimizer.tell(job, loss=truth[job.params["x"]] + rng.gauss(0, 1))
        return optimizer.results.best

    found: Counter[str] = Counter()
    for name, keys in {"best single trial": {}, "reps = 2": {"reps": 2}, "confirm": {"confirm": True}}.items():
        best = winner(**keys)
        true = truth[best.params["x"]]
        found[f"{name}/picked"] += true == min(truth)
        found[f"{name}/bias"] += best.score - true
        found[f"{name}/covered"] += bool(best.interval) and best.interval[0] <= true <= best.interval[1]
    return found


def confirm() -> bool:
    totals: Counter[str] = Counter()
    for seed in range(SIMULATIONS):
        totals.update(simulate(seed))
    print("| winner by | truly best | bias of its score | 95% interval covers |")
    for name in ("best single trial", "reps = 2", "confirm"):
        picked, bias, covered = (totals[f"{name}/{key}"] / SIMULATIONS for key in ("picked", "bias", "covered"))
        print(f"| {name} | {picked:.0%} | {bias:+.2f} | {f'{covered:.1%}' if covered else 'no interval'} |")
    return 0.93 <= totals["confirm/covered"] / SIMULATIONS <= 0.97


def ishigami(x: np.ndarray) -> float:
    a, b, c = math.pi * (2 * x - 1)
    return math.sin(a) * (1 + 0.1 * c**4) + 7 * math.sin(b) ** 2


_G = np.array([0, 1, 4.5, 9, 99, 99])
_G_PARTS = 1 / (3 * (1 + _G) ** 2)
_WEIGHTS = np.array([4.0, 2, 1, 0.5, 0, 0, 0, 0])
# Each with the variance that a parameter explains alone, and in all.
FUNCTIONS = {
    "Ishigami": (ishigami, [0.3139, 0.4424, 0], [0.5576, 0.4424, 0.2437]),
    "Sobol's g": (
        lambda x: float(np.prod((abs(4 * x - 2) + _G) / (1 + _G))),
        _G_PARTS,
        _G_PARTS * np.prod(1 + _G_PARTS) / (1 + _G_PARTS),
    ),
    "bowl, 4 of 8 matter": (lambda x: float(_WEIGHTS @ (x - 0.3) ** 2), _WEIGHTS**2, _WEIGHTS**2),
    "product": (lambda x: float((x[0] - 0.5) * (x[1] - 0.5) * 4 + x[2]), [0, 0, 1 / 12], [1 / 9, 1 / 9, 1 / 12]),
}


def importances(function, size: int, search: str, seed: int) -> list[list[float]]:
    """besom's `alone` and `shares`, and Optuna's default, from the same trials."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    names, study = [f"x{index}" for index in range(size)], optuna.create_study()
    optimizer = besom.Optimizer(
        dict.fromkeys(names, besom.uniform(0, 1)), minimize="y", search=search, samples=TRIALS, seed=seed
    )
    laws = dict.fromkeys(names, optuna.distributions.FloatDistribution(0, 1))
    while job := optimizer.ask():
        optimizer.tell(job, y=(value := function(np.array([job.params[name] for name in names]))))
        study.add_trial(optuna.trial.create_trial(params=job.params, distributions=laws, value=value))
    ours, even = optimizer.results.findings.importance, dict.fromkeys(names, 1.0)  # no answer counts as "all alike"
    answers = (
        ours.alone if ours else even,
        ours.shares if ours else even,
        optuna.importance.get_param_importances(study),
    )
    return [[answer[name] for name in names] for answer in answers]


def importance() -> bool:
    def error(found: list[float], truth: list[float]) -> float:
        return float(np.abs(np.divide(found, sum(found) or 1) - np.divide(truth, sum(truth))).sum() / 2)

    print("| function | search | first order: besom | Optuna | total: besom | Optuna |")
    ahead = True
    for name, (function, first, total) in FUNCTIONS.items():
        for search in ("random", "tpe"):
            runs = [importances(function, len(first), search, seed) for seed in range(SEEDS)]
            errors = np.mean(
                [[error(a, first), error(o, first), error(s, total), error(o, total)] for a, s, o in runs], 0
            )
            print(f"| {name} | {search} | " + " | ".join(f"{each:.3f}" for each in errors) + " |", flush=True)
            ahead &= errors[0] <= errors[1] and errors[2] <= errors[3]
    return ahead


LARGE = """
function = "train.py:train"
minimize = "loss"
search = "random"
samples = 5000
reuse_workers = true
[params]
width = [64, 128]
lr = { min = 1e-4, max = 1.0, dist = "loguniform" }
decay = { min = 0.0, max = 0.5 }
layers = { min = 1, max = 12 }
norm = { choice = ["pre", "post"] }
"""
TRAIN = """
import math, besom
def train(config):
    floor = abs(math.log10(config["lr"]) + 2) + config["decay"] + 1 / config["layers"]
    for step in range(1, 101):
        print("step", step, "of 100: a line of log that is about as long as real ones are")
        besom.report(step=step, loss=floor + 3 / step, accuracy=1 - 1 / step)
"""


def page() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sweep.toml").write_text(LARGE)
        Path(folder, "train.py").write_text(TRAIN)
        timed(["-m", "besom", "run", "sweep.toml"], folder)
        began = time.perf_counter()
        besom.load(Path(folder, "sweep.toml"))
        reading, building = time.perf_counter() - began, timed(["-m", "besom", "report", "sweep.toml"], folder)
        size = Path(folder, "sweeps/sweep/report.html").stat().st_size / 1e6
    print(f"10,000 trials of 100 reports: {size:.1f} MB, in {building:.1f} s, {building / reading:.1f} × `load`")
    return size < 15


def finished_search(trials: int, parameters: int) -> SweepState:
    """A random search whose trials have each returned one number."""
    rng, state, names = random.Random(0), SweepState(), [f"x{index}" for index in range(parameters)]
    ranges = dict.fromkeys(names, events.Range(0.0, 1.0))
    state.apply(
        events.Defined(0.0, events.Definition("large", objectives=[Objective("loss")], varying=names, ranges=ranges))
    )
    for number in range(trials):
        trial, params = f"{number:08x}", {name: rng.random() for name in names}
        state.apply(events.Configured(number, {}, params, params))
        state.apply(events.TrialAdded(trial, number, 0, 0, trial))
        state.apply(events.Launched(trial, number))
        state.apply(events.Reported(trial, number, None, {"loss": sum((x - 0.3) ** 2 for x in params.values())}))
        state.apply(events.Ended(trial, number + 1, "finished", "done"))
    return state


def conclusion(trials: int, parameters: int) -> tuple[float, float]:
    """The CPU seconds of a run's end, with its imports, and the megabytes of its page."""
    state = finished_search(trials, parameters)
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        began = time.process_time()
        conclude(Finished(state, SweepFolder(folder), RunOutcome()))
        return time.process_time() - began, Path(folder, "report.html").stat().st_size / 1e6


def large() -> bool:
    print("| trials | parameters | CPU seconds | page, MB |\n| --- | --- | --- | --- |")
    sizes = []
    for trials, parameters in [(10, 1), (10_000, 1), (100_000, 1), (1_000_000, 1), (10_000, 5), (100_000, 5)]:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            seconds, size = fresh.apply(conclusion, (trials, parameters))
        print(f"| {trials:,} | {parameters} | {seconds:.2f} | {size:.1f} |")
        sizes.append(size)
    return max(sizes) < 15


if __name__ == "__main__":
    parts = {"confirm": confirm, "importance": importance, "page": page, "large": large}
    met = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(not all(met))
