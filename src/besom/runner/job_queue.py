"""The jobs that a supervisor has been sent. When trials take milliseconds, it gets many at once."""

from __future__ import annotations

import math
import time
from collections import deque

from besom.runner.channel import Channel, Free, Returned
from besom.state.attempts import Job

_HOLDING_SECONDS = 0.1  # that one attempt may keep others waiting


class JobQueue:
    def __init__(self, channel: Channel) -> None:
        self.jobs: deque[Job] = deque()
        self._channel = channel
        self._answers: list[Free] = []
        self._overdue_at = math.inf

    def take(self) -> Job:
        self._overdue_at = time.monotonic() + _HOLDING_SECONDS
        return self.jobs.popleft()

    def done(self, ran: bool) -> None:
        """The answers go out when half of the jobs are left, so that more arrive in time."""
        self._answers.append(Free(ran))
        if len(self._answers) >= len(self.jobs):
            self._channel.send(*self._answers)
            self._answers.clear()

    def patience(self) -> float:
        """Seconds until it is to be asked again. Once the running attempt has proved long, the jobs go back."""
        if not (self.jobs or self._answers):
            return math.inf
        if (left := self._overdue_at - time.monotonic()) > 0:
            return left
        self._channel.send(*self._answers, Returned([job.trial for job in self.jobs]))
        self._answers.clear()
        self.jobs.clear()
        return math.inf
