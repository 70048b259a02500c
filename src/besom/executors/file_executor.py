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
from besom.runner.descendants import kill_orphans
from besom.state.attempts import Outcome
from besom.state.events import Checkpoint
from besom.store.attempt_files import AttemptReader
from besom.store.checkpoints import damage
from besom.store.outages import require_room


class FileExecutor:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._wake_reader, self._wake_writer = os.pipe()
        os.set_blocking(self._wake_writer, False)
        self._selector.register(self._wake_reader, selectors.EVENT_READ)

    @property
    def queues(self) -> bool:
        return True

    def now(self) -> float:
        return time.time()

    def forgo(self, trial: str) -> None:
        """Only Slurm starts attempts unasked."""

    def wake(self) -> None:
        with suppress(OSError):
            os.write(self._wake_writer, b"!")

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()

        def do() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)
            self.wake()

        threading.Thread(target=do, name="besom-planner", daemon=True).start()  # a daemon cannot hold up Ctrl-C
        return future

    def has_checkpoint(self, path: Path, checkpoint: Checkpoint) -> bool:
        return not damage(path, checkpoint)

    def close(self) -> None:
        self._selector.close()
        writer, self._wake_writer = self._wake_writer, -1
        os.close(writer)
        os.close(self._wake_reader)

    def _wait(self, seconds: float) -> list[Any]:
        """Until `wake`, or until something that was registered is readable. Returns the data of those that are."""
        ready = [key.data for key, _ in self._selector.select(seconds)]
        if None in ready:
            os.read(self._wake_reader, 4096)
        return [data for data in ready if data is not None]


def final_result(trial: str, reader: AttemptReader, records: list[Any], detail: Callable[[], str] = str) -> PollResult:
    """Of an attempt that no one tends any more, once nothing of it is left on this machine."""
    if not reader.closed:
        if reader.claim and not reader.is_copy():
            kill_orphans(reader.pid, reader.claim.job.file, reader.claim.job.sweep_dir)
        records = records + reader.read()
    if reader.outcome is None:  # if the disk is why, every further attempt would be lost too, until the trial failed
        require_room(Path(reader.path).parents[2])
    return PollResult(trial, records, reader.outcome or Outcome(time.time(), "lost", detail=detail()), reader.claim)
