"""The controller's side: a thread for each slot keeps its actors busy, and attempts are read from their files."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from dataclasses import dataclass

from ray.exceptions import RayError

from besom.common.errors import BesomError
from besom.common.units import counted
from besom.executors.backend import Note
from besom.executors.file_executor import FileExecutor, final_result
from besom.executors.protocol import PollResult
from besom.executors.ray.resources import ResourceRequest
from besom.executors.ray.worker_group import WorkerGroup
from besom.executors.ray.worker_setup import WorkerSetup
from besom.executors.workload import MOST_WORKERS, Workload
from besom.state.attempts import ControlMessage, Job, Outcome
from besom.store.attempt_files import AttemptReader, forbid, send_control

_UNMET_SECONDS = 60.0  # for lost nodes to be replaced, when those that are left cannot hold a trial
_IDLE_SECONDS = 10.0  # after which a slot gives its resources back
_POLL_SECONDS = 0.25
_NODES_POLL_SECONDS = 1.0
_MOST_FAILED_STARTS = 3


@dataclass(eq=False)
class _Attempt:
    reader: AttemptReader
    job: Job | None = None  # while it waits for a worker group of this run, or has one
    group: WorkerGroup | None = None
    loss: str = ""  # why its worker group was lost


class RayExecutor(FileExecutor):
    """Runs attempts in Ray actors.

    Args:
        request: What one trial takes.
        setup: What the actors are set up from.
        workers: How many trials may run at once. None follows what the nodes hold, as they come and go.
        autoscaling: Whether an autoscaler adds nodes when actors wait for room.
        note: Shows the user a line.
    """

    def __init__(
        self, *, request: ResourceRequest, setup: WorkerSetup, workers: int | None, autoscaling: bool, note: Note
    ) -> None:
        super().__init__()
        self._request = request
        self._setup = setup
        self._workers = workers
        self._autoscaling = autoscaling
        self._note = note
        self._attempts: dict[str, _Attempt] = {}
        self._waiting: deque[_Attempt] = deque()
        self._changed = threading.Condition()
        self._threads: set[threading.Thread] = set()
        self._closing = False
        self._error: BaseException | None = None
        self._capacity = request.capacity()
        self._nodes_polled_at = time.monotonic()
        self._last_met_at = time.monotonic()

    @property
    def free_slots(self) -> int:
        """The number of attempts that may be started now."""
        # An autoscaler adds a node only for an actor that finds no room, so one more is asked for than fits.
        fitting = self._capacity + 1 if self._autoscaling else max(self._capacity, 1)
        slots = self._workers or min(fitting, MOST_WORKERS)
        return max(slots - len(self._attempts), 0)

    def start(self, job: Job) -> None:
        """Queue an attempt for the first worker group that is ready."""
        attempt = _Attempt(AttemptReader(job.file))
        self._attempts[job.trial] = attempt
        if os.path.exists(job.file):  # another executor's job has begun it unasked
            return
        with self._changed:
            attempt.job = job
            self._waiting.append(attempt)
            self._changed.notify_all()  # not just one, whose group may be waiting for room
            if len(self._threads) < sum(each.job is not None for each in self._attempts.values()):
                thread = threading.Thread(target=self._serve_slot, name="besom-ray", daemon=True)
                self._threads.add(thread)
                thread.start()

    def adopt(self, trial: str, file: str, records_seen: int) -> None:
        """Follow an attempt of an earlier run through its file."""
        forbid(file)
        self._attempts[trial] = _Attempt(AttemptReader(file, records_seen))

    def resize(self, workload: Workload) -> list[str]:
        """Let more attempts run at once, or fewer."""
        if workload.workers is None or workload.workers == self._workers:
            return []
        self._workers = workload.workers
        note = f"It has {counted(workload.workers, 'worker')} now"
        if workload.workers > self._capacity and not self._autoscaling:
            note += f", of which Ray's nodes hold {self._capacity}"
        return [note]

    def send_control(self, trial: str, message: ControlMessage) -> None:
        """Tell an attempt to run on, pause or stop. One that is to end before it has begun never begins."""
        attempt = self._attempts[trial]
        send_control(attempt.reader.path, message)
        with self._changed:
            if message.action != "run" and attempt in self._waiting:
                self._waiting.remove(attempt)
                forbid(attempt.reader.path)
                attempt.job = None
            elif attempt.group and attempt.job:
                attempt.group.forward_control(attempt.job)

    def poll(self, seconds: float) -> list[PollResult]:
        """Wait up to so long for new records, and see which nodes there are."""
        self._wait(min(seconds, _POLL_SECONDS))
        if self._error:
            raise self._error
        self._poll_nodes()
        return self.catch_up()

    def catch_up(self) -> list[PollResult]:
        """Read every attempt now."""
        return [self._read(trial, attempt) for trial, attempt in list(self._attempts.items())]

    def close(self) -> None:
        """End all actors, and with them the attempts that still run."""
        with self._changed:
            self._closing = True
            threads = list(self._threads)
            self._changed.notify_all()
        for group in [attempt.group for attempt in self._attempts.values()]:
            if group:
                group.close()
        for thread in threads:
            thread.join()
        super().close()

    def _read(self, trial: str, attempt: _Attempt) -> PollResult:
        reader = attempt.reader
        is_ours = attempt.job is not None  # asked before reading, so that its last records are not missed
        records = reader.read()
        if is_ours or reader.is_supervised():
            return PollResult(trial, records, claim=reader.claim)
        del self._attempts[trial]
        result = final_result(trial, reader, records)
        assert result.outcome
        if attempt.loss and result.outcome.cause != "finished":
            return result._replace(outcome=Outcome(time.time(), "lost", attempt.loss))
        return result

    def _poll_nodes(self) -> None:
        now = time.monotonic()
        if now - self._nodes_polled_at < _NODES_POLL_SECONDS:
            return
        self._nodes_polled_at = now
        capacity = self._request.capacity()
        if capacity != self._capacity and not self._workers:
            self._note(f"Ray's nodes now hold {counted(capacity, 'worker')}")
        self._capacity = capacity
        if capacity or self._autoscaling or not self._waiting:
            self._last_met_at = now
        elif now - self._last_met_at > _UNMET_SECONDS:
            raise BesomError(f"{self._request.unmet()}. No finished trial is lost; repeat the command to go on")

    def _serve_slot(self) -> None:
        """Run in a thread of its own, for as long as attempts wait."""
        failed_starts = 0
        try:
            while self._keeps_thread():
                error = self._use_group(WorkerGroup(self._request, self._setup))
                failed_starts = failed_starts + 1 if error else 0
                if failed_starts >= _MOST_FAILED_STARTS:
                    raise BesomError(f"besom cannot start on Ray's nodes; is it installed on each of them?\n{error}")
        except BaseException as error:
            self._error = error
            self.wake()

    def _keeps_thread(self) -> bool:
        """Return whether an attempt waits. If none does, this thread is no longer counted."""
        with self._changed:
            if self._waiting and not self._closing:
                return True
            self._threads.discard(threading.current_thread())
            return False

    def _wait_for_attempt(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closing, _IDLE_SECONDS)
            return bool(self._waiting) and not self._closing

    def _use_group(self, group: WorkerGroup) -> RayError | None:
        """Give a group attempts until it is idle or lost. Return the error, if it was lost before its first.

        It takes an attempt only once its actors have answered. So none waits behind a slot that never opens, and none
        is spent on a node that left while it was idle.
        """
        has_started = False
        try:
            while self._wait_for_attempt():
                if group.wait_until_ready(_POLL_SECONDS):
                    has_started = True
                    self._run_next(group)
        except RayError as error:
            return None if has_started else error
        finally:
            group.close()
        return None

    def _run_next(self, group: WorkerGroup) -> None:
        with self._changed:
            if not self._waiting:
                return
            attempt = self._waiting.popleft()
            attempt.group = group
            job = attempt.job
        assert job
        try:
            group.run(job, self.wake)
        except RayError as error:
            attempt.loss = f"its Ray node or actor was lost: {str(error).strip().splitlines()[0]}"
            group.close()  # its other ranks must have ended before the trial goes on elsewhere
            raise
        finally:
            with self._changed:
                attempt.group = None
                attempt.job = None
            self.wake()
