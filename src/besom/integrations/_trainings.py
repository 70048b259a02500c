"""A trial may train several times, as once for each fold. A checkpoint belongs to just one of those trainings."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from besom.integrations import _ranks
from besom.runner.context import attempt_file, trial

_FILE = "besom_training.txt"  # how many trainings had finished before this one; absent for the first

_finished: Counter[str] = Counter()  # for each attempt of this process


def count_finished() -> None:
    _finished[attempt_file()] += 1


def mark(folder: Path) -> None:
    """Say in a checkpoint which training wrote it."""
    if (count := _finished[attempt_file()]) and _ranks.is_first():
        (folder / _FILE).write_text(str(count), encoding="utf-8")


def checkpoint() -> Path | None:
    """The trial's checkpoint, if it is that of the training which is next or under way."""
    folder = trial().checkpoint
    if folder is None:
        return None
    file = folder / _FILE
    owner = int(file.read_text(encoding="utf-8")) if file.exists() else 0
    return folder if owner == _finished[attempt_file()] else None


def is_resumed() -> bool:
    return trial().checkpoint is not None


def is_inside_checkpoint(path: str | Path | None) -> bool:
    return path is not None and Path(path).parent == trial().checkpoint
