"""A trial may train several times, as once for each fold. Only the first training resumes, and only from its own."""

from __future__ import annotations

from pathlib import Path

from besom.integrations import _ranks
from besom.runner.context import attempt_file, trial

# Marks the checkpoint of a later training. To get there a resumed trial runs the earlier ones again, and their
# checkpoints replace that one, so it is never resumed from.
_LATER = "besom_later_training"

_trained: set[str] = set()  # the attempts of this process that have finished a training


def note_finished() -> None:
    """Record that this attempt has finished a training."""
    _trained.add(attempt_file())


def mark_if_later(folder: Path) -> None:
    """Mark a checkpoint's folder, unless it is of the attempt's first training."""
    if attempt_file() in _trained and _ranks.is_rank_zero():
        (folder / _LATER).touch()


def checkpoint() -> Path | None:
    """The trial's checkpoint, if it is that of the training which is next or under way."""
    folder = trial().checkpoint
    if folder is None or attempt_file() in _trained or (folder / _LATER).exists():
        return None
    return folder


def is_resumed() -> bool:
    """Return whether the attempt was given a checkpoint."""
    return trial().checkpoint is not None


def is_inside_checkpoint(path: str | Path | None) -> bool:
    """Return whether a file lies in the checkpoint that the attempt was given."""
    return path is not None and Path(path).parent == trial().checkpoint
