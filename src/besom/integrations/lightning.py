"""Sweeps of a Lightning Trainer. Needs the `lightning` extra."""

from __future__ import annotations

import math
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from besom.common.releases import installed_release, require_release, too_old
from besom.integrations import _ranks, _trainings
from besom.integrations._retuning import OptimizerSettings
from besom.runner.context import latest_checkpoint, trial

if TYPE_CHECKING:
    from lightning.pytorch import LightningModule, Trainer

__all__ = ["BesomCallback", "resume_path"]

_FILE = "model.ckpt"
#: Lightning is published under two names, and a Trainer of one does not know the callbacks of the other.
_PACKAGES = {"lightning": "lightning.pytorch", "pytorch-lightning": "pytorch_lightning"}


def _checkpoint_classes() -> list[type]:
    """Return the base class of checkpoint callbacks under each name that is installed."""
    usable = [package for name, package in _PACKAGES.items() if installed_release(name) and not too_old(name)]
    for name, package in _PACKAGES.items():
        if package in sys.modules or not usable:  # an old release that lies unused does no harm
            require_release(name)
    return [import_module(f"{package}.callbacks").Checkpoint for package in usable or ["lightning.pytorch"]]


def resume_path() -> Path | None:
    """Return the checkpoint file that the trial's next `Trainer.fit` continues from.

    `BesomCallback` has the Trainer load it, so passing it as `ckpt_path` is optional.

    Returns:
        The file, or None if the fit starts afresh or runs outside a sweep.
    """
    folder = _trainings.checkpoint()
    return folder / _FILE if folder else None


# Lightning calls a Checkpoint after the module's own on_train_epoch_end, which may log the objective.
class BesomCallback(*_checkpoint_classes()):  # type: ignore[misc]
    """Lightning callback that reports the logged metrics, and saves, pauses and stops the trial.

    It reports after each epoch, and after each validation within one.

    A resumed trial continues from its checkpoint, and a PBT clone keeps its own optimiser settings. Steps are epochs.
    Outside a sweep the callback does nothing. Lightning calls its methods; your code need not.

    Example:
        ```python
        from besom.integrations.lightning import BesomCallback


        def train(config):
            trainer = lightning.Trainer(max_epochs=9, callbacks=[BesomCallback()])
            trainer.fit(Model(config["lr"]), datamodule=data)
        ```
    """

    def __init__(self) -> None:
        self._optimizer_settings = OptimizerSettings([], [])
        self._steps_per_epoch = 1
        self._resumed: dict[str, Any] | None = None
        self._reported: dict[str, Any] = {}
        self._plateaus: dict[int, float] = {}  # the values that schedulers are about to be shown
        self._share_of_epoch = 0.0  # that has been trained, while a validation within one is reported
        self._resumed_at = -1  # the global step

    @property
    def best_model_path(self) -> str:
        """The latest checkpoint, as under Lightning's own default. `trainer.test(ckpt_path="best")` reads this."""
        folder = latest_checkpoint()
        return str(folder / _FILE) if folder else ""

    def state_dict(self) -> dict[str, Any]:
        """Return what a checkpoint keeps of the callback: the optimisers' settings and torch's random state."""
        record = self._optimizer_settings.record(self._steps_per_epoch)
        return record | {"plateaus": self._plateaus, "random": torch.get_rng_state(), "share": self._share_of_epoch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Keep a checkpoint's state of the callback until the training starts."""
        self._resumed = state_dict

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Move behind the other callbacks, and have a resumed trial's fit load its checkpoint."""
        # Last, so that the user's own ModelCheckpoint is the Trainer's, and has seen an epoch before a pause there.
        trainer.callbacks = [*(callback for callback in trainer.callbacks if callback is not self), self]
        if stage == "fit" and _trainings.is_resumed() and not _is_tuning(trainer):
            _load_own_checkpoint(trainer._checkpoint_connector)

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        """A ModelCheckpoint forgets its best score if its folder moves, as a logger's does with each attempt."""
        path = resume_path()
        if trainer.state.fn != "fit" or path is None or not path.is_relative_to(trial().dir):  # a clone has its own
            return
        for callback in trainer.checkpoint_callbacks:
            folder = checkpoint.get("callbacks", {}).get(callback.state_key, {}).get("dirpath")
            if folder and Path(folder).is_dir():
                callback.dirpath = folder

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Note the optimisers' settings before the checkpoint overwrites them, and restore the random state."""
        self._optimizer_settings = OptimizerSettings(
            trainer.optimizers, [config.scheduler for config in trainer.lr_scheduler_configs]
        )
        if self._resumed and resume_path():  # or every attempt would shuffle as the first epoch did
            torch.set_rng_state(self._resumed["random"].cpu())

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Put this trial's optimiser settings back, if it was resumed."""
        batches = trainer.num_training_batches
        self._steps_per_epoch = 1 if math.isinf(batches) else math.ceil(batches / trainer.accumulate_grad_batches)
        resumed = self._resumed
        self._resumed = None
        if resumed and resume_path():
            configs = trainer.lr_scheduler_configs
            for index, value in resumed["plateaus"].items():
                pl_module.lr_scheduler_step(configs[index].scheduler, value)
            stepwise = [config.scheduler for config in configs if config.interval == "step"]
            self._optimizer_settings.reapply(resumed, self._steps_per_epoch, stepwise)
            self._resumed_at = trainer.global_step
            if resumed.get("share"):
                _skip_batches(trainer, round(resumed["share"] * batches))

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Report a validation within an epoch. The epoch's last one is reported at its end."""
        if trainer.state.fn != "fit" or trainer.sanity_checking or _is_tuning(trainer):
            return
        progress = trainer.fit_loop.epoch_loop.batch_progress
        batches = trainer.num_training_batches
        interval = 1 if math.isinf(trainer.val_check_batch) else trainer.val_check_batch  # unless it goes by time
        is_ending = trainer.should_stop or 0 <= trainer.max_steps <= trainer.global_step
        if is_ending or progress.is_last_batch or progress.current.completed + interval > batches:
            return
        if trainer.global_step == self._resumed_at:  # Lightning repeats the validation that it resumes from
            self._fresh_metrics(trainer)
            return
        if math.isfinite(batches):
            step = _epochs_done(trainer)
            self._share_of_epoch = step - trainer.current_epoch
        else:  # a stream's share is known only from max_steps
            step = trainer.current_epoch + (trainer.global_step / trainer.max_steps if trainer.max_steps > 0 else 0)
        _ranks.report(self._fresh_metrics(trainer), step, partial(_save, trainer))
        self._share_of_epoch = 0.0

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Report the epoch's metrics. Raises `besom.Stop` if the schedule ends or pauses the trial."""
        logged = trainer.callback_metrics
        fresh = self._fresh_metrics(trainer)
        # Lightning steps these after this hook, and not again when it resumes from here.
        self._plateaus = {}
        for index, config in enumerate(trainer.lr_scheduler_configs):
            is_plateau = pl_module.automatic_optimization and config.reduce_on_plateau and config.interval == "epoch"
            if is_plateau and config.monitor in logged and (trainer.current_epoch + 1) % config.frequency == 0:
                self._plateaus[index] = float(logged[config.monitor])
        if 0 <= self._resumed_at < trainer.global_step:
            # Lightning 2.2 would step the schedulers twice at the end of an epoch that it resumed within.
            trainer.fit_loop.restarting = False
        _ranks.report(fresh, _epochs_done(trainer), partial(_save, trainer))
        self._plateaus = {}

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Save the checkpoint of the last report."""
        _ranks.save_last(partial(_save, trainer))

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Note that any further fit of this attempt starts afresh."""
        _trainings.note_finished()

    def _fresh_metrics(self, trainer: Trainer) -> dict[str, Any]:
        """A validation metric stays among the logged ones until the next validation, as the very same tensor."""
        logged = dict(trainer.callback_metrics)
        fresh = {name: value for name, value in logged.items() if value is not self._reported.get(name)}
        self._reported = logged
        return fresh


def _load_own_checkpoint(connector: Any) -> None:
    """Has the fit load the trial's checkpoint, whatever `ckpt_path` was. Lightning has no public way to."""

    def resume_start(given: str | Path | None = None, **keys: Any) -> None:
        del connector.resume_start  # back to its class's own
        is_another_fits = _trainings.is_inside_checkpoint(given)
        connector.resume_start(resume_path() or (None if is_another_fits else given), **keys)

    connector.resume_start = resume_start


def _skip_batches(trainer: Trainer, count: int) -> None:
    """Go on after so many of the epoch's batches. Lightning would count from there, but read from the first."""
    loop = trainer.fit_loop
    progress = loop.epoch_loop.batch_progress.current
    for counter in ("ready", "started", "processed", "completed"):  # which differ under another batch size
        setattr(progress, counter, count)
    if not any(hasattr(loader, "load_state_dict") for loader in loop._combined_loader.flattened):
        for _ in range(count):
            next(loop._data_fetcher.iterator)


def _is_tuning(trainer: Trainer) -> bool:
    """A Tuner's search calls `fit` too, and leaves it before any training."""
    return any(getattr(callback, "_early_exit", False) for callback in trainer.callbacks)


def _epochs_done(trainer: Trainer) -> float:
    """A fraction if max_steps or a callback cut the epoch short."""
    done = trainer.fit_loop.epoch_loop.batch_progress.current.completed
    batches = trainer.num_training_batches
    return trainer.current_epoch + (done / batches if done < batches < math.inf else 1)  # type: ignore[no-any-return]


def _save(trainer: Trainer, folder: Path) -> None:
    trainer.save_checkpoint(folder / _FILE, weights_only=False)
    _trainings.mark_if_later(folder)
