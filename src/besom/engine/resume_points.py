"""Choosing the checkpoint from which a trial's next attempt resumes, and passing over those that are broken."""

from __future__ import annotations

from collections.abc import Callable

from besom.executors.protocol import Executor
from besom.state.events import Checkpoint, CheckpointDropped, Event
from besom.state.trials import Trial
from besom.store.checkpoints import damage
from besom.store.folder import SweepFolder
from besom.store.reading import next_claim, resumed_from


class ResumePoints:
    """Checks trials' checkpoints before they are resumed from.

    Args:
        folder: The sweep's folder.
        executor: Says whether a checkpoint is whole.
        record: Records an event.
        note: Shows a message to the user.
    """

    def __init__(
        self, folder: SweepFolder, executor: Executor, record: Callable[[Event], None], note: Callable[[str], None]
    ) -> None:
        self._folder = folder
        self._executor = executor
        self._record = record
        self._note = note

    def choose(self, trial: Trial) -> Checkpoint | None:
        """Return the checkpoint from which a trial goes on: its own newest that is whole, or else its parent's."""
        if claim := next_claim(self._folder, trial):
            self.newest_intact(trial, after=claim.job.step)
            return resumed_from(claim)
        if checkpoint := self.newest_intact(trial):
            return checkpoint
        if trial.origin and (fault := self._damage(trial.origin)):
            self._note(
                f"warning: {trial.id} trains from scratch, and no longer counts as a clone: "
                f"the checkpoint of its parent {trial.parent} is broken ({fault})"
            )
            return None
        return trial.origin

    def newest_intact(self, trial: Trial, after: float | None = None) -> Checkpoint | None:
        """Return the trial's newest checkpoint that is not damaged.

        Damaged ones on the way are pointed out and forgotten, but their files stay.

        Args:
            trial: The trial. Its parent's checkpoint is not considered.
            after: The step that a cluster's job has already chosen to resume from. Only later checkpoints are checked.
        """
        for checkpoint in reversed(trial.checkpoints):
            if after is not None and checkpoint.step <= after:
                break
            fault = self._damage(checkpoint)
            if not fault:
                return checkpoint
            self._record(CheckpointDropped(trial.id, checkpoint.path))
            then = "tries the one before" if trial.resume_from else "starts again"
            self._note(
                f"warning: {trial.id} passes over its broken checkpoint of step {checkpoint.step:.10g} ({fault}), "
                f"and {then}"
            )
        return None

    def _damage(self, checkpoint: Checkpoint) -> str:
        path = self._folder.root / checkpoint.path
        if self._executor.has_checkpoint(path, checkpoint):
            return ""
        return damage(path, checkpoint) or "it was not whole"
