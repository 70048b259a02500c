"""A controller at work, with all that listens to it: the display, results.db and the trackers."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

from besom.analysis import listing
from besom.analysis.database import Database
from besom.analysis.rows import packed_listing
from besom.common.errors import BesomError
from besom.driver.backends import Backend, Note
from besom.engine.controller import Controller, Listener, RunOutcome
from besom.spec.sweep import Spec
from besom.store.folder import SweepFolder
from besom.store.writing import FolderWriter
from besom.terminal.progress import PlainProgress, is_terminal, may_end_sooner

if TYPE_CHECKING:
    from besom.driver.tracker_processes import Trackers


def control(
    spec: Spec,
    writer: FolderWriter,
    backend: Backend,
    retry_failed: bool = False,
    may_leave: Callable[[], bool] | None = None,
    since: float | None = None,
) -> RunOutcome:
    """A caller that gives `may_leave` sees to signals itself."""
    seconds = spec.settings.time_budget
    if is_terminal():
        from besom.terminal.live import LiveProgress
    at_most = may_end_sooner(spec)
    progress = LiveProgress(seconds, at_most) if is_terminal() else PlainProgress(seconds, at_most)
    with (
        closing(progress),
        closing(Database(writer.folder, progress.note)) as database,
        _trackers(spec, writer.folder, progress.note) as trackers,
        backend.executor(writer, progress.note) as executor,
    ):
        listeners: list[Listener] = [progress, database, *filter(None, [trackers])]
        controller = Controller(spec, writer, executor, backend.code, listeners, since)
        with nullcontext() if may_leave else _interrupting(controller):
            try:
                ending = controller.run(retry_failed, may_leave or bool)
            except OSError as error:
                raise BesomError(
                    f"{writer.folder.root}: the run cannot go on: {error}. No finished trial is lost; "
                    "mend that, and repeat the command"
                ) from None
            database.publish(writer.state)
            _shelve(writer)
        if trackers:
            trackers.finish(hurried=ending.kind in ("interrupted", "left"))
    return ending


def _shelve(writer: FolderWriter) -> None:
    """Store the list of trials for readers, unless attempts go on and will outdate it."""
    with suppress(OSError):  # they can do without
        if any(trial.status == "running" for trial in writer.state.trials.values()):
            return
        if packed := packed_listing(writer.state, writer.folder.segments()):
            writer.flush()  # raises if another run has taken over, and so may have written to the journal
            listing.store(writer.folder, packed)


def _trackers(spec: Spec, folder: SweepFolder, note: Note) -> AbstractContextManager[Trackers | None]:
    if not spec.settings.track:
        return nullcontext()
    from besom.driver.tracker_processes import Trackers

    return closing(Trackers(spec, folder, note))


@contextmanager
def _interrupting(controller: Controller) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM] if threading.current_thread() is threading.main_thread() else []
    if numbers and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # which it is under nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, lambda *_: controller.interrupt()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
