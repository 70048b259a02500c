"""What a job does at its end for a sweep that has no controller."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

from besom.executors.slurm import job_files, own_job, waiting
from besom.executors.slurm.backoff import Backoff
from besom.executors.slurm.commands import Cluster, QueueEntry, SlurmError
from besom.store.lease import live_holder

_RESULTS_MODULE = "besom.driver.write_results"  # in a process of its own, since the agent stays light
_QUEUE_TRIES = 4  # the job holds its GPUs meanwhile
_FIRST_RETRY_SECONDS = 2.0
_BLIND_WRITES = 3


def has_controller(settings: job_files.RunSettings) -> bool:
    """Return whether a controller is at work on the sweep, and will stay for its end."""
    holder = live_holder(Path(settings.sweep_dir, "journal"))
    return holder is not None and not (settings.is_detached and holder.epoch == settings.epoch)


def mark_as_leaving(submission: Path) -> None:
    """Tell the other jobs that this one has no more to do, so that of two that end together one finds itself last."""
    (submission / _marker(own_job.own_id())).touch()


def wrap_up(submission: Path) -> bool:
    """Release the sweep's jobs that a fault has held and, if this job is the last, write results.db and the report.

    Args:
        submission: The folder of this job's script, in which it has been marked as leaving.

    Returns:
        Whether it is known to be the last.
    """
    sweep_dir = job_files.sweep_dir_of(submission)
    entries = _read_queue(sweep_dir)
    if entries is None:
        _write_in_case_last(sweep_dir)
        return False
    Cluster().release(entry.id for entry in entries if waiting.needs_release(entry))
    names_in = cache(os.listdir)  # listing makes NFS forget that a name was missing
    for entry in entries:
        if entry.state != "COMPLETING" and (entry.is_pending or _marker(entry.id) not in names_in(entry.submission)):
            return False
    _write_results(sweep_dir)
    return True


def _write_in_case_last(sweep_dir: Path) -> None:
    """A job that ends later writes them again. One that ends meanwhile may be overwritten, so this one then repeats."""
    for _ in range(_BLIND_WRITES):
        before = _leaving_jobs(sweep_dir)
        _write_results(sweep_dir)
        if _leaving_jobs(sweep_dir) == before:
            return


def _leaving_jobs(sweep_dir: Path) -> set[Path]:
    return set((sweep_dir / job_files.FOLDER).glob(f"*/*/*/{_marker('*')}"))


def _write_results(sweep_dir: Path) -> None:
    subprocess.run([sys.executable, "-P", "-m", _RESULTS_MODULE, sweep_dir], check=False)


def _marker(job_id: str) -> str:
    return f"{job_id}.done"


def _read_queue(sweep_dir: Path) -> list[QueueEntry] | None:
    backoff = Backoff(_FIRST_RETRY_SECONDS, note=lambda message: print(f"besom: {message}", flush=True))
    for _ in range(_QUEUE_TRIES):
        time.sleep(backoff.seconds_left)
        try:
            return list(Cluster().queue(sweep_dir / job_files.FOLDER).values())
        except SlurmError as error:
            backoff.fail(f"Slurm's queue cannot be read: {error}")
    return None
