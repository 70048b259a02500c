"""besom and Optuna behind one ask-and-tell face, and a loop that runs either on a task."""

from __future__ import annotations

import heapq
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from search_tasks import Config, Space, Task

import besom
from besom.search.options import SearchOptions
from besom.search.protocol import History
from besom.space.cube import Cube

Tell = Callable[[Sequence[float]], None]


class Tuner(Protocol):
    def ask(self) -> tuple[Config, Tell]:
        """A configuration, and the function that takes its losses."""


class Besom:
    """`history` is a number of random trials to finish first."""

    def __init__(self, task: Task, method: str, seed: int, history: int = 0) -> None:
        self._names = [f"loss{k}" for k in range(task.objectives)]
        search = {"method": _RandomAtFirst, "options": {"method": method, "count": history}} if history else method
        self._optimizer = besom.Optimizer(besom_params(task.space), minimize=self._names, search=search, seed=seed)
        for _ in range(history):
            config, tell = self.ask()
            tell(task.evaluate(config))

    def ask(self) -> tuple[Config, Tell]:
        job = self._optimizer.ask()
        return job.params, lambda losses: self._optimizer.tell(job, **dict(zip(self._names, losses, strict=True)))


class _RandomAtFirst:
    def __init__(self, cube: Cube, method: str, count: int) -> None:
        self._later, self._count = SearchOptions(method=method).searcher(cube), count

    def propose(self, history: History, rng: np.random.Generator) -> besom.Proposal | besom.NoProposal:
        if len(history.points) < self._count:
            return besom.Proposal(rng.random((1, history.points.shape[1])))
        return self._later.propose(history, rng)


def besom_params(space: Space) -> dict[str, Any]:
    params = {}
    for name, entry in space.items():
        if "choices" in entry:
            params[name] = {"choice": entry["choices"], "ordered": entry["type"] == "ordinal"}
        else:
            dist = "log" * entry["log"] + ("int" if entry["type"] == "int" else "uniform")
            params[name] = {"min": entry["low"], "max": entry["high"], "dist": dist}
        if when := entry.get("when"):
            params[name]["when"] = f"{when['parent']} in {when['in']!r}"
    return params


class Optuna:
    """With default settings. Ordinals are indices, and its GP gets the flat space, as it cannot model conditions."""

    def __init__(self, task: Task, method: str, seed: int, history: int = 0) -> None:
        import optuna

        from besom.integrations.optuna import BesomSampler

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space, self._flat = task.space, method == "gp"
        directions, samplers = ["minimize"] * task.objectives, optuna.samplers
        self._study = optuna.create_study(directions=directions, sampler=samplers.RandomSampler(seed))
        for _ in range(history):
            config, tell = self.ask()
            tell(task.evaluate(config))
        sampler = {"gp": samplers.GPSampler, "tpe": samplers.TPESampler, "besom": BesomSampler}[method]
        self._study.sampler = sampler(seed=seed)

    def ask(self) -> tuple[Config, Tell]:
        trial = self._study.ask()
        config = optuna_config(trial, self._space, self._flat)
        # Optuna learns nothing from NaN, and does learn from infinity.
        return config, lambda losses: self._study.tell(trial, [math.inf if math.isnan(x) else x for x in losses])


def optuna_config(trial: Any, space: Space, flat: bool) -> Config:
    """With `flat`, conditional parameters are suggested whatever their condition."""
    config = {}
    for name, entry in space.items():
        if flat or "when" not in entry or config.get(entry["when"]["parent"]) in entry["when"]["in"]:
            config[name] = _suggest(trial, name, entry)
    return config


def _suggest(trial: Any, name: str, entry: dict[str, Any]) -> Any:
    if entry["type"] == "categorical":
        return trial.suggest_categorical(name, entry["choices"])
    if entry["type"] == "ordinal":
        return entry["choices"][trial.suggest_int(name, 0, len(entry["choices"]) - 1)]
    return getattr(trial, f"suggest_{entry['type']}")(name, entry["low"], entry["high"], log=entry["log"])


class Run(NamedTuple):
    losses: np.ndarray  # (trials, objectives), without noise, in the order they finished
    seen: np.ndarray  # the same as the tuner was told them
    seconds: float  # of CPU in the tuner, for each trial


def run(tuner: Tuner, task: Task, trials: int, seed: int, workers: int = 1) -> Run:
    """Trials take log-normal times on a simulated clock, so with several workers they finish out of order."""
    rng = np.random.default_rng(seed)
    running: list[tuple[float, int, tuple[float, ...], Tell]] = []
    losses, seen, now, seconds = [], [], 0.0, 0.0
    while len(losses) < trials:
        began = time.process_time()
        if len(running) < workers and (started := len(losses) + len(running)) < trials:
            config, tell = tuner.ask()
            seconds += time.process_time() - began
            heapq.heappush(running, (now + rng.lognormal(0, 0.5), started, task.evaluate(config), tell))
        else:
            now, _, result, tell = heapq.heappop(running)
            losses.append(result)
            seen.append([float(loss + task.noise * rng.standard_normal()) for loss in result])
            tell(seen[-1])
            seconds += time.process_time() - began
    return Run(np.array(losses), np.array(seen), seconds / trials)


def run_cells(task: Task, samples: int, seed: int, together: bool) -> np.ndarray:
    """The best loss after each of a cell's trials, as a mean over cells. The seed picks their parameter."""
    params, rng = besom_params(task.space), np.random.default_rng(seed)
    numerous = (name for name, entry in task.space.items() if len(entry.get("choices", "...")) >= 3)
    name = str(rng.choice([name for name in numerous if "when" not in task.space[name]]))
    values = _three_values(task.space[name])
    losses: dict[Any, list[float]] = {value: [] for value in values}
    for cells in [values] if together else [[value] for value in values]:
        optimizer = besom.Optimizer(params | {name: cells}, minimize="loss", samples=samples, seed=seed)
        while job := optimizer.ask():
            (loss,) = task.evaluate(job.params)
            losses[job.params[name]].append(loss)
            optimizer.tell(job, loss=loss)
    return np.minimum.accumulate(list(losses.values()), axis=1).mean(axis=0)


def _three_values(entry: dict[str, Any]) -> list[Any]:
    if choices := entry.get("choices"):
        return [choices[0], choices[len(choices) // 2], choices[-1]]
    values = (np.geomspace if entry["log"] else np.linspace)(entry["low"], entry["high"], 7)[1::2]
    return (values.round().astype(int) if entry["type"] == "int" else values).tolist()
