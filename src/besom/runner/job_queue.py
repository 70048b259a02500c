"""The jobs that a supervisor has been sent. When trials take milliseconds, it gets many at once."""

from __future__ import annotations

import math
import time
from collections import deque

from besom.runner.channel import Channel, Free, Returned
from besom.state.attempts import Job

_MAX_BLOCKING_SECONDS = 0.1  # that one attempt may keep others waiting


class JobQueue:
    """Holds a supervisor's waiting jobs, and hands them back if one attempt keeps them waiting too long."""

    def __init__(self, channel: Channel) -> None:
        self.jobs: deque[Job] = deque()
        self._channel = channel
        self._replies: list[Free] = []
        self._overdue_at = math.inf

    def take(self) -> Job:
        """Remove and return the next job, which is about to run."""
        self._overdue_at = time.monotonic() + _MAX_BLOCKING_SECONDS
        return self.jobs.popleft()

    def done(self, ran: bool) -> None:
        """Note that a job is over. The replies go out when half of the jobs are left, so that more arrive in time."""
        self._replies.append(Free(ran))
        if len(self._replies) >= len(self.jobs):
            self._channel.send(*self._replies)
            self._replies.clear()

    def poll(self) -> float:
        """Hand the jobs back if the running attempt has proved long. Returns the seconds until the next call is due."""
        if not (self.jobs or self._replies):
            return math.inf
        left = self._overdue_at - time.monotonic()
        if left > 0:
            return left
        self._channel.send(*self._replies, Returned([job.trial for job in self.jobs]))
        self._replies.clear()
        self.jobs.clear()
        return math.inf
