"""Ray Tune's search spaces and schedulers in the terms of a sweep. They are read as data, and Ray is never started."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from besom.binding.suggestions import choice_table, literal_options
from besom.common.errors import InputError, brief

_METHODS = {
    "HyperBandForBOHB": "bohb",
    "HyperBandScheduler": "hyperband",
    "AsyncHyperBandScheduler": "asha",
    "MedianStoppingRule": "median",
    "PopulationBasedTraining": "pbt",
}


def is_domain(value: Any) -> bool:
    """Return whether a value is one of Ray Tune's distributions."""
    return _is_a(value, "Domain")


def is_searched(value: Any) -> bool:
    """Return whether a value is or holds a distribution or a grid."""
    if isinstance(value, Mapping):
        return "grid_search" in value or any(map(is_searched, value.values()))
    return is_domain(value)


def _is_a(value: Any, name: str) -> bool:
    return any(cls.__name__ == name and cls.__module__.startswith("ray.") for cls in type(value).__mro__)


def parameter(name: str, value: Any, is_whole: bool) -> dict[str, Any]:
    """Return the parameter for an entry of a space.

    Args:
        name: Its name.
        value: A distribution, a grid or a constant.
        is_whole: Whether it is an integer to the Trainer, which would round a float down.
    """
    if isinstance(value, Mapping) and "grid_search" in value:
        return {"grid": literal_options(value["grid_search"])}
    if not is_domain(value):
        if is_searched(value):
            return {inner: parameter(f"{name}.{inner}", each, is_whole=False) for inner, each in value.items()}
        return {"value": value}
    if _is_a(value, "Categorical"):
        return choice_table(value.categories)
    if not (_is_a(value, "Float") or _is_a(value, "Integer")):
        raise InputError("besom's space is declared in advance, so it cannot call a function; use a distribution", name)
    sampler = value.get_sampler()
    table: dict[str, Any] = {}
    if _is_a(sampler, "Quantized"):
        table["quantum"] = sampler.q
        sampler = sampler.sampler
    if _is_a(sampler, "Normal"):
        return {"dist": "normal", "mean": sampler.mean, "std": sampler.sd} | table
    is_log = _is_a(sampler, "LogUniform")
    if not (is_whole or _is_a(value, "Integer")):
        return table | {"min": value.lower, "max": value.upper, "dist": "loguniform" if is_log else "uniform"}
    # Ray leaves the upper end out, unless there is a quantum above 1.
    high = math.floor(value.upper) if table.get("quantum", 1) != 1 else math.ceil(value.upper) - 1
    return table | {"min": math.floor(value.lower), "max": high, "dist": "logint" if is_log else "int"}


def mutations(scheduler: Any) -> dict[str, Any]:
    """Return what a PBT scheduler mutates, with a list as an ordered choice. For any other scheduler it is empty."""
    return dict(getattr(scheduler, "_hyperparam_mutations", None) or {})


def mutation_parameter(name: str, value: Any, is_whole: bool) -> dict[str, Any]:
    """Return the parameter for an entry of `hyperparam_mutations`."""
    if isinstance(value, list | tuple):
        return choice_table(value) | {"ordered": True}
    if not is_domain(value):
        raise InputError(f"besom cannot read the mutation {brief(value)}; use a list, or one of tune's ranges", name)
    return parameter(name, value, is_whole)


def schedule(scheduler: Any, epochs: float, evals_per_epoch: int, direction: str) -> dict[str, Any] | None:
    """Return the schedule for a scheduler, or None for one that stops nothing.

    Args:
        scheduler: One of Ray Tune's.
        epochs: The length of a full training.
        evals_per_epoch: How many of Ray's iterations make an epoch.
        direction: That of the search.
    """
    name = type(scheduler).__name__
    if name == "FIFOScheduler":
        return None
    if name not in _METHODS:
        raise InputError(f"besom has no schedule like {name}; pass schedule= in its place", "scheduler")
    mode = getattr(scheduler, "_mode", None)
    if mode and not direction.startswith(mode):
        raise InputError(f"its mode is {mode!r}, but the direction is {direction!r}; make them agree", "scheduler")
    units = {"training_iteration": 1 / evals_per_epoch, "epoch": 1}
    if scheduler._time_attr not in units:
        message = f'besom cannot count by {scheduler._time_attr}; give it time_attr="training_iteration" or "epoch"'
        raise InputError(message, "scheduler")
    unit = units[scheduler._time_attr]
    table: dict[str, Any] = {"method": _METHODS[name], "max_step": epochs}
    match table["method"]:
        case "asha":
            rungs = [rung for rung, _ in scheduler._brackets[0]._rungs]
            table["max_step"] = min(epochs, scheduler._max_t * unit)
            table["eta"] = scheduler._reduction_factor
            table["min_step"] = min(rungs, default=1) * unit
        case "hyperband" | "bohb":
            table["max_step"] = min(epochs, scheduler._max_t_attr * unit)
            table["eta"] = scheduler._eta
            table["min_step"] = unit
        case "median":
            table["min_step"] = max(scheduler._grace_period, 1) * unit
            table["interval"] = 1 / evals_per_epoch
        case "pbt":
            table["interval"] = scheduler._perturbation_interval * unit
            table["min_step"] = max(scheduler._burn_in_period * unit, table["interval"])
    return table
