"""The parameters of an `hp_space`, in Optuna's form or in Ray Tune's."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, NamedTuple

from transformers import Trainer
from transformers.trainer_utils import number_of_arguments

from besom.common.errors import InputError, brief, suggest
from besom.integrations.transformers import _ray_tune
from besom.spec.starter.optuna.space import space_of
from besom.spec.starter.optuna.tracer import TooLong, Tracer


class SearchSpace(NamedTuple):
    """The parameters, their `where`, and whether `hp_space` has to be called with an Optuna trial."""

    params: dict[str, Any]
    where: str | None = None
    takes_trial: bool = False


def read_space(trainer: Trainer, hp_space: Callable[[Any], Any], backend: str | None, scheduler: Any) -> SearchSpace:
    """Return the space of a search.

    Args:
        trainer: The Trainer, whose `model_init` may suggest parameters too.
        hp_space: As `Trainer.hyperparameter_search` takes it.
        backend: The backend that it was written for, if the user named one.
        scheduler: Ray Tune's, if there is one. PBT's may name further parameters.

    Raises:
        InputError: It cannot be read, or it names a parameter that nothing would use.
    """
    trial = _probing_trial() if backend != "ray" and find_spec("optuna") else None
    values = hp_space(trial)
    if not isinstance(values, Mapping) or "parameters" in values:
        raise InputError(f"it returned {brief(values)}; return a dict in Optuna's or Ray Tune's form", "hp_space")
    values = {name: value for name, value in values.items() if name != "wandb"}  # as the Trainer does
    mutations = _ray_tune.mutations(scheduler)
    _check_names(trainer, [*values, *mutations])
    is_rays = bool(mutations) or any(map(_ray_tune.is_searched, values.values()))
    space = _suggested(trainer, hp_space, trial) if trial and (trial.params or not is_rays) else None
    if space and space.params:
        return space
    whole = {field.name for field in dataclasses.fields(trainer.args) if field.type in (int, "int")}
    params = {name: _ray_tune.parameter(name, value, name in whole) for name, value in values.items()}
    for name, value in mutations.items():
        if not _ray_tune.is_domain(values.get(name)):
            params[name] = _ray_tune.mutation_parameter(name, value, name in whole)
    return SearchSpace(params)


def _probing_trial() -> Any:
    from besom.runner.optuna.trial import new_study

    return new_study(["minimize"]).ask()


def _check_names(trainer: Trainer, names: list[str]) -> None:
    """The Trainer's own search only logs a warning, and then trains every trial alike."""
    fields = [field.name for field in dataclasses.fields(trainer.args) if field.init] + ["warmup_ratio"]
    for name in names:
        if name not in fields and number_of_arguments(trainer.model_init) == 0:
            message = (
                f"it is no training argument, and model_init takes no trial to read it from; {suggest(name, fields)}"
            )
            raise InputError(message, f"hp_space.{name}")


def _suggested(trainer: Trainer, hp_space: Callable[[Any], Any], trial: Any) -> SearchSpace:
    """Return what the functions' source suggests, and what else the probing trial was asked for."""
    from besom.runner.optuna.trial import table_of

    tracer = Tracer()
    for function in [hp_space, *[trainer.model_init] * number_of_arguments(trainer.model_init)]:
        with suppress(TooLong, RecursionError):  # a trial draws what is missed, and the run says so
            tracer.trace(function)
    space = space_of(tracer.recorder)
    asked = {name: table_of(distribution) for name, distribution in trial.distributions.items()}
    where = " and ".join(f"({each})" for each in space.where)
    return SearchSpace(asked | space.params, where or None, takes_trial=True)
