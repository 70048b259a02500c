"""`besom cancel`: stop a sweep resumably, from any shell or host that sees its folder."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from besom.engine.interruption import INTERRUPT_SECONDS, interruption
from besom.executors.registry import queue_backends
from besom.runner.descendants import kill_orphans
from besom.state.attempts import Report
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
    orphans = list(_interrupt_orphans(folder))

    def all_gone() -> bool:
        for reader in orphans:
            reader.read()
        return not any(reader.is_supervised() for reader in orphans)

    stopped = _wait_until(all_gone)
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


def _interrupt_orphans(folder: SweepFolder) -> Iterator[AttemptReader]:
    """Interrupt the attempts that run without a controller, and yield them. Those that have yet to begin never will."""
    state = replay(folder)[0]
    for trial in state.trials.values():
        if trial.status != "running":
            continue
        file = folder.attempt_file(trial)
        while not forbid(file):
            reader = AttemptReader(file)
            saves = any(isinstance(record, Report) and record.saves for record in reader.read())
            if reader.is_supervised():
                send_control(file, interruption(saves or trial.saves))
                yield reader
                break
            open_claim = None if reader.closed else reader.claim
            if open_claim and not reader.is_copy():
                kill_orphans(reader.pid, open_claim.job.file, open_claim.job.sweep_dir)
            may_be_requeued = open_claim and open_claim.job.allocation
            if not (reader.again or may_be_requeued):
                break
            file = next_file(file)
