"""Making each attempt's folder, and taking it away again if the trial has written nothing: clusters limit files."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from besom.state.attempts import Job, log_name
from besom.store.attempt_files import control_path
from besom.store.checkpoints import remove_unfinished
from besom.store.files import make_inside, publish

_FIRST_LOG = log_name(1)
_ALWAYS_KEPT = 50  # a sweep's first trials. In so small a sweep the files do no harm, and a script may count on them


class TrialFolders:
    """Prepares the folders of one supervisor's attempts.

    To delete a folder and make another takes as long as a brief trial. So while more jobs wait, an unused folder is
    kept under a hidden name, and the next trial gets it.
    """

    def __init__(self) -> None:
        self._spare = ""
        self._spare_name = f".spare-{os.urandom(4).hex()}"

    def prepare(self, job: Job) -> None:
        """Make the trial's folder, with the files that its job brings."""
        if not self._take_spare(job):
            make_inside(job.sweep_dir, job.dir)
        if job.attempt > 1 and job.rank == 0:
            remove_unfinished(job.dir)
        for name, text in job.files.items():
            publish(Path(job.dir, name), text.encode(), durable=False)  # whole, since another rank may be reading it

    def tidy(self, job: Job, more_jobs: bool) -> None:
        """Remove what an attempt that has ended does not need. Call it before the trial's next attempt can begin."""
        if job.process_group:  # other ranks may be using them still
            return
        with suppress(OSError):
            if job.until is not None and not job.allocation:  # a Slurm job reads them to choose its next attempt
                os.unlink(control_path(job.file))
        with suppress(OSError):
            if job.number < _ALWAYS_KEPT or os.listdir(job.dir) != [log_name(job.attempt)] or os.stat(job.log).st_size:
                return
            if more_jobs and job.attempt == 1 and not self._spare:
                spare = f"{job.dir.rpartition('/')[0]}/{self._spare_name}"
                os.rename(job.dir, spare)
                self._spare = spare
            else:
                os.unlink(job.log)
                os.rmdir(job.dir)

    def drop_spare(self) -> None:
        """Delete the unused folder, if one is kept."""
        if self._spare:
            with suppress(OSError):
                os.unlink(f"{self._spare}/{_FIRST_LOG}")
                os.rmdir(self._spare)
            self._spare = ""

    def _take_spare(self, job: Job) -> bool:
        if not self._spare or job.attempt > 1:
            return False
        try:
            os.rename(self._spare, job.dir)
        except OSError:  # it begins a new thousand, or has a folder already
            return False
        self._spare = ""
        return True
