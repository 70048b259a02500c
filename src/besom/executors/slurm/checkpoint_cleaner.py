"""Deleting a running trial's old checkpoints from inside its job, which may have no controller."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from besom.state.attempts import Job, Report, Saved
from besom.state.retention import checkpoint_at, surplus_checkpoints
from besom.state.windows import BestWindow
from besom.store.attempt_files import AttemptReader
from besom.store.checkpoints import FOLDER


class CheckpointCleaner:
    """Bounds the number of an attempt's checkpoints. It keeps all that a controller would.

    Args:
        job: The attempt.
        keep: How many checkpoints a trial keeps.
    """

    def __init__(self, job: Job, keep: int) -> None:
        self._job = job
        self._best = BestWindow(job)
        self._keep = keep
        self._reader = AttemptReader(job.file)
        self._best_step: float | None = None
        self._saved: list[Saved] = []
        if job.checkpoint and not job.save_best:  # otherwise it may be the best one
            self._saved.append(Saved(job.step or 0, os.path.basename(job.checkpoint)))

    def clean(self) -> None:
        """Read the attempt's new records, and delete the checkpoints that it no longer needs."""
        records = self._reader.read()
        for record in records:
            if isinstance(record, Report) and self._best.is_improved_by(record.metrics):
                self._best_step = record.step
        self._saved += [record for record in records if isinstance(record, Saved)]
        scored = checkpoint_at(self._saved, self._best_step)
        for saved in surplus_checkpoints(self._saved, keep=self._keep, scored=scored, may_resume=True):
            self._saved.remove(saved)
            shutil.rmtree(Path(self._job.dir, FOLDER, saved.name), ignore_errors=True)
