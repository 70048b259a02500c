"""Running attempts on a cluster's node, for the process that the cluster started there."""

from __future__ import annotations

import select
from collections.abc import Iterable, Mapping
from functools import partial

from besom.executors.fork_server import ForkServer
from besom.runner.channel import Channel, Free, RunJob, Target, Wakeup
from besom.state.attempts import Job


class NodeRunner:
    """Runs one attempt at a time, and replaces its fork server and its supervisor when they die.

    Args:
        target: What trials run.
        cwd: The folder in which they start.
        environment: Their variables.
    """

    def __init__(self, target: Target, cwd: str, environment: Mapping[str, str]) -> None:
        self._start_fork_server = partial(ForkServer, target, cwd, environment)
        self._fork_server = self._start_fork_server()
        self._supervisor: Channel | None = None

    def begin(self, job: Job) -> None:
        """Hand an attempt to the supervisor, without waiting for it."""
        if self._supervisor is None:
            if not self._fork_server.is_alive():
                self._fork_server.close()
                self._fork_server = self._start_fork_server()
            self._supervisor = self._fork_server.new_supervisor()
        self._supervisor.send(RunJob(job))

    def wake(self) -> None:
        """Have the supervisor read the attempt's control messages now."""
        supervisor = self._supervisor  # another thread may drop it
        if supervisor:
            supervisor.send(Wakeup())

    def wait(self, seconds: float, others: Iterable[int] = ()) -> Free | None:
        """Wait for the attempt to end.

        Args:
            seconds: The longest time to wait.
            others: Descriptors that end the wait when they are readable.

        Returns:
            The supervisor's word that it is free, or else None. One that died is free, and may have run the attempt.
        """
        assert self._supervisor
        descriptor = self._supervisor.fileno()
        readable, _, _ = select.select([descriptor, *others], [], [], seconds)
        if descriptor not in readable:
            return None
        freed = next((message for message in self._supervisor.drain() if isinstance(message, Free)), None)
        if self._supervisor.open:
            return freed
        self._supervisor.close()
        self._supervisor = None
        return freed or Free()

    @property
    def lost_supervisor(self) -> bool:
        """Whether the supervisor of the latest attempt has died."""
        return self._supervisor is None

    def log_tail(self) -> str:
        """Return the end of what the fork server has printed."""
        return self._fork_server.log_tail()

    def close(self) -> None:
        """Let go of the supervisor, and end the fork server."""
        if self._supervisor:
            self._supervisor.close()
        self._fork_server.close()
