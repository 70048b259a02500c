"""Which of a trial's checkpoints are no longer needed. The controller and Slurm's jobs both delete by this rule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from besom.state.attempts import Saved, reached
from besom.state.events import Checkpoint

_Checkpoint = TypeVar("_Checkpoint", Checkpoint, Saved)


def checkpoint_at(checkpoints: Sequence[_Checkpoint], step: float | None) -> _Checkpoint | None:
    """Return the latest of the checkpoints that were saved at a step, if any was."""
    for checkpoint in reversed(checkpoints):
        if reached(checkpoint.step, step) and reached(step, checkpoint.step):
            return checkpoint
    return None


def surplus_checkpoints(
    checkpoints: Sequence[_Checkpoint], keep: int, scored: _Checkpoint | None, may_resume: bool
) -> list[_Checkpoint]:
    """Return the checkpoints that may be deleted.

    Args:
        checkpoints: A trial's checkpoints, oldest first.
        keep: How many to keep: first the scored one, and then the newest.
        scored: The checkpoint of the report that counts, if there is one.
        may_resume: Whether the trial may run again. Its newest checkpoint is then kept besides.
    """
    by_worth = [checkpoint for checkpoint in reversed(checkpoints) if checkpoint != scored]
    if scored is not None:
        by_worth.insert(0, scored)
    kept = by_worth[:keep]
    if may_resume:
        kept += checkpoints[-1:]
    return [checkpoint for checkpoint in checkpoints if checkpoint not in kept]
