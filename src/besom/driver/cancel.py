"""`besom cancel`: stop a sweep resumably, from any shell or host that sees its folder."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from besom.engine.interruption import INTERRUPT_SECONDS, interruption
from besom.executors.slurm import commands, job_files
from besom.runner.descendants import kill_orphans
from besom.state.attempts import Report
from besom.store.attempt_files import AttemptReader, forbid, next_file, send_control
from besom.store.folder import SweepFolder
from besom.store.lease import live_holder, request_cancel
from besom.store.reading import replay

_PATIENCE_SECONDS = INTERRUPT_SECONDS + 30


def _wait_until(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return met


def cancel(folder: SweepFolder) -> tuple[bool, bool]:
    """Whether anything was running, and whether all of it has stopped."""
    for sweep in (folder.root / job_files.FOLDER).glob(f"*/*/{job_files.CONTROLLER}/{job_files.SWEEP}"):
        sweep.unlink(missing_ok=True)  # without which a queued controller does nothing
    jobs = job_files.jobs_of(folder.root)
    commands.cancel(jobs, "--state=PENDING")
    if holder := live_holder(folder.journal):
        request_cancel(folder.journal, holder)
        if not _wait_until(lambda: live_holder(folder.journal, holder.epoch) is None):
            return True, False
    orphans = list(_recall_orphans(folder))

    def all_gone() -> bool:
        for reader in orphans:
            reader.read()
        return not any(reader.is_supervised() for reader in orphans)

    stopped = _wait_until(all_gone)
    commands.cancel(job_files.jobs_of(folder.root))
    return bool(holder or orphans or jobs), stopped


def _recall_orphans(folder: SweepFolder) -> Iterator[AttemptReader]:
    """Trials that run without a controller. Those that have yet to begin never will."""
    for trial in replay(folder)[0].trials.values():
        file = folder.attempt_file(trial)
        while trial.status == "running" and not forbid(file):
            reader = AttemptReader(file)
            saves = any(isinstance(record, Report) and record.saves for record in reader.read())
            if reader.is_supervised():
                send_control(file, interruption(saves or trial.saves))
                yield reader
                break
            if reader.claim and not reader.closed and not reader.is_copy():
                kill_orphans(reader.pid, reader.claim.job.file, reader.claim.job.sweep_dir)
            if not (reader.again or (reader.claim and reader.claim.job.allocation and not reader.closed)):
                break
            file = next_file(file)
