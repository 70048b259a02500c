"""A multirun as a sweep."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from besom.api.results import Results, load
from besom.api.sweep import Sweep
from besom.common.errors import BesomError, InputError
from besom.common.trees import Tree, is_number, lookup
from besom.integrations.hydra._command import trial_command
from besom.integrations.hydra._settings import Settings, objective_keys, optuna_keys, read_settings
from besom.integrations.hydra._space import Space
from besom.store.folder import SweepFolder
from besom.terminal.text import say

_DEFAULT_TRIALS = 20  # as in the Optuna sweeper
_LOCAL_LAUNCHERS = ("BasicLauncher", "JoblibLauncher")


def run_sweep(config: Any, context: Any, overrides: list[str]) -> None:
    """Run the sweep. As `besom run` does, exit with 2 on wrong input, and with 1 if trials failed."""
    try:
        settings = read_settings(config)
        _check_launcher(config, settings)
        space = _space(settings, context, overrides)
        keys = _keys(config, settings, space)
        run = partial(_run, trial_command(config, space.deletions), settings)
        if keys.keys().isdisjoint(("minimize", "maximize")):
            results, keys = _run_undirected(run, keys, Path(settings.dir or f"sweeps/{keys['name']}"))
        else:
            results = run(keys)
    except BesomError as error:
        for line in str(error).split("\n"):
            say(f"error: {line}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
    if "value" in (*keys.get("minimize", []), *keys.get("maximize", [])):
        _write_best(Path(config.hydra.sweep.dir), results, list(space.params))
    _note(
        "under Hydra, set a key of the sweep as +hydra.sweeper.keys.version=2, "
        "and a flag as hydra.sweeper.retry_failed=true or hydra.sweeper.keep_results=true"
    )
    failed = sum(trial.state == "failed" for trial in results.trials)
    if failed > settings.max_failure_rate * len(results.trials):
        sys.exit(1)


def _note(message: str) -> None:
    say(f"note: {message}")


def _run(command: list[str], settings: Settings, keys: dict[str, Any]) -> Results:
    return Sweep(command, **keys).run(
        dir=settings.dir,
        on=settings.on,
        workers=_workers(settings),
        retry_failed=settings.retry_failed,
        keep_results=settings.keep_results,
    )


def _run_undirected(run: Callable[[Tree], Results], keys: Tree, folder: Path) -> tuple[Results, Tree]:
    """Run a grid that has no direction, and return its results and its keys.

    Its task need not return anything, so it gets an objective only once its trials have returned numbers.
    """
    if not _has_values(folder):
        results = run(keys)
        if not _has_values(folder):
            return results, keys
    _note("direction is not set, so the lowest value that the task returns ranks first")
    directed = keys | {"minimize": ["value"]}
    return run(directed), directed


def _has_values(folder: Path) -> bool:
    """Return whether a sweep has finished trials, and each of them has returned a number."""
    trials = load(folder).trials if SweepFolder(folder).exists() else []
    values = [trial.metrics.get("value") for trial in trials if trial.state == "done"]
    return bool(values) and all(map(is_number, values))


def _check_launcher(config: Any, settings: Settings) -> None:
    launcher = config.hydra.launcher._target_.rpartition(".")[2]
    if launcher not in _LOCAL_LAUNCHERS and settings.on == "local":
        remedy = "set hydra.sweeper.on to slurm or ray, with its settings under keys, or set hydra/launcher=basic"
        raise InputError(f"besom launches the trials itself, so {launcher} would not be used; {remedy}")
    if launcher != "BasicLauncher":
        _note(f"{launcher} and its settings are ignored, since besom launches the trials itself")


def _space(settings: Settings, context: Any, overrides: list[str]) -> Space:
    searches_all = settings.n_trials is not None and settings.sampler_name != "GridSampler"
    space = Space(context.config_loader, searches_all)
    for key, value in (settings.params or settings.search_space).items():
        space.add_setting(key, value)
    if settings.params and settings.search_space:
        _note("search_space is ignored, since there is params too")
    for line in overrides:
        space.add_override(line)
    return space


def _keys(config: Any, settings: Settings, space: Space) -> dict[str, Any]:
    keys = {"name": config.hydra.job.name, **optuna_keys(settings, _note)}
    keys |= objective_keys(settings, has_default=space.is_searched)
    if space.is_searched or settings.keys.get("params"):
        keys["samples"] = settings.n_trials
    if space.is_searched and not settings.n_trials and settings.keys.keys().isdisjoint(("samples", "budget")):
        _note(f"n_trials is not set, so each interval is searched with {_DEFAULT_TRIALS} trials")
        keys["samples"] = _DEFAULT_TRIALS
    if settings.sampler_name == "GridSampler" and settings.n_trials and not space.is_searched:
        _note("n_trials is ignored, and the whole grid runs")
    own_params = settings.keys.get("params") or {}
    if not isinstance(own_params, dict):
        raise InputError("expected a table of parameters, as in a sweep file", "hydra.sweeper.keys.params")
    return keys | settings.keys | {"params": own_params | space.params}


def _workers(settings: Settings) -> int | None:
    """Like Hydra's own launcher, it runs one job at a time unless it is told more."""
    if settings.n_jobs is None:
        return 1 if settings.on == "local" and "resources" not in settings.keys else None
    return None if settings.n_jobs == -1 else settings.n_jobs


def _write_best(folder: Path, results: Results, keys: list[str]) -> None:
    """Write the file that the Optuna sweeper leaves, since scripts read it."""
    best = results.best
    if best is None:
        return
    params = {key: lookup(best.params, key, None) for key in keys}
    folder.mkdir(parents=True, exist_ok=True)
    summary = {"name": "besom", "best_params": params, "best_value": best.score}
    OmegaConf.save(OmegaConf.create(summary), folder / "optimization_results.yaml")
