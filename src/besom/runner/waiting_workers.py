"""Forking the workers of a supervisor's queued jobs several at a time, each to wait for its turn.

A fork write-protects the parent's memory, and the parent then pays a page fault for each page that it writes to. That
costs more than a brief trial does. Forks that follow one another directly pay for it once.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice, takewhile
from typing import NoReturn

from besom.runner.children import Child, become_worker
from besom.runner.forking import Baseline
from besom.runner.loading import Function
from besom.runner.worker import PreparedJob, serve_prepared
from besom.state.attempts import Job

_CHILDREN = "/proc/thread-self/children"
_UNKNOWN_SENDER = 0  # of a signal that came when the user's queue of them was full
_MAX_WAITING = 8  # they count against the user's limit on processes
_MAX_FORKING_SECONDS = 0.1  # for which the supervisor answers no one


def can_list_children() -> bool:
    """Return whether the system lists a process's children, as Linux does. Otherwise no worker can be kept waiting."""
    return os.path.exists(_CHILDREN)


class WaitingWorkers:
    """Holds the workers that have been forked for jobs which have yet to begin. Each runs one job.

    Args:
        function: What they run.
        baseline: The state of the process before it imported the function.
    """

    def __init__(self, function: Function, baseline: Baseline) -> None:
        self._load = lambda: function
        self._baseline = baseline
        self._pids: dict[str, int] = {}  # by their jobs' report files
        # Not one that the supervisor handles: a fork resets those handlers, which would drop the signal if pending.
        self._start_signal: int = _signal.SIGRTMAX

    def fork(self, jobs: Iterable[Job], release_supervisor: Callable[[], None]) -> None:
        """Fork a worker for each of the next jobs, unless some are waiting still.

        Args:
            jobs: Those that are queued, in their order.
            release_supervisor: Drops the supervisor's sockets and signal handlers, in a fork.
        """
        if self._pids:
            return
        supervisor = os.getpid()
        deadline = time.monotonic() + _MAX_FORKING_SECONDS
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, [self._start_signal])
        with suppress(OSError):  # the other jobs get their processes when they begin, or fail with the reason
            batch = [PreparedJob(job, supervisor) for job in islice(takewhile(_may_wait, jobs), _MAX_WAITING)]
            for prepared in batch:
                pid = os.fork()
                if pid == 0:
                    self._wait_and_serve(prepared, supervisor, mask, release_supervisor)
                self._pids[prepared.file] = pid
                if time.monotonic() > deadline:
                    break
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def start(self, job: Job) -> Child | None:
        """Let the job's worker begin, and return it, or None if it has no live one."""
        pid = self._pids.pop(job.file, None)
        if pid is None or not _is_alive(pid):
            return None
        os.kill(pid, self._start_signal)
        return Child(pid)

    def keep_only(self, jobs: Iterable[Job]) -> None:
        """End the workers of all other jobs."""
        for file in self._pids.keys() - {job.file for job in jobs}:
            pid = self._pids.pop(file)
            if _is_alive(pid):
                os.kill(pid, _signal.SIGKILL)
                os.waitpid(pid, 0)

    def are_the_only_children(self) -> bool:
        """Return whether workers are waiting, and the supervisor has no other child, such as a trial's orphan."""
        if not self._pids:
            return False
        with suppress(OSError), open(_CHILDREN, "rb", buffering=0) as file:
            return set(map(int, file.read().split())) <= set(self._pids.values())
        return False

    def _wait_and_serve(
        self, prepared: PreparedJob, supervisor: int, mask: set[int], release_supervisor: Callable[[], None]
    ) -> NoReturn:
        try:
            become_worker(supervisor, release_supervisor, self._baseline)
            while _signal.sigwaitinfo([self._start_signal]).si_pid not in (supervisor, _UNKNOWN_SENDER):
                pass
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
            serve_prepared(prepared, self._load, self._baseline)
        finally:
            os._exit(1)


def _may_wait(job: Job) -> bool:
    """A limit on memory would count the waiting workers. Jobs with ranks or W&B are completed only as they begin."""
    return job.memory is None and not (job.process_group or job.wandb)


def _is_alive(pid: int) -> bool:
    try:
        return os.waitpid(pid, os.WNOHANG)[0] == 0
    except ChildProcessError:  # it was collected along with a trial's processes
        return False
