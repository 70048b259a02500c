"""Giving a PBT clone its own optimiser settings, which loading its parent's checkpoint overwrites."""

from __future__ import annotations

import copy
import inspect
import json
import warnings
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.optim.lr_scheduler import LRScheduler

from besom.runner.context import trial


class OptimizerSettings:
    """The optimisers and schedulers as the trial's code made them. Take it before a checkpoint is loaded.

    A checkpoint carries the `record` of the trial that wrote it. Comparing two records tells a setting from the
    running state that optimisers keep in the same dictionaries, with no list of names.
    """

    def __init__(self, optimizers: Sequence[Any], schedulers: Sequence[Any]) -> None:
        self._optimizers = list(optimizers)
        self._schedulers = list(schedulers)
        self._groups = [
            [copy.deepcopy(_settings(group)) for group in optimizer.param_groups] for optimizer in optimizers
        ]
        self._states = [copy.deepcopy(scheduler.state_dict()) for scheduler in schedulers]

    def record(self, steps_per_epoch: int) -> dict[str, Any]:
        """Return the settings as JSON values, for a checkpoint to carry."""
        return {
            "params": json.dumps(trial().params, sort_keys=True, default=repr),
            "steps_per_epoch": steps_per_epoch,
            "groups": [[_plain_entries(group) for group in groups] for groups in self._groups],
            "schedulers": [_plain_entries(state) for state in self._states],
        }

    def reapply(self, saved: dict[str, Any], steps_per_epoch: int, stepwise: Collection[Any]) -> None:
        """Put this trial's settings back, after a checkpoint has been loaded.

        Args:
            saved: The checkpoint's `record`.
            steps_per_epoch: This trial's number of optimiser steps in an epoch.
            stepwise: The schedulers that move with every step rather than every epoch.
        """
        current = self.record(steps_per_epoch)
        if all(current[key] == saved[key] for key in ("params", "steps_per_epoch")):
            return  # the same trial goes on, exactly as it was
        for optimizer, initial_groups, saved_groups in zip(
            self._optimizers, self._groups, saved["groups"], strict=True
        ):
            own = [
                (scheduler, state, old)
                for scheduler, state, old in zip(self._schedulers, self._states, saved["schedulers"], strict=True)
                if scheduler.optimizer.param_groups is optimizer.param_groups
            ]
            replay = bool(own) and all(_depends_on_steps_only(scheduler) for scheduler, _, _ in own)
            # Not strict: a group that was added during training has no settings from the start.
            for group, new, old in zip(optimizer.param_groups, initial_groups, saved_groups, strict=False):
                rate = new["lr"] if replay else _scaled(group["lr"], old["lr"], new["lr"])
                group.update(_changed(old, new), lr=copy.deepcopy(rate))
            for scheduler, state, old in own:
                if not replay:
                    scheduler.load_state_dict(scheduler.state_dict() | _changed(old, state))
                elif scheduler in stepwise:
                    steps = convert_step(_steps_taken(scheduler), saved, steps_per_epoch)
                    _replay(scheduler, state, steps)
                else:
                    _replay(scheduler, state, _steps_taken(scheduler))


def convert_step(step: int, saved: dict[str, Any], steps_per_epoch: int) -> int:
    """The step at the same point of the epoch under another batch size. Rounding down skips no data."""
    return int(step * steps_per_epoch // saved["steps_per_epoch"])


def _settings(group: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in group.items() if key not in ("params", "param_names")}


def _plain_entries(table: dict[str, Any]) -> dict[str, Any]:
    """Those that JSON can hold, as they come back from it."""
    plain = {}
    for key, value in table.items():
        try:
            plain[key] = json.loads(json.dumps(value, default=_number))
        except (TypeError, ValueError):
            continue
    return plain


def _number(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        return value.item()
    raise TypeError


def _changed(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return {key: copy.deepcopy(new[key]) for key, value in _plain_entries(new).items() if old.get(key) != value}


def _scaled(current: Any, old: Any, new: Any) -> Any:
    """The new rate, less the cuts that the parent's had taken, as on a plateau."""
    return new * (float(current) / old) if current and old and new else new


def _depends_on_steps_only(scheduler: Any) -> bool:
    """Whether its rates follow from the number of steps alone, and not from a metric."""
    required = [each for each in inspect.signature(scheduler.step).parameters.values() if each.default is each.empty]
    return isinstance(scheduler, LRScheduler) and not required


def _steps_taken(scheduler: Any) -> int:
    if hasattr(scheduler, "last_epoch"):
        return int(scheduler.last_epoch)
    return _steps_taken(scheduler._schedulers[0])  # a ChainedScheduler keeps no count of its own


def _replay(scheduler: Any, start: dict[str, Any], steps: int) -> None:
    """Most schedulers compute each rate from the one before, so the only general way to a step is through all."""
    scheduler.load_state_dict(copy.deepcopy(start))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that the optimiser has not stepped yet
        for _ in range(steps):
            scheduler.step()
