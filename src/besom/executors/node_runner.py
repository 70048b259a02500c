"""Running attempts on a cluster's node, for the process that the cluster started there."""

from __future__ import annotations

import select
from collections.abc import Iterable, Mapping
from functools import partial

from besom.executors.fork_server import ForkServer
from besom.runner.channel import Channel, Free, RunJob, Target, Wakeup
from besom.state.attempts import Job


class NodeRunner:
    def __init__(self, target: Target, cwd: str, environment: Mapping[str, str]) -> None:
        self._start = partial(ForkServer, target, cwd, environment)
        self._template = self._start()
        self._supervisor: Channel | None = None

    def begin(self, job: Job) -> None:
        if self._supervisor is None:
            if not self._template.is_alive():
                self._template.close()
                self._template = self._start()
            self._supervisor = self._template.new_supervisor()
        self._supervisor.send(RunJob(job))

    def nudge(self) -> None:
        """Have the supervisor read the attempt's orders now."""
        if supervisor := self._supervisor:
            supervisor.send(Wakeup())

    def wait(self, seconds: float, others: Iterable[int] = ()) -> Free | None:
        """Wait for the supervisor, or one of the other descriptors. One that died is free, and may have run."""
        assert self._supervisor
        if self._supervisor.fileno() not in select.select([self._supervisor.fileno(), *others], [], [], seconds)[0]:
            return None
        freed = next((message for message in self._supervisor.drain() if isinstance(message, Free)), None)
        if not self._supervisor.open:
            self._supervisor.close()
            self._supervisor = None
        return freed or (None if self._supervisor else Free())

    @property
    def lost_supervisor(self) -> bool:
        return self._supervisor is None

    def log_tail(self) -> str:
        return self._template.log_tail()

    def close(self) -> None:
        if self._supervisor:
            self._supervisor.close()
        self._template.close()
