"""`besom run --update`: handing an edited sweep to the run that holds its folder, and that run's side of it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from besom.binding.tags import kind_of
from besom.common.errors import BesomError, InputError, reading
from besom.common.hashing import digest, exact_text
from besom.driver.prepare import prepare
from besom.driver.saved_run import SavedRun, dump_run, load_run
from besom.driver.steer import send
from besom.driver.workload import make_workload
from besom.engine.request_handler import Update
from besom.engine.sources.dependencies import OWN_FUNCTION
from besom.executors.protocol import Executor
from besom.executors.registry import BACKENDS
from besom.executors.workload import MOST_WORKERS, TrialSetup, Workload
from besom.spec.source import Source
from besom.spec.sweep import Spec
from besom.state.events import CodeSeen
from besom.state.requests import EditedSweep, Reply, UpdateRequest
from besom.store.folder import SweepFolder
from besom.store.inbox import Inbox
from besom.store.lease import Holder, live_holder
from besom.store.reading import replay

_RESTART = "stop the run with `besom cancel`, and repeat `besom run`, which loses no saved work"
_CONFIG_SUFFIXES = (".toml", ".yaml", ".yml", ".json")


def send_update(
    source: Source, dir: str | os.PathLike[str] | None, workers: int | None, on: str, retry_failed: bool
) -> Reply:
    """Check a sweep, hand it to the run that holds its folder, and wait until that has taken it.

    Args:
        source: The sweep as it is now written.
        dir: Its folder, if that is not the usual one.
        workers: How many trials may run at once from now on. With None that stays as it is.
        on: The backend to check the sweep for. The run stays on its own.
        retry_failed: Whether to run the failed trials again.

    Raises:
        InputError: Nothing is running, or the edit is refused. The sweep is as it was.
    """
    with prepare(source, dir, workers, on, to_run=False) as prepared:
        folder = prepared.folder
        holder = live_holder(folder.journal) if folder.exists() else None
        if holder is None:
            raise _nothing_is_running(folder)
        spec = prepared.spec
        workload = prepared.workload
        saved = SavedRun(
            spec=spec,
            workload=replace(workload, target=msgspec.structs.replace(workload.target, payload=None)),
            backend_state={},
            code=prepared.track_code(frozen=True).current(),
            since=0.0,
        )
        keys = {key: hashed for backend in BACKENDS for key, hashed in fixed_keys(spec, backend).items()}
        sweep = EditedSweep(dump_run(saved).decode(), keys)
        # The run stays on its own backend, so what this one says of this machine is beside the point.
        warnings = [f"warning: {each}" for each in spec.warnings if each not in prepared.backend.warnings]

    with reading(source.label):
        id, reply = send(folder, UpdateRequest(run_id(holder), sweep, workers, retry_failed))
    if reply is None:  # the run has ended, perhaps just after it took the edit
        inbox = Inbox(folder.root)
        inbox.withdraw(id)
        inbox.discard(id)
        if id not in replay(folder)[0].requests:
            raise _nothing_is_running(folder)
        reply = Reply(lines=["The sweep was updated, and that run has ended since"])
    return Reply(lines=[*warnings, *reply.lines])


def set_workers(folder: SweepFolder, workers: int) -> Reply:
    """Change how many trials the run that holds a folder may run at once, and nothing else.

    Raises:
        InputError: Nothing is running, or the number is refused.
    """
    holder = live_holder(folder.journal)
    if holder:
        id, reply = send(folder, UpdateRequest(run_id(holder), sweep=None, workers=workers))
        if reply:
            return reply
        inbox = Inbox(folder.root)
        inbox.withdraw(id)
        inbox.discard(id)
    raise InputError("no controller is running; give --workers to the next `besom run`")


def _nothing_is_running(folder: SweepFolder) -> InputError:
    message = "no controller is running, so there is none to update; leave out --update, and `besom run` takes the edit"
    return InputError(message, source=str(folder.root))


def run_id(holder: Holder) -> str:
    """Return what names one run of a sweep. A request that came with a copy of the folder cannot name a later run."""
    return f"{holder.epoch}-{holder.process.pid}-{holder.since!r}"


def fixed_keys(spec: Spec, backend: str) -> dict[str, int]:
    """Return a hash of each key that the processes or jobs of a run on a backend are set up from."""
    settings = spec.settings
    command = spec.program.command
    target_key = "command" if command else "optuna" if settings.optuna else "function"
    tags = spec.given.tags() if spec.given else ()
    labels = {(tag["key"], exact_text(tag["plain"])) for _, tag in tags if kind_of(tag) == "object"}
    values: dict[str, Any] = {
        target_key: [spec.program.identity, command.words if command else None],
        "resources": settings.resources.model_dump(),
        "env": settings.env,
        "reuse_workers": settings.reuse_workers,
        "track": settings.track,
        "the Python objects among the values": [sorted(spec.source.objects), sorted(labels)],
    }
    if BACKENDS[backend].has_table:
        values[backend] = settings.backend_table(backend)
    if BACKENDS[backend].has_queue:  # its jobs delete checkpoints by themselves, unless there is a schedule
        keep = None if settings.schedule else settings.checkpoints.keep
        values["checkpoints.keep, or whether there is a schedule,"] = keep
    # The hashes are stored, so they are too short to confirm a guess at a variable's value.
    return {key: digest(exact_text(value)) >> 44 for key, value in values.items()}


@dataclass(kw_only=True)
class RunSetup:
    """What a run was started with, against which an update is checked.

    Attributes:
        spec: The sweep, with the updates so far.
        workload: What the backend has been told of its trials.
        fixed_keys: What `fixed_keys` gave when it was started. Empty if an earlier release submitted it.
        code_is_frozen: Whether its trials run the code as it was then.
        code_on_disk: Returns the code as it is in the user's files now, if this process can tell.
        save: Stores an update under its request's id, for a controller's job that may be requeued.
    """

    spec: Spec
    workload: Workload
    fixed_keys: dict[str, int]
    code_is_frozen: bool
    code_on_disk: Callable[[], CodeSeen] | None = None
    save: Callable[[str, Spec, Workload], None] | None = None


class UpdateTaker:
    """The controller's `Updater`: it checks an update, and then makes the executor ready for it.

    Args:
        setup: What the run was started with. It is kept up to date.
        folder: The sweep's folder, whose lease this process holds.
        executor: The run's executor.
        code: Returns the code that an attempt would run now.
    """

    def __init__(self, setup: RunSetup, folder: SweepFolder, executor: Executor, code: Callable[[], CodeSeen]) -> None:
        self._setup = setup
        self._folder = folder
        self._executor = executor
        self._code = code

    def __call__(self, id: str, request: UpdateRequest) -> Update:
        """Return the update, or raise an InputError with nothing changed."""
        holder = live_holder(self._folder.journal)
        if holder is None or request.run != run_id(holder):
            raise InputError("the update was meant for an earlier run, which has ended; send it again")
        if request.workers is not None and not 1 <= request.workers <= MOST_WORKERS:
            raise InputError(f"it must be a whole number from 1 to {MOST_WORKERS}", "--workers")
        setup = self._setup
        old = setup.workload
        workers = request.workers or old.workers
        if setup.spec.source.pinned:
            raise InputError("the folder is held by `besom rerun`, which takes no update")
        if request.sweep:
            self._refuse_fixed_keys(request.sweep)
            edited = self._load(request.sweep)
            spec = edited.spec
            code = edited.code
        else:
            spec = setup.spec
            code = (setup.code_on_disk or self._code)()
        notes = self._check_code(spec, code, may_import=bool(old.resources.gpus) and workers != old.workers)

        trial_setup = TrialSetup(**{name: getattr(old, name) for name in TrialSetup.__annotations__})
        workload = make_workload(spec, replace(trial_setup, workers=workers), old.code_files, old.fork_hazard)
        if setup.save:
            setup.save(id, spec, workload)
        notes += self._executor.resize(workload)
        setup.spec = spec
        setup.workload = workload
        return Update(spec, notes)

    def _refuse_fixed_keys(self, sweep: EditedSweep) -> None:
        if not self._setup.fixed_keys:
            raise InputError(f"an earlier release of besom submitted this run, so it takes no edit; {_RESTART}")
        for key, hashed in self._setup.fixed_keys.items():
            if sweep.fixed_keys.get(key) != hashed:
                raise InputError(f"{key} cannot change while the sweep runs; change it back, or {_RESTART}")

    def _load(self, sweep: EditedSweep) -> SavedRun:
        import_paths = list(sys.path)
        try:
            with ExitStack() as stack:
                return load_run(sweep.saved_run.encode(), self._folder.root, stack)
        except BesomError as error:
            raise InputError(f"the run cannot load the edited sweep: {error}; {_RESTART}") from None
        finally:
            sys.path[:] = import_paths

    def _check_code(self, spec: Spec, code: CodeSeen, may_import: bool) -> list[str]:
        """The edit was checked against the code as it is now, which the run's trials may not be running.

        Args:
            spec: The edited sweep.
            code: The code as it is now.
            may_import: Whether new workers would import the function anew, as those with other GPUs do.
        """
        running = self._setup.spec
        changed = [name for name in code.differences(self._code()) if not name.endswith(_CONFIG_SUFFIXES)]
        if spec.shape != running.shape or OWN_FUNCTION in changed:
            raise InputError(f"the function or its config class differs from the one that is running; {_RESTART}")
        if not (changed and self._setup.code_is_frozen):
            return []
        fact = f"{changed[0]} has changed, but this run's trials use the code as it was when the run began"
        if may_import or spec.settings.version != running.settings.version:
            raise InputError(f"{fact}; {_RESTART}")
        return [f"warning: {fact}. To use the new code, {_RESTART}"]
