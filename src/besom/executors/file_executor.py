"""What all executors do alike: following attempts through their files, and waiting for something to happen."""

from __future__ import annotations

import os
import selectors
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from besom.executors.protocol import PollResult
from besom.executors.workload import Workload
from besom.runner.descendants import kill_orphans
from besom.state.attempts import Outcome
from besom.state.events import Checkpoint
from besom.store.attempt_files import AttemptReader
from besom.store.checkpoints import damage
from besom.store.outages import require_room


class FileExecutor:
    """The base of an `Executor` whose attempts write their records to the sweep's folder."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._wake_reader, self._wake_writer = os.pipe()
        os.set_blocking(self._wake_writer, False)
        self._selector.register(self._wake_reader, selectors.EVENT_READ)

    @property
    def queues(self) -> bool:
        """Whether an attempt that is started now may have to wait before it begins."""
        return True

    def now(self) -> float:
        """Return the seconds since the epoch."""
        return time.time()

    def resize(self, workload: Workload) -> list[str]:
        """Say that the number of workers stays, which is right for an executor that cannot change it."""
        return ["warning: --workers takes effect at the next run"] if workload.workers else []

    def clear_queue(self) -> bool:
        """Return true, which is right for an executor in which no attempt waits for long."""
        return True

    def forgo(self, trial: str) -> None:
        """Do nothing, which is right for an executor that starts no attempt unasked."""

    def wake(self) -> None:
        """End the current poll. It is safe to call from a signal handler or another thread."""
        with suppress(OSError):
            os.write(self._wake_writer, b"!")

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        """Do the controller's slow work in a thread, and end the poll when that is done."""
        future: Future[Any] = Future()

        def run_work() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)
            self.wake()

        # A daemon thread cannot hold up Ctrl-C.
        threading.Thread(target=run_work, name="besom-planner", daemon=True).start()
        return future

    def has_checkpoint(self, path: Path, checkpoint: Checkpoint) -> bool:
        """Return whether a checkpoint is there, and whole."""
        return not damage(path, checkpoint)

    def close(self) -> None:
        """Release the descriptors that polls wait on."""
        self._selector.close()
        writer = self._wake_writer
        self._wake_writer = -1  # a late `wake` must not write to whatever takes its number
        os.close(writer)
        os.close(self._wake_reader)

    def _wait(self, seconds: float) -> list[Any]:
        """Wait for `wake`, or for registered files to be readable. Return the data that those were registered with."""
        ready = [key.data for key, _ in self._selector.select(seconds)]
        if None in ready:
            os.read(self._wake_reader, 4096)
        return [data for data in ready if data is not None]


def final_result(trial: str, reader: AttemptReader, records: list[Any], detail: Callable[[], str] = str) -> PollResult:
    """Return the last result of an attempt that has no supervisor, and kill what is left of it on this machine.

    Args:
        trial: The trial's id.
        reader: Follows the attempt's file.
        records: Those that have been read, and not yet returned by a poll.
        detail: Returns what to record if the attempt has left no outcome.
    """
    if not reader.closed:
        if reader.claim and not reader.is_copy():
            kill_orphans(reader.pid, reader.claim.job.file, reader.claim.job.sweep_dir)
        records = records + reader.read(settled=True)
    if reader.outcome is None:  # if the disk is why, every further attempt would be lost too, until the trial failed
        require_room(Path(reader.path).parents[2])
    outcome = reader.outcome or Outcome(time.time(), "lost", detail=detail())
    return PollResult(trial, records, outcome=outcome, claim=reader.claim)
