"""Regret under the conditions of real work: earlier results, a budget of seconds, and a bound. Prints Markdown tables.

    python benchmarks/search_scenarios.py --tasks DIR [--only earlier timed] [--seeds 10]

DIR holds `tasks.py`, `scenarios.py` and `scenario-peers.json`. Every third task is held out of tuning.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import json
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from search_quality import Figure, hypervolume, table
from search_tuners import besom_params, optuna_config
from threadpoolctl import threadpool_limits

import besom

MOST_TIMED_TRIALS = 150
PARETO_TRAININGS = 10


class Search(NamedTuple):
    losses: list[float]
    seconds: list[float]
    cpu: float  # in the tuner, for each suggestion
    results: Any = None


def search(task: Any, seed: int, trials: int, sign: int = 1, **keys: Any) -> Search:
    """With a `sign` of -1 it searches for the worst, and records that as the best."""
    losses = []
    costs = []
    evaluating = 0.0
    began = time.process_time()
    optimizer = besom.Optimizer(besom_params(task.space), minimize="loss", seed=seed, **keys)
    while len(losses) < trials and (job := optimizer.ask()):
        before = time.process_time()
        loss, seconds = task.evaluate(job.params)
        evaluating += time.process_time() - before
        optimizer.tell(job, loss=sign * loss, seconds=seconds)
        losses.append(loss)
        costs.append(seconds)
    return Search(losses, costs, (time.process_time() - began - evaluating) / len(losses), optimizer.results)


def optuna_cpu(task: Any, trials: int, limit: float | None = None, budget: float = np.inf) -> float:
    """The CPU that Optuna's GP takes for each suggestion."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    constraints = None if limit is None else lambda trial: [trial.user_attrs["seconds"] - limit]
    study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=0, constraints_func=constraints))
    began = time.process_time()
    while len(study.trials) < trials and budget > 0:
        trial = study.ask()
        loss, seconds = task.evaluate(optuna_config(trial, task.space, flat=True))
        trial.set_user_attr("seconds", seconds)
        study.tell(trial, loss)
        budget -= seconds
    return (time.process_time() - began) / len(study.trials)


class Scenarios:
    def __init__(self, folder: Path, seeds: range) -> None:
        sys.path.insert(0, str(folder))
        self.tasks = importlib.import_module("tasks").load()
        definition = importlib.util.spec_from_file_location("task_scenarios", folder / "scenarios.py")
        self.rules = importlib.util.module_from_spec(definition)
        definition.loader.exec_module(self.rules)
        self._peers = json.loads((folder / "scenario-peers.json").read_text())
        self._seeds = seeds

    def source(self, task: Any, seed: int, sign: int) -> Any:
        relative = self.rules.relative(task, self.tasks, seed)
        return search(relative, 1000 + seed, self.rules.EARLIER_TRIALS, sign).results

    def warm_regret(self, task: Any, seed: int, **keys: Any) -> list[float]:
        losses = search(task, seed, self.rules.WARM_MARKS[-1], **keys).losses
        return [task.regret(min(losses[:mark])) for mark in self.rules.WARM_MARKS]

    def timed_search(self, task: Any, seed: int) -> Search:
        return search(task, seed, MOST_TIMED_TRIALS, cost="seconds", budget={"cost": self.rules.time_budget(task)})

    def bounded_search(self, task: Any, seed: int) -> Search:
        return search(task, seed, self.rules.CONSTRAINED_MARKS[-1], require=f"seconds <= {self.rules.limit(task)!r}")

    def earlier(self) -> None:
        tasks = [task for task in self.tasks if self.rules.relative(task, self.tasks, 0)]
        cold = self._measure(self.warm_regret, tasks)
        rows = [["none", part, *figures] for part, figures in cold.items()]
        for name, sign in (("related", 1), ("misleading", -1)):

            def regret(task: Any, seed: int, sign: int = sign) -> list[float]:
                return self.warm_regret(task, seed, learn_from=self.source(task, seed, sign))

            for part, figures in self._measure(regret, tasks).items():
                rows.append(
                    [name, part, *(f"{a} ({a.mean / b.mean:.2f})" for a, b in zip(figures, cold[part], strict=True))]
                )
        table("Regret, and its ratio to a cold start's", ["earlier sweep", "tasks", *self.rules.WARM_MARKS], rows)

    def timed(self) -> None:
        def outcome(task: Any, seed: int) -> list[float]:
            found = self.timed_search(task, seed)
            share = sum(found.seconds) / self.rules.time_budget(task)
            return [self.rules.timed_regret(task, found.losses, found.seconds), share, share > 1]

        rows = [[f"besom, {part}", *figures] for part, figures in self._measure(outcome, self.tasks).items()]
        rows += [[*row, "", ""] for row in self._peer_rows("timed")]
        table(
            "Within a budget of seconds",
            ["tuner", "regret", "share of the budget spent", "share of searches over it"],
            rows,
        )

    def bounded(self) -> None:
        def regret(task: Any, seed: int) -> list[float]:
            found = self.bounded_search(task, seed)
            return self.rules.constrained_regret(task, found.losses, found.seconds)

        rows = [[f"besom, {part}", *figures] for part, figures in self._measure(regret, self.tasks).items()]
        table("Regret under a bound", ["tuner", *self.rules.CONSTRAINED_MARKS], rows + self._peer_rows("constrained"))

    def pareto(self) -> None:
        """The loss against the seconds of a full training, with `PARETO_TRAININGS` trainings' worth of steps."""
        tasks = [task for task in self.tasks if task.max_fidelity > 1]
        rows = []
        for method in (None, "asha", "auto"):
            figures = self._measure(partial(self._front_volume, method=method), tasks)
            rows.append([method or "none", *figures["all"], *figures["held out"]])
        table("Hypervolume of two objectives; higher is better", ["schedule", "all tasks", "held out"], rows)

    def _front_volume(self, task: Any, seed: int, method: str | None) -> list[float]:
        """The share of the box from no regret and no time to those of the median configuration."""
        end = task.max_fidelity
        keys = {"samples": PARETO_TRAININGS}
        if method:
            keys = {"schedule": {"method": method, "max_step": end}, "budget": {"steps": PARETO_TRAININGS * end}}
        optimizer = besom.Optimizer(besom_params(task.space), minimize=["regret", "time"], seed=seed, **keys)
        usual_seconds = self.rules.time_budget(task) / self.rules.TIMED_TRAININGS
        while job := optimizer.ask():
            loss, seconds = task.evaluate(job.params, job.until or end)
            optimizer.tell(job, regret=task.regret(loss), time=seconds * end / (job.until or end) / usual_seconds)
        return [hypervolume(np.array([list(each.score.values()) for each in optimizer.results.winners]))]

    def cpu(self) -> None:
        """On two tasks, with one seed: Optuna's GP is slow. Earlier results would slow it more."""
        rules = self.rules
        sample = [self.tasks[0], self.tasks[len(self.tasks) // 2]]
        optuna_cpu(sample[0], 12)  # imports are not counted
        self.bounded_search(sample[0], 0)
        warm = rules.WARM_MARKS[-1]
        pairs = {
            "earlier results": lambda task: (
                search(task, 0, warm, learn_from=self.source(task, 0, 1)).cpu,
                optuna_cpu(task, warm),
            ),
            "budget": lambda task: (
                self.timed_search(task, 0).cpu,
                optuna_cpu(task, MOST_TIMED_TRIALS, budget=rules.time_budget(task)),
            ),
            "bound": lambda task: (
                self.bounded_search(task, 0).cpu,
                optuna_cpu(task, rules.CONSTRAINED_MARKS[-1], rules.limit(task)),
            ),
        }
        rows = []
        for name, pair in pairs.items():
            ours, theirs = np.mean([pair(task) for task in sample], axis=0)
            rows.append([name, f"{1000 * ours:.1f}", f"{1000 * theirs:.1f}", f"{ours / theirs:.3f}"])
        table("CPU for each ask and tell, in ms", ["scenario", "besom", "Optuna GP", "ratio"], rows)

    def _measure(self, outcome: Callable[[Any, int], list[float]], tasks: list[Any]) -> dict[str, list[Figure]]:
        """The standard error is that of the seeds, with the tasks taken as given."""
        values = {task: np.array([outcome(task, seed) for seed in self._seeds], float) for task in tasks}
        parts = {"all": tasks, "held out": [task for task in self.tasks[2::3] if task in values]}
        figures = {}
        for part, members in parts.items():
            chosen = np.array([values[task] for task in members])
            errors = np.sqrt(chosen.var(axis=1, ddof=1).sum(axis=0) / len(self._seeds)) / len(members)
            figures[part] = list(map(Figure, chosen.mean(axis=(0, 1)), errors))
        return figures

    def _peer_rows(self, scenario: str) -> list[list[Any]]:
        return [[name, *map(Figure, each["regret"], each["se"])] for name, each in self._peers[scenario].items()]


def main() -> None:
    parts = ["earlier", "timed", "bounded", "pareto", "cpu"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", type=Path, metavar="DIR", required=True)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # Optuna's GP is experimental
    scenarios = Scenarios(options.tasks, range(options.seeds))
    with threadpool_limits(1):
        for part in options.only:
            getattr(scenarios, part)()


if __name__ == "__main__":
    main()
