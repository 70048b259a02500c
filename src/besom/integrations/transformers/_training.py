"""Running a Trainer as a trial."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.trainer_utils import has_length

from besom.common.errors import InputError, brief
from besom.integrations import _ranks, _trainings
from besom.integrations._retuning import OptimizerSettings
from besom.integrations.transformers import _checkpoints, _releases
from besom.runner.context import Stop, trial

Derive = Callable[[dict[str, Any]], dict[str, Any]]


def train(trainer: Trainer, *, evals_per_epoch: int = 1) -> None:
    """Run `trainer.train()` as a trial, which evaluates, reports, saves, pauses, stops and resumes.

    Steps are epochs. Outside a sweep it only trains and evaluates.

    Args:
        trainer: A Trainer that has an `eval_dataset`.
        evals_per_epoch: How often in each epoch to evaluate and report.

    Raises:
        besom.Stop: The schedule has ended or paused the trial. Let it pass.
        InputError: The Trainer has no `eval_dataset` or sets `auto_find_batch_size`, `evals_per_epoch` is not a whole
            number above 0, or the trial's checkpoint was not written by this function.

    Example:
        ```python
        trainer = Trainer(model=model, args=arguments, train_dataset=training, eval_dataset=validation)
        train(trainer, evals_per_epoch=2)
        ```
    """
    run_training(trainer, evals_per_epoch, derive=dict)


def run_training(trainer: Trainer, evals_per_epoch: int, derive: Derive) -> None:
    """Do the work of `train`. `derive` turns the metrics of an evaluation into those of its report."""
    check_trainer(trainer, evals_per_epoch)
    current = trial()
    steps_per_epoch = steps_per_epoch_of(trainer)
    checkpoint = _trainings.checkpoint()
    record = _checkpoints.read_record(checkpoint) if checkpoint else None
    callback = _TrialCallback(trainer, evals_per_epoch, steps_per_epoch, record, derive)
    with ExitStack() as stack:
        trainer.add_callback(callback)
        stack.callback(trainer.remove_callback, callback)
        stack.enter_context(_checkpoints.overriding(trainer, create_scheduler=callback.create_scheduler))
        if current.id:  # besom saves, and bounds the disk
            never = type(trainer.args.save_strategy)("no")  # the enum's name differs between releases
            stack.enter_context(_checkpoints.overriding(trainer.args, save_strategy=never))
        resume = None
        if checkpoint and record:
            folder = _checkpoints.adapted(checkpoint, record, steps_per_epoch, trainer.args.train_batch_size)
            resume = stack.enter_context(folder)
            stack.enter_context(_releases.loading_random_state())
        try:
            trainer.train(resume_from_checkpoint=resume)
        except Stop:
            trainer.callback_handler.on_train_end(trainer.args, trainer.state, trainer.control)  # loggers close here
            raise
        _ranks.save_last(callback.save)
    _trainings.note_finished()


def check_trainer(trainer: Trainer, evals_per_epoch: int) -> None:
    """Raise an InputError if the Trainer cannot run as a trial."""
    if not isinstance(evals_per_epoch, int) or evals_per_epoch < 1:
        raise InputError(f"it must be a whole number, 1 or more, not {brief(evals_per_epoch)}", "evals_per_epoch")
    if trainer.eval_dataset is None:
        raise InputError("the Trainer has no eval_dataset, so there would be nothing to report; give it one")
    if trainer.args.auto_find_batch_size:
        raise InputError(
            "it would train with another batch size than the trial records; turn it off", "auto_find_batch_size"
        )


def steps_per_epoch_of(trainer: Trainer) -> int:
    """As the Trainer counts them: a stream of unknown length is one epoch, max_steps long."""
    batches = trainer.get_train_dataloader()
    if not has_length(batches):
        return int(trainer.args.max_steps)
    return _releases.steps_per_epoch(len(batches), int(trainer.args.gradient_accumulation_steps))


class _TrialCallback(TrainerCallback):  # type: ignore[misc]
    """Evaluates at the first step on or past each mark, and reports the mark, so all batch sizes report alike."""

    def __init__(
        self,
        trainer: Trainer,
        evals_per_epoch: int,
        steps_per_epoch: int,
        resumed: dict[str, Any] | None,
        derive: Derive,
    ) -> None:
        self._trainer = trainer
        self._evals_per_epoch = evals_per_epoch
        self._steps_per_epoch = steps_per_epoch
        self._resumed = resumed
        self._derive = derive
        self._create_scheduler = trainer.create_scheduler
        self._optimizer_settings = OptimizerSettings([], [])
        self._epoch: float = resumed["epoch"] if resumed else 0  # of the latest evaluation
        self._metrics: dict[str, Any] | None = None  # of that evaluation, until it is reported

    def create_scheduler(self, *args: Any, **kwargs: Any) -> Any:
        """Stands in for the Trainer's method, because no event lies between it and the loading of the checkpoint."""
        scheduler = self._create_scheduler(*args, **kwargs)
        self._optimizer_settings = OptimizerSettings([self._trainer.optimizer], [self._trainer.lr_scheduler])
        return scheduler

    def save(self, folder: Path) -> None:
        record = self._optimizer_settings.record(self._steps_per_epoch) | {"epoch": self._epoch}
        _checkpoints.write(self._trainer, record, folder)
        _trainings.mark_if_later(folder)

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if self._resumed:
            self._optimizer_settings.reapply(
                self._resumed, self._steps_per_epoch, stepwise=[self._trainer.lr_scheduler]
            )
            # The checkpoint brought its own interval. One below 1 is a share of the training.
            interval = args.logging_steps
            state.logging_steps = math.ceil(state.max_steps * interval) if interval < 1 else interval

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        epoch = state.global_step * self._evals_per_epoch // self._steps_per_epoch / self._evals_per_epoch
        if epoch <= self._epoch and control.should_training_stop:  # it ends between two marks
            epoch = state.global_step / self._steps_per_epoch
        control.should_evaluate = epoch > self._epoch
        if control.should_evaluate:
            self._epoch = epoch
            self._metrics = {}

    def on_evaluate(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, metrics: dict[str, Any], **_: Any
    ) -> None:
        # Not reported yet: there may be more evaluation sets to come, and a plateau scheduler has yet to see this.
        if self._metrics is not None:
            self._metrics.update((name, value) for name, value in metrics.items() if name != "epoch")

    def on_step_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._report()

    def on_epoch_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        control.should_evaluate = False  # eval_strategy="epoch" would repeat the last one
        self._report()

    def _report(self) -> None:
        metrics = self._metrics
        self._metrics = None
        if metrics is not None:
            _ranks.report(self._derive(metrics), int(self._epoch) if self._epoch % 1 == 0 else self._epoch, self.save)
