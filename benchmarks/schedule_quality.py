"""Regret of each schedule after 5, 10 and 20 trainings' worth of steps, on tasks with learning curves.

    python benchmarks/schedule_quality.py --tasks DIR [--methods auto asha] [--no-budget] [--workers 4]

DIR holds `tasks.py` and `peers.json`. Each step costs 1, and only a training that reaches the last step is a result.
Searches go through besom.Optimizer. With --workers or --no-checkpoints they are whole sweeps on a virtual clock.
"""

from __future__ import annotations

import argparse
import importlib
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from search_tuners import besom_params
from threadpoolctl import threadpool_limits

import besom
from besom.common.trees import flatten
from besom.state.events import Reported

MARKS = [5, 10, 20]  # in trainings' worth of steps
NO_RESULT = 1.0  # the regret of the median configuration

Results = Iterator[tuple[float, float]]  # of each full training: the steps spent by then, and its loss


def sweep_keys(task: Any, method: str, seed: int, options: argparse.Namespace) -> dict[str, Any]:
    """A method is a schedule's name or "none", with ":stop" for ASHA that stops and "+tpe" to name a searcher."""
    method, _, search = method.partition("+")
    name, _, variant = method.partition(":")
    keys = {"params": besom_params(task.space), "minimize": "loss", "seed": seed, "search": search or "auto"}
    if name == "none":
        return keys | {"samples": options.trainings}
    keys["schedule"] = {"method": name, "max_step": task.max_fidelity} | ({"promote": False} if variant else {})
    return keys if options.no_budget else keys | {"budget": {"steps": options.trainings * task.max_fidelity}}


def ask_and_tell(task: Any, keys: dict[str, Any], options: argparse.Namespace) -> Results:
    optimizer, end, spent = besom.Optimizer(**keys), task.max_fidelity, 0
    while spent < options.trainings * end and (job := optimizer.ask()):
        until = job.until or end
        for step in range(job.start + 1 if options.every_step and job.until else until, until + 1):
            loss = task.evaluate(job.params, step)[0]
            optimizer.tell(job, step=step, loss=loss)
        spent += until - job.start
        if until == end:
            yield spent, loss


def whole_sweep(task: Any, keys: dict[str, Any], options: argparse.Namespace) -> Results:
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
    from schedule.simulation import Training, simulate

    def loss(job: Any, step: int) -> float:
        return task.evaluate(flatten(job.params), step)[0]

    training = Training(loss, saves=not options.no_checkpoints, last=task.max_fidelity)
    for spent, report in enumerate(simulate(training, options.workers, **keys).of(Reported), 1):
        if report.step == task.max_fidelity:
            yield spent, report.metrics["loss"]


def regrets(task: Any, method: str, seed: int, options: argparse.Namespace) -> np.ndarray:
    """The regret of the best full training after each training's worth of steps."""
    search = whole_sweep if options.workers > 1 or options.no_checkpoints else ask_and_tell
    best = np.full(options.trainings, np.inf)
    for spent, loss in search(task, sweep_keys(task, method, seed, options), options):
        later = best[(spent - 1) // task.max_fidelity :]
        np.minimum(later, task.regret(loss), out=later)
    return np.where(np.isinf(best), NO_RESULT, best)


def summary(table: np.ndarray) -> str:
    """Of (tasks, seeds, trainings). The standard error is that of the seeds, with the tasks taken as given."""
    at = table[:, :, [mark - 1 for mark in MARKS if mark <= table.shape[2]]]
    errors = np.sqrt((at.var(axis=1, ddof=1) / at.shape[1]).sum(axis=0)) / len(at)
    return " | ".join(f"{mean:.3f} ± {error:.3f}" for mean, error in zip(at.mean(axis=(0, 1)), errors, strict=True))


def peers(folder: Path, names: list[str]) -> dict[str, np.ndarray]:
    """The mean curves of the peers that ran on all these tasks, those that never stop a trial included."""
    found = {}
    for mode in json.loads((folder / "peers.json").read_text()).values():
        if isinstance(mode, dict) and all(name in mode.get("tasks", ()) for name in names):
            for peer in sorted(set.intersection(*(set(mode["tasks"][name]) for name in names))):
                found[peer] = np.mean([mode["tasks"][name][peer]["regret"][: MARKS[-1]] for name in names], axis=0)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", default=["auto"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--trainings", type=int, default=MARKS[-1], choices=MARKS, help="the budget")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--no-checkpoints", action="store_true", help="trials can be stopped, but not paused")
    parser.add_argument("--no-budget", action="store_true", help="do not tell the optimizer when the steps run out")
    parser.add_argument("--every-step", action="store_true", help="tell each step's loss, not only that at job.until")
    options = parser.parse_args()
    sys.path.insert(0, str(options.tasks))
    tasks = [task for task in importlib.import_module("tasks").load() if task.max_fidelity > 1]
    parts = {"all": list(range(len(tasks))), "not used in tuning": list(range(2, len(tasks), 3))}
    for index, task in enumerate(tasks):
        parts.setdefault(task.family, []).append(index)
    print("| method | tasks | " + " | ".join(map(str, MARKS)) + " |")
    for part, rows in parts.items():
        curves = peers(options.tasks, [tasks[row].name for row in rows])
        leaders = [min((curve[mark - 1], peer) for peer, curve in curves.items()) for mark in MARKS]
        print(f"| best peer | {part} | " + " | ".join(f"{regret:.3f} ({peer})" for regret, peer in leaders) + " |")
    for peer, curve in peers(options.tasks, [task.name for task in tasks]).items():
        print(f"| {peer} | all | " + " | ".join(f"{curve[mark - 1]:.3f}" for mark in MARKS) + " |")
    for method in options.methods:
        began, seeds = time.process_time(), range(options.seeds)
        table = np.array([[regrets(task, method, seed, options) for seed in seeds] for task in tasks])
        for part, rows in parts.items():
            print(f"| {method} | {part} | {summary(table[rows])} |")
        print(f"{method}: {(time.process_time() - began) / table[..., 0].size:.2f} s of CPU a search", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
