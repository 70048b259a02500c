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


class _SigtermDelay(OwnHandler):
    """Swallows a SIGTERM that comes with an eviction notice, and lets any other end the process."""

    def __init__(self, notice: str) -> None:
        self._notice = notice

    def __call__(self, number: int, frame: object) -> None:
        deadline = time.monotonic() + _NOTICE_SECONDS
        while read_notice(self._notice) is None:
            if time.monotonic() > deadline:  # it was not the scheduler's
                _uninstall()
                signal.raise_signal(number)
            time.sleep(0.02)


def _is_installed() -> bool:
    return isinstance(signal.getsignal(signal.SIGTERM), _SigtermDelay)


def _uninstall() -> None:
    if _is_installed():
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@cache
def _uninstall_in_forks() -> None:
    os.register_at_fork(after_in_child=_uninstall)  # a pool ends its workers by SIGTERM


def delay_sigterm(job: Job) -> None:
    """Keep the scheduler's SIGTERM from ending this process, unless the user's code handles the signal itself."""
    if job.notice and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        with suppress(ValueError):  # only the main thread may
            signal.signal(signal.SIGTERM, _SigtermDelay(job.notice))
            _uninstall_in_forks()


def may_have_quit_early(job: Job) -> bool:
    """Return whether the user's own handler got the scheduler's SIGTERM.

    If so, a function's return is no proof that it finished.
    """
    notice = read_notice(job.notice) if job.notice else None
    return notice is not None and notice.terminated and not _is_installed()
