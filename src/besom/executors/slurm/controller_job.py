"""The Slurm job in which a detached sweep's controller runs: submitting it, and its view from inside."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from pathlib import Path

from besom.common.errors import BesomError
from besom.executors.backend import ControllerJob, Note
from besom.executors.slurm import job_files, own_job, waiting
from besom.executors.slurm.backoff import Backoff
from besom.executors.slurm.commands import QueueEntry, SlurmError
from besom.executors.slurm.refusals import Cause, SubmitError
from besom.executors.slurm.sbatch import JobRequest


def submit_controller(
    request: JobRequest, sweep_dir: Path, module: str, content: bytes, poll_seconds: float, note: Note
) -> str:
    """Submit a controller's job, trying for as long as Slurm may take it later, and return its id.

    Args:
        request: What the job asks for.
        sweep_dir: The sweep's folder.
        module: What it runs with `python -m`.
        content: What that module loads.
        poll_seconds: The time to wait after a first refusal.
        note: Shows the user a line.

    Raises:
        InputError: Slurm refuses the job, or will never start it.
    """
    backoff = Backoff(poll_seconds, note)
    while True:
        submission = job_files.controller_folder(job_files.new_run_folder(sweep_dir))
        submission.mkdir(parents=True)
        (submission / job_files.SWEEP).write_bytes(content)
        (submission / job_files.SETUP).write_text(json.dumps(request.setup), encoding="utf-8")
        try:
            job_id = request.submit(submission, module, {})
            break
        except SubmitError as error:
            if error.is_final(was_accepted_before=False):
                job_files.revoke_controller(submission)
                raise error.as_input_error() from None
            message = f"Waiting for Slurm to take the controller's job ({error})"
            backoff.fail(message, grows=error.cause is not Cause.TOO_MANY)
        time.sleep(backoff.seconds_left)
        entry = _find_job(request, submission)
        job_id = entry.id if entry else next((log.stem for log in submission.glob("*.log")), "")
        if job_id:  # only the answer was lost
            break
        job_files.revoke_controller(submission)  # so that it does nothing, if it turns up after all
    entry = _find_job(request, submission)
    if entry and waiting.never_starts(entry, request):
        request.cluster.cancel([job_id])
        raise waiting.never_starts_error(entry)
    return job_id


def _find_job(request: JobRequest, submission: Path) -> QueueEntry | None:
    with suppress(SlurmError):
        return next(iter(request.cluster.queue(job_files.run_of(submission)).values()), None)
    return None


class SlurmControllerJob(ControllerJob):
    """A controller's Slurm job, from inside.

    Args:
        submission: The folder of the job's script.
        failed_line: The index of a setup line that failed, if the job is only to report that.
    """

    warning_signals = own_job.WARNING_SIGNALS

    def __init__(self, submission: str, failed_line: str = "") -> None:
        self._submission = Path(submission)
        self._failed_line = failed_line

    def saved_run(self) -> Path | None:
        """Return the file of what the job is to run, of this release or an earlier one."""
        if self._failed_line:
            with suppress(SlurmError):
                if own_job.fate() not in (own_job.Fate.RUNNING, own_job.Fate.TIMED_OUT):  # the line was only cut short
                    self.requeue()
                    return None
            line = json.loads((self._submission / job_files.SETUP).read_bytes())[int(self._failed_line)]
            raise BesomError(
                f"the setup line `{line}` failed in the controller's job; its log is in {self._submission}"
            )
        files = [self._submission / job_files.SWEEP, self._submission / job_files.LEGACY_SWEEP]
        return next((file for file in files if file.exists()), None)

    def requeue(self) -> None:
        """Have Slurm run the job again."""
        own_job.requeue()

    def finish(self) -> None:
        """Delete what the job was to run."""
        job_files.revoke_controller(self._submission)
