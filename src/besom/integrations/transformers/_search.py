"""`hyperparameter_search`, as a sweep."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from transformers import Trainer
from transformers.trainer_utils import BestRun, default_compute_objective

from besom.api.keys import SweepKeys
from besom.api.results import Results
from besom.api.sweep import Sweep
from besom.common.errors import BesomError, InputError, brief
from besom.integrations.transformers import _ray_tune
from besom.integrations.transformers._search_identity import trainer_digest
from besom.integrations.transformers._search_space import SearchSpace, read_space
from besom.integrations.transformers._search_trial import OBJECTIVE, TrainerTrial, objective_names
from besom.integrations.transformers._training import check_trainer, steps_per_epoch_of
from besom.terminal.text import say

_OF_THE_RUN = ("dir", "on", "workers", "retry_failed", "keep_results")
_PRUNERS = {"MedianPruner": "median", "SuccessiveHalvingPruner": "asha", "HyperbandPruner": "asha", "NopPruner": None}
_DEFAULT_SPACE = {  # the Trainer's own
    "learning_rate": {"min": 1e-6, "max": 1e-4, "dist": "loguniform"},
    "num_train_epochs": {"min": 1, "max": 5},
    "seed": {"min": 1, "max": 40},
    "per_device_train_batch_size": {"choice": [4, 8, 16, 32, 64], "ordered": True},
}


def hyperparameter_search(
    trainer: Trainer,
    hp_space: Callable[[Any], Any] | None = None,
    compute_objective: Callable[[dict[str, float]], Any] | None = None,
    n_trials: int = 20,
    direction: str | list[str] = "minimize",
    backend: str | None = None,
    hp_name: Callable[[Any], str] | None = None,
    **kwargs: Any,
) -> BestRun | list[BestRun]:
    """Do what `trainer.hyperparameter_search` does, as a sweep. Calling it again runs only the trials that are missing.

    Args:
        trainer: A Trainer that has a `model_init` and an `eval_dataset`. It is not changed.
        hp_space: Takes an Optuna trial and returns the suggested values, or returns Ray Tune's distributions.
            By default it is the Trainer's own space.
        compute_objective: Turns an evaluation's metrics into the objective, or into a list of them. By default it
            is the sum of the metrics or, if there are none, the loss.
        n_trials: The number of configurations to try, over all calls.
        direction: "minimize" or "maximize", or a list of them.
        backend: "optuna" or "ray", for the form of `hp_space`. By default that is detected. Neither runs the search.
        hp_name: It is ignored; pass the key `trial_name` instead.
        **kwargs: Any keys of a `Sweep`; `dir`, `on`, `workers`, `retry_failed` and `keep_results` as for `Sweep.run`;
            Ray Tune's `scheduler` and `resources_per_trial`; Optuna's `pruner`, `timeout` and `n_jobs`.

    Returns:
        The best run or, with several directions, those of the Pareto front. Its `run_summary` is the sweep's `Results`.

    Raises:
        InputError: The search cannot run as it is written.
        BesomError: No trial succeeded.

    Example:
        ```python
        best = hyperparameter_search(trainer, hp_space=hp_space, n_trials=20, direction="maximize")
        print(best.hyperparameters)
        ```
    """
    directions = [direction] if isinstance(direction, str) else list(direction)
    _check(trainer, directions)
    if compute_objective is None and trainer.compute_metrics and directions == ["minimize"]:
        say("warning: the sum of the metrics is minimized, as by the Trainer; pass compute_objective or direction")
    compute_objective = compute_objective or default_compute_objective
    scheduler = kwargs.get("scheduler")
    space = read_space(trainer, hp_space, backend, scheduler) if hp_space else SearchSpace(_DEFAULT_SPACE)
    evals_per_epoch = _evals_per_epoch(trainer)
    function = TrainerTrial(trainer, hp_space if space.takes_trial else None, compute_objective, evals_per_epoch)

    names = objective_names(len(directions))
    keys: dict[str, Any] = {"name": "besom", "params": space.params, "where": space.where, "samples": n_trials}
    for name, each in zip(names, directions, strict=True):
        keys.setdefault(each, []).append(name)
    keys["schedule"] = _schedule(trainer, space, kwargs, evals_per_epoch, directions[0])
    keys["seed_param"] = ""  # a searched `seed` is a training argument like any other
    options = {"workers": kwargs.pop("n_jobs", None), **{key: kwargs.pop(key) for key in _OF_THE_RUN if key in kwargs}}
    keys |= _foreign_keys(kwargs)
    keys |= {key: kwargs.pop(key) for key in list(kwargs) if key in SweepKeys.__annotations__}
    if ignored := [*kwargs, *["hp_name"] * bool(hp_name)]:
        say(f"note: besom runs the search itself, and ignores {', '.join(ignored)}")
    digest = trainer_digest(trainer, compute_objective, hp_space if space.takes_trial else None)
    keys["version"] = f"{keys.get('version') or ''}{digest}"

    options.setdefault("dir", Path(trainer.args.output_dir, str(keys["name"])))
    if options["workers"] is None and options.get("on", "local") == "local" and "resources" not in keys:
        options["workers"] = 1  # since each trial takes every GPU
    sweep = Sweep(optuna=function, **keys) if space.takes_trial else Sweep(function, **keys)
    results = sweep.run(**options)
    if results.set_aside:
        say("note: `version` stands for the Trainer's arguments, functions and data; a change sets trials aside")
    return _best_runs(results, names)


def _check(trainer: Trainer, directions: list[str]) -> None:
    if trainer.model_init is None:
        raise InputError("each trial needs a new model; give the Trainer a model_init function in place of a model")
    if trainer.args.world_size > 1:
        raise InputError("call it from one process, without torchrun; it starts the processes of the trials itself")
    if not directions or not set(directions) <= {"minimize", "maximize"}:
        raise InputError(f'it must be "minimize" or "maximize", not {brief(directions)}', "direction")
    check_trainer(trainer, evals_per_epoch=1)


def _evals_per_epoch(trainer: Trainer) -> int:
    """As near to the Trainer's own interval as a whole number is."""
    interval = trainer.args.eval_steps if trainer.args.eval_strategy == "steps" else None
    if not interval:
        return 1
    if interval < 1:
        return max(round(1 / (interval * _epochs(trainer))), 1)
    return max(round(steps_per_epoch_of(trainer) / interval), 1)


def _epochs(trainer: Trainer) -> float:
    arguments = trainer.args
    return float(
        arguments.max_steps / steps_per_epoch_of(trainer) if arguments.max_steps > 0 else arguments.num_train_epochs
    )


def _longest_training(trainer: Trainer, space: SearchSpace) -> float:
    """Return the epochs of the longest training in the space."""
    batching = {"per_device_train_batch_size", "gradient_accumulation_steps"}
    if "max_steps" in space.params or (trainer.args.max_steps > 0 and batching & space.params.keys()):
        raise InputError("a schedule compares trials by epochs, so give their length as num_train_epochs", "max_steps")
    table = space.params.get("num_train_epochs")
    if table is None or trainer.args.max_steps > 0:
        return _epochs(trainer)
    return float(max(table.get("choice") or table.get("grid") or [table.get("max", table.get("value"))]))


def _schedule(
    trainer: Trainer, space: SearchSpace, kwargs: dict[str, Any], evals_per_epoch: int, direction: str
) -> Any:
    """Take `schedule`, `scheduler` and `pruner` out of the arguments, and return the first that is given."""
    own = kwargs.pop("schedule", None)
    scheduler = kwargs.pop("scheduler", None)
    pruner = kwargs.pop("pruner", None)
    if own is None and pruner is not None:
        own = _PRUNERS.get(type(pruner).__name__, "median")
        say(f"note: {f'the schedule {own!r}, at its defaults,' if own else 'no schedule'} stands for the pruner")
    if own is None and scheduler is None:
        return None
    if own is not None:
        table = {"method": own} if isinstance(own, str) else dict(own)
        return table | {"max_step": table.get("max_step") or _longest_training(trainer, space)}
    mapped = _ray_tune.schedule(scheduler, _longest_training(trainer, space), evals_per_epoch, direction)
    if getattr(scheduler, "_metric", None) not in (None, OBJECTIVE):
        say(f"warning: the schedule goes by the objective, not by {scheduler._metric}; see to it in compute_objective")
    if mapped and mapped["method"] == "pbt":
        searched = [name for name, table in space.params.items() if table.keys().isdisjoint(("value", "grid"))]
        mapped["frozen"] = [name for name in searched if name not in _ray_tune.mutations(scheduler)]
    return mapped


def _foreign_keys(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Take those of Optuna's and Ray Tune's arguments out that have a key, and return the keys."""
    resources = kwargs.pop("resources_per_trial", None) or {}
    timeout = kwargs.pop("timeout", None) or kwargs.pop("time_budget_s", None)
    keys = {
        "name": kwargs.pop("study_name", None),
        "budget": timeout and {"time": timeout},
        "resources": {f"{name}s": resources[name] for name in ("cpu", "gpu") if name in resources},
    }
    return {key: value for key, value in keys.items() if value}


def _best_runs(results: Results, names: list[str]) -> BestRun | list[BestRun]:
    if results.best is None:
        errors = [trial.error for trial in results.trials if trial.error]
        raise BesomError(f"no trial succeeded{f'; the first error was: {errors[0]}' if errors else ''}")
    if len(names) == 1:
        best = results.best
        return BestRun(best.trials[0], best.score, dict(best.params), results)
    return [
        BestRun(each.trials[0], [each.score[name] for name in names], dict(each.params), results)
        for each in results.winners
        if each.n and isinstance(each.score, dict)
    ]
