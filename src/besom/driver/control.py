"""A controller at work, with all that listens to it: the display, results.db and the trackers."""

from __future__ import annotations

import gc
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

from besom.analysis.database import Database
from besom.analysis.listing import journal_checksums
from besom.analysis.rows import store_listing
from besom.common.errors import BesomError
from besom.driver.update import RunSetup, UpdateTaker
from besom.engine.controller import Controller, Listener, RunOutcome
from besom.engine.request_handler import Update
from besom.executors.backend import Note
from besom.executors.protocol import Executor
from besom.spec.sweep import Spec
from besom.state.events import CodeSeen
from besom.state.requests import UpdateRequest
from besom.store.folder import SweepFolder
from besom.store.writing import FolderWriter
from besom.terminal.progress import PlainProgress, is_terminal, may_end_sooner

if TYPE_CHECKING:
    from besom.driver.tracker_processes import Trackers
    from besom.terminal.live import LiveProgress

_TRIALS_WORTH_COLLECTING = 10_000


def run_controller(
    spec: Spec,
    writer: FolderWriter,
    open_executor: Callable[[int, Note], Executor],
    code: Callable[[], CodeSeen],
    since: float,
    setup: RunSetup,
    searched: float = 0.0,
    retry_failed: bool = False,
    may_leave: Callable[[], bool] | None = None,
) -> RunOutcome:
    """Run a sweep's controller until it ends, is interrupted or leaves.

    Args:
        spec: The sweep.
        writer: Holds its folder.
        open_executor: Takes the epoch of the folder's lease and a way to show a line, and returns the executor.
        code: Returns the code that an attempt would run now.
        since: The time from which a time budget counts.
        setup: What the run is started with, against which updates are checked.
        searched: The seconds of earlier searching that count against the search's share of that budget.
        retry_failed: Whether to run failed trials again.
        may_leave: Says when to return and let the attempts go on alone. A caller that gives it handles signals itself.
    """
    with (
        closing(_open_progress(spec)) as progress,
        closing(Database(writer.folder, progress.note, state=writer.state)) as database,
        _open_trackers(spec, writer.folder, progress.note) as trackers,
        closing(open_executor(writer.epoch, progress.note)) as executor,
    ):
        listeners: list[Listener] = [progress, database]
        if trackers:
            listeners.append(trackers)
        take_update = UpdateTaker(setup, writer.folder, executor, code)

        def updater(id: str, request: UpdateRequest) -> Update:
            update = take_update(id, request)
            progress.estimator.set_budget(update.spec.settings.time_budget)
            return update

        controller = Controller(
            spec, writer, executor, code, listeners, since=since, searched=searched, updater=updater
        )
        with nullcontext() if may_leave else _interrupt_on_signals(controller):
            try:
                ending = controller.run(retry_failed, may_leave or _never)
                has_snapshot = writer.finish()
            except OSError as error:
                raise BesomError(
                    f"{writer.folder.root}: the run cannot go on: {error}. No finished trial is lost; "
                    "mend that, and repeat the command"
                ) from None
            database.publish(writer.state)
            if len(writer.state.trials) > _TRIALS_WORTH_COLLECTING:
                controller.forget_plans()
                gc.collect()  # the planner's tables refer to one another, and what follows can use their memory
            _cache_results(writer, has_snapshot)
        if trackers:
            trackers.finish(hurried=ending.kind in ("interrupted", "left"))
    return ending


def _never() -> bool:
    return False


def _open_progress(spec: Spec) -> LiveProgress | PlainProgress:
    if not is_terminal():
        return PlainProgress(spec.settings.time_budget, may_end_sooner(spec))
    from besom.terminal.live import LiveProgress

    return LiveProgress(spec.settings.time_budget, may_end_sooner(spec))


def _open_trackers(spec: Spec, folder: SweepFolder, note: Note) -> AbstractContextManager[Trackers | None]:
    if not spec.settings.track:
        return nullcontext()
    from besom.driver.tracker_processes import Trackers

    return closing(Trackers(spec, folder, note))


def _cache_results(writer: FolderWriter, has_snapshot: bool) -> None:
    """Store the list of trials for readers, unless attempts go on and will outdate it."""
    with suppress(OSError):  # they can do without
        if has_snapshot:  # which is quicker, since checking the list means reading the whole journal
            writer.folder.listing.unlink(missing_ok=True)
            return
        if writer.state.running_trials():
            return
        journal = journal_checksums(writer.folder.segments())
        writer.flush()  # raises if another run has taken over, and so may have written to the journal
        store_listing(writer.folder.listing, writer.state, journal)


@contextmanager
def _interrupt_on_signals(controller: Controller) -> Iterator[None]:
    numbers = []
    if threading.current_thread() is threading.main_thread():
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # which it is under nohup
            numbers.append(signal.SIGHUP)
    earlier_handlers = {number: signal.signal(number, lambda *_: controller.interrupt()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
