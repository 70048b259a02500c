"""How much of their time many workers spend training, under the real controller with a virtual clock."""

import math
import os
import sys
import tempfile
import time
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from besom.analysis.database import Database
from besom.common.hashing import unit_hash
from besom.engine.controller import Controller
from besom.state.events import CodeSeen
from besom.store.folder import SweepFolder
from besom.store.writing import FolderWriter

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "schedule"))
from simulation import SimulatedExecutor, Training, spec_of

STEPS, SECONDS, PARAMETERS = 27, 60.0, 6


class Usage(NamedTuple):
    share: float  # of the workers' time
    trials: int
    busy: float  # the controller's CPU time, over the time that passed
    best: float


class ChargingExecutor(SimulatedExecutor):
    """Its clock moves on by all the CPU time used outside `poll`. Model fitting is charged as if it blocked."""

    most_polls = math.inf
    sync_seconds = 0.0
    close_seconds = 0.0

    def __init__(self, training: Training, workers: int) -> None:
        super().__init__(training, workers)
        self.charged, self._mark = 0.0, time.process_time()

    def now(self) -> float:
        mark, self._mark = self._mark, time.process_time()
        self._now += self._mark - mark
        self.charged += self._mark - mark
        return self._now

    def wait_for_disk(self, *_) -> None:
        self._now += self.sync_seconds

    def start(self, job) -> None:
        self._now += self.close_seconds  # a network disk flushes the job's file as it is closed
        super().start(job)

    def send_control(self, trial: str, message) -> None:
        self._now += self.close_seconds
        super().send_control(trial, message)

    def poll(self, seconds: float) -> list:
        self.now()
        results = super().poll(seconds)
        self._mark = time.process_time()
        return results

    def submit(self, work) -> Future:
        result = work()
        self.now()
        return super().submit(lambda: result)


def simulate(
    workers: int, seconds: float, sync_seconds: float = 0.0, close_seconds: float = 0.0, stops_early: bool = True
) -> Usage:
    """ASHA with `bayes`, from a cold start, with a real journal and results.db. A full training takes a minute."""
    trained = 0.0

    def step_seconds(job) -> float:
        return SECONDS / STEPS * (0.75 + unit_hash("pace", job.trial) / 2)

    def loss(job, step: float) -> float:
        nonlocal trained
        trained += step_seconds(job)
        distance = sum((value - 0.2 - 0.1 * index) ** 2 for index, value in enumerate(job.params.values()))
        return distance + (0.5 + unit_hash("start", job.trial) / 4) / step

    spec = spec_of(
        params={f"x{index}": {"min": 0.0, "max": 1.0} for index in range(PARAMETERS)},
        search="bayes",
        schedule={"method": "asha", "max_step": STEPS} if stops_early else None,
        samples=10**9,
    )
    with tempfile.TemporaryDirectory() as root, FolderWriter(SweepFolder(root)) as writer:
        executor = ChargingExecutor(Training(loss, seconds=step_seconds, last=STEPS), workers)
        executor.sync_seconds = sync_seconds
        executor.close_seconds = close_seconds
        slow_disk = patch.object(os, "fsync", executor.wait_for_disk)
        with slow_disk, closing(Database(writer.folder, print, executor.now)) as database:
            controller = Controller(spec, writer, executor, lambda: CodeSeen("", {}), [database])
            controller.run(may_leave=lambda: executor.now() >= seconds)
    done = [trial.metrics["loss"] for trial in writer.state.trials.values() if trial.state == "done"]
    passed = executor.now()
    return Usage(trained / workers / passed, len(writer.state.trials), executor.charged / passed, min(done, default=0))
