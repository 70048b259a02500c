"""Deleting a running trial's old checkpoints from inside its job, which may have no controller."""

from __future__ import annotations

import math
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from besom.state.attempts import Job, Report, Saved
from besom.state.retention import checkpoint_at, surplus_checkpoints
from besom.store.attempt_files import AttemptReader
from besom.store.checkpoints import FOLDER


def best_report(job: Job, records: Sequence[Report | Saved]) -> tuple[float | None, float | None]:
    """Return the trial's best loss so far, if that is what counts, and its step if it is among these records."""
    best_loss = job.best_loss
    best_step = None
    if not job.save_best:
        return best_loss, best_step
    objective = job.objectives[0]
    for record in records:
        value = record.metrics.get(objective.name) if isinstance(record, Report) else None
        if isinstance(value, int | float) and math.isfinite(value):
            loss = objective.loss(value)
            if best_loss is None or loss < best_loss:
                best_loss = loss
                best_step = record.step
    return best_loss, best_step


class CheckpointCleaner:
    """Bounds the number of an attempt's checkpoints. It keeps all that a controller would.

    Args:
        job: The attempt.
        keep: How many checkpoints a trial keeps.
    """

    def __init__(self, job: Job, keep: int) -> None:
        self._job = replace(job)
        self._keep = keep
        self._reader = AttemptReader(job.file)
        self._best_step: float | None = None
        self._saved: list[Saved] = []
        if job.checkpoint and not job.save_best:  # otherwise it may be the best one
            self._saved.append(Saved(job.step or 0, os.path.basename(job.checkpoint)))

    def clean(self) -> None:
        """Read the attempt's new records, and delete the checkpoints that it no longer needs."""
        records = self._reader.read()
        self._job.best_loss, step = best_report(self._job, records)
        if step is not None:
            self._best_step = step
        self._saved += [record for record in records if isinstance(record, Saved)]
        scored = checkpoint_at(self._saved, self._best_step)
        for saved in surplus_checkpoints(self._saved, keep=self._keep, scored=scored, may_resume=True):
            self._saved.remove(saved)
            shutil.rmtree(Path(self._job.dir, FOLDER, saved.name), ignore_errors=True)
