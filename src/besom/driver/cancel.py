"""`besom cancel`: stop a sweep resumably, from any shell or host that sees its folder."""

from __future__ import annotations

import time
from collections.abc import Callable

from besom.engine.interruption import INTERRUPT_SECONDS, interruption
from besom.executors.registry import queue_backends
from besom.runner.descendants import kill_orphans
from besom.state.attempts import ControlMessage, Report
from besom.state.trials import Trial
from besom.store.attempt_files import AttemptReader, forbid, next_file, send_control
from besom.store.folder import SweepFolder
from besom.store.lease import live_holder, request_cancel
from besom.store.reading import replay

_TIMEOUT_SECONDS = INTERRUPT_SECONDS + 30


def cancel(folder: SweepFolder) -> tuple[bool, bool]:
    """Stop a sweep's controller, its trials and its queued jobs.

    Returns:
        Whether anything was running, and whether all of it has stopped.
    """
    had_jobs = False
    for backend in queue_backends(folder.root).values():
        backend.revoke_controllers(folder.root)
        had_jobs |= backend.cancel_jobs(folder.root, only_pending=True)

    holder = live_holder(folder.journal)
    if holder:
        request_cancel(folder.journal, holder)
        if not _wait_until(lambda: live_holder(folder.journal, holder.epoch) is None):
            return True, False
    running = replay(folder)[0].running_trials()
    orphans = [reader for trial in running if (reader := end_attempt(folder, trial, interruption))]
    stopped = wait_for_attempts(orphans)
    for backend in queue_backends(folder.root).values():
        backend.cancel_jobs(folder.root, only_pending=False)
    return bool(holder or orphans or had_jobs), stopped


def _wait_until(condition: Callable[[], bool]) -> bool:
    """Return false if time runs out."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.1)
    return True


def wait_for_attempts(readers: list[AttemptReader]) -> bool:
    """Wait until no process of these attempts is left. Return false if time runs out."""

    def all_gone() -> bool:
        for reader in readers:
            reader.read()
        return not any(reader.is_supervised() for reader in readers)

    return _wait_until(all_gone)


def end_attempt(folder: SweepFolder, trial: Trial, message: Callable[[bool], ControlMessage]) -> AttemptReader | None:
    """Tell a launched trial's attempt to end, which needs no controller. One that has yet to begin never will.

    Args:
        folder: The sweep's folder.
        trial: The trial, as the journal has it. A cluster's job may have gone on to later attempts.
        message: Returns what to tell it, given whether it saves checkpoints.

    Returns:
        The attempt, if it is still running.
    """
    file = folder.attempt_file(trial)
    while not forbid(file):
        reader = AttemptReader(file)
        saves = any(isinstance(record, Report) and record.saves for record in reader.read())
        if reader.is_supervised():
            send_control(file, message(saves or trial.saves))
            return reader
        open_claim = None if reader.closed else reader.claim
        if open_claim and not reader.is_copy():
            kill_orphans(reader.pid, open_claim.job.file, open_claim.job.sweep_dir)
        may_be_requeued = open_claim and open_claim.job.allocation
        if not (reader.again or may_be_requeued):
            break
        file = next_file(file)
    return None
