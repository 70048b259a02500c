"""`besom run --detach` on a batch queue. Only a sweep that has decisions to make gets a controller's job."""

from __future__ import annotations

import time
from contextlib import closing

from besom.common.errors import reading
from besom.driver.prepare import PreparedSweep, prepare
from besom.driver.run import RunOptions, announce, open_folder, time_searched
from besom.driver.saved_run import SavedRun, dump_run
from besom.driver.update import fixed_keys
from besom.driver.write_results import write_results
from besom.engine.controller import Controller
from besom.executors.backend import QueueBackend
from besom.executors.protocol import DetachableExecutor
from besom.spec.source import Source
from besom.state.events import CodeSeen
from besom.store.folder import SweepFolder
from besom.store.writing import FolderWriter
from besom.terminal.progress import PlainProgress
from besom.terminal.text import say

_CONTROLLER_MODULE = "besom.driver.controller_job"  # queued job scripts name it, so it must keep resolving


def submit(source: Source, options: RunOptions) -> SweepFolder:
    """Check a sweep and queue its trials, or else its controller. Return its folder."""
    with prepare(source, options.dir, options.workers, options.on) as prepared:
        backend = prepared.backend
        workload = prepared.workload
        assert isinstance(backend, QueueBackend)
        placement = prepared.check_backend()
        if not workload.is_fixed:
            with reading(source.label):
                backend.check_controller(workload)
        code = prepared.track_code(frozen=True).current()

        with open_folder(prepared, options, code) as writer:
            since = time.time()
            searched = time_searched(prepared.spec, writer.state, options)
            announce(prepared, placement)
            with closing(backend.open_submitter(workload, writer.epoch, say)) as executor:
                is_all_queued = _queue_trials(prepared, writer, executor, code, options.retry_failed)
            has_jobs = bool(writer.state.running_trials())
        if is_all_queued and not has_jobs:  # otherwise the last of them does it
            write_results(prepared.folder)
        elif not is_all_queued:
            saved = SavedRun(
                spec=prepared.spec,
                workload=workload,
                backend_state=backend.dump_state(workload),
                code=code,
                since=since,
                searched=searched,
                fixed_keys=fixed_keys(prepared.spec, options.on),
            )
            backend.submit_controller(workload, _CONTROLLER_MODULE, dump_run(saved), say)
    return prepared.folder


def _queue_trials(
    prepared: PreparedSweep, writer: FolderWriter, executor: DetachableExecutor, code: CodeSeen, retry_failed: bool
) -> bool:
    """Bring the journal up to date, and submit a fixed sweep's trials. Return whether they need no controller."""
    is_fixed = prepared.spec.is_fixed

    def may_leave() -> bool:
        return not is_fixed or executor.submit_all() or executor.at_limit

    with closing(PlainProgress(None)) as progress:
        controller = Controller(prepared.spec, writer, executor, lambda: code, [progress])
        controller.run(retry_failed, may_leave)
    if not is_fixed:
        return False
    if executor.submit_all():
        executor.check_queue()
        return True
    executor.withdraw()  # what a submit limit holds back needs a controller to submit it, whose job needs room
    return False
