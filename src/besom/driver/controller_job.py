"""What a controller's job in a batch queue runs: `python -m besom.driver.controller_job PATH [ARGUMENT ...]`."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from besom.common.errors import BesomError, InputError
from besom.common.legacy_pickle import Unpickler
from besom.driver.control import run_controller
from besom.driver.prepare import store_payload
from besom.driver.run import Finished, conclude
from besom.driver.saved_run import SavedRun, dump_run, load_run
from besom.driver.update import RunSetup
from besom.driver.workload import make_trial_setup, make_workload
from besom.executors.backend import ControllerJob, QueueBackend
from besom.executors.registry import BACKENDS
from besom.executors.workload import Workload
from besom.spec.sweep import Spec
from besom.state.events import Definition
from besom.state.sweep_state import SweepState
from besom.store import codec
from besom.store.files import publish
from besom.store.folder import MARKER, SweepFolder
from besom.store.lease import STALE_SECONDS, live_holder
from besom.store.reading import replay
from besom.store.writing import FolderWriter
from besom.terminal.text import say


def main(*arguments: str) -> None:
    """Run the controller. An error ends controller.log with one line, which `besom status` shows.

    Args:
        arguments: The backend's own. The first is a path in its folder, which lies in the sweep's.
    """
    backend_dir = next(
        parent for parent in Path(arguments[0]).parents if parent.name in BACKENDS and (parent.parent / MARKER).exists()
    )
    folder = SweepFolder(backend_dir.parent)
    backend_class = BACKENDS[backend_dir.name].load()
    try:
        _run_job(backend_class.controller_job(*arguments), backend_class, folder)
    except BesomError as error:
        with folder.controller_log.open("a", encoding="utf-8", errors="backslashreplace") as file:
            print("error:", *str(error).splitlines(), file=file)
        sys.exit(1)


def _run_job(job: ControllerJob, backend_class: type[QueueBackend], folder: SweepFolder) -> None:
    """When the job is about to end, or is in its trials' way, it requeues itself, and the trials go on meanwhile."""
    file = job.saved_run()
    if file is None:  # the sweep has been cancelled
        return
    signals: list[int] = []
    for number in job.warning_signals:
        signal.signal(number, lambda number, _: signals.append(number))

    with ExitStack() as stack:
        _wait_for_lease(folder)
        run, backend = _load(_latest_update(file, folder), backend_class, folder, stack)

        def may_leave() -> bool:
            if backend.is_blocking_trials():
                say("The controller's job holds what the trials wait for, so it goes back into the queue")
                return True
            return bool(signals)

        log = os.open(folder.controller_log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        os.dup2(log, 1)
        os.dup2(log, 2)
        setup = RunSetup(
            spec=run.spec,
            workload=run.workload,
            fixed_keys=run.fixed_keys,
            code_is_frozen=True,
            save=partial(_save_update, file, run),
        )
        with FolderWriter(folder, partial(_check_unchanged, run)) as writer:
            ending = run_controller(
                run.spec,
                writer,
                open_executor=partial(backend.open_executor, run.workload),
                code=lambda: run.code,
                since=run.since,
                setup=setup,
                searched=run.searched,
                may_leave=may_leave,
            )
    if ending.kind == "left":
        job.requeue()
    else:
        job.finish()
        conclude(Finished(writer.state, folder, ending))


def _save_update(file: Path, run: SavedRun, request: str, spec: Spec, workload: Workload) -> None:
    """Keep an update for the job's next life. It counts only once the journal has its request."""
    publish(file.with_name(f"{file.name}.{request}"), dump_run(replace(run, spec=spec, workload=workload)))


def _latest_update(file: Path, folder: SweepFolder) -> Path:
    """Return the file of the last update that the job took in an earlier life, or else the one that was submitted."""
    updates = {path.suffix[1:]: path for path in file.parent.glob(f"{file.name}.*")}
    applied = replay(folder)[0].requests if updates else {}
    return next((updates[request] for request in reversed(applied) if request in updates), file)


def _load(
    file: Path, backend_class: type[QueueBackend], folder: SweepFolder, stack: ExitStack
) -> tuple[SavedRun, QueueBackend]:
    try:
        is_legacy = file.suffix == ".pickle"
        run = _load_legacy(file, stack) if is_legacy else load_run(file.read_bytes(), folder.root, stack)
        return run, backend_class.from_state(run.backend_state)
    except (Exception, SystemExit) as error:  # otherwise only the job's own log would show it
        reason = str(error) if isinstance(error, BesomError) else repr(error)
        raise BesomError(
            f"the controller's job cannot load {file}: {reason}. No finished trial is lost; repeat `besom run`"
        ) from None


def _load_legacy(path: Path, stack: ExitStack) -> SavedRun:
    """Read what release 0.1.0 pickled: its import paths; then its run, the names of its variables and a time."""
    with path.open("rb") as file:
        sys.path[:] = pickle.load(file)
        old, variables, since = Unpickler(file).load()
    if old.payload is not None:
        old.target.payload = store_payload(old.payload, stack)
    setup = make_trial_setup(old.spec.source, old.spec.settings, old.target, old.folder.root, old.workers)
    backend_state = {
        "options": old.options.model_dump(exclude_none=True),
        "code_copy": {"folders": old.target.copy, "watched": old.watched},
        "variables": variables,
    }
    workload = make_workload(old.spec, setup, old.files)
    return SavedRun(spec=old.spec, workload=workload, backend_state=backend_state, code=old.code, since=since)


def _wait_for_lease(folder: SweepFolder) -> None:
    """Before it was requeued, this job may have died with its node while it held the lease."""
    deadline = time.monotonic() + 2 * STALE_SECONDS
    while live_holder(folder.journal) and time.monotonic() < deadline:
        time.sleep(1)


def _check_unchanged(run: SavedRun, state: SweepState) -> None:
    as_journalled = codec.Decoder(Definition).decode(codec.encode(run.spec.definition()))
    as_journalled.varying = state.definition.varying  # which added configurations may have lengthened
    if repr(state.definition) != repr(as_journalled):  # as text, since NaN does not equal itself
        raise InputError("another `besom run` has changed the sweep since this controller was submitted")


if __name__ == "__main__":
    main(*sys.argv[1:])
