"""Reporting from a training that may have several ranks: the first reports, and all save and stop together."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch import distributed

from besom.runner import context

Save = Callable[[Path], None]

_CONTINUE = "go on"
_STOP = "stop"


def report(metrics: Mapping[str, Any], step: float, save: Save) -> None:
    """`besom.report`, for every rank to call. `save` runs on every rank, and `Stop` is raised on every rank."""

    def save_together(folder: Path) -> None:
        _broadcast(folder)
        save(folder)
        barrier()

    _run_on_rank_zero(lambda: context.report(metrics, step=step, save=save_together), save)


def save_last(save: Save) -> None:
    """Save the last report's checkpoint now. By the trial's end the model may have changed and the ranks have left."""
    _run_on_rank_zero(context.save_last, save)


def is_rank_zero() -> bool:
    """Return whether this process is rank 0, as one that trains alone is."""
    return not _is_distributed() or distributed.get_rank() == 0


def barrier() -> None:
    """Wait for all ranks, if there are several."""
    if _is_distributed():
        distributed.barrier()


def _is_distributed() -> bool:
    return bool(distributed.is_available() and distributed.is_initialized())


def _run_on_rank_zero(action: Callable[[], None], save: Save) -> None:
    """Run the action on rank 0. Meanwhile the others save when it does, and raise `Stop` if it does."""
    if is_rank_zero():
        try:
            action()
        except context.Stop:
            _broadcast(_STOP)
            raise
        _broadcast(_CONTINUE)
        return
    message = _broadcast(None)
    while isinstance(message, Path):
        save(message)
        barrier()
        message = _broadcast(None)
    if message == _STOP:
        raise context.Stop


def _broadcast(message: Path | str | None) -> Path | str | None:
    """Return rank 0's message, on every rank."""
    box = [message]
    if _is_distributed():
        distributed.broadcast_object_list(box, src=0)
    return box[0]
