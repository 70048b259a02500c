"""`besom run --on slurm --detach`: submit and return. Only a sweep that has decisions to make gets a controller job."""

from __future__ import annotations

import dataclasses
import json
import os
import pickle
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

from besom.common.errors import BesomError, InputError, reading
from besom.common.legacy_pickle import Unpickler
from besom.driver import pickling, slurm_requests
from besom.driver import run as running
from besom.driver.backends import Backend
from besom.driver.control import control
from besom.driver.on_slurm import SlurmRun
from besom.driver.prepare import prepare
from besom.engine.controller import Controller
from besom.executors.slurm import commands, job_files
from besom.executors.slurm.sbatch import TransientSubmitError
from besom.spec.source import Source
from besom.state.events import Definition
from besom.state.sweep_state import SweepState
from besom.store import codec
from besom.store.folder import SweepFolder
from besom.store.lease import STALE_SECONDS, live_holder
from besom.store.writing import FolderWriter
from besom.terminal.progress import PlainProgress
from besom.terminal.text import say

_MODULE = "besom.driver.controller_job"
_SETUP = "setup.json"


def detach(source: Source, options: running.RunOptions) -> SweepFolder:
    with prepare(source, options.dir, options.workers, "slurm") as prepared:
        spec, folder = prepared.spec, prepared.folder
        with reading(source.label):
            run = SlurmRun.checked(prepared, options.workers)
            if not spec.is_fixed:
                slurm_requests.controller_request(spec, run.options).check(folder.root)
    with running.open_folder(prepared, options, run.code) as writer, closing(PlainProgress(None)) as progress:
        since = running.search_began(spec, writer.state, options)
        running.introduce(prepared, run.size)
        with closing(run.executor(writer, say, idle=not spec.is_fixed)) as executor:
            controller = Controller(spec, writer, executor, lambda: run.code, [progress])
            controller.run(
                options.retry_failed, lambda: not spec.is_fixed or executor.needs_no_one() or executor.at_limit
            )
            if spec.is_fixed and executor.needs_no_one():
                executor.refuse_the_stuck()
                return folder
            if spec.is_fixed:  # what a submit limit holds back needs someone to submit it, and that needs room
                executor.withdraw()
    _submit_controller(run, since)
    return folder


def _submit_controller(run: SlurmRun, since: float) -> None:
    request, spec = slurm_requests.controller_request(run.spec, run.options), run.spec
    submission = job_files.controller_folder(run.new_run_folder())
    submission.mkdir(parents=True)
    # The job inherits the variables, and hands them on to the trials' jobs. No value of theirs is written down.
    blank: dict[str, object] = {"env": {}, "slurm": {}}
    source = dataclasses.replace(spec.source, table={}, function=None, signature=None)
    spec = dataclasses.replace(spec, settings=spec.settings.model_copy(update=blank), source=source)
    names = [name for name, value in request.variables.items() if value is not None]
    run = dataclasses.replace(run, spec=spec, options=run.options.model_copy(update={"env": {}}))
    content = pickling.dumps((run, names, since), spec.custom_searcher)
    (submission / job_files.SWEEP).write_bytes(pickle.dumps(pickling.import_paths()) + content)
    (submission / _SETUP).write_text(json.dumps(request.setup), encoding="utf-8")
    told = False
    while True:
        try:
            job = request.submit(submission, _MODULE, {})
            break
        except TransientSubmitError as refusal:
            if not told:
                say(f"Waiting for Slurm to take the controller's job ({refusal})")
            told = True
            time.sleep(run.options.poll)
    if (entry := job_files.jobs_of(run.folder.root).get(job)) and entry.is_stuck:
        commands.cancel([job])
        raise entry.refusal()
    say(f"The controller is Slurm job {job}")


def _steer(submission: Path) -> None:
    """In the controller's job. When that is about to end, it requeues itself, and the trials go on meanwhile."""
    warned: list[int] = []
    for number in commands.WARNINGS:
        signal.signal(number, lambda number, _: warned.append(number))
    with (submission / job_files.SWEEP).open("rb") as file:
        sys.path[:] = pickle.load(file)
        run, names, since = Unpickler(file).load()
    run.options = run.options.model_copy(
        update={"env": {name: os.environ[name] for name in names if name in os.environ}}
    )
    log = os.open(run.folder.controller_log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    os.dup2(log, 1)
    os.dup2(log, 2)

    def check(state: SweepState) -> None:
        as_journalled = codec.Decoder(Definition).decode(codec.encode(run.spec.definition()))
        if repr(state.definition) != repr(as_journalled):  # as text, since NaN does not equal itself
            raise InputError("another `besom run` has changed the sweep since this controller was submitted")

    deadline = time.monotonic() + 2 * STALE_SECONDS  # its last life may have died with its node, lease in hand
    while live_holder(run.folder.journal) and time.monotonic() < deadline:
        time.sleep(1)
    backend = Backend(run.size, lambda: run.code, lambda writer, note: closing(run.executor(writer, note)))
    with FolderWriter(run.folder, check) as writer:
        ending = control(run.spec, writer, backend, may_leave=lambda: bool(warned), since=since)
    if ending.kind == "left":
        commands.requeue_self()
    else:
        (submission / job_files.SWEEP).unlink(missing_ok=True)
        running.conclude(running.Finished(writer.state, run.folder, ending))


def main(submission: str, failed_line: str = "") -> None:
    log = SweepFolder(job_files.run_of(Path(submission)).parent.parent).controller_log
    try:
        if failed_line:
            line = json.loads(Path(submission, _SETUP).read_bytes())[int(failed_line)]
            raise BesomError(f"the setup line `{line}` failed in the controller's job; its log is in {submission}")
        if Path(submission, job_files.SWEEP).exists():  # or it has been cancelled
            _steer(Path(submission))
    except BesomError as error:
        with log.open("a", encoding="utf-8") as file:
            print(f"error: {error}", file=file)
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
