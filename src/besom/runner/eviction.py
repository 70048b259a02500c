"""Surviving a scheduler's SIGTERM, which goes to every process of a job, for long enough to save a checkpoint."""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress
from functools import cache

from besom.runner.signals import OwnHandler
from besom.state.attempts import Job
from besom.store.attempt_files import read_notice

_NOTICE_SECONDS = 2.0  # for the job's agent, which got the same signal, to write its notice


class _Shield(OwnHandler):
    def __init__(self, notice: str) -> None:
        self._notice = notice

    def __call__(self, number: int, frame: object) -> None:
        deadline = time.monotonic() + _NOTICE_SECONDS
        while read_notice(self._notice) is None:
            if time.monotonic() > deadline:  # it was not the scheduler's
                _lower()
                signal.raise_signal(number)
            time.sleep(0.02)


def _is_raised() -> bool:
    return isinstance(signal.getsignal(signal.SIGTERM), _Shield)


def _lower() -> None:
    if _is_raised():
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@cache
def _spare_children() -> None:
    os.register_at_fork(after_in_child=_lower)  # a pool ends its workers by SIGTERM


def shield(job: Job) -> None:
    """Unless the user's code handles the signal itself."""
    if job.notice and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        with suppress(ValueError):  # only the main thread may
            signal.signal(signal.SIGTERM, _Shield(job.notice))
            _spare_children()


def may_have_given_up(job: Job) -> bool:
    """Whether the user's own handler heard the scheduler, so that a function's return is no proof that it finished."""
    notice = read_notice(job.notice) if job.notice else None
    return notice is not None and notice.terminated and not _is_raised()
