"""What one trial of `hyperparameter_search` runs: a copy of the user's Trainer, with that trial's values."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from transformers import PrinterCallback, Trainer, enable_full_determinism, set_seed

from besom.integrations.transformers import _releases
from besom.integrations.transformers._routing import with_ratio_as_steps
from besom.integrations.transformers._training import run_training
from besom.runner.context import trial

OBJECTIVE = "objective"


def objective_names(count: int) -> list[str]:
    """Return the metrics under which so many values of `compute_objective` stand."""
    return [OBJECTIVE] if count == 1 else [f"value_{index}" for index in range(count)]


class TrainerTrial:
    """The function of the sweep. It is sent to each trial's process.

    Args:
        trainer: The user's Trainer, which is not changed.
        hp_space: The function that turns an Optuna trial into values, or None if trials get the values themselves.
        compute_objective: Turns an evaluation's metrics into the objective.
        evals_per_epoch: How often in each epoch to evaluate and report.
    """

    def __init__(
        self,
        trainer: Trainer,
        hp_space: Callable[[Any], Any] | None,
        compute_objective: Callable[[dict[str, float]], Any],
        evals_per_epoch: int,
    ) -> None:
        self.model_init = trainer.model_init  # public, so that besom notices an edit of its file
        self._trainer = _without_model(trainer)
        self._hp_space = hp_space
        self._compute_objective = compute_objective
        self._evals_per_epoch = evals_per_epoch

    def __call__(self, given: Any) -> Any:
        """Train with an Optuna trial or a dict of values. The first must return its objective, as any objective."""
        arguments = _arguments(self._trainer.args, self._hp_space(given) if self._hp_space else given)
        trainer = _rebuilt(self._trainer, arguments, given)
        latest: dict[str, Any] = {}

        def with_objective(metrics: dict[str, Any]) -> dict[str, Any]:
            scores = {name: value for name, value in metrics.items() if not name.endswith("model_preparation_time")}
            value = self._compute_objective(scores | {"epoch": trainer.state.epoch})
            values = list(value) if isinstance(value, Sequence) else [value]
            latest.update(zip(objective_names(len(values)), values, strict=True))
            return metrics | latest

        run_training(trainer, self._evals_per_epoch, with_objective)
        if not self._hp_space:
            return None
        if not latest:  # it resumed at its very end
            with_objective(trainer.evaluate())
        return latest[OBJECTIVE] if OBJECTIVE in latest else list(latest.values())


def _without_model(trainer: Trainer) -> Trainer:
    """Return a copy without what is large, or bound to this process, and is built anew for each trial."""
    light = copy.copy(trainer)
    light.callback_handler = copy.copy(trainer.callback_handler)
    for owner in (light, light.callback_handler):
        for name in ("model", "model_wrapped", "optimizer", "lr_scheduler", "accelerator"):
            if hasattr(owner, name):
                setattr(owner, name, None)
    light.callback_handler.train_dataloader = None
    light.callback_handler.eval_dataloader = None
    light.callback_handler.callbacks = list(map(_sendable, trainer.callback_handler.callbacks))
    vars(light).pop("_eval_dataloaders", None)
    light.gather_function = None
    light._memory_tracker = type(trainer._memory_tracker)(skip_memory_metrics=True)
    return light


def _sendable(callback: Any) -> Any:
    """Progress bars and loggers hold files and clients, so trials get their class, and build their own."""
    kind = type(callback)
    if kind.__name__ == "NotebookProgressCallback":
        return PrinterCallback
    is_logger = kind.__module__.startswith("transformers.integrations") or kind.__name__ == "ProgressCallback"
    return kind if is_logger else callback


def _arguments(base: Any, values: Mapping[str, Any]) -> Any:
    """Return the training arguments with a trial's values. Those that are no arguments are for `model_init`."""
    fields = {field.name for field in dataclasses.fields(base) if field.init}
    chosen = {name: value for name, value in values.items() if name in fields or name == "warmup_ratio"}
    chosen = _releases.with_own_warmup(with_ratio_as_steps(chosen))
    if "warmup_ratio" in chosen:  # which older releases ignore beside a number of steps
        chosen["warmup_steps"] = 0
    current = trial()
    own = {"output_dir": str(current.dir / "trainer"), "push_to_hub": False, "seed": base.seed + current.rep}
    if "logging_dir" in fields:
        own["logging_dir"] = str(current.dir / "trainer" / "runs")
    return dataclasses.replace(base, **(own | chosen))


def _rebuilt(light: Trainer, arguments: Any, given: Any) -> Trainer:
    """Return a Trainer with these arguments and a new model, by the steps of the Trainer's own search."""
    trainer = copy.copy(light)
    trainer.args = arguments
    trainer._train_batch_size = arguments.train_batch_size
    handler = trainer.callback_handler = copy.copy(light.callback_handler)
    handler.callbacks = [each() if isinstance(each, type) else each for each in handler.callbacks]
    (enable_full_determinism if arguments.full_determinism else set_seed)(arguments.seed)
    trainer.model = trainer.call_model_init(given)
    trainer.model_init = None  # or `train` would build another
    trainer.model_wrapped = trainer.model
    handler.model = trainer.model
    trainer.create_accelerator_and_postprocess()
    if trainer.place_model_on_device:
        trainer._move_model_to_device(trainer.model, arguments.device)
    return trainer
