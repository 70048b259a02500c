"""The controller's side: a thread for each slot keeps a crew of actors busy, and attempts are read from their files."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from dataclasses import dataclass

from ray.exceptions import RayError

from besom.common.errors import BesomError
from besom.executors.file_executor import FileExecutor, final_result
from besom.executors.protocol import PollResult
from besom.executors.ray.cluster import ResourceRequest
from besom.executors.ray.worker_group import WorkerGroup, WorkerSetup
from besom.state.attempts import ControlMessage, Job, Outcome
from besom.store.attempt_files import AttemptReader, forbid, send_control

UNMET_SECONDS = 60.0  # for lost nodes to be replaced, when those that are left cannot hold a trial
_IDLE_SECONDS = 10.0  # after which a slot gives its resources back
_LOOK_SECONDS = 0.25
_MOST_FAILED_ARRIVALS = 3


@dataclass(eq=False)
class _Attempt:
    reader: AttemptReader
    job: Job | None = None  # while it waits for a crew of this run, or has one
    crew: WorkerGroup | None = None
    loss: str = ""


class RayExecutor(FileExecutor):
    def __init__(self, needs: ResourceRequest, supplies: WorkerSetup, workers: int, autoscaling: bool) -> None:
        super().__init__()
        self._needs, self._supplies, self._workers, self._autoscaling = needs, supplies, workers, autoscaling
        self._attempts: dict[str, _Attempt] = {}
        self._waiting: deque[_Attempt] = deque()
        self._changed = threading.Condition()
        self._threads: set[threading.Thread] = set()
        self._closing = False
        self._fault: BaseException | None = None
        self._failed_arrivals = 0
        self._met_at = self._checked_at = time.monotonic()

    @property
    def free_slots(self) -> int:
        return max(self._workers - len(self._attempts), 0)

    def start(self, job: Job) -> None:
        attempt = self._attempts[job.trial] = _Attempt(AttemptReader(job.file))
        if os.path.exists(job.file):  # another executor's job has begun it unasked
            return
        with self._changed:
            attempt.job = job
            self._waiting.append(attempt)
            self._changed.notify()
            if len(self._threads) < sum(each.job is not None for each in self._attempts.values()):
                self._threads.add(thread := threading.Thread(target=self._serve, name="besom-ray", daemon=True))
                thread.start()

    def adopt(self, trial: str, file: str, records_seen: int) -> None:
        forbid(file)
        self._attempts[trial] = _Attempt(AttemptReader(file, records_seen))

    def send_control(self, trial: str, message: ControlMessage) -> None:
        attempt = self._attempts[trial]
        send_control(attempt.reader.path, message)
        with self._changed:
            if message.action != "run" and attempt in self._waiting:
                self._waiting.remove(attempt)
                forbid(attempt.reader.path)
                attempt.job = None
            elif attempt.crew and attempt.job:
                attempt.crew.pass_on_orders(attempt.job)

    def poll(self, seconds: float) -> list[PollResult]:
        self._wait(min(seconds, _LOOK_SECONDS))
        if self._fault:
            raise self._fault
        self._check_nodes()
        return self.catch_up()

    def catch_up(self) -> list[PollResult]:
        return [self._read(trial, attempt) for trial, attempt in list(self._attempts.items())]

    def close(self) -> None:
        with self._changed:
            self._closing, threads = True, list(self._threads)
            self._changed.notify_all()
        for attempt in self._attempts.values():
            if attempt.crew:
                attempt.crew.disband(arrived=True)
        for thread in threads:
            thread.join()
        super().close()

    def _read(self, trial: str, attempt: _Attempt) -> PollResult:
        reader, attended = attempt.reader, attempt.job is not None
        records = reader.read()
        if attended or reader.is_supervised():
            return PollResult(trial, records, claim=reader.claim)
        del self._attempts[trial]
        news = final_result(trial, reader, records)
        assert news.outcome
        lost = attempt.loss and news.outcome.cause != "finished"
        return news._replace(outcome=Outcome(time.time(), "lost", attempt.loss)) if lost else news

    def _check_nodes(self) -> None:
        now = time.monotonic()
        if not self._waiting or self._autoscaling:
            self._met_at = now
        elif now - self._checked_at > UNMET_SECONDS / 10:
            self._checked_at = now
            if self._needs.capacity():
                self._met_at = now
            elif now - self._met_at > UNMET_SECONDS:
                raise BesomError(f"{self._needs.unmet()}. No finished trial is lost; repeat the command to go on")

    def _serve(self) -> None:
        try:
            while self._await_work(leaving=True):
                self._employ(WorkerGroup(self._needs, self._supplies))
        except BaseException as error:
            self._fault = error
            self.wake()

    def _await_work(self, leaving: bool) -> bool:
        """With `leaving`, the thread is counted out if there is none."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closing, 0 if leaving else _IDLE_SECONDS)
            wanted = bool(self._waiting) and not self._closing
            if leaving and not wanted:
                self._threads.discard(threading.current_thread())
            return wanted

    def _employ(self, crew: WorkerGroup) -> None:
        """A crew takes an attempt only once Ray has found it room, so none waits behind a slot that never opens."""
        arrived = False
        try:
            while not (arrived := crew.arrive(_LOOK_SECONDS)):
                if not self._await_work(leaving=False):
                    return
            self._failed_arrivals = 0
            while self._await_work(leaving=False) and self._run_next(crew):
                pass
        except RayError as error:
            self._failed_arrivals += 1
            if self._failed_arrivals >= _MOST_FAILED_ARRIVALS:
                raise BesomError(f"besom cannot start on Ray's nodes; is it installed there?\n{error}") from None
        finally:
            crew.disband(arrived)

    def _run_next(self, crew: WorkerGroup) -> bool:
        """Returns whether the crew is still whole."""
        with self._changed:
            if not self._waiting:
                return True
            attempt = self._waiting.popleft()
            attempt.crew, job = crew, attempt.job
        assert job
        try:
            crew.run(job, self.wake)
        except RayError as error:
            attempt.loss = f"its Ray node or actor was lost: {str(error).strip().splitlines()[0]}"
            crew.disband(arrived=True)
        with self._changed:
            attempt.crew = attempt.job = None
        self.wake()
        return not attempt.loss
